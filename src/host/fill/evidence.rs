//! What a reading allows a fill. Pure, and the same on every OS.

use crate::host::Limit;
use crate::host::reading::{Cache, Cgroups, Level, Reading};
use crate::host::rooms::{Room, cgroup_room, rooms};
use crate::host::rule;
use crate::warning::Warnings;

pub(super) const MOST_RACERS: u64 = 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct Evidence {
    /// Room that is sure under every visible limit.
    pub visible_bytes: u64,
    /// Room that is sure under a hidden limit too.
    pub certain_bytes: u64,
    /// Room that may be taken while a cushion holds.
    pub provable_bytes: u64,
    /// What would become room once it is written back.
    pub dirty_bytes: u64,
    pub may_hide_limit: bool,
    /// `memory.min` would keep the cushion from a hidden limit, so that it proves nothing.
    pub is_blind: bool,
    pub huge_page_bytes: u64,
    pub swap_used_bytes: u64,
    pub warnings: Warnings,
}

/// `locked_bytes` is what this fill has locked, and `limit_bytes` the caller's limit.
pub(super) fn weigh(reading: &Reading, limit_bytes: u64, locked_bytes: u64, cushion_bytes: u64) -> Evidence {
    let Cgroups { levels, lost, may_hide_limit, huge_page_bytes, .. } = reading.cgroups;
    let sure = |room: &Room| {
        room.headroom_bytes
            .saturating_sub(doubtful_bytes(&room.cache, locked_bytes).min(room.reclaimable_bytes))
    };
    let shields_cushion = |level: &Level| {
        level.min_bytes > 0
            && level.usage.is_none_or(|usage| usage.bytes < level.min_bytes.saturating_add(cushion_bytes))
    };
    let (mut visible_bytes, mut provable_bytes, mut dirty_bytes) = (u64::MAX, u64::MAX, 0);
    rooms(reading, limit_bytes, &mut |room| {
        let (sure_bytes, hopeful_bytes) = match room.kind {
            // A cushion is lost among a machine's watermarks, and nobody should take its last pages.
            Limit::Host | Limit::Numa => {
                let bytes =
                    sure(room).saturating_sub(room.cache.slab_bytes).saturating_sub(room.limit_bytes / 256);
                (bytes, bytes)
            }
            // The kernel may know nothing of these, and would then leave a cushion alone.
            Limit::Caller | Limit::Slurm => (sure(room), sure(room)),
            Limit::Cgroup | Limit::CgroupHigh | Limit::CgroupMemsw => {
                dirty_bytes = dirty_bytes.max(room.cache.dirty_bytes);
                let mut inner = levels.iter().skip(room.level.map_or(0, |at| at + 1));
                if inner.any(shields_cushion) {
                    // Every racer may be laying a cushion that the kernel cannot take back.
                    (sure(room), sure(room).saturating_sub(MOST_RACERS * cushion_bytes))
                } else {
                    (sure(room), room.optimistic_bytes)
                }
            }
            // These were charged when the range was mapped.
            Limit::Commit | Limit::RlimitAs | Limit::RlimitData | Limit::Job | Limit::JobProcess => return,
        };
        visible_bytes = visible_bytes.min(sure_bytes);
        provable_bytes = provable_bytes.min(hopeful_bytes);
    });

    // On v1 any limit on the outermost level may come from a parent, which has other children.
    let outermost = levels.first().filter(|_| !lost);
    let may_hide_limit =
        lost || may_hide_limit || outermost.is_some_and(|level| level.inherited_bytes.is_some());
    // Whatever limit lies above, and however full it is, it can have the outermost level's clean cache.
    let spare_cache_bytes = |level: &Level| {
        let usage = level.usage?;
        let full = cgroup_room(reading, 0, Limit::Cgroup, usage.bytes, usage);
        Some(sure(&full).min(usage.bytes.saturating_sub(level.min_bytes)))
    };
    let hidden_bytes =
        if may_hide_limit { outermost.and_then(spare_cache_bytes).unwrap_or(0) } else { u64::MAX };
    Evidence {
        visible_bytes,
        certain_bytes: visible_bytes.min(hidden_bytes),
        provable_bytes,
        dirty_bytes: if may_hide_limit {
            dirty_bytes.max(reading.memory.cache.dirty_bytes)
        } else {
            dirty_bytes
        },
        may_hide_limit,
        is_blind: may_hide_limit && outermost.is_some_and(shields_cushion),
        huge_page_bytes,
        swap_used_bytes: reading.swap_used_bytes.unwrap_or(0),
        warnings: rule::warnings(reading, limit_bytes),
    }
}

