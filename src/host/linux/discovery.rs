//! Where the process's cgroups lie, found once and kept.
//! No lock here is ever waited for, so a fork at any moment is safe.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use super::mountinfo::{self, Member, Mount, Version};
use crate::error::{Error, Result};
use crate::system::files::Files;
use crate::text::printable;

const MOST_LEVELS: usize = 256;
/// A group that was not found may be mounted later, but each search reads every mount.
const RETRY: Duration = Duration::from_secs(1);

/// Where a member's groups can be read.
#[derive(Debug)]
pub(super) struct Location {
    pub member: Member,
    /// Folder and name of each visible group, from the outermost in.
    pub groups: Vec<(PathBuf, String)>,
    /// The last group is the process's own.
    pub complete: bool,
    pub starts_at_root: bool,
    searched: Instant,
}

static LOCATION: RwLock<Option<Arc<Location>>> = RwLock::new(None);

impl Location {
    /// Keyed by membership, which a move or a new namespace changes. `afresh` is for a remount.
    pub fn find(files: &Files, member: Member, afresh: bool) -> Result<Arc<Self>> {
        let kept = LOCATION.try_read().ok().and_then(|kept| kept.clone());
        let holds = |kept: &Self| kept.member == member && (kept.complete || kept.searched.elapsed() < RETRY);
        if let Some(kept) = kept.filter(|kept| files.is_direct() && !afresh && holds(kept)) {
            return Ok(kept);
        }
        let found = Arc::new(Self::search(files, member)?);
        if files.is_direct()
            && let Ok(mut kept) = LOCATION.try_write()
        {
            *kept = Some(found.clone());
        }
        Ok(found)
    }

    fn search(files: &Files, member: Member) -> Result<Self> {
        if member.path.components().count() > MOST_LEVELS {
            let cause = Error::unreadable(format!("deeper than the limit of {MOST_LEVELS} cgroups"));
            return Err(files.blame("/proc/self/cgroup", cause));
        }
        let mut mounts = mountinfo::mounts(files)?;
        // A mount can be hidden under another filesystem.
        let shows = |mount: &Mount| files.is_replay() || files.exists(mount.point.join("cgroup.procs"));
        mounts.retain(|mount| mount.version == member.version && shows(mount));
        // The mount nearest the root shows the most ancestors.
        mounts.sort_by_key(|mount| mount.root.components().count());
        let (mut groups, mut complete) = (Vec::new(), false);
        for mount in &mounts {
            let Some(mut chain) = chain(mount, &member.path) else { continue };
            let length = chain.len();
            chain.truncate(chain.iter().take_while(|(folder, _)| files.exists(folder)).count());
            complete = chain.len() == length;
            if complete || groups.is_empty() {
                groups = chain;
            }
            if complete {
                break;
            }
        }
        let starts_at_root = groups.first().is_some_and(|(top, _)| match member.version {
            Version::V1 => files.exists(top.join("release_agent")),
            Version::V2 => {
                !["cgroup.type", "memory.max", "memory.current"].iter().any(|f| files.exists(top.join(f)))
            }
        });
        Ok(Self { member, groups, complete, starts_at_root, searched: Instant::now() })
    }
}

/// The groups from the mount down to `member`, if the mount holds it.
fn chain(mount: &Mount, member: &Path) -> Option<Vec<(PathBuf, String)>> {
    let (mut folder, mut name) = (mount.point.clone(), printable(&mount.root.to_string_lossy()));
    let mut chain = vec![(folder.clone(), name.clone())];
    for part in member.strip_prefix(&mount.root).ok()?.components() {
        let Component::Normal(part) = part else { return None };
        folder.push(part);
        name = format!("{}/{}", name.trim_end_matches('/'), printable(&part.to_string_lossy()));
        chain.push((folder.clone(), name.clone()));
    }
    Some(chain)
}
