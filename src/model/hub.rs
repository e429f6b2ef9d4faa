//! Hugging Face's cache: `models--ORG--NAME/snapshots/COMMIT/`, with `refs/BRANCH` naming a commit.

use std::path::{Path, PathBuf};

use super::file::{Listing, listed, several, with_file};
use crate::error::{Error, Result};
use crate::fs::read_at_most;
use crate::text::{length, quoted};

const MOST_REF_BYTES: u64 = 256;

/// A training run's folder can have `snapshots` too, so without `refs/main` its own model comes first.
pub(super) fn is_repository(folder: &Path, has_model: bool) -> bool {
    folder.join("snapshots").is_dir() && (!has_model || folder.join("refs/main").is_file())
}

pub(super) fn is_snapshot(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| parent.ends_with("snapshots"))
}

/// The snapshot of `revision`: a branch, a tag or the start of a commit. By default it is the main
/// branch's, or else the only one, since a download of a pinned commit writes no ref.
pub(super) fn snapshot(repository: &Path, revision: Option<&str>) -> Result<PathBuf> {
    let snapshots = Listing::new(&repository.join("snapshots"))?;
    let reference = repository.join("refs").join(revision.unwrap_or("main"));
    if reference.is_file() {
        let commit = with_file(&reference, |file| match file.bytes {
            ..=MOST_REF_BYTES => read_at_most(&mut file.reader, MOST_REF_BYTES).map_err(Error::io),
            _ => Err(Error::unreadable("it does not name a commit")),
        })?;
        if let Some(found) = snapshots.find(String::from_utf8_lossy(&commit).trim()) {
            return Ok(found);
        }
    }
    let all = snapshots.names.iter().map(String::as_str);
    let chosen = all.clone().filter(|commit| commit.starts_with(revision.unwrap_or("")));
    let mut commits = chosen.clone();
    match (commits.next(), commits.next(), revision) {
        (Some(only), None, _) => Ok(snapshots.folder.join(only)),
        (Some(_), Some(_), _) => Err(several(&snapshots.folder, "revisions; give one", chosen)),
        (None, _, None) => Err(Error::unreadable("nothing has been downloaded").in_file(&snapshots.folder)),
        (None, _, Some(revision)) => {
            let error = Error::unreadable(format!("no revision {}", quoted(revision))).in_file(repository);
            Err(Error::unreadable(format!("{error}; it has {}", listed(all, length(&error)))))
        }
    }
}
