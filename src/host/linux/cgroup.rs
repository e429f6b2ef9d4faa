//! The memory controller's files, v1 and v2.

use crate::error::Result;
use crate::host::Limit;
use crate::host::protection::other_shielded_bytes;
use crate::host::reading::{Cache, Cgroups, Counter, Level, Usage};
use crate::system::cgroup::{Controller, Location, MOST_LEVELS, Version};
use crate::system::files::{Files, number};
use crate::system::path::Place;
use crate::system::records::Form;
use crate::system::table::{self, sum};

/// v1 spells "unlimited" as the largest multiple of the page size.
const UNLIMITED_BYTES: u64 = 1 << 62;
const ATTEMPTS: usize = 3;
/// Deeper hierarchies are rare, so only they pay for the stack that the deepest needs.
const USUAL_LEVELS: usize = 8;

struct Names {
    max: &'static str,
    usage: &'static str,
    stat: [&'static str; 11],
}

#[rustfmt::skip]
const V1: Names = Names {
    max: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    // Only the `total_` forms count the children. v1 does not report reclaimable slab.
    stat: [
        "total_active_file", "total_inactive_file", "total_cache", "total_shmem", "total_dirty",
        "total_writeback", "slab_reclaimable", "total_mapped_file", "total_unevictable",
        "hierarchical_memory_limit", "hierarchical_memsw_limit",
    ],
};

#[rustfmt::skip]
const V2: Names = Names {
    max: "memory.max",
    usage: "memory.current",
    stat: [
        "active_file", "inactive_file", "file", "shmem", "file_dirty",
        "file_writeback", "slab_reclaimable", "file_mapped", "unevictable",
        "hierarchical_memory_limit", "hierarchical_memsw_limit",
    ],
};

#[derive(Clone, Copy)]
struct Stat {
    cache: Option<Cache>,
    inherited_bytes: Option<u64>,
    inherited_memsw_bytes: Option<u64>,
}

/// Lends the groups to `take`. Usage is read only where a limit needs it: on limited levels, on the
/// outermost if asked, and on all if `wants_all_usage` says so once it has seen the limits.
pub(super) fn read(
    files: &Files,
    wants_outermost_usage: bool,
    wants_all_usage: &dyn Fn(&[Level]) -> Result<bool>,
    take: &mut dyn FnMut(Cgroups) -> Result<()>,
) -> Result<()> {
    let mut location = Location::new(Controller::Memory);
    for attempt in 1..=ATTEMPTS {
        location.find(files, attempt > 1)?;
        let is_done = with_levels(&location, &mut |levels| {
            let mut reader = Reader::new(files, &location);
            let result = reader.read_limits(levels).and_then(|()| {
                let all = wants_all_usage(levels)?;
                reader.read_usage(levels, wants_outermost_usage, all)
            });
            // The process may have been moved, and its old group removed, between two reads. A group's
            // files go before its folder does, so only the membership can tell.
            let is_doubtful = result.is_err() || !location.view.is_complete || !reader.own_group_seen;
            let has_moved = is_doubtful && location.has_moved(files)?;
            let is_gone = |own: &Level| !files.exists(location.folder(own.path));
            let is_stale = has_moved || (is_doubtful && levels.last().is_some_and(is_gone));
            match result {
                _ if is_stale && attempt < ATTEMPTS => return Ok(false),
                Err(_) if has_moved => take(Cgroups { lost: true, ..Cgroups::default() })?,
                Err(error) => return Err(error),
                Ok(()) => take(reader.finish(levels, is_stale))?,
            }
            Ok(true)
        })?;
        if is_done {
            break;
        }
    }
    Ok(())
}

type LevelWork<'a> = &'a mut dyn FnMut(&mut [Level]) -> Result<bool>;

fn with_levels(location: &Location, work: LevelWork) -> Result<bool> {
    #[inline(never)]
    fn on_stack<const N: usize>(location: &Location, work: LevelWork) -> Result<bool> {
        let mut levels = arrayvec::ArrayVec::<Level, N>::new();
        levels.extend(location.groups().take(N).map(|path| Level { path, ..Level::default() }));
        work(&mut levels)
    }

    if location.view.levels <= USUAL_LEVELS {
        on_stack::<USUAL_LEVELS>(location, work)
    } else {
        on_stack::<MOST_LEVELS>(location, work)
    }
}

struct Reader<'a> {
    files: &'a Files<'a>,
    location: &'a Location,
    is_v1: bool,
    names: &'static Names,
    outermost_stat: Option<Stat>,
    /// The process's own group had its limit file, or is the root and needs none.
    own_group_seen: bool,
}

