//! What llama-server takes when it is told nothing.

use crate::error::{Error, Result};
use crate::kv::llama_cpp::Streams;
use crate::kv::{KvQuery, Setting};

/// Unless it is told their number, it starts four slots that share one pool.
const DEFAULT_SLOTS: u128 = 4;
const DEFAULT_DRAFT_TOKENS: u32 = 16;
/// `LLAMA_MAX_SEQ`.
const MOST_SLOTS: u64 = 256;
/// Its flags are C `int`s.
pub(super) const MOST_IN_A_FLAG: u32 = i32::MAX as u32;
/// More than any memory. Sizes stop here, so that a few more factors cannot overflow.
pub(super) const TOO_MANY_BYTES: u128 = 1 << 64;

/// Whether `free_bytes` is the host's memory.
pub(super) fn shares_host(query: &KvQuery) -> bool {
    query.on_cpu || query.integrated_gpu
}

pub(super) fn draft_tokens(query: &KvQuery) -> u32 {
    let takes_default = query.draft.is_some() && !query.gives(Setting::SpeculativeTokens);
    if takes_default { DEFAULT_DRAFT_TOKENS } else { query.speculative_tokens }
}

/// The context that holds this many sequences of this length.
pub(super) fn streams(query: &KvQuery, tokens: u64, sequences: u64) -> Result<Streams> {
    if sequences > MOST_SLOTS {
        let slots = [MOST_SLOTS.into(), sequences.into()];
        return Err(Error::invalid_with("llama-server has at most {} slots, not {}", slots));
    }
    let context_tokens = u128::from(tokens) * u128::from(sequences);
    if context_tokens > MOST_IN_A_FLAG.into() {
        let sizes = [MOST_IN_A_FLAG.into(), sequences.into(), tokens.into()];
        return Err(Error::invalid_with("llama-server holds at most {} tokens, not {} x {}", sizes));
    }
    Ok(if query.sequences == 0 && sequences == 1 {
        Streams::new(query, context_tokens, DEFAULT_SLOTS, true)
    } else {
        Streams::new(query, context_tokens, sequences.into(), query.kv_unified)
    })
}
