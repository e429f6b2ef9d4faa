//! Model files.

mod command;
mod folders;
mod gguf_files;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod limits;
