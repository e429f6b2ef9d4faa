//! How much page cache `memory.min` keeps from being reclaimed.

use super::reading::{Level, Usage};

/// Counters are read one after another, so "covers" must allow for a few pages of drift.
const DRIFT_BYTES: u64 = 1 << 20;

/// The cache shielded in a branch that the process is not in: a 4 GiB minimum with 1 GiB of heap keeps 3 GiB.
pub(super) fn other_shielded_bytes(min_bytes: u64, usage: &Usage) -> u64 {
    min_bytes.saturating_sub(pinned_bytes(usage)).min(cache_bytes(usage))
}

/// The cache shielded below `levels[0]`, whose bound would leave `room_bytes` if none were.
pub(super) fn shielded_bytes(levels: &[Level], room_bytes: u64) -> u64 {
    let Some((level, inner)) = levels.split_first() else { return 0 };
    let others = level.shielded_bytes;
    others.saturating_add(own_shielded_bytes(inner, room_bytes.saturating_sub(others)))
}

/// The cache shielded in the process's own branch, from a bound above `levels[0]`.
pub(super) fn own_shielded_bytes(levels: &[Level], room_bytes: u64) -> u64 {
    let Some(Level { min_bytes: min @ 1.., usage: Some(usage), .. }) = levels.first() else { return 0 };
    // A branch that grows past its minimum loses the protection for its own cache.
    if min.saturating_add(DRIFT_BYTES) >= pinned_bytes(usage).saturating_add(room_bytes) {
        cache_bytes(usage)
    } else {
        shielded_bytes(levels, room_bytes).min(*min)
    }
}

fn cache_bytes(usage: &Usage) -> u64 {
    usage.cache.map_or(0, |cache| cache.page_cache_bytes())
}

fn pinned_bytes(usage: &Usage) -> u64 {
    usage.bytes.saturating_sub(cache_bytes(usage))
}
