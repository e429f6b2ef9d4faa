//! A stage's layers, reduced to the few shapes that an allocator cares about.

use super::{KvQuery, LayerKind, LayerRun, Layout};
use crate::error::{Error, Result};

const MOST_RUNS: usize = 4096;
pub(super) const MOST_SHAPES: usize = 64;

/// How many of a sequence's tokens a layer keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Reach {
    #[default]
    All,
    Window(u32),
    Chunk(u32),
    /// None: its bytes are for each sequence.
    State,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Shape {
    pub reach: Reach,
    /// For each token, or for each sequence if a state. Never 0.
    pub bytes: u64,
    pub stage_layers: u64,
    pub model_layers: u64,
}

impl Shape {
    pub fn total_bytes(&self) -> u128 {
        u128::from(self.bytes) * u128::from(self.stage_layers)
    }
}

pub(super) struct Shapes {
    all: [Shape; MOST_SHAPES],
    count: usize,
    pub has_latent: bool,
}

impl Shapes {
    pub fn new(
        query: &KvQuery,
        runs: impl ExactSizeIterator<Item = Result<LayerRun>> + Clone,
    ) -> Result<Self> {
        if runs.len() > MOST_RUNS {
            return Err(Error::invalid("more than the limit of 4096 layer runs"));
        }
        let (mut model_layers, mut widest_v) = (0, 0);
        for (at, run) in runs.clone().enumerate() {
            let run = run.and_then(|run| run.check().and_then(|()| Ok((run.layers, run.v_elements(query)?))));
            let (layers, v_elements) = run.map_err(|error| error.in_run(at))?;
            (model_layers, widest_v) = (model_layers + u64::from(layers), widest_v.max(v_elements));
        }
        let begin = u64::from(query.layer_begin);
        let end = if query.layer_end == 0 { model_layers } else { query.layer_end.into() };
        if begin >= model_layers || end > model_layers {
            return Err(Error::invalid("the stage's layers lie past the end of the model"));
        }
        // Without flash attention llama.cpp transposes V, and gives every layer the widest row.
        let least_v = if query.no_flash_attention { widest_v } else { 0 };

        let mut shapes = Self { all: [Shape::default(); MOST_SHAPES], count: 0, has_latent: false };
        let mut first = 0;
        for (at, run) in runs.enumerate() {
            let run = run?;
            let next = first + u64::from(run.layers);
            let layers = next.min(end).saturating_sub(first.max(begin));
            shapes.add_run(query, &run, layers, least_v).map_err(|error| error.in_run(at))?;
            first = next;
        }
        Ok(shapes)
    }

    fn add_run(&mut self, query: &KvQuery, run: &LayerRun, layers: u64, least_v: u128) -> Result<()> {
        let reach = match run.kind {
            _ if query.full_window || (run.full_in_llama_cpp && query.layout == Layout::LlamaCpp) => {
                Reach::All
            }
            LayerKind::Window => Reach::Window(run.window_tokens),
            LayerKind::Chunk => Reach::Chunk(run.window_tokens),
            _ => Reach::All,
        };
        self.has_latent |= run.kind == LayerKind::Latent;
        self.add(reach, run.token_bytes(query, least_v)?, layers, run.layers)?;
        self.add(Reach::State, run.sequence_bytes(query)?, layers, run.layers)
    }

    fn add(&mut self, reach: Reach, bytes: u128, layers: u64, model_layers: u32) -> Result<()> {
        let bytes = super::narrow(bytes)?;
        if bytes == 0 {
            return Ok(());
        }
        let at = self
            .of_model()
            .position(|shape| (shape.reach, shape.bytes) == (reach, bytes))
            .unwrap_or(self.count);
        let shape =
            self.all.get_mut(at).ok_or(Error::invalid("more than the limit of 64 different layer shapes"))?;
        let model_layers = shape.model_layers + u64::from(model_layers);
        *shape = Shape { reach, bytes, stage_layers: shape.stage_layers + layers, model_layers };
        self.count = self.count.max(at + 1);
        Ok(())
    }

    pub fn of_model(&self) -> impl Iterator<Item = &Shape> + Clone {
        self.all.iter().take(self.count)
    }

    /// This stage's.
    pub fn iter(&self) -> impl Iterator<Item = &Shape> + Clone {
        self.of_model().filter(|shape| shape.stage_layers > 0)
    }

    pub fn bytes_per_token(&self) -> u128 {
        self.iter().filter(|shape| shape.reach != Reach::State).map(Shape::total_bytes).sum()
    }

    /// The bytes when each shape holds `units` of its tokens or sequences. It saturates.
    pub fn bytes(&self, units: impl Fn(Reach) -> u128) -> u128 {
        self.iter()
            .map(|shape| shape.total_bytes().saturating_mul(units(shape.reach)))
            .fold(0, u128::saturating_add)
    }

    /// One pool of equal blocks, which exists only if every layer keeps every token.
    pub fn even_pool(&self, kv_bytes: u128, block_tokens: u128) -> Option<Pool> {
        let even = self.iter().all(|shape| shape.reach == Reach::All);
        let blocks =
            kv_bytes.checked_div(self.bytes_per_token().saturating_mul(block_tokens)).filter(|_| even)?;
        Some(Pool { blocks, block_tokens, tokens: Some(blocks * block_tokens) })
    }
}

pub(super) struct Pool {
    pub blocks: u128,
    pub block_tokens: u128,
    pub tokens: Option<u128>,
}

/// An engine's way of laying out a cache.
pub(super) trait Allocator {
    /// Must never fall as either argument grows. It saturates.
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128;

    /// The pool that `kv_bytes` makes, if there is just one. `tokens` is 0 if not given.
    fn pool(&self, kv_bytes: u128, tokens: u64, sequences: u64) -> Option<Pool>;
}

pub(super) fn or_default(value: u32, default: u128) -> u128 {
    if value == 0 { default } else { value.into() }
}
