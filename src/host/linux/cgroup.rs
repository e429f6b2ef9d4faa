//! The memory controller's files, v1 and v2.

use std::path::Path;

use super::discovery::Location;
use super::mountinfo::{self, Version};
use crate::error::Result;
use crate::host::Limit;
use crate::host::reading::{Cache, Cgroups, Counter, Level, Usage};
use crate::system::files::{Files, number};
use crate::system::table::{sum, values};

/// v1 spells "unlimited" as the largest multiple of the page size.
const UNLIMITED_BYTES: u64 = 1 << 62;
const ATTEMPTS: usize = 3;

struct Names {
    max: &'static str,
    usage: &'static str,
    stat: [&'static str; 9],
}

#[rustfmt::skip]
const V1: Names = Names {
    max: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    // Only the `total_` forms count the children. v1 does not report reclaimable slab.
    stat: [
        "total_active_file", "total_inactive_file", "total_cache", "total_shmem", "total_dirty",
        "total_writeback", "slab_reclaimable", "hierarchical_memory_limit", "hierarchical_memsw_limit",
    ],
};

#[rustfmt::skip]
const V2: Names = Names {
    max: "memory.max",
    usage: "memory.current",
    stat: [
        "active_file", "inactive_file", "file", "shmem", "file_dirty",
        "file_writeback", "slab_reclaimable", "hierarchical_memory_limit", "hierarchical_memsw_limit",
    ],
};

#[derive(Clone, Copy)]
struct Stat {
    cache: Option<Cache>,
    inherited_bytes: Option<u64>,
    inherited_memsw_bytes: Option<u64>,
}

/// Usage is read only where a limit needs it: on limited levels, on the outermost if asked, and
/// on all if `wants_all_usage` says so once it has seen the limits.
pub(super) fn read(
    files: &Files,
    wants_outermost_usage: bool,
    mut wants_all_usage: impl FnMut(&[Level]) -> Result<bool>,
) -> Result<Cgroups> {
    let mut attempt = 0;
    loop {
        let Some(member) = mountinfo::member(files)? else {
            wants_all_usage(&[])?;
            return Ok(Cgroups { lost: !mountinfo::mounts(files)?.is_empty(), ..Cgroups::default() });
        };
        let location = Location::find(files, member, attempt > 0)?;
        let mut reader = Reader::new(files, &location);
        let result = reader.read_limits().and_then(|()| {
            let all = wants_all_usage(&reader.levels)?;
            reader.read_usage(wants_outermost_usage, all)
        });
        // The process may have been moved, and its old group removed, between two reads. A group's
        // files go before its folder does, so only the membership can tell.
        let doubtful = result.is_err() || !location.complete || !reader.own_group_seen;
        let moved = doubtful && mountinfo::member(files)?.as_ref() != Some(&location.member);
        let stale = moved || (doubtful && location.groups.last().is_some_and(|own| !files.exists(&own.0)));
        attempt += 1;
        match result {
            _ if stale && attempt < ATTEMPTS => {}
            Err(_) if moved => return Ok(Cgroups { lost: true, ..Cgroups::default() }),
            result => return result.map(|()| reader.finish(stale)),
        }
    }
}

struct Reader<'a> {
    files: &'a Files<'a>,
    location: &'a Location,
    names: &'static Names,
    levels: Vec<Level>,
    outermost_stat: Option<Stat>,
    /// The process's own group had its limit file, or is the root and needs none.
    own_group_seen: bool,
}

impl<'a> Reader<'a> {
    fn new(files: &'a Files, location: &'a Location) -> Self {
        let names = if location.member.version == Version::V1 { &V1 } else { &V2 };
        Self { files, location, names, levels: Vec::new(), outermost_stat: None, own_group_seen: true }
    }

    fn is_v1(&self) -> bool {
        self.location.member.version == Version::V1
    }

    fn finish(self, stale: bool) -> Cgroups {
        let Location { complete, starts_at_root, .. } = *self.location;
        let shows_inherited = self.outermost_stat.is_some_and(|stat| stat.inherited_bytes.is_some());
        Cgroups {
            may_hide_limit: complete && !starts_at_root && !shows_inherited,
            lost: stale || !complete,
            starts_at_root,
            levels: self.levels,
            ..Cgroups::default()
        }
    }

    fn read_limits(&mut self) -> Result<()> {
        let groups = &self.location.groups;
        for (at, (folder, name)) in groups.iter().enumerate() {
            let mut level = Level { name: name.clone(), ..Level::default() };
            if at > 0 || !self.location.starts_at_root {
                let max = self.limit(folder, self.names.max)?;
                self.own_group_seen = max.is_some();
                level.max_bytes = max.flatten();
                if !self.is_v1() {
                    level.high_bytes = self.limit(folder, "memory.high")?.flatten();
                } else if level.is_limited() && at + 1 < groups.len() && !self.binds_children(folder)? {
                    level.max_bytes = None;
                } else if at == 0 {
                    self.outermost_stat = self.stat(folder)?;
                    level.inherited_bytes =
                        self.outermost_stat.and_then(|stat| finite(stat.inherited_bytes?));
                }
            }
            self.levels.push(level);
        }
        Ok(())
    }

