//! A stage's layers, reduced to the few shapes that an allocator cares about.

use std::ops::Range;

use super::storage::{Part, Parts, Reach, Role, Storage};
use super::{KvQuery, LayerKind, LayerRun};
use crate::error::{Error, Result};
use crate::warning::{Warning, Warnings};

pub(super) const MOST_SHAPES: usize = 64;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Shape {
    pub reach: Reach,
    pub role: Role,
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
    pub stage: Range<u64>,
    /// What the runs say of themselves.
    pub warnings: Warnings,
}

impl Shapes {
    pub fn new(
        query: &KvQuery,
        storage: &impl Storage,
        runs: impl ExactSizeIterator<Item = Result<LayerRun>> + Clone,
    ) -> Result<Self> {
        let layers: u64 = runs.clone().flatten().map(|run| u64::from(run.layers)).sum();
        let end = if query.layer_end == 0 { layers } else { query.layer_end.into() };
        let stage = u64::from(query.layer_begin)..end;
        if stage.start >= layers || stage.end > layers {
            return Err(Error::invalid("the stage's layers lie past the end of the model"));
        }

        let all = [Shape::default(); MOST_SHAPES];
        let mut shapes = Self { all, count: 0, has_latent: false, stage, warnings: Warnings::default() };
        let mut first = 0;
        each_run(runs, |run| {
            let next = first + u64::from(run.layers);
            let stage_layers = next.min(shapes.stage.end).saturating_sub(first.max(shapes.stage.start));
            first = next;
            shapes.add_run(run, storage.parts(run, query)?, stage_layers)
        })?;
        Ok(shapes)
    }

    fn add_run(&mut self, run: &LayerRun, parts: Parts, stage_layers: u64) -> Result<()> {
        self.warnings = self
            .warnings
            .with(Warning::UnlistedFamily, run.unlisted_family)
            .with(Warning::OneImageAssumed, run.kind == LayerKind::Cross);
        // To an allocator, each of a layer's caches is a layer.
        let caches = u64::from(run.caches.max(1));
        for Part { reach, role, bytes } in parts.into_iter().filter(|part| part.bytes != 0) {
            self.has_latent |= role == Role::Latent;
            self.add(Shape {
                reach,
                role,
                bytes: super::narrow(bytes)?,
                stage_layers: stage_layers * caches,
                model_layers: u64::from(run.layers) * caches,
            })?;
        }
        Ok(())
    }

    fn add(&mut self, more: Shape) -> Result<()> {
        let is_alike =
            |shape: &Shape| (shape.reach, shape.role, shape.bytes) == (more.reach, more.role, more.bytes);
        let at = self.of_model().position(is_alike).unwrap_or(self.count);
        let shape = self
            .all
            .get_mut(at)
            .ok_or_else(|| Error::invalid("more than the limit of 64 different layer shapes"))?;
        let stage_layers = shape.stage_layers + more.stage_layers;
        *shape = Shape { stage_layers, model_layers: shape.model_layers + more.model_layers, ..more };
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
        self.iter()
            .filter(|shape| shape.reach != Reach::State)
            .map(Shape::total_bytes)
            .fold(0, u128::saturating_add)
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

/// Visits each run. An error names the run.
pub(super) fn each_run(
    runs: impl Iterator<Item = Result<LayerRun>>,
    mut visit: impl FnMut(&LayerRun) -> Result<()>,
) -> Result<()> {
    for (at, run) in runs.enumerate() {
        run.and_then(|run| visit(&run)).map_err(|error| error.in_run(at))?;
    }
    Ok(())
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
