//! Layers that share another's cache or indexer, and layers that keep several caches.

use std::ops::Range;

use super::keys::Config;
use crate::error::{Error, Result};
use crate::kv::{LayerKind, LayerRun};
use crate::model::description::{each_layer, shared_cache};

pub(super) fn apply(config: &Config, layers: &mut [LayerRun]) -> Result<()> {
    share_indexers(config, layers)?;
    share_by_source(config, layers)?;
    share_last_layers(config, layers)?;
    repeat(layers, 0..config.layers, config.size_or(&["num_loops", "total_ut_steps"], 1)?)
}

/// Gives each layer in `range` a cache for each of its passes.
pub(super) fn repeat(layers: &mut [LayerRun], range: Range<u32>, passes: u32) -> Result<()> {
    let count = layers.len();
    let looped = layers.get_mut(range.start as usize..range.end as usize).ok_or_else(|| {
        Error::unreadable(format_args!("it loops over layers {range:?}, but the model has {count}"))
    })?;
    for run in looped.iter_mut().filter(|run| passes > 1 && run.kind != LayerKind::None) {
        run.caches = run.caches.max(1).saturating_mul(passes);
    }
    Ok(())
}

fn share_indexers(config: &Config, layers: &mut [LayerRun]) -> Result<()> {
    if layers.iter().all(|run| run.indexer_size == 0) {
        return Ok(());
    }
    for (run, is_shared) in layers.iter_mut().zip(shared_indexers(config)?) {
        if is_shared && run.kind == LayerKind::Latent {
            *run = LayerRun { indexer_size: 0, compress_tokens: 0, shares_indexer: true, ..*run };
        }
    }
    Ok(())
}

/// A list of names, a string of letters or a period can say which layers have no indexer of their own.
fn shared_indexers(config: &Config) -> Result<Vec<bool>> {
    let is_shared = |name: &str| match name {
        "full" | "F" => Ok(false),
        "shared" | "S" => Ok(true),
        other => Err(config.unmodelled(other)),
    };
    let pattern = "index_topk_pattern";
    if let Some(names) = config.per_layer::<String>("indexer_types")? {
        return names.iter().map(|name| is_shared(name)).collect();
    }
    if let Ok(Some(letters)) = config.keys.string(pattern) {
        config.check_length(pattern, letters.len())?;
        return letters.split_inclusive(|_| true).map(is_shared).collect();
    }
    if let Some(names) = config.per_layer::<String>(pattern)? {
        return names.iter().map(|name| is_shared(name)).collect();
    }
    let period = config.or(&["index_topk_freq"], 1)?.max(1);
    let offset = config.or(&["index_skip_topk_offset"], 2)?;
    each_layer(config.layers, |at| Ok(!(at + 1).saturating_sub(offset).is_multiple_of(period)))
}

fn share_by_source(config: &Config, layers: &mut [LayerRun]) -> Result<()> {
    let Some(sources) = config.per_layer::<usize>("kv_source_layers")? else { return Ok(()) };
    for (at, (run, source)) in layers.iter_mut().zip(sources).enumerate() {
        if source > at {
            return Err(Error::unreadable(format_args!(
                "kv_source_layers gives layer {at} a later source, {source}"
            )));
        }
        if source != at {
            // Such a layer can still have an indexer of its own, which takes at most 16 bits an element.
            *run = LayerRun { extra_bytes_per_token: u64::from(run.indexer_size) * 2, ..shared_cache() };
        }
    }
    Ok(())
}

fn share_last_layers(config: &Config, layers: &mut [LayerRun]) -> Result<()> {
    let shared = config.or(&["num_kv_shared_layers"], 0)?;
    // An assistant drafts tokens from the cache of the model that it serves.
    let is_assistant =
        config.whole_file().string("model_type")?.is_some_and(|name| name.ends_with("_assistant"));
    if shared > config.layers || (shared == config.layers && !is_assistant) {
        return Err(Error::unreadable(format_args!(
            "num_kv_shared_layers is {shared}, which leaves none of the {} layers a cache to share",
            config.layers
        )));
    }
    layers.iter_mut().rev().take(shared as usize).for_each(|run| *run = shared_cache());
    Ok(())
}
