//! Host memory.

mod command;
mod discovery;
mod rule;
