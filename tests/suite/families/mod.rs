//! The layers of each model family.

mod config_files;
