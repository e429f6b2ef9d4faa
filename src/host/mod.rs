//! Host headroom: readers for each OS, and one rule over what they read.

pub(crate) mod linux;
mod protection;
mod reading;
mod rule;
#[cfg(windows)]
mod windows;

use std::path::PathBuf;

use crate::error::Result;
use crate::named::named_enum;
use crate::system::files::Files;
use crate::warning::Warnings;

/// What to ask of [`host_headroom`]. The default asks about this process alone.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct HostQuery {
    /// A folder holding `proc/` and `sys/` to read instead of `/`, such as a [capture](crate::capture).
    pub root: Option<PathBuf>,
    /// Processes on this host that are about to allocate alike. Read before any of them does. 0 means 1.
    pub ranks: u32,
    /// Memory to leave alone, for the whole host. It comes off `share_bytes` only.
    pub reserve_bytes: u64,
    /// A limit that the kernel hides, on exactly the outermost visible cgroup. 0 means none.
    pub limit_bytes: u64,
}

named_enum! {
    /// A kind of limit on host memory.
    Limit {
        /// The machine's memory.
        Host = 1, "host";
        /// A cgroup's hard limit.
        Cgroup = 2, "cgroup";
        /// A cgroup's `memory.high`, past which the kernel throttles.
        CgroupHigh = 3, "cgroup_high";
        /// A cgroup v1 limit on memory plus swap.
        CgroupMemsw = 4, "cgroup_memsw";
        /// The query's `limit_bytes`.
        Caller = 5, "caller";
        /// Slurm's memory variables.
        Slurm = 6, "slurm";
        /// The NUMA nodes that the process may use.
        Numa = 7, "numa";
        /// The commit limit: strict overcommit on Linux, always on Windows.
        Commit = 8, "commit";
        /// `RLIMIT_AS`.
        RlimitAs = 9, "rlimit_as";
        /// `RLIMIT_DATA`.
        RlimitData = 10, "rlimit_data";
        /// A Windows job's limit on all its processes.
        Job = 11, "job";
        /// A Windows job's limit on each process.
        JobProcess = 12, "job_process";
    }
}

/// One limit and the room under it, for explaining an answer to a person.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bound {
    /// What kind of limit this is.
    pub kind: Limit,
    /// The cgroup whose usage counts against it, if any.
    pub cgroup: Option<String>,
    /// The limit.
    pub limit_bytes: u64,
    /// What counts against it now, reclaimable cache included.
    pub usage_bytes: u64,
    /// The part of the usage that the kernel can be relied on to give back.
    pub reclaimable_bytes: u64,
    /// The room under this limit, before the page-table allowance.
    pub headroom_bytes: u64,
    /// The same if the kernel also gets back all that merely looks reclaimable.
    pub optimistic_bytes: u64,
    /// What looks reclaimable and is not counted, in words that may change, with its bytes.
    pub withheld: Vec<(&'static str, u64)>,
}

/// The answer of [`host_headroom`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostInfo {
    /// What this process can allocate, touch and keep resident without being killed, throttled or refused.
    pub headroom_bytes: u64,
    /// (The tightest shared bound - reserve) / ranks, capped by this process's own limits.
    pub share_bytes: u64,
    /// The headroom if the kernel also gets back all that merely looks reclaimable.
    pub optimistic_bytes: u64,
    /// The smaller of the machine's memory and every cgroup limit.
    pub total_bytes: u64,
    /// The machine's memory.
    pub host_total_bytes: u64,
    /// The system's own estimate of available memory, which ignores every limit.
    pub host_available_bytes: u64,
    /// The limit of the tightest cgroup level.
    pub cgroup_limit_bytes: Option<u64>,
    /// That level's room, before the page-table allowance.
    pub cgroup_headroom_bytes: Option<u64>,
    /// That level's usage, cache included.
    pub cgroup_usage_bytes: Option<u64>,
    /// That level's reclaimable cache.
    pub cgroup_reclaimable_bytes: Option<u64>,
    /// The limit that decided `headroom_bytes`.
    pub limited_by: Limit,
    /// Reasons to trust the answer less.
    pub warnings: Warnings,
    /// Every limit in force: the machine first, and cgroups from the outermost in.
    pub bounds: Vec<Bound>,
    /// The visible cgroup levels that set no limit.
    pub unlimited_cgroups: Vec<String>,
}

/// Reads how much host memory this process can take.
///
/// ```
/// # #[cfg(any(target_os = "linux", windows))] {
/// let host = membudget::host_headroom(&Default::default())?;
/// assert!(host.headroom_bytes <= host.total_bytes);
/// # }
/// # Ok::<(), membudget::Error>(())
/// ```
pub fn host_headroom(query: &HostQuery) -> Result<HostInfo> {
    let reading = match &query.root {
        #[cfg(windows)]
        None => windows::read()?,
        root => linux::read(&Files::new(root.as_deref())?, query.limit_bytes != 0)?,
    };
    Ok(rule::decide(&reading, query))
}
