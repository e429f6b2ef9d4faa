//! Turns a reading into headroom. Pure, and the same on every OS.

use super::protection::{own_shielded_bytes, shielded_bytes};
use super::reading::{Cache, Commit, Counter, Level, Memory, Node, Reading, Usage};
use super::{Bound, HostInfo, HostQuery, Limit};
use crate::warning::{Warning, Warnings};

const DIRTY: &str = "dirty pages";
const LAZY: &str = "lazily freed pages";
const PROTECTED: &str = "cache under memory.min";

pub(super) fn decide(reading: &Reading, query: &HostQuery) -> HostInfo {
    let Reading { memory, cgroups, .. } = reading;
    let available = available_bytes(memory);
    // Inside a container, the outermost level is itself a branch of the machine.
    let protected =
        shielded_bytes(&cgroups.levels, available).max(own_shielded_bytes(&cgroups.levels, available));
    let mut bounds = vec![host_bound(reading, protected)];
    bounds.extend(numa_bound(reading, protected));
    for (at, level) in cgroups.levels.iter().enumerate() {
        bounds.extend(level_bounds(reading, at, level));
    }
    let unlimited = !cgroups.levels.iter().any(Level::is_limited) && query.limit_bytes == 0;
    let slurm_bytes =
        reading.slurm_bytes.filter(|slurm| query.limit_bytes == 0 || *slurm < query.limit_bytes);
    bounds.extend(slurm_bytes.map(|limit| slurm_bound(reading, limit)));
    bounds.extend((query.limit_bytes != 0).then(|| caller_bound(reading, query.limit_bytes)));
    bounds.extend(reading.commit.as_ref().map(commit_bound));
    bounds.extend(reading.counters.iter().map(counter_bound));

    // khugepaged charges a cgroup for a huge page while the small pages that it replaces are still held.
    let net = |bound: &Bound, room| {
        allocatable(room).saturating_sub(bound.cgroup.as_ref().map_or(0, |_| cgroups.huge_page_bytes))
    };
    let least = |of: &dyn Fn(&Bound) -> Option<u64>| bounds.iter().filter_map(of).min().unwrap_or(u64::MAX);
    let tightest = bounds.iter().min_by_key(|b| (net(b, b.headroom_bytes), b.headroom_bytes));
    let headroom_bytes = tightest.map_or(0, |b| net(b, b.headroom_bytes));
    let shared = least(&|b| is_shared(b.kind).then(|| net(b, b.headroom_bytes)));
    let cgroup = bounds.iter().filter(|b| b.cgroup.is_some()).min_by_key(|b| b.headroom_bytes);
    let no_stat = |level: &Level| level.usage.is_some_and(|usage| usage.cache.is_none());
    let warnings = Warnings::default()
        .with(Warning::CgroupNotFound, cgroups.lost)
        .with(Warning::LimitMayBeHidden, cgroups.may_hide_limit && unlimited && slurm_bytes.is_none())
        .with(Warning::ParentUsageHidden, cgroups.levels.iter().any(|level| hidden_limit(level).is_some()))
        .with(Warning::SlurmLimitAssumed, slurm_bytes.is_some())
        .with(Warning::CacheUnknown, memory.available_bytes.is_none() || cgroups.levels.iter().any(no_stat));
    HostInfo {
        headroom_bytes,
        share_bytes: (shared.saturating_sub(query.reserve_bytes) / u64::from(query.ranks.max(1)))
            .min(headroom_bytes),
        optimistic_bytes: least(&|b| Some(net(b, b.optimistic_bytes))),
        total_bytes: least(&|b| is_capacity(b.kind).then_some(b.limit_bytes)),
        host_total_bytes: memory.total_bytes,
        host_available_bytes: available,
        cgroup_limit_bytes: cgroup.map(|b| b.limit_bytes),
        cgroup_headroom_bytes: cgroup.map(|b| b.headroom_bytes),
        cgroup_usage_bytes: cgroup.map(|b| b.usage_bytes),
        cgroup_reclaimable_bytes: cgroup.map(|b| b.reclaimable_bytes),
        limited_by: tightest.map_or(Limit::Host, |bound| bound.kind),
        warnings,
        unlimited_cgroups: cgroups
            .levels
            .iter()
            .filter(|l| !l.is_limited())
            .map(|l| l.name.clone())
            .collect(),
        bounds,
    }
}

/// Page tables take 8 bytes for each 4 KiB, and the kernel charges in batches.
fn allocatable(room_bytes: u64) -> u64 {
    (room_bytes - room_bytes / 512).saturating_sub(1 << 20)
}

fn is_shared(kind: Limit) -> bool {
    !matches!(kind, Limit::RlimitAs | Limit::RlimitData | Limit::JobProcess)
}

fn is_capacity(kind: Limit) -> bool {
    matches!(kind, Limit::Host | Limit::Cgroup | Limit::CgroupHigh | Limit::Caller | Limit::Slurm)
}

/// lxcfs has shown MemAvailable above MemTotal.
fn available_bytes(memory: &Memory) -> u64 {
    memory.available_bytes.unwrap_or(memory.free_bytes).min(memory.total_bytes)
}

