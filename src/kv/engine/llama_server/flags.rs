//! The flags that make llama-server follow a plan. They leave nothing that takes memory to its defaults.

use super::prompts::Allowed;
use super::settings;
use crate::error::Result;
use crate::kv::llama_cpp::Streams;
use crate::kv::{Draft, EngineFlags, KvQuery};

/// A batch is cut into micro-batches, so it must not be the smaller.
const DEFAULT_BATCH_TOKENS: u32 = 2048;

pub(super) fn write(
    query: &KvQuery,
    tokens: u64,
    streams: Streams,
    allowed: Allowed,
    flags: &mut EngineFlags,
) -> Result<()> {
    let context_tokens = u128::from(tokens) * u128::from(query.sequences.max(1));
    flags.add(format_args!("--ctx-size {context_tokens} --parallel {}", streams.sequences))?;
    if streams.count < streams.sequences {
        flags.add("--kv-unified")?;
    }
    if query.batch_tokens > DEFAULT_BATCH_TOKENS {
        flags.add(format_args!("--batch-size {}", query.batch_tokens))?;
    }
    flags.add(format_args!("--ubatch-size {}", streams.ubatch_tokens))?;
    flags.add(format_args!(
        "--cache-type-k {} --cache-type-v {}",
        query.k_type.name(),
        query.v_type.name()
    ))?;
    // With "auto" it may turn flash attention off, which multiplies the compute buffer.
    flags.add(if query.no_flash_attention { "--flash-attn off" } else { "--flash-attn on" })?;
    if query.full_window {
        flags.add("--swa-full")?;
    }
    flags.add(if query.on_cpu { "--device none" } else { "--gpu-layers all --split-mode none" })?;
    if query.on_cpu && query.inventory.projector_bytes != 0 {
        flags.add("--no-mmproj-offload")?;
    }
    flags.add(format_args!(
        "--fit off --cache-ram {} --ctx-checkpoints {}",
        allowed.cache_mib, allowed.checkpoints
    ))?;
    write_draft(query, flags)
}

fn write_draft(query: &KvQuery, flags: &mut EngineFlags) -> Result<()> {
    let tokens = settings::draft_tokens(query);
    match query.draft {
        None if tokens == 0 => Ok(()),
        None => flags.add(format_args!("--spec-type ngram-map-k --spec-ngram-map-k-size-m {tokens}")),
        Some(Draft::Mtp) => flags.add(format_args!("--spec-type draft-mtp --spec-draft-n-max {tokens}")),
        Some(Draft::Model) => {
            flags.add(format_args!("--spec-type draft-simple --spec-draft-n-max {tokens}"))?;
            flags.add(if query.on_cpu { "--device-draft none" } else { "--gpu-layers-draft all" })
        }
    }
}
