//! Where the process's cgroups lie, found once and kept.
//! No lock here is ever waited for, so a fork at any moment is safe.

mod mounts;
mod search;

use std::path::PathBuf;
use std::sync::RwLock;
use std::time::{Duration, Instant};

use super::files::{Files, owned};
use super::path::{PathBytes, Place};
use crate::error::{Error, Result};
use crate::memory;
use mounts::Member;
pub(crate) use mounts::{Controller, Version};
pub(crate) use search::View;

pub(crate) const MOST_LEVELS: usize = 256;
/// A group that was not found may be mounted later, but each search reads every mount.
const RETRY: Duration = Duration::from_secs(1);

/// Where the process's groups of one controller can be read. It is large, so it is filled in place.
pub(crate) struct Location {
    controller: Controller,
    member: Member,
    point: PathBytes,
    pub view: View,
    searched: Option<Instant>,
}

static KEPT: [RwLock<Location>; 3] = [const { RwLock::new(Location::new(Controller::Memory)) }; 3];

impl Location {
    pub const fn new(controller: Controller) -> Self {
        Self {
            controller,
            member: Member::new(),
            point: PathBytes::new_const(),
            view: View::NONE,
            searched: None,
        }
    }

    /// What is kept is keyed by membership, which a move or a new namespace changes. `afresh` is for a remount.
    pub fn find(&mut self, files: &Files, afresh: bool) -> Result<()> {
        self.member.read(files, self.controller)?;
        let kept = KEPT.get(self.controller as usize).filter(|_| files.is_direct());
        match kept.and_then(|kept| kept.try_read().ok()).filter(|kept| !afresh && kept.holds(&self.member)) {
            Some(kept) => self.copy(&kept),
            None => {
                self.search(files)?;
                if let Some(mut kept) = kept.and_then(|kept| kept.try_write().ok()) {
                    kept.copy(self);
                }
            }
        }
        files.follow(self.controller as usize, self.searched);
        Ok(())
    }

    /// `None` if the process is in no group.
    pub fn version(&self) -> Option<Version> {
        self.member.version
    }

    /// The visible groups' paths in the hierarchy, from the outermost in. The root's is empty.
    pub fn groups(&self) -> impl Iterator<Item = &[u8]> {
        search::ancestors(&self.member.path, self.view.root_bytes).take(self.view.levels)
    }

    pub fn folder<'a>(&'a self, group: &'a [u8]) -> Place<'a> {
        Place::Below(&self.point, group.get(self.view.root_bytes..).unwrap_or_default())
    }

    #[inline(never)]
    pub fn has_moved(&self, files: &Files) -> Result<bool> {
        let mut now = Member::new();
        now.read(files, self.controller)?;
        Ok(now != self.member)
    }

    fn holds(&self, member: &Member) -> bool {
        let is_recent = |searched: Instant| self.view.is_complete || searched.elapsed() < RETRY;
        self.member == *member && self.searched.is_some_and(is_recent)
    }

    fn copy(&mut self, other: &Self) {
        for (to, from) in [(&mut self.member.path, &other.member.path), (&mut self.point, &other.point)] {
            to.clear();
            let _ = to.try_extend_from_slice(from);
        }
        (self.member.version, self.view, self.searched) = (other.member.version, other.view, other.searched);
    }

    fn search(&mut self, files: &Files) -> Result<()> {
        if search::ancestors(&self.member.path, 0).count() > MOST_LEVELS {
            let cause = Error::unreadable(format_args!("deeper than the limit of {MOST_LEVELS} cgroups"));
            return Err(files.blame(mounts::MEMBERSHIP, cause));
        }
        self.view = search::best_view(files, self.controller, &self.member, &mut self.point)?;
        self.searched = Some(Instant::now());
        Ok(())
    }
}

/// The folders of the process's visible cgroup v2 groups, from the outermost in, on a hybrid host too.
pub(crate) fn unified_folders(files: &Files) -> Result<Vec<PathBuf>> {
    let mut location = Location::new(Controller::Unified);
    location.find(files, false)?;
    let mut folders = Vec::new();
    for group in location.groups() {
        memory::check()?;
        memory::push(&mut folders, owned(&location.folder(group)))?;
    }
    Ok(folders)
}

/// Whether the machine is on cgroup v2 alone, and the process's own group cannot be seen.
pub(crate) fn is_unified_lost(files: &Files) -> Result<bool> {
    let mut location = Location::new(Controller::Memory);
    location.find(files, false)?;
    Ok(location.version() == Some(Version::V2) && !location.view.is_complete)
}
