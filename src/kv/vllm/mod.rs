//! vLLM's layout: one pool of equal blocks, each spanning one group of layers. The groups are
//! the whole model's, and a pipeline stage keeps its own layers of each.

mod packed;
mod uniform;

use super::cache::{Allocator, MOST_SHAPES, Pool, or_default};
use super::fit::{Length, Server};
use super::storage::{Reach, State, Storage, Usual};
use super::{ElementType, KvPlan, KvQuery, LayerKind, LayerRun, Lists, plan_cache};
use crate::error::Result;
use crate::warning::Warning;

/// Where the engine's defaults differ from the bare layout's.
pub(super) struct Rules {
    pub block_tokens: u128,
    /// The tokens of all the batches that run at once.
    pub in_flight_tokens: u128,
    /// The blocks that a request's state takes, without speculation.
    pub state_blocks: u128,
    /// A block that grows to hold a state grows to a multiple of this too.
    pub checkpoint_tokens: u128,
    /// Before Blackwell, a sparse layer's fp8 row has scales and a 16-bit rotary part.
    pub packs_sparse_rows: bool,
    /// Count the pool in requests times their length, as the log does, even if every layer keeps every token.
    pub counts_as_logged: bool,
}

impl Rules {
    pub fn of_layout(query: &KvQuery) -> Self {
        Self {
            block_tokens: or_default(query.block_tokens, 16),
            in_flight_tokens: or_default(query.batch_tokens, 2048),
            state_blocks: if query.no_prefix_caching { 1 } else { 2 },
            checkpoint_tokens: 1,
            packs_sparse_rows: true,
            counts_as_logged: false,
        }
    }
}

impl Storage for Rules {
    fn takes_as_full(&self, run: &LayerRun) -> bool {
        run.full_in_vllm
    }

    /// A latent layer that is stored as heads has its V padded to the size of K.
    fn heads_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        let least_v = if run.kind == LayerKind::Latent { run.k_head_size } else { 0 };
        Usual.heads_bytes(&LayerRun { v_head_size: run.v_head_size.max(least_v), ..*run }, query)
    }

    fn latent_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        let (latent, rope) = (u128::from(run.latent_size), u128::from(run.rope_size));
        let is_sparse = run.kind == LayerKind::Latent && run.is_sparse();
        match query.k_type {
            ElementType::Fp8 if is_sparse && !self.packs_sparse_rows => Ok(latent + rope),
            // The rotary part stays in 8 bits.
            ElementType::Nvfp4 if is_sparse => Ok(query.k_type.row_bytes(latent)? + rope),
            _ => Usual.latent_bytes(run, query),
        }
    }

    /// The convolution keeps a step for each draft token, so that rejected ones can be undone.
    fn state_bytes(&self, state: State, query: &KvQuery) -> Result<u128> {
        let drafted = if state.conv_steps == 0 { 0 } else { query.speculative_tokens.into() };
        State { conv_steps: state.conv_steps + drafted, ..state }.bytes()
    }
}

pub(super) fn plan(query: &KvQuery, lists: Lists, rules: &Rules, length: Length) -> Result<KvPlan> {
    let shapes = lists.shapes(query, rules)?;
    let is_packed = !query.full_window && !lists.any(|run| !packed::has_pages(run));
    let groups = if is_packed { packed::groups(query, lists)? } else { uniform::groups(&shapes, rules) };
    let vllm = Vllm { groups, rules, query };
    let mut plan = plan_cache(query, &shapes, &vllm, length)?;
    let is_rough = !is_packed && lists.any(|run| run.kind == LayerKind::Compressed);
    plan.warnings = plan.warnings.with(Warning::EngineApproximated, is_rough);
    if let (Some(blocks), Some(tokens)) = (plan.blocks, plan.sequence_tokens) {
        let concurrency = (u128::from(blocks) * 1_000_000).checked_div(vllm.request_blocks(tokens));
        plan.concurrency_ppm = concurrency.map(|ppm| u64::try_from(ppm).unwrap_or(u64::MAX));
    }
    Ok(plan)
}

