//! GPU memory.

mod amd;
mod command;
mod intel;
#[cfg(target_os = "linux")]
mod limits;
mod readings;
mod selection;
#[cfg(windows)]
mod windows;
