//! vLLM's usual groups: every layer gets one page size, and every group one depth.

use super::{Bucket, Groups, Rules};
use crate::kv::cache::{Shape, Shapes};
use crate::kv::storage::Reach;

pub(super) fn groups(shapes: &Shapes, rules: &Rules) -> Groups {
    let mut groups = Groups::new(rules.block_tokens);
    let Some(&Shape { reach, .. }) = shapes.of_model().next() else { return groups };
    if shapes.of_model().all(|shape| shape.reach == reach) {
        // One group holds every layer, whatever their sizes.
        groups.add(Bucket {
            reach,
            block_tokens: rules.block_tokens,
            model_layers: 1,
            stage_layers: 1,
            groups: 1,
        });
        groups.block_bytes = shapes.bytes(|reach| if reach == Reach::State { 1 } else { rules.block_tokens });
        return groups;
    }

    let widest = |state: bool| {
        let of_kind = shapes.of_model().filter(|shape| (shape.reach == Reach::State) == state);
        u128::from(of_kind.map(|shape| shape.bytes).max().unwrap_or(0))
    };
    let (token_bytes, state_bytes) = (widest(false).max(1), widest(true));
    if state_bytes > 0 {
        groups.block_tokens = state_bytes.div_ceil(token_bytes).next_multiple_of(growth_step(shapes, rules));
    }
    for &Shape { reach, bytes, stage_layers, model_layers, .. } in shapes.of_model() {
        // A narrower layer fills its page with more tokens if they divide it, else it is padded.
        let fills = reach != Reach::State && token_bytes.is_multiple_of(bytes.into());
        let ratio = if fills { token_bytes / u128::from(bytes) } else { 1 };
        let block_tokens = groups.block_tokens.saturating_mul(ratio);
        groups.add(Bucket { reach, block_tokens, model_layers, stage_layers, groups: 0 });
    }

    let depths = groups.buckets().map(|bucket| bucket.model_layers);
    let (least, most) = (depths.clone().min().unwrap_or(1), depths.max().unwrap_or(1));
    let group_layers = if 2 * most < 3 * least { most } else { least };
    for bucket in &mut groups.buckets {
        bucket.groups = bucket.model_layers.div_ceil(group_layers);
    }
    // A bucket's layers are dealt to its groups in turn.
    let depth = groups.buckets().map(|bucket| bucket.stage_layers.div_ceil(bucket.groups)).max().unwrap_or(0);
    groups.block_bytes = token_bytes.saturating_mul(groups.block_tokens).saturating_mul(depth.into());
    groups
}

/// A block grows by this many tokens until a page holds one state.
fn growth_step(shapes: &Shapes, rules: &Rules) -> u128 {
    // MLA's kernels take blocks in multiples of 128.
    let least = if shapes.has_latent { rules.block_tokens.max(128) } else { rules.block_tokens };
    let mut multiples = (1..=rules.checkpoint_tokens).map(|times| times * least);
    multiples.find(|step| step.is_multiple_of(rules.checkpoint_tokens)).unwrap_or(least)
}
