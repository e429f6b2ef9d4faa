//! Host memory.

mod command;
mod discovery;
mod fill_and_watch;
#[cfg(target_os = "linux")]
mod from_c;
mod huge_pages;
mod rule;
