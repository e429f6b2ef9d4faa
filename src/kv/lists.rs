//! A query's arrays, which C holds in a form of its own, and what is read from them.

use super::cache::{Shapes, each_run};
use super::query::{Draft, Setting};
use super::storage::Storage;
use super::{KvQuery, LayerRun, LayerWeights, Rank};
use crate::error::{Error, Result};

const MOST_RUNS: usize = 4096;

/// A slice, or an array that is converted as it is read, so that it needs no copy.
#[derive(Clone, Copy)]
pub(crate) enum List<'a, T> {
    Slice(&'a [T]),
    #[cfg_attr(not(feature = "ffi"), allow(dead_code))]
    Converted(usize, &'a dyn Fn(usize) -> Result<T>),
}

pub(crate) type Runs<'a> = List<'a, LayerRun>;

impl<T: Copy> List<'_, T> {
    pub fn len(self) -> usize {
        match self {
            Self::Slice(items) => items.len(),
            Self::Converted(count, _) => count,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    fn get(self, at: usize) -> Result<T> {
        let item = match self {
            Self::Slice(items) => items.get(at).copied().map(Ok),
            Self::Converted(count, convert) => (at < count).then(|| convert(at)),
        };
        item.unwrap_or_else(|| Err(Error::invalid("an array is shorter than its count")))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Result<T>> + Clone {
        (0..self.len()).map(move |at| self.get(at))
    }
}

/// They stand for the query's fields of the same names.
#[derive(Clone, Copy)]
pub(crate) struct Lists<'a> {
    pub runs: Runs<'a>,
    pub draft_runs: Runs<'a>,
    pub layer_weights: List<'a, LayerWeights>,
}

impl Lists<'_> {
    /// The model's runs, then the draft's.
    pub(super) fn all_runs(self) -> impl ExactSizeIterator<Item = Result<LayerRun>> + Clone {
        let count = self.runs.len();
        let run = move |at| if at < count { self.runs.get(at) } else { self.draft_runs.get(at - count) };
        (0..count.saturating_add(self.draft_runs.len())).map(run)
    }

    /// Whether any run of the model or its draft is like this.
    pub(super) fn any(self, is_like: impl Fn(&LayerRun) -> bool) -> bool {
        self.all_runs().flatten().any(|run| is_like(&run))
    }

    /// All that follows relies on this: the runs can be read, are valid, and are not too many.
    pub(super) fn check(self) -> Result<()> {
        if self.all_runs().len() > MOST_RUNS {
            return Err(Error::invalid_with("more than the limit of {} layer runs", [MOST_RUNS.into()]));
        }
        each_run(self.all_runs(), LayerRun::check)
    }

    /// Finds the query's layers among the model's.
    pub(super) fn stage(self, query: &KvQuery) -> Result<Stage> {
        let model_layers: u64 = self.runs.iter().flatten().map(|run| u64::from(run.layers)).sum();
        let begin = u64::from(query.layer_begin);
        let end = if query.layer_end == 0 { model_layers } else { query.layer_end.into() };
        if begin >= model_layers || end > model_layers {
            return Err(Error::invalid_with(
                "the stage's layers {}..{} lie past the end of the model, which has {}",
                [begin.into(), end.into(), model_layers.into()],
            ));
        }
        Ok(Stage { begin, end, model_layers })
    }

    /// The shapes of the model and its draft in one cache. The draft lives on the last stage.
    pub(super) fn shapes(self, query: &KvQuery, storage: &impl Storage) -> Result<Shapes> {
        let layer_end = if self.stage(query)?.is_last() { 0 } else { query.layer_end };
        Shapes::new(&KvQuery { layer_end, ..query.clone() }, storage, self.all_runs())
    }

    /// The weights that the caller gave, or else this rank's share of those that are known.
    pub(super) fn weights_bytes(self, query: &KvQuery, predicts: bool) -> Result<u64> {
        if query.gives(Setting::Weights) {
            return Ok(query.weights_bytes);
        }
        let whole = |runs: Runs, layers| Rank {
            layers,
            is_first_stage: true,
            is_last_stage: true,
            tensor_parallel: query.tensor_parallel,
            kv_heads: fewest_kv_heads(runs),
            predicts,
        };
        let mut rank = whole(self.runs, query.inventory.all_layers());
        if !self.runs.is_empty() {
            let stage = self.stage(query)?;
            (rank.is_first_stage, rank.is_last_stage) = (stage.begin == 0, stage.is_last());
            // Without each layer's weights, a stage is charged for every layer.
            if !stage.is_whole() && !self.layer_weights.is_empty() {
                rank.layers = self.stage_weights(&stage)?;
            }
        }
        let mut bytes = query.inventory.rank_bytes(&rank);
        if query.draft == Some(Draft::Model) && rank.is_last_stage {
            let draft = whole(self.draft_runs, query.draft_inventory.all_layers());
            bytes = bytes.saturating_add(query.draft_inventory.rank_bytes(&draft));
        }
        Ok(bytes)
    }

    fn stage_weights(self, stage: &Stage) -> Result<LayerWeights> {
        if self.layer_weights.len() as u64 != stage.model_layers {
            return Err(Error::invalid_with(
                "layer_weights has {} layers, but the runs have {}",
                [self.layer_weights.len().into(), stage.model_layers.into()],
            ));
        }
        let mut sum = LayerWeights::default();
        for at in stage.begin..stage.end {
            sum = sum.plus(self.layer_weights.get(at as usize)?);
        }
        Ok(sum)
    }
}

fn fewest_kv_heads(runs: Runs) -> u32 {
    runs.iter().flatten().filter(LayerRun::is_attention).map(|run| run.kv_heads).min().unwrap_or(0)
}

/// A pipeline stage's layers, without `end`.
pub(super) struct Stage {
    pub begin: u64,
    pub end: u64,
    pub model_layers: u64,
}

impl Stage {
    pub fn is_last(&self) -> bool {
        self.end == self.model_layers
    }

    pub fn is_whole(&self) -> bool {
        self.begin == 0 && self.is_last()
    }

    /// How many stages the pipeline has, if the others are about as long as this one.
    pub fn count(&self) -> u64 {
        let layers = self.end - self.begin;
        let least = 1 + u64::from(self.begin > 0) + u64::from(!self.is_last());
        ((self.model_layers + layers / 2) / layers).max(least)
    }
}
