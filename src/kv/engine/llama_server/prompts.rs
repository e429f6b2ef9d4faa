//! Copies of past prompts, which grow on the host while the server runs: checkpoints, and the prompt cache.

use super::settings::MOST_IN_A_FLAG;
use crate::kv::fit::largest;
use crate::kv::llama_cpp::Streams;
use crate::kv::{KvQuery, Setting};

const DEFAULTS: Allowed = Allowed { checkpoints: 32, cache_mib: 8192 };
/// A slot's checkpoints lie further apart than this.
const CHECKPOINT_SPACING_TOKENS: u128 = 64;

/// `--ctx-checkpoints` and `--cache-ram`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Allowed {
    pub checkpoints: u64,
    pub cache_mib: u64,
}

impl Allowed {
    pub fn cache_bytes(self) -> u64 {
        self.cache_mib << 20
    }
}

pub(super) struct Prompts {
    /// The caller's settings, and the server's defaults for the rest.
    pub wanted: Allowed,
    /// The caller's settings, and 0 for the rest.
    given: Allowed,
    slots: u128,
    slot_bytes: u128,
    checkpoint_bytes: u128,
    most_checkpoints: u128,
}

impl Prompts {
    pub fn new(query: &KvQuery, streams: Streams, slot_bytes: u128, checkpoint_bytes: u128) -> Self {
        let cache_mib = (query.prompt_cache_bytes >> 20).min(MOST_IN_A_FLAG.into());
        let given = Allowed { checkpoints: query.context_checkpoints.into(), cache_mib };
        let chosen = |setting| if query.gives(setting) { given } else { DEFAULTS };
        Self {
            wanted: Allowed {
                checkpoints: chosen(Setting::ContextCheckpoints).checkpoints,
                cache_mib: chosen(Setting::PromptCache).cache_mib,
            },
            given,
            slots: streams.sequences,
            slot_bytes,
            checkpoint_bytes,
            most_checkpoints: streams.cells / CHECKPOINT_SPACING_TOKENS,
        }
    }

    pub fn given_bytes(&self) -> u128 {
        self.bytes(self.given)
    }

    /// The most that they ever take.
    pub fn bytes(&self, allowed: Allowed) -> u128 {
        let checkpoints = self.checkpoint_bytes * self.most_checkpoints.min(allowed.checkpoints.into());
        let entry = self.slot_bytes + checkpoints;
        // The cache keeps one entry whatever its limit, and takes the next before it drops any.
        let cache = if allowed.cache_mib == 0 { 0 } else { entry.max(allowed.cache_bytes().into()) + entry };
        let held = self.slots * checkpoints + cache;
        // Copies of all sizes come and go, which leaves holes in the heap. They were measured at 15%.
        held + held / 5
    }

    /// What is wanted, with the defaults lowered until it fits. Checkpoints get half of a room that is short.
    pub fn within(&self, room_bytes: u128) -> Allowed {
        let keeps_cache = self.wanted.cache_mib == self.given.cache_mib;
        let fits = |checkpoints| {
            self.bytes(Allowed { checkpoints, ..self.wanted }) <= room_bytes
                || (!keeps_cache && self.bytes(Allowed { checkpoints, cache_mib: 0 }) <= room_bytes / 2)
        };
        let checkpoints = largest(fits).clamp(self.given.checkpoints, self.wanted.checkpoints);
        let most = self.largest_cache(Allowed { checkpoints, ..self.wanted }, room_bytes);
        Allowed { checkpoints, cache_mib: most.cache_mib.clamp(self.given.cache_mib, self.wanted.cache_mib) }
    }

    /// These checkpoints, with the largest cache that fits beside them.
    pub fn largest_cache(&self, allowed: Allowed, room_bytes: u128) -> Allowed {
        let fits = |cache_mib| {
            cache_mib <= MOST_IN_A_FLAG.into() && self.bytes(Allowed { cache_mib, ..allowed }) <= room_bytes
        };
        Allowed { cache_mib: largest(fits), ..allowed }
    }
}