/// Locked files count as page cache and are on no list; lazily freed pages that were written again are the
/// reverse. 96 MiB of each looks just like 96 MiB of clean cache. Only mapped files can be locked.
fn doubtful_bytes(cache: &Cache, locked_bytes: u64) -> u64 {
    let locked_files = cache.unevictable_bytes.saturating_sub(locked_bytes).min(cache.mapped_bytes);
    let unlocked_files = cache.file_bytes.unwrap_or(u64::MAX).saturating_sub(locked_files);
    cache.page_cache_bytes().saturating_sub(unlocked_files)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::reading::{Counter, Memory, Usage};

    const MIB: u64 = 1 << 20;

    fn level(max: Option<u64>, usage: u64, cache: Cache) -> Level<'static> {
        let usage = Some(Usage { bytes: usage * MIB, cache: Some(cache) });
        Level { max_bytes: max.map(|max| max * MIB), usage, ..Level::default() }
    }

    fn cache(clean: u64, mapped: u64, unevictable: u64) -> Cache {
        Cache {
            listed_bytes: clean * MIB,
            file_bytes: Some(clean * MIB),
            mapped_bytes: mapped * MIB,
            unevictable_bytes: unevictable * MIB,
            ..Cache::default()
        }
    }

    /// Certain and provable MiB on a machine of 25,600 MiB with 1,100 available.
    fn weighed(levels: &[Level], may_hide_limit: bool, locked: u64) -> (u64, u64) {
        let available_bytes = Some(1100 * MIB);
        let reading = Reading {
            memory: Memory { total_bytes: 25_600 * MIB, available_bytes, ..Memory::default() },
            cgroups: Cgroups { levels, may_hide_limit, ..Cgroups::default() },
            counters: [Counter { kind: Limit::RlimitAs, limit_bytes: MIB, usage_bytes: MIB }]
                .into_iter()
                .collect(),
            ..Reading::default()
        };
        let evidence = weigh(&reading, 0, locked * MIB, 5 * MIB);
        (evidence.certain_bytes / MIB, evidence.provable_bytes / MIB)
    }

    #[test]
    fn the_machine_keeps_a_margin_and_the_address_space_does_not_bind_twice() {
        assert_eq!(weighed(&[], false, 0), (1000, 1000));
    }

    #[test]
    fn under_a_hidden_limit_only_our_own_clean_cache_is_certain() {
        assert_eq!(weighed(&[level(None, 200, cache(96, 0, 0))], true, 0), (96, 1000));
    }

    #[test]
    fn cache_that_could_be_locked_files_must_be_proved_unless_the_lock_is_ours() {
        let levels = [level(Some(256), 192, cache(96, 96, 96))];
        assert_eq!(weighed(&levels, false, 0), (64, 160));
        assert_eq!(weighed(&levels, false, 96), (160, 160));
    }

    #[test]
    fn a_cushion_under_our_own_memory_min_proves_nothing() {
        let own = Level { min_bytes: 256 * MIB, ..level(None, 160, cache(160, 0, 0)) };
        assert_eq!(weighed(&[level(Some(256), 160, cache(160, 0, 0)), own], false, 0), (96, 16));
    }
}