fn free_and_reclaimable_bytes(memory: &Memory) -> u64 {
    memory.free_bytes.saturating_add(memory.cache.listed_bytes).saturating_add(memory.cache.slab_bytes)
}

fn host_bound(reading: &Reading, protected: u64) -> Bound {
    let available = available_bytes(&reading.memory).saturating_sub(protected);
    physical_bound(Limit::Host, &reading.memory, available, protected, ("ZFS ARC", reading.arc_bytes))
}

fn numa_bound(reading: &Reading, protected: u64) -> Option<Bound> {
    // A process bound to movable nodes alone has asked for them.
    let has_normal = reading.nodes.iter().any(|node| !node.movable_only);
    let usable = |node: &&Node| !(has_normal && node.movable_only);
    let memory = reading.nodes.iter().filter(usable).map(|node| node.memory).reduce(merge)?;
    let movable = reading.nodes.iter().filter(|node| !usable(node));
    let movable = movable.map(|node| free_and_reclaimable_bytes(&node.memory)).fold(0, u64::saturating_add);
    // Nodes do not show the kernel's watermarks, so the whole machine's come off.
    let host = &reading.memory;
    let watermarks = free_and_reclaimable_bytes(host).saturating_sub(available_bytes(host));
    let available = free_and_reclaimable_bytes(&memory).min(memory.total_bytes);
    let available = available.saturating_sub(watermarks).saturating_sub(protected);
    let mut bound =
        physical_bound(Limit::Numa, &memory, available, protected, ("movable-only nodes", movable));
    bound.optimistic_bytes = available.saturating_add(movable).saturating_add(reading.arc_bytes);
    Some(bound)
}

fn merge(a: Memory, b: Memory) -> Memory {
    Memory {
        total_bytes: a.total_bytes.saturating_add(b.total_bytes),
        free_bytes: a.free_bytes.saturating_add(b.free_bytes),
        available_bytes: None,
        cache: Cache {
            listed_bytes: a.cache.listed_bytes.saturating_add(b.cache.listed_bytes),
            file_bytes: Some(a.cache.page_cache_bytes().saturating_add(b.cache.page_cache_bytes())),
            dirty_bytes: a.cache.dirty_bytes.saturating_add(b.cache.dirty_bytes),
            slab_bytes: a.cache.slab_bytes.saturating_add(b.cache.slab_bytes),
        },
    }
}

