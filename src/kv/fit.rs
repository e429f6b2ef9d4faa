//! What fits: the ledger and an allocator, searched together.

use super::cache::Allocator;
use super::ledger::{self, Growth};
use super::{KvPlan, KvQuery, narrow};
use crate::error::Result;

/// An allocator, and the costs that come with it.
pub(super) trait Server: Allocator {
    /// What it adds to the query's costs. It must never fall as either argument grows.
    fn growth(&self, _tokens: u64, _sequences: u64) -> Growth {
        Growth::default()
    }
}

/// What to plan for if the query gives no length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Length {
    /// Leave what depends on it unknown.
    Open,
    /// The longest that fits, up to the trained context.
    Longest,
}

pub(super) fn plan(query: &KvQuery, server: &impl Server, length: Length) -> Result<KvPlan> {
    let fits = |tokens, sequences| {
        ledger::balance(query, server.growth(tokens, sequences)).is_ok_and(|ledger| {
            ledger.overdraft_bytes == 0 && server.needed_bytes(tokens, sequences) <= ledger.kv_bytes.into()
        })
    };
    let sequences = query.sequences.max(1);
    let longest = largest(|tokens| fits(tokens, sequences));
    let tokens = match (query.sequence_tokens, length) {
        (0, Length::Longest) => longest.clamp(1, longest_served(query)),
        (tokens, _) => tokens,
    };

    let mut plan = ledger::balance(query, server.growth(tokens, sequences))?;
    plan.sequences = Some(sequences);
    plan.max_sequence_tokens = Some(longest);
    if tokens != 0 {
        let needed_bytes = narrow(server.needed_bytes(tokens, sequences))?;
        let missing_bytes = needed_bytes.saturating_sub(plan.kv_bytes);
        plan.sequence_tokens = Some(tokens);
        plan.needed_bytes = Some(needed_bytes);
        plan.max_sequences = Some(largest(|sequences| fits(tokens, sequences)));
        plan.shortfall_bytes = narrow(u128::from(plan.overdraft_bytes) + u128::from(missing_bytes))?;
    }
    if let Some(pool) = server.pool(plan.kv_bytes.into(), tokens, sequences) {
        plan.blocks = Some(narrow(pool.blocks)?);
        plan.block_tokens = Some(narrow(pool.block_tokens)?);
        plan.tokens = pool.tokens.map(|tokens| u64::try_from(tokens).unwrap_or(u64::MAX));
    }
    Ok(plan)
}

/// Engines count a context's tokens in a signed 32-bit number.
fn longest_served(query: &KvQuery) -> u64 {
    if query.inventory.context_tokens == 0 { i32::MAX as u64 } else { query.inventory.context_tokens }
}

/// The largest number that fits, or 0. Searching keeps it true to the allocator's own rounding.
pub(super) fn largest(fits: impl Fn(u64) -> bool) -> u64 {
    if fits(u64::MAX) {
        return u64::MAX;
    }
    let mut best = 0;
    for bit in (0..u64::BITS).rev() {
        let candidate = best | 1 << bit;
        if fits(candidate) {
            best = candidate;
        }
    }
    best
}