impl<'a> Reader<'a> {
    fn new(files: &'a Files, location: &'a Location) -> Self {
        let is_v1 = location.version() == Some(Version::V1);
        let names = if is_v1 { &V1 } else { &V2 };
        Self { files, location, is_v1, names, outermost_stat: None, own_group_seen: true }
    }

    fn finish<'l>(&self, levels: &'l [Level], is_stale: bool) -> Cgroups<'l> {
        let view = self.location.view;
        let shows_inherited = self.outermost_stat.is_some_and(|stat| stat.inherited_bytes.is_some());
        Cgroups {
            may_hide_limit: view.is_complete
                && !levels.is_empty()
                && !view.starts_at_root
                && !shows_inherited,
            lost: is_stale || !view.is_complete,
            starts_at_root: view.starts_at_root,
            levels,
            ..Cgroups::default()
        }
    }

    fn read_limits(&mut self, levels: &mut [Level]) -> Result<()> {
        let count = levels.len();
        for (at, level) in levels.iter_mut().enumerate().skip(self.location.view.starts_at_root.into()) {
            let folder = self.location.folder(level.path);
            let max = limit(self.files, folder.join(self.names.max))?;
            self.own_group_seen = max.is_some();
            level.max_bytes = max.flatten();
            if !self.is_v1 {
                level.high_bytes = limit(self.files, folder.join("memory.high"))?.flatten();
            } else if level.is_limited() && at + 1 < count && !self.binds_children(folder)? {
                level.max_bytes = None;
            } else if at == 0 {
                self.outermost_stat = self.stat(folder)?;
                level.inherited_bytes = self.outermost_stat.and_then(|stat| finite(stat.inherited_bytes?));
            }
        }
        Ok(())
    }

    /// Before Linux 5.11 a v1 group could be set not to count its children.
    fn binds_children(&self, folder: Place) -> Result<bool> {
        Ok(self.files.number(folder.join("memory.use_hierarchy"))? != Some(0))
    }

    fn read_usage(&self, levels: &mut [Level], outermost: bool, all: bool) -> Result<()> {
        // `memory.min` matters below a bound, the machine's included, and below a protected branch.
        let mut parent_cares = !self.is_v1 && !self.location.view.starts_at_root;
        let mut inner_groups = self.location.groups().skip(1);
        for (at, level) in levels.iter_mut().enumerate() {
            let folder = self.location.folder(level.path);
            if parent_cares {
                level.min_bytes = self.min_bytes(folder)?;
            }
            let is_bound = level.is_limited() || all || (at == 0 && outermost);
            if is_bound || level.min_bytes > 0 {
                self.read_level_usage(level, folder, self.outermost_stat.filter(|_| at == 0))?;
            }
            parent_cares = !self.is_v1 && (at == 0 || is_bound || level.min_bytes > 0);
            let own_child = inner_groups.next().and_then(|inner| inner.get(level.path.len() + 1..));
            if parent_cares {
                level.shielded_bytes = self.shielded_in_children(folder, own_child)?;
            }
        }
        Ok(())
    }

    fn read_level_usage(&self, level: &mut Level, folder: Place, outermost: Option<Stat>) -> Result<()> {
        let usage = folder.join(self.names.usage);
        let Some(bytes) = self.files.number(usage)? else {
            return if level.is_limited() { Err(self.files.missing(usage)) } else { Ok(()) };
        };
        let stat = if outermost.is_some() { outermost } else { self.stat(folder)? };
        level.usage = Some(Usage { bytes, cache: stat.and_then(|stat| stat.cache) });

        // The limit on memory plus swap is never below the one on memory, so only those levels have one.
        let inherited = stat.and_then(|stat| stat.inherited_memsw_bytes);
        if self.is_v1 && level.is_limited() && inherited.is_none_or(|limit| finite(limit).is_some()) {
            let limit = match outermost.and(inherited) {
                Some(limit) => Some(limit),
                None => limit(self.files, folder.join("memory.memsw.limit_in_bytes"))?.flatten(),
            };
            if let Some(limit_bytes) = limit {
                let usage_bytes =
                    self.files.number(folder.join("memory.memsw.usage_in_bytes"))?.unwrap_or(bytes);
                level.memsw = Some(Counter { kind: Limit::CgroupMemsw, limit_bytes, usage_bytes });
            }
        }
        Ok(())
    }

    /// A child that is removed meanwhile protects nothing.
    fn shielded_in_children(&self, folder: Place, own: Option<&[u8]>) -> Result<u64> {
        let mut shielded = 0_u64;
        if self.files.has_at_most(folder, own.is_some().into()) {
            return Ok(shielded);
        }
        self.files.each_folder(&folder, &mut |name| {
            let child = folder.join(name);
            let min_bytes = if Some(name) == own { 0 } else { self.min_bytes(child)? };
            if min_bytes > 0
                && let Some(bytes) = self.files.number(child.join(self.names.usage))?
            {
                let usage = Usage { bytes, cache: self.stat(child)?.and_then(|stat| stat.cache) };
                shielded = shielded.saturating_add(other_shielded_bytes(min_bytes, &usage));
            }
            Ok(())
        })?;
        Ok(shielded)
    }

    fn min_bytes(&self, folder: Place) -> Result<u64> {
        let path = folder.join("memory.min");
        // Another user's group may be closed to us, which must not fail the whole call.
        let min = self.files.value(path, Form::TEXT.minor(), parse_limit)?.read();
        let min_bytes = min.map_or(0, |min| min.unwrap_or(u64::MAX));
        if min_bytes == 0 {
            self.files.forget(path);
        }
        Ok(min_bytes)
    }

    #[rustfmt::skip]
    fn stat(&self, folder: Place) -> Result<Option<Stat>> {
        let Some([
            active, inactive, file, shmem, dirty, writeback, slab, mapped, unevictable,
            inherited_bytes, inherited_memsw_bytes,
        ]) = table::read(self.files, folder.join("memory.stat"), Form::TEXT, &self.names.stat)?.read() else {
            return Ok(None);
        };
        let cache = active.or(inactive).map(|_| Cache {
            listed_bytes: sum([active, inactive]),
            file_bytes: file.map(|file| file.saturating_sub(shmem.unwrap_or(0))),
            dirty_bytes: sum([dirty, writeback]),
            slab_bytes: slab.unwrap_or(0),
            mapped_bytes: mapped.unwrap_or(0),
            unevictable_bytes: unevictable.unwrap_or(0),
        });
        Ok(Some(Stat { cache, inherited_bytes, inherited_memsw_bytes }))
    }
}

/// `None` if the file is absent, `Some(None)` if it sets no limit.
pub(super) fn limit(files: &Files, path: Place) -> Result<Option<Option<u64>>> {
    Ok(files.value(path, Form::TEXT, parse_limit)?.read())
}

fn parse_limit(text: &str) -> Result<Option<u64>> {
    if text.trim() == "max" { Ok(None) } else { number(text).map(finite) }
}

fn finite(limit_bytes: u64) -> Option<u64> {
    (limit_bytes < UNLIMITED_BYTES).then_some(limit_bytes)
}
