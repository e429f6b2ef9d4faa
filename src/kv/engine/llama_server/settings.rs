//! What llama-server takes when it is told nothing, and what it cannot do.

use super::context::Context;
use crate::error::{Error, Result, first_fault};
use crate::kv::engine::lacks;
use crate::kv::llama_cpp::Streams;
use crate::kv::{Draft, ElementType, Engine, KvQuery, Setting};

/// Unless it is told their number, it starts four slots that share one pool.
const DEFAULT_SLOTS: u128 = 4;
const DEFAULT_DRAFT_TOKENS: u32 = 16;
/// `LLAMA_MAX_SEQ`.
const MOST_SLOTS: u64 = 256;
/// The most that `--spec-ngram-map-k-size-m` takes.
const MOST_N_GRAM_TOKENS: u32 = 1024;
/// Its flags are C `int`s.
pub(super) const MOST_IN_A_FLAG: u32 = i32::MAX as u32;

pub(super) fn check(query: &KvQuery, model: &Context, draft: Option<&Context>) -> Result<()> {
    let uses = |element| query.k_type == element || query.v_type == element;
    lacks(
        Engine::LlamaServer,
        [
            (uses(ElementType::Fp8), "fp8 cache: its 8-bit type is q8_0"),
            (uses(ElementType::Nvfp4), "nvfp4 cache: its 4-bit types are q4_0, q4_1 and iq4_nl"),
            (
                query.no_flash_attention && query.v_type.has_blocks(),
                "quantised v_type without flash attention",
            ),
            (query.block_tokens != 0, "block_tokens"),
            (query.no_prefix_caching, "no_prefix_caching: give a prompt cache of 0"),
            (query.context_parallel > 1, "context_parallel"),
            // Of the models with prediction layers, only Qwen's hybrids have a graph for them.
            (
                query.draft == Some(Draft::Mtp) && !model.is_gated_delta,
                "mtp draft for this model, only for Qwen3.5's kind",
            ),
            (
                model.is_foreign || draft.is_some_and(|draft| draft.is_foreign),
                "indexed, compressed or cross layers",
            ),
        ],
    )?;
    if query.draft.is_none() && query.speculative_tokens > MOST_N_GRAM_TOKENS {
        let tokens = [MOST_N_GRAM_TOKENS.into(), query.speculative_tokens.into()];
        return Err(Error::invalid_with(
            "llama-server drafts at most {} tokens from n-grams, not {}",
            tokens,
        ));
    }
    let counts = [query.batch_tokens, query.speculative_tokens, query.context_checkpoints];
    first_fault([
        (
            query.tensor_parallel > 1,
            "llama-server is planned for one device, without tensor_parallel: for several, use its own --fit",
        ),
        (
            query.layer_begin != 0 || u128::from(model.shapes.stage.end) != model.widths.layers,
            "llama-server is planned with all of its layers on one device: for partial offload, use its own --fit",
        ),
        (
            shares_host(query) && query.host_free_bytes != 0,
            "host_free_bytes is for the host beside a GPU with memory of its own, and here free_bytes is the host's",
        ),
        (
            counts.iter().any(|count| *count > MOST_IN_A_FLAG),
            "llama-server takes at most 2147483647 for batch_tokens, speculative_tokens and context_checkpoints",
        ),
    ])?;
    streams(query, query.sequence_tokens.max(1), query.sequences.max(1)).map(drop)
}

/// Whether `free_bytes` is the host's memory.
pub(super) fn shares_host(query: &KvQuery) -> bool {
    query.on_cpu || query.unified_memory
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