/// `available` counts dirty and lazily freed pages, as MemAvailable does, and leaves out `hope`.
fn physical_bound(
    kind: Limit,
    memory: &Memory,
    available: u64,
    protected: u64,
    hope: (&'static str, u64),
) -> Bound {
    let (dirty, lazy) = (memory.cache.dirty_bytes, memory.cache.lazy_bytes());
    let room = available.saturating_sub(dirty).saturating_sub(lazy);
    let free = memory.free_bytes.min(room);
    Bound {
        kind,
        cgroup: None,
        limit_bytes: memory.total_bytes,
        usage_bytes: memory.total_bytes.saturating_sub(free),
        reclaimable_bytes: room - free,
        headroom_bytes: room,
        optimistic_bytes: available.saturating_add(hope.1).min(memory.total_bytes),
        withheld: nonzero([(DIRTY, dirty), (LAZY, lazy), (PROTECTED, protected), hope]),
    }
}

fn hidden_limit(level: &Level) -> Option<u64> {
    level.inherited_bytes.filter(|inherited| level.max_bytes.is_none_or(|own| *inherited < own))
}

fn level_bounds(reading: &Reading, at: usize, level: &Level) -> impl Iterator<Item = Bound> {
    let usage = level.usage.unwrap_or_default();
    let hard = hidden_limit(level).or(level.max_bytes);
    let limit = match level.high_bytes {
        Some(high) if hard.is_none_or(|hard| high < hard) => Some((Limit::CgroupHigh, high)),
        _ => hard.map(|hard| (Limit::Cgroup, hard)),
    };
    let memory = limit.map(|(kind, limit)| cgroup_bound(reading, at, kind, limit, usage));
    let memsw = level.memsw.map(|memsw| {
        cgroup_bound(reading, at, memsw.kind, memsw.limit_bytes, Usage { bytes: memsw.usage_bytes, ..usage })
    });
    memory.into_iter().chain(memsw)
}

fn cgroup_bound(reading: &Reading, at: usize, kind: Limit, limit_bytes: u64, usage: Usage) -> Bound {
    let levels = reading.cgroups.levels.get(at..).unwrap_or_default();
    let cache = usage.cache.unwrap_or_default();
    // The files are not read at one instant, so the cache can exceed the usage.
    let room = |credit: u64| limit_bytes.saturating_sub(usage.bytes.saturating_sub(credit));
    let clean = cache.clean_bytes().saturating_sub(reading.cgroups.stat_lag_bytes);
    let protected = shielded_bytes(levels, room(clean)).min(cache.page_cache_bytes());
    let credit = clean.saturating_sub(protected).min(usage.bytes);
    Bound {
        kind,
        cgroup: levels.first().map(|level| level.name.clone()),
        limit_bytes,
        usage_bytes: usage.bytes,
        reclaimable_bytes: credit,
        headroom_bytes: room(credit),
        optimistic_bytes: room((cache.listed_bytes - protected).saturating_add(cache.slab_bytes)),
        withheld: nonzero([
            (DIRTY, cache.dirty_bytes),
            (LAZY, cache.lazy_bytes()),
            (PROTECTED, protected),
            ("reclaimable slab", cache.slab_bytes),
        ]),
    }
}

fn caller_bound(reading: &Reading, limit_bytes: u64) -> Bound {
    let Reading { memory, cgroups, .. } = reading;
    let machine =
        Usage { bytes: memory.total_bytes.saturating_sub(memory.free_bytes), cache: Some(memory.cache) };
    let outermost = cgroups.levels.first().and_then(|level| level.usage);
    match outermost.or(cgroups.starts_at_root.then_some(machine)) {
        Some(usage) => cgroup_bound(reading, 0, Limit::Caller, limit_bytes, usage),
        None => process_bound(reading, Limit::Caller, limit_bytes),
    }
}

/// Only the job's own group or a container's is known to hold nothing but this job.
fn slurm_bound(reading: &Reading, limit_bytes: u64) -> Bound {
    let levels = &reading.cgroups.levels;
    let is_job = |level: &Level| level.name.rsplit('/').next().is_some_and(|name| name.starts_with("job_"));
    let at = levels.iter().position(is_job).or((!reading.cgroups.starts_at_root).then_some(0));
    match at.and_then(|at| Some((at, levels.get(at)?.usage?))) {
        Some((at, usage)) => cgroup_bound(reading, at, Limit::Slurm, limit_bytes, usage),
        None => process_bound(reading, Limit::Slurm, limit_bytes),
    }
}

fn process_bound(reading: &Reading, kind: Limit, limit_bytes: u64) -> Bound {
    counter_bound(&Counter { kind, limit_bytes, usage_bytes: reading.process_bytes })
}

/// The kernel keeps back a thirty-second of the process's final size, up to the user reserve.
fn commit_bound(commit: &Commit) -> Bound {
    let usage = commit.committed_bytes.saturating_add(commit.admin_reserve_bytes);
    let room = commit.limit_bytes.saturating_sub(usage);
    let kept = (commit.address_space_bytes.saturating_add(room) / 32).min(commit.user_reserve_bytes);
    let usage_bytes = usage.saturating_add(kept);
    counter_bound(&Counter { kind: Limit::Commit, limit_bytes: commit.limit_bytes, usage_bytes })
}

fn counter_bound(&Counter { kind, limit_bytes, usage_bytes }: &Counter) -> Bound {
    let room = limit_bytes.saturating_sub(usage_bytes);
    Bound {
        kind,
        cgroup: None,
        limit_bytes,
        usage_bytes,
        reclaimable_bytes: 0,
        headroom_bytes: room,
        optimistic_bytes: room,
        withheld: Vec::new(),
    }
}

fn nonzero(items: [(&'static str, u64); 4]) -> Vec<(&'static str, u64)> {
    items.into_iter().filter(|(_, bytes)| *bytes != 0).collect()
}

/// Windows readings, as data: Wine reports every job limit as zero.
#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn windows(commit_left: u64, jobs: &[(Limit, u64, u64)], ranks: u32) -> HostInfo {
        let available = 40 * GIB;
        let reading = Reading {
            memory: Memory {
                total_bytes: 64 * GIB,
                free_bytes: available,
                available_bytes: Some(available),
                ..Memory::default()
            },
            commit: Some(Commit {
                limit_bytes: 80 * GIB,
                committed_bytes: (80 - commit_left) * GIB,
                ..Commit::default()
            }),
            counters: jobs
                .iter()
                .map(|&(kind, limit, usage)| Counter {
                    kind,
                    limit_bytes: limit * GIB,
                    usage_bytes: usage * GIB,
                })
                .collect(),
            ..Reading::default()
        };
        decide(&reading, &HostQuery { ranks, ..HostQuery::default() })
    }

    #[test]
    fn windows_takes_the_smaller_of_physical_memory_and_commit() {
        let roomy = windows(50, &[], 1);
        assert_eq!((roomy.limited_by, roomy.headroom_bytes), (Limit::Host, 40 * GIB - (81 << 20)));
        let tight = windows(8, &[], 1);
        assert_eq!((tight.limited_by, tight.headroom_bytes), (Limit::Commit, 8 * GIB - (17 << 20)));
    }

    #[test]
    fn ranks_share_a_jobs_limit_but_not_its_limit_for_each_process() {
        let job = windows(50, &[(Limit::Job, 10, 2)], 2);
        assert_eq!((job.limited_by, job.share_bytes), (Limit::Job, (8 * GIB - (17 << 20)) / 2));
        let each = windows(50, &[(Limit::JobProcess, 10, 2)], 2);
        assert_eq!((each.limited_by, each.share_bytes), (Limit::JobProcess, 8 * GIB - (17 << 20)));
    }
}
