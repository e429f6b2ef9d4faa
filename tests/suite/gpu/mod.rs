//! GPU memory.

mod amd;
mod command;
mod readings;
mod selection;
