//! vLLM's layout: one pool of equal blocks, each spanning one group of layers. The groups are
//! the whole model's, and a pipeline stage keeps its own layers of each.

use super::cache::{Allocator, MOST_SHAPES, Pool, Reach, Shape, Shapes, or_default};
use super::storage::Storage;
use super::{KvQuery, LayerRun};

/// How vLLM stores a layer.
pub(super) struct Pages;

impl Storage for Pages {
    fn takes_as_full(&self, run: &LayerRun) -> bool {
        run.full_in_vllm
    }
}

/// Layers that can share a block table.
#[derive(Clone, Copy, Default)]
struct Bucket {
    reach: Reach,
    block_tokens: u128,
    model_layers: u64,
    stage_layers: u64,
}

pub(super) struct Vllm {
    buckets: [Bucket; MOST_SHAPES],
    group_layers: u64,
    block_tokens: u128,
    block_bytes: u128,
    batch_tokens: u128,
    state_blocks: u128,
}

impl Vllm {
    pub fn new(query: &KvQuery, shapes: &Shapes) -> Self {
        let mut vllm = Self {
            buckets: [Bucket::default(); MOST_SHAPES],
            group_layers: 1,
            block_tokens: or_default(query.block_tokens, 16),
            block_bytes: 0,
            batch_tokens: or_default(query.batch_tokens, 2048),
            state_blocks: if query.no_prefix_caching { 1 } else { 2 },
        };
        let Some(first) = shapes.of_model().next() else { return vllm };
        if shapes.of_model().all(|shape| shape.reach == first.reach) {
            // One group holds every layer, whatever their sizes.
            vllm.add(Bucket {
                reach: first.reach,
                block_tokens: vllm.block_tokens,
                model_layers: 1,
                stage_layers: 1,
            });
            vllm.block_bytes =
                shapes.bytes(|reach| if reach == Reach::State { 1 } else { vllm.block_tokens });
        } else {
            vllm.group(shapes);
        }
        vllm
    }

    /// Gives every layer one page size, then cuts the buckets into groups of equal depth.
    fn group(&mut self, shapes: &Shapes) {
        let widest = |state: bool| {
            let of_kind = shapes.of_model().filter(|shape| (shape.reach == Reach::State) == state);
            u128::from(of_kind.map(|shape| shape.bytes).max().unwrap_or(0))
        };
        let (token_bytes, state_bytes) = (widest(false).max(1), widest(true));
        if state_bytes > 0 {
            // MLA's kernels take blocks in multiples of 128.
            let step = if shapes.has_latent { self.block_tokens.max(128) } else { self.block_tokens };
            self.block_tokens = state_bytes.div_ceil(token_bytes).next_multiple_of(step);
        }
        for &Shape { reach, bytes, stage_layers, model_layers, .. } in shapes.of_model() {
            // A narrower layer fills its page with more tokens if they divide it, else it is padded.
            let fills = reach != Reach::State && token_bytes.is_multiple_of(bytes.into());
            let ratio = if fills { token_bytes / u128::from(bytes) } else { 1 };
            self.add(Bucket {
                reach,
                block_tokens: self.block_tokens.saturating_mul(ratio),
                model_layers,
                stage_layers,
            });
        }
        let depths = self.buckets().map(|bucket| bucket.model_layers);
        let (least, most) = (depths.clone().min().unwrap_or(1), depths.max().unwrap_or(1));
        self.group_layers = if 2 * most < 3 * least { most } else { least };
        // A bucket's layers are dealt to its groups in turn.
        let depth = self.buckets().map(|bucket| bucket.stage_layers.div_ceil(self.groups(bucket))).max();
        self.block_bytes =
            token_bytes.saturating_mul(self.block_tokens).saturating_mul(depth.unwrap_or(0).into());
    }

    fn add(&mut self, more: Bucket) {
        let suits = |bucket: &&mut Bucket| {
            bucket.model_layers == 0 || (bucket.reach, bucket.block_tokens) == (more.reach, more.block_tokens)
        };
        if let Some(bucket) = self.buckets.iter_mut().find(suits) {
            let (model_layers, stage_layers) =
                (bucket.model_layers + more.model_layers, bucket.stage_layers + more.stage_layers);
            *bucket = Bucket { model_layers, stage_layers, ..more };
        }
    }

    fn groups(&self, bucket: &Bucket) -> u64 {
        bucket.model_layers.div_ceil(self.group_layers)
    }

    fn buckets(&self) -> impl Iterator<Item = &Bucket> + Clone {
        self.buckets.iter().take_while(|bucket| bucket.model_layers > 0)
    }

    fn request_blocks(&self, tokens: u64) -> u128 {
        let tokens = u128::from(tokens);
        let blocks = |bucket: &Bucket| {
            let held =
                |kept: u32| tokens.min(u128::from(kept) + self.batch_tokens).div_ceil(bucket.block_tokens);
            let each = match bucket.reach {
                Reach::All => tokens.div_ceil(bucket.block_tokens),
                // A window need not start at a block's edge.
                Reach::Window(size) => held(size - 1) + 1,
                Reach::Chunk(size) => held(size),
                Reach::State => self.state_blocks,
            };
            each * u128::from(self.groups(bucket))
        };
        self.buckets().map(blocks).sum()
    }
}

impl Allocator for Vllm {
    /// One block is set aside as the null block.
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128 {
        self.request_blocks(tokens)
            .saturating_mul(sequences.into())
            .saturating_add(1)
            .saturating_mul(self.block_bytes)
    }

    fn pool(&self, kv_bytes: u128, tokens: u64, _: u64) -> Option<Pool> {
        let blocks = kv_bytes.checked_div(self.block_bytes)?;
        let tokens = if self.buckets().all(|bucket| bucket.reach == Reach::All) {
            Some(blocks * self.block_tokens)
        } else {
            (blocks * u128::from(tokens)).checked_div(self.request_blocks(tokens)).filter(|_| tokens != 0)
        };
        Some(Pool { blocks, block_tokens: self.block_tokens, tokens })
    }
}
