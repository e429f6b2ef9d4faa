//! Everything that needs only Rust and a C and C++ compiler.

#![cfg(all(feature = "cli", feature = "ffi"))]

mod c_abi;
mod command;
mod families;
mod gpu;
#[cfg(target_os = "linux")]
mod guest;
mod host;
mod kv;
mod llama_server;
mod model;
mod release_1;
mod support;
