//! The layers of each model family.

mod architectures;
mod caches;
mod config_files;
mod judges;
mod older_callers;
