//! llama.cpp's server.

use crate::error::{Error, ErrorKind, Result};
use crate::kv::lists::Runs;
use crate::kv::{KvPlan, KvQuery};

pub(super) const VERSION: &str = "b9222";

pub(super) fn plan(_: &KvQuery, _: Runs, _: Runs) -> Result<KvPlan> {
    Err(Error::fixed(ErrorKind::Unsupported, "llama-server is not modelled: use the llama.cpp layout"))
}
