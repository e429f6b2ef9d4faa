//! What the readers hand to the rule: plain figures in bytes, with nothing decided.

use super::Limit;

#[derive(Debug, Default)]
pub(crate) struct Reading {
    pub memory: Memory,
    /// ZFS ARC above its floor.
    pub arc_bytes: u64,
    pub cgroups: Cgroups,
    /// Read only where no cgroup shows a limit.
    pub slurm_bytes: Option<u64>,
    /// Empty unless some node is off limits or movable-only.
    pub nodes: Vec<Node>,
    pub commit: Option<Commit>,
    /// Limits with no cache to credit: rlimits and Windows jobs.
    pub counters: Vec<Counter>,
    /// This process's private memory, for a limit that has no cgroup to be paired with.
    pub process_bytes: u64,
}

/// The memory of the machine or of one node.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Memory {
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub available_bytes: Option<u64>,
    pub cache: Cache,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Cache {
    /// On the active and inactive file lists, where lazily freed pages sit too.
    pub listed_bytes: u64,
    /// Page cache without shared memory.
    pub file_bytes: Option<u64>,
    /// Dirty or under writeback.
    pub dirty_bytes: u64,
    pub slab_bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Cgroups {
    /// From the outermost visible group to the process's own.
    pub levels: Vec<Level>,
    /// The process is in a memory cgroup that cannot be seen.
    pub lost: bool,
    /// The outermost level is the hierarchy's real root, which stands for the whole machine.
    pub starts_at_root: bool,
    /// A limit above the outermost level would not show.
    pub may_hide_limit: bool,
    /// How far `memory.stat` can lag behind the usage.
    pub stat_lag_bytes: u64,
    /// A transparent huge page, or 0 where they are off.
    pub huge_page_bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Level {
    pub name: String,
    pub max_bytes: Option<u64>,
    pub high_bytes: Option<u64>,
    /// v1's tightest limit of this group and all above it, on the outermost level.
    pub inherited_bytes: Option<u64>,
    pub memsw: Option<Counter>,
    /// `memory.min`, where a bound above could be affected by it.
    pub min_bytes: u64,
    pub usage: Option<Usage>,
    /// Children with a `memory.min`, other than the process's own branch.
    pub protected: Vec<(u64, Usage)>,
}

impl Level {
    pub fn is_limited(&self) -> bool {
        self.max_bytes.or(self.high_bytes).or(self.inherited_bytes).is_some()
    }
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Usage {
    pub bytes: u64,
    pub cache: Option<Cache>,
}

/// A node that the process may use.
#[derive(Debug)]
pub(crate) struct Node {
    pub memory: Memory,
    pub movable_only: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Commit {
    pub limit_bytes: u64,
    pub committed_bytes: u64,
    pub admin_reserve_bytes: u64,
    pub user_reserve_bytes: u64,
    pub address_space_bytes: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Counter {
    pub kind: Limit,
    pub limit_bytes: u64,
    pub usage_bytes: u64,
}

impl Cache {
    /// Lazily freed pages stay on the file lists even after they are written again.
    pub fn page_cache_bytes(&self) -> u64 {
        self.listed_bytes.min(self.file_bytes.unwrap_or(u64::MAX))
    }

    pub fn lazy_bytes(&self) -> u64 {
        self.listed_bytes - self.page_cache_bytes()
    }

    pub fn clean_bytes(&self) -> u64 {
        self.page_cache_bytes().saturating_sub(self.dirty_bytes)
    }
}
