//! Reads the machine's files: live, replayed from a folder, or recorded for a capture.

pub(crate) mod files;
pub(crate) mod table;
