//! Reading the machine's files: live, replayed or recorded.
