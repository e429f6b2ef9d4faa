//! Everything that needs only Rust and a C and C++ compiler.

#![cfg(all(feature = "cli", feature = "ffi"))]

mod amd;
mod c_abi;
mod command;
mod config_files;
mod gguf_files;
mod gpu_readings;
mod gpu_selection;
#[cfg(target_os = "linux")]
mod guest;
mod host_discovery;
mod host_rule;
mod kv_layouts;
mod kv_ledger;
mod kv_properties;
#[cfg(unix)]
mod limits;
mod model_folders;
mod support;
