//! SGLang's pools, which it sizes by fixed ratios and not by need: states first, then tokens, with a
//! second pool of tokens for windows.

use super::cells::Cells;
use crate::kv::KvQuery;
use crate::kv::cache::{Allocator, Pool};
use crate::kv::fit::Server;
use crate::kv::ledger::Growth;
use crate::kv::query::WHOLE_PPM;

/// Its default `max_running_requests`.
pub(super) fn default_requests(query: &KvQuery) -> u64 {
    if query.speculative_tokens == 0 { 4096 } else { 48 }
}

/// The requests that may run at once. The flags raise the limit for a caller who asks for more.
fn most_requests(query: &KvQuery) -> u128 {
    default_requests(query).max(query.sequences).into()
}

/// Whether that limit is set before the pools are sized, so that they follow it.
pub(super) fn has_stated_limit(query: &KvQuery) -> bool {
    query.speculative_tokens != 0 || query.sequences > default_requests(query)
}

/// The window pool has 8 tokens for each 10 of the full pool.
const WINDOW_TENTHS: u128 = 8;
/// The states get 9 bytes for each 10 that the tokens get.
const STATE_TENTHS: u128 = 9;

pub(super) struct Pools<'a> {
    pub query: &'a KvQuery<'a>,
    pub cells: Cells,
    pub page_tokens: u128,
    pub chunk_tokens: u128,
    pub encoder_bytes: u64,
}

pub(super) struct Sizes {
    pub tokens: u128,
    pub window_tokens: Option<u128>,
    pub state_slots: Option<u128>,
}

