//! What llama-server cannot do.

use super::context::Context;
use super::settings::{MOST_IN_A_FLAG, shares_host, streams};
use crate::error::{Error, Result, first_fault};
use crate::kv::engine::lacks;
use crate::kv::{Draft, ElementType, Engine, KvQuery};

/// The most that `--spec-ngram-map-k-size-m` takes.
const MOST_N_GRAM_TOKENS: u32 = 1024;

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
