//! KV-cache budgets: pure arithmetic, with no I/O and no heap.

#![forbid(unsafe_code)]

mod cache;
mod element;
mod layer;
mod ledger;
mod llama_cpp;
mod plain;
mod query;
mod storage;
mod vllm;
#[allow(dead_code)]
mod weights;

use crate::error::{Error, Result};
use crate::warning::Warnings;
use cache::{Allocator, Shapes};
pub use element::ElementType;
pub use layer::{LayerKind, LayerRun};
pub use query::{Cost, FractionOf, KvQuery, Layout};
#[allow(unused_imports)]
pub(crate) use weights::Rank;
pub use weights::{Inventory, LayerWeights};

/// The answer of [`kv_budget`], for one rank.
///
/// The five costs + `reserve_bytes` + `kv_bytes` + `unused_bytes` = `start_bytes` + `overdraft_bytes`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KvPlan {
    /// What is left for the KV cache.
    pub kv_bytes: u64,
    /// Free memory, plus the resident costs, plus the pool already held.
    pub start_bytes: u64,
    /// The part of the start that the fraction allows.
    pub allowance_bytes: u64,
    /// The weights.
    pub weights_bytes: u64,
    /// The activation peak.
    pub activations_bytes: u64,
    /// The runtime.
    pub runtime_bytes: u64,
    /// The graphs, once: the measurement if there is one, else the estimate.
    pub graphs_bytes: u64,
    /// Other costs.
    pub other_bytes: u64,
    /// The reserve.
    pub reserve_bytes: u64,
    /// The start less the allowance.
    pub unused_bytes: u64,
    /// How far the costs and the reserve exceed the allowance.
    pub overdraft_bytes: u64,
    /// How much more allowance the costs, the reserve and the cache asked for would need.
    pub shortfall_bytes: u64,
    /// There is no shortfall.
    pub fits: bool,
    /// What one more token costs while every layer is still growing. Needs runs.
    pub bytes_per_token: Option<u64>,
    /// The smallest `kv_bytes` that holds the sequences asked for. Needs `sequence_tokens`.
    pub needed_bytes: Option<u64>,
    /// The longest length at which `sequences` fit; `u64::MAX` if unbounded. Needs runs.
    pub max_sequence_tokens: Option<u64>,
    /// The most sequences of `sequence_tokens` that fit; `u64::MAX` if unbounded.
    pub max_sequences: Option<u64>,
    /// The pool's blocks, where the layout has one pool.
    pub blocks: Option<u64>,
    /// Tokens in a block. vLLM enlarges it for a model with recurrent state.
    pub block_tokens: Option<u64>,
    /// The pool's tokens. For vLLM's hybrids, as vLLM logs it, which needs `sequence_tokens`.
    pub tokens: Option<u64>,
    /// Reasons to trust the answer less.
    pub warnings: Warnings,
}

/// Divides a memory reading among a model's costs, and says what fits in the rest.
pub fn kv_budget(query: &KvQuery) -> Result<KvPlan> {
    budget(query, query.runs.iter().copied().map(Ok))
}

/// Takes the runs apart from the query, so that C's strided array needs no copy.
pub(crate) fn budget(
    query: &KvQuery,
    runs: impl ExactSizeIterator<Item = Result<LayerRun>> + Clone,
) -> Result<KvPlan> {
    query.check(runs.len())?;
    let mut plan = ledger::balance(query)?;
    if runs.len() > 0 {
        let shapes = match query.layout {
            Layout::Plain => Shapes::new(query, &storage::Usual, runs)?,
            Layout::LlamaCpp => Shapes::new(query, &llama_cpp::Cells::new(query, runs.clone())?, runs)?,
            Layout::Vllm => Shapes::new(query, &vllm::Pages, runs)?,
        };
        plan.warnings.0 |= shapes.warnings.0;
        plan.bytes_per_token = Some(narrow(shapes.bytes_per_token())?);
        match query.layout {
            Layout::Plain => fit(&plain::Plain::new(query, &shapes), query, &mut plan)?,
            Layout::LlamaCpp => fit(&llama_cpp::LlamaCpp::new(query, &shapes), query, &mut plan)?,
            Layout::Vllm => fit(&vllm::Vllm::new(query, &shapes), query, &mut plan)?,
        }
    }
    plan.fits = plan.shortfall_bytes == 0;
    Ok(plan)
}

fn fit(allocator: &impl Allocator, query: &KvQuery, plan: &mut KvPlan) -> Result<()> {
    let (kv_bytes, overdrawn) = (u128::from(plan.kv_bytes), plan.overdraft_bytes > 0);
    let fits = |tokens, sequences| !overdrawn && allocator.needed_bytes(tokens, sequences) <= kv_bytes;
    let (tokens, sequences) = (query.sequence_tokens, query.sequences.max(1));
    plan.max_sequence_tokens = Some(largest(|tokens| fits(tokens, sequences)));
    if tokens != 0 {
        let needed_bytes = narrow(allocator.needed_bytes(tokens, sequences))?;
        plan.needed_bytes = Some(needed_bytes);
        plan.max_sequences = Some(largest(|sequences| fits(tokens, sequences)));
        let missing_bytes = u128::from(needed_bytes).saturating_sub(kv_bytes);
        plan.shortfall_bytes = narrow(u128::from(plan.overdraft_bytes) + missing_bytes)?;
    }
    if let Some(pool) = allocator.pool(kv_bytes, tokens, sequences) {
        plan.blocks = Some(narrow(pool.blocks)?);
        plan.block_tokens = Some(narrow(pool.block_tokens)?);
        plan.tokens = pool.tokens.map(|tokens| u64::try_from(tokens).unwrap_or(u64::MAX));
    }
    Ok(())
}

/// The largest number that fits, or 0. Searching keeps it true to the allocator's own rounding.
fn largest(fits: impl Fn(u64) -> bool) -> u64 {
    if fits(u64::MAX) {
        return u64::MAX;
    }
    (0..64).rev().fold(0, |best, bit| if fits(best | 1 << bit) { best | 1 << bit } else { best })
}

fn narrow(value: u128) -> Result<u64> {
    value.try_into().map_err(|_| Error::invalid("the cache's size overflows 64 bits"))
}
