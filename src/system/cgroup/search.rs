//! Chooses the mount that shows the most of the process's groups.

use std::cmp::Reverse;

use arrayvec::ArrayVec;

use super::mounts::{Controller, Member, Mount, Version, each_mount, unescaped};
use crate::error::Result;
use crate::system::files::Files;
use crate::system::path::{PathBytes, Place};

/// How many of the best mounts may turn out to be mounted over before the search gives up.
const MOST_COVERED: usize = 16;

/// What a mount shows of the process's groups.
#[derive(Clone, Copy)]
pub(crate) struct View {
    /// The length of the mounted group's path.
    pub(super) root_bytes: usize,
    pub levels: usize,
    /// The last level is the process's own group, or there is no group to be in.
    pub is_complete: bool,
    /// The first level is the hierarchy's real root.
    pub starts_at_root: bool,
    /// The memory controller is charged for `MAP_HUGETLB` pages.
    pub charges_huge_pages: bool,
}

impl View {
    pub(super) const NONE: Self = Self {
        root_bytes: 0,
        levels: 0,
        is_complete: false,
        starts_at_root: false,
        charges_huge_pages: false,
    };

    /// The mount nearest the root shows the most ancestors.
    fn merit(&self) -> impl Ord + use<> {
        (self.is_complete, self.levels > 0, Reverse(self.root_bytes))
    }
}

/// Leaves the chosen mount's path in `point`.
pub(super) fn best_view(
    files: &Files,
    controller: Controller,
    member: &Member,
    point: &mut PathBytes,
) -> Result<View> {
    let Some(version) = member.version else {
        let mut is_mounted = false;
        each_mount(files, &mut |mount| is_mounted |= mount.can_hold(controller))?;
        return Ok(View { is_complete: !is_mounted, ..View::NONE });
    };
    // There is no room for a list of mounts, so when the best is mounted over, the rest are read again.
    let mut covered = ArrayVec::<usize, MOST_COVERED>::new();
    loop {
        let (mut best, mut best_at, mut at, mut is_covered) = (View::NONE, 0, 0, false);
        each_mount(files, &mut |mount| {
            at += 1;
            if is_covered || covered.contains(&at) {
                return;
            }
            let mut path = PathBytes::new();
            if unescaped(mount.point).try_for_each(|byte| path.try_push(byte)).is_err() {
                return;
            }
            let is_candidate = mount.version == version && mount.can_hold(controller);
            match is_candidate.then(|| view(files, mount, &path, &member.path)).flatten() {
                Some(view) if view.merit() >= best.merit() => {
                    (best, best_at) = (view, at);
                    point.clone_from(&path);
                }
                _ => is_covered = best.levels > 0 && path == *point,
            }
        })?;
        if !is_covered {
            best.starts_at_root = best.levels > 0 && is_root(files, version, Place::Below(point, b""));
            return Ok(best);
        }
        if covered.try_push(best_at).is_err() {
            return Ok(View::NONE);
        }
    }
}

/// `path`'s first `root_bytes`, and then each longer path down to the whole.
pub(super) fn ancestors(path: &[u8], root_bytes: usize) -> impl Iterator<Item = &[u8]> {
    let ends = (root_bytes..=path.len()).filter(|end| path.get(*end).is_none_or(|byte| *byte == b'/'));
    ends.filter_map(|end| path.get(..end))
}

fn view(files: &Files, mount: &Mount, point: &[u8], member: &[u8]) -> Option<View> {
    let root_bytes = unescaped(mount.root).count();
    let (root, below) = member.split_at_checked(root_bytes)?;
    let is_inside =
        unescaped(mount.root).eq(root.iter().copied()) && matches!(below.first(), None | Some(b'/'));
    if !is_inside || climbs(below) || climbs(point) {
        return None;
    }
    // A mount can be hidden under another filesystem.
    if !files.is_replay() && !files.exists(Place::Below(point, b"cgroup.procs")) {
        return None;
    }
    let depth = ancestors(below, 0).count();
    let exists = |group: &&[u8]| files.exists(Place::Below(point, group));
    let levels = if exists(&below) { depth } else { ancestors(below, 0).take_while(exists).count() };
    (levels > 0).then_some(View {
        root_bytes,
        levels,
        is_complete: levels == depth,
        starts_at_root: false,
        charges_huge_pages: mount.charges_huge_pages(),
    })
}

/// `..` would lead out of the mount, and in a replay out of the root.
fn climbs(path: &[u8]) -> bool {
    path.split(|byte| std::path::is_separator(char::from(*byte))).any(|part| part == b"..")
}

fn is_root(files: &Files, version: Version, top: Place) -> bool {
    match version {
        Version::V1 => files.exists(top.join("release_agent")),
        Version::V2 => {
            !["cgroup.type", "memory.max", "memory.current"].iter().any(|file| files.exists(top.join(file)))
        }
    }
}