/// Layers that could share a block table, and the number of groups that they are cut into.
#[derive(Clone, Copy, Default)]
struct Bucket {
    reach: Reach,
    block_tokens: u128,
    model_layers: u64,
    stage_layers: u64,
    groups: u64,
}

struct Groups {
    buckets: [Bucket; MOST_SHAPES],
    /// The block size that vLLM reports.
    block_tokens: u128,
    /// On this stage.
    block_bytes: u128,
}

impl Groups {
    fn new(block_tokens: u128) -> Self {
        Self { buckets: [Bucket::default(); MOST_SHAPES], block_tokens, block_bytes: 0 }
    }

    fn add(&mut self, more: Bucket) {
        let suits = |bucket: &&mut Bucket| {
            bucket.model_layers == 0 || (bucket.reach, bucket.block_tokens) == (more.reach, more.block_tokens)
        };
        if let Some(bucket) = self.buckets.iter_mut().find(suits) {
            let model_layers = bucket.model_layers + more.model_layers;
            *bucket = Bucket { model_layers, stage_layers: bucket.stage_layers + more.stage_layers, ..more };
        }
    }

    fn buckets(&self) -> impl Iterator<Item = &Bucket> + Clone {
        self.buckets.iter().take_while(|bucket| bucket.model_layers > 0)
    }
}

struct Vllm<'a> {
    groups: Groups,
    rules: &'a Rules,
    query: &'a KvQuery<'a>,
}

impl Vllm<'_> {
    fn request_blocks(&self, tokens: u64) -> u128 {
        let tokens = u128::from(tokens);
        let blocks = |bucket: &Bucket| {
            let held = |kept: u32| {
                tokens.min(u128::from(kept) + self.rules.in_flight_tokens).div_ceil(bucket.block_tokens)
            };
            let each = match bucket.reach {
                Reach::All => tokens.div_ceil(self.query.token_ranks().into()).div_ceil(bucket.block_tokens),
                // A window need not start at a block's edge.
                Reach::Window(size) => held(size - 1) + 1,
                Reach::Chunk(size) => held(size),
                Reach::State => self.rules.state_blocks + u128::from(self.query.speculative_tokens),
            };
            each * u128::from(bucket.groups)
        };
        self.groups.buckets().map(blocks).sum()
    }

    /// In floating point, as vLLM does it: whole numbers would at times give one token more.
    fn logged_tokens(&self, blocks: u128, tokens: u64) -> Option<u128> {
        let request_blocks = self.request_blocks(tokens);
        (tokens != 0 && request_blocks != 0)
            .then(|| (blocks as f64 / request_blocks as f64 * tokens as f64) as u128)
    }
}

impl Allocator for Vllm<'_> {
    /// One block is set aside as the null block.
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128 {
        self.request_blocks(tokens)
            .saturating_mul(sequences.into())
            .saturating_add(1)
            .saturating_mul(self.groups.block_bytes)
    }

    fn pool(&self, kv_bytes: u128, tokens: u64, _: u64) -> Option<Pool> {
        let (blocks, block_tokens) =
            (kv_bytes.checked_div(self.groups.block_bytes)?, self.groups.block_tokens);
        let tokens = if self.rules.counts_as_logged {
            self.logged_tokens(blocks, tokens)
        } else if self.groups.buckets().all(|bucket| bucket.reach == Reach::All) {
            Some((blocks * block_tokens).saturating_mul(self.query.token_ranks().into()))
        } else {
            (blocks * u128::from(tokens)).checked_div(self.request_blocks(tokens)).filter(|_| tokens != 0)
        };
        Some(Pool { blocks, block_tokens, tokens })
    }
}

impl Server for Vllm<'_> {}