    /// Before Linux 5.11 a v1 group could be set not to count its children.
    fn binds_children(&self, folder: &Path) -> Result<bool> {
        Ok(self.files.number(folder.join("memory.use_hierarchy"))? != Some(0))
    }

    fn read_usage(&mut self, outermost: bool, all: bool) -> Result<()> {
        let mut levels = std::mem::take(&mut self.levels);
        let groups = &self.location.groups;
        // `memory.min` matters below a bound, the machine's included, and below a protected branch.
        let mut parent_cares = !self.is_v1() && !self.location.starts_at_root;
        for (at, (level, (folder, _))) in levels.iter_mut().zip(groups).enumerate() {
            if parent_cares {
                level.min_bytes = self.min_bytes(folder)?;
            }
            let is_bound = level.is_limited() || all || (at == 0 && outermost);
            if is_bound || level.min_bytes > 0 {
                self.read_level_usage(level, folder, self.outermost_stat.filter(|_| at == 0))?;
            }
            parent_cares = !self.is_v1() && (at == 0 || is_bound || level.min_bytes > 0);
            if parent_cares {
                level.protected =
                    self.protected_children(folder, groups.get(at + 1).map(|own| own.0.as_path()))?;
            }
        }
        self.levels = levels;
        Ok(())
    }

    fn read_level_usage(&self, level: &mut Level, folder: &Path, outermost: Option<Stat>) -> Result<()> {
        let Some(bytes) = self.files.number(folder.join(self.names.usage))? else {
            return if level.is_limited() {
                Err(self.files.missing(folder.join(self.names.usage)))
            } else {
                Ok(())
            };
        };
        let stat = if outermost.is_some() { outermost } else { self.stat(folder)? };
        level.usage = Some(Usage { bytes, cache: stat.and_then(|stat| stat.cache) });

        // The limit on memory plus swap is never below the one on memory, so only those levels have one.
        let inherited = stat.and_then(|stat| stat.inherited_memsw_bytes);
        if self.is_v1() && level.is_limited() && inherited.is_none_or(|limit| finite(limit).is_some()) {
            let limit = match outermost.and(inherited) {
                Some(limit) => Some(limit),
                None => self.limit(folder, "memory.memsw.limit_in_bytes")?.flatten(),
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
    fn protected_children(&self, folder: &Path, own: Option<&Path>) -> Result<Vec<(u64, Usage)>> {
        let mut found = Vec::new();
        if self.files.has_at_most(folder, own.is_some().into()) {
            return Ok(found);
        }
        for child in self.files.folders(folder)?.iter().filter(|child| Some(child.as_path()) != own) {
            let min = self.min_bytes(child)?;
            if min > 0
                && let Some(bytes) = self.files.number(child.join(self.names.usage))?
            {
                found.push((min, Usage { bytes, cache: self.stat(child)?.and_then(|stat| stat.cache) }));
            }
        }
        Ok(found)
    }

    fn min_bytes(&self, folder: &Path) -> Result<u64> {
        let path = folder.join("memory.min");
        let min = match self.files.parse(&path, parse_limit) {
            Ok(min) => min.map_or(0, |min| min.unwrap_or(u64::MAX)),
            // Another user's group may be closed to us, which must not fail the whole call.
            Err(_) if self.files.is_forbidden(&path) => 0,
            Err(error) => return Err(error),
        };
        if min == 0 {
            self.files.forget(&path);
        }
        Ok(min)
    }

    /// `None` if the file is absent, `Some(None)` if it sets no limit.
    fn limit(&self, folder: &Path, file: &str) -> Result<Option<Option<u64>>> {
        self.files.parse(folder.join(file), parse_limit)
    }

    fn stat(&self, folder: &Path) -> Result<Option<Stat>> {
        self.files.parse(folder.join("memory.stat"), |text| {
            let [
                active,
                inactive,
                file,
                shmem,
                dirty,
                writeback,
                slab,
                inherited_bytes,
                inherited_memsw_bytes,
            ] = values(text, self.names.stat)?;
            let cache = active.or(inactive).map(|_| Cache {
                listed_bytes: sum([active, inactive]),
                file_bytes: file.map(|file| file.saturating_sub(shmem.unwrap_or(0))),
                dirty_bytes: sum([dirty, writeback]),
                slab_bytes: slab.unwrap_or(0),
            });
            Ok(Stat { cache, inherited_bytes, inherited_memsw_bytes })
        })
    }
}

fn parse_limit(text: &str) -> Result<Option<u64>> {
    if text.trim() == "max" { Ok(None) } else { number(text).map(finite) }
}

fn finite(limit_bytes: u64) -> Option<u64> {
    (limit_bytes < UNLIMITED_BYTES).then_some(limit_bytes)
}
