//! An attention layer's sizes, and whether it is a window.

use super::keys::{HEADS, KV_HEADS, Keys};
use super::table::{Architecture, Windows};
use crate::error::{Error, Result};
use crate::kv::{LayerKind, LayerRun};
use crate::model::description::{ends_period, no_cache};

const WINDOW: &str = "attention.sliding_window";
const PATTERN: &str = "attention.sliding_window_pattern";

pub(super) fn layer(keys: &Keys, architecture: &Architecture, at: u32) -> Result<LayerRun> {
    let kv_heads = keys.kv_heads(at)?;
    if kv_heads == 0 {
        // Only a list can mean that some layers lack attention.
        if !keys.is_list(HEADS) && !keys.is_list(KV_HEADS) {
            return Err(Error::unreadable("its attention has 0 heads"));
        }
        // Only llama.cpp's hybrid caches leave such a layer out.
        return Ok(LayerRun { full_in_llama_cpp: architecture.state.is_none(), ..no_cache() });
    }
    let (k_head_size, v_head_size) =
        (head_size(keys, "attention.key_length", at)?, head_size(keys, "attention.value_length", at)?);
    // Files converted before llama.cpp had MLA lack this key, and are cached as ordinary heads.
    if keys.value("attention.key_length_mla").is_some() {
        return latent(keys, architecture, k_head_size);
    }
    let full = LayerRun { kv_heads, k_head_size, v_head_size, ..LayerRun::default() };
    let (kind, window_tokens) = window(keys, architecture.windows, at)?;
    if window_tokens == 0 {
        return Ok(full);
    }
    Ok(LayerRun {
        kind,
        window_tokens,
        k_head_size: keys.or("attention.key_length_swa", k_head_size)?,
        v_head_size: keys.or("attention.value_length_swa", v_head_size)?,
        ..full
    })
}

/// Without the key, the first layer's heads decide the size in every layer.
fn head_size(keys: &Keys, key: &str, at: u32) -> Result<u32> {
    if let Some(size) = keys.number(key, None)? {
        return Ok(size);
    }
    let width = keys.size("embedding_length")?;
    Ok(width.checked_div(keys.heads(0)?).or(width.checked_div(keys.heads(at)?)).unwrap_or(0))
}

fn latent(keys: &Keys, architecture: &Architecture, row_size: u32) -> Result<LayerRun> {
    let latent_size = keys.size("attention.kv_lora_rank")?.min(row_size);
    let indexer_size =
        if architecture.caches_indexer { keys.or("attention.indexer.key_length", 0)? } else { 0 };
    let rope_size = row_size - latent_size;
    Ok(LayerRun { kind: LayerKind::Latent, latent_size, rope_size, indexer_size, ..LayerRun::default() })
}

/// The layer's kind and size, which is 0 if it keeps every token.
fn window(keys: &Keys, windows: Windows, at: u32) -> Result<(LayerKind, u32)> {
    // Where llama.cpp expects a period it passes over a list.
    let period = |usual| if keys.is_list(PATTERN) { Ok(usual) } else { keys.size_or(PATTERN, usual) };
    let is_listed = || Ok::<_, Error>(keys.number(PATTERN, Some(at))?.unwrap_or(0) != 0);
    let is_declared = || Ok::<_, Error>(keys.or(WINDOW, 0)? != 0);
    let size = match windows {
        Windows::Period { size, period: usual } if !ends_period(at, period(usual)?) => {
            keys.or(WINDOW, size)?
        }
        Windows::Listed if is_listed()? => keys.or(WINDOW, 0)?,
        Windows::All => keys.or(WINDOW, 0)?,
        Windows::Declared if keys.is_list(PATTERN) && is_listed()? => keys.or(WINDOW, 0)?,
        Windows::Declared if !keys.is_list(PATTERN) && !ends_period(at, period(1)?) => keys.or(WINDOW, 0)?,
        Windows::Exaone if keys.size("block_count")? == 64 && !ends_period(at, period(4)?) => {
            keys.or(WINDOW, 4096)?
        }
        Windows::SmallThinker if is_declared()? && !at.is_multiple_of(period(4)?) => 4096,
        Windows::Chunks if keys.number(WINDOW, None)? != Some(0) && !ends_period(at, period(4)?) => {
            return Ok((LayerKind::Chunk, 8192));
        }
        _ => 0,
    };
    Ok((LayerKind::Window, size))
}