impl Pools<'_> {
    /// What a token of the full pool costs with its part of the window pool, in tenths of a byte.
    fn token_tenths(&self) -> u128 {
        let window_tenths = self.cells.window_bytes.saturating_mul(WINDOW_TENTHS);
        self.cells.full_bytes.saturating_mul(10).saturating_add(window_tenths)
    }

    /// A request's own state, and with prefix caching those that are kept for it and tracked.
    fn slots_for_request(&self) -> u128 {
        if self.query.no_prefix_caching { 1 } else { 5 }
    }

    /// A request holds a state for each token that it verifies in one step.
    fn draft_states(&self) -> u128 {
        if self.query.speculative_tokens == 0 { 0 } else { u128::from(self.query.speculative_tokens) + 1 }
    }

    /// SGLang takes its fraction in floating point, which can cost it a byte.
    fn rounding_bytes(&self) -> u128 {
        (self.query.fraction_ppm != WHOLE_PPM).into()
    }

    pub fn sizes(&self, kv_bytes: u128) -> Sizes {
        let mut bytes = kv_bytes.saturating_sub(self.rounding_bytes());
        let state_slots = (self.cells.state_bytes != 0).then(|| self.state_slots(bytes));
        if let Some(slots) = state_slots {
            bytes = bytes.saturating_sub(self.held_bytes(slots));
        }
        let in_pages = |tokens: u128| tokens - tokens % self.page_tokens;
        let tokens = in_pages((bytes * 10).checked_div(self.token_tenths()).unwrap_or(0));
        let window_tokens = (self.cells.window_tokens != 0).then(|| in_pages(tokens * WINDOW_TENTHS / 10));
        Sizes { tokens, window_tokens, state_slots }
    }

    /// Whether the slots follow from the requests, and not from a share of the memory.
    fn has_fixed_slots(&self) -> bool {
        self.query.no_prefix_caching && has_stated_limit(self.query)
    }

    fn state_slots(&self, bytes: u128) -> u128 {
        if self.has_fixed_slots() {
            return most_requests(self.query);
        }
        let (each, drafts, slot_bytes) =
            (self.slots_for_request(), self.draft_states(), self.cells.state_bytes);
        let share = bytes * STATE_TENTHS / (10 + STATE_TENTHS);
        let rest = share.saturating_sub(slot_bytes.saturating_mul(1 + drafts));
        let slots = rest * each / slot_bytes.saturating_mul(each + drafts);
        let Some(replay_bytes) = self.cells.replay_bytes else { return slots };
        // What replaying saves goes to more requests.
        let requests = self.requests(slots);
        let saved_bytes =
            slot_bytes.saturating_mul(drafts).saturating_sub(replay_bytes).saturating_mul(requests + 1);
        let more = saved_bytes / slot_bytes.saturating_mul(each).saturating_add(replay_bytes);
        slots.max(each * requests.saturating_add(more).min(most_requests(self.query)))
    }

    fn requests(&self, slots: u128) -> u128 {
        (slots / self.slots_for_request()).min(most_requests(self.query))
    }

    /// The slots, and what the requests hold for their drafts. Each has one more for padding.
    fn held_bytes(&self, slots: u128) -> u128 {
        let slot_bytes = self.cells.state_bytes;
        let draft_bytes = self.cells.replay_bytes.unwrap_or(slot_bytes.saturating_mul(self.draft_states()));
        slot_bytes
            .saturating_mul(slots + 1)
            .saturating_add(draft_bytes.saturating_mul(self.requests(slots) + 1))
    }

    /// The least memory whose share of states runs so many requests.
    fn needed_for_states(&self, sequences: u128) -> u128 {
        let (each, drafts, slot_bytes) =
            (self.slots_for_request(), self.draft_states(), self.cells.state_bytes);
        let mut requests = sequences;
        if let Some(replay_bytes) = self.cells.replay_bytes {
            // Each request of the share, and the padding, saves a part of a further one.
            let saved_bytes = slot_bytes.saturating_mul(drafts).saturating_sub(replay_bytes);
            let request_bytes = slot_bytes.saturating_mul(each).saturating_add(replay_bytes);
            let unfunded_bytes = request_bytes.saturating_mul(sequences).saturating_sub(saved_bytes);
            requests = unfunded_bytes.div_ceil(request_bytes.saturating_add(saved_bytes)).max(1);
        }
        let states = requests.saturating_mul(each + drafts).saturating_add(1 + drafts);
        states.saturating_mul(slot_bytes).saturating_mul(10 + STATE_TENTHS).div_ceil(STATE_TENTHS)
    }

    /// The full pool's size at which both pools of tokens hold the load.
    fn needed_tokens(&self, tokens: u128, sequences: u128) -> u128 {
        let in_pages = |tokens: u128| tokens.div_ceil(self.page_tokens).saturating_mul(self.page_tokens);
        let own_tokens = in_pages(tokens.div_ceil(self.query.token_ranks().into()));
        let mut needed = own_tokens.max(2).saturating_mul(sequences);
        if self.cells.window_tokens != 0 {
            // Each request keeps its window, and two chunks of a prompt can be in flight.
            let windows = in_pages(self.cells.window_tokens + self.page_tokens).saturating_mul(sequences);
            let held =
                windows.saturating_add(2 * self.chunk_tokens).min(in_pages(tokens).saturating_mul(sequences));
            // It does not start with less than one window and a page.
            let held = in_pages(held.max(self.cells.window_tokens + self.page_tokens + 1));
            needed = needed.max(held.saturating_mul(10).div_ceil(WINDOW_TENTHS));
        }
        in_pages(needed)
    }
}

impl Allocator for Pools<'_> {
    /// With states, the tokens are sure only of their share: what a slot leaves over comes and goes.
    fn needed_bytes(&self, tokens: u64, sequences: u64) -> u128 {
        let sequences = u128::from(sequences);
        if sequences > most_requests(self.query) {
            return u128::MAX;
        }
        let token_bytes =
            self.needed_tokens(tokens.into(), sequences).saturating_mul(self.token_tenths()).div_ceil(10);
        let bytes = if self.cells.state_bytes == 0 {
            token_bytes
        } else if self.has_fixed_slots() {
            token_bytes.saturating_add(self.held_bytes(most_requests(self.query)))
        } else {
            let for_states = self.needed_for_states(sequences);
            for_states.max(token_bytes.saturating_mul(10 + STATE_TENTHS).div_ceil(10))
        };
        bytes.saturating_add(self.rounding_bytes())
    }

    fn pool(&self, kv_bytes: u128, _: u64, _: u64) -> Option<Pool> {
        let tokens = self.sizes(kv_bytes).tokens;
        let logged = tokens.saturating_mul(self.query.token_ranks().into());
        let pool =
            Pool { blocks: tokens / self.page_tokens, block_tokens: self.page_tokens, tokens: Some(logged) };
        (self.token_tenths() != 0).then_some(pool)
    }
}

impl Server for Pools<'_> {
    fn growth(&self, _: u64, _: u64) -> Growth {
        Growth { other_bytes: self.encoder_bytes.into(), ..Growth::default() }
    }
}
