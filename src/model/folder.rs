//! Which files in a folder are the model.

use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::fs::{open_regular, read_at_most};
use crate::text::quoted;

const MOST_FILES: usize = 16_384;
pub(super) const MOST_SHARDS: u32 = 4096;

pub(super) enum Contents {
    Config { file: PathBuf, names: Vec<String> },
    Gguf(PathBuf),
}

/// A Hugging Face cache folder stands for its main branch's snapshot.
pub(super) fn snapshot(folder: &Path) -> Result<PathBuf> {
    let main = folder.join("refs/main");
    if !(main.is_file() && folder.join("snapshots").is_dir()) {
        return Ok(folder.into());
    }
    let commit = open_regular(&main).and_then(|file| read_at_most(file, 1 << 20));
    let commit = commit.map_err(|cause| Error::unreadable(cause).in_file(&main))?;
    Ok(folder.join("snapshots").join(String::from_utf8_lossy(&commit).trim()))
}

pub(super) fn contents(folder: &Path) -> Result<Contents> {
    find(folder).map_err(|error| error.in_file(folder))
}

fn find(folder: &Path) -> Result<Contents> {
    let entries = folder.read_dir().map_err(Error::unreadable)?.take(MOST_FILES + 1);
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names: Vec<String> = names.collect::<std::io::Result<_>>().map_err(Error::unreadable)?;
    if names.len() > MOST_FILES {
        return Err(Error::unreadable(format!("more than the limit of {MOST_FILES} files")));
    }
    // macOS leaves a `._` twin beside each file on a foreign disk.
    names.retain(|name| !name.starts_with('.'));
    names.sort();

    let is_model =
        |name: &&String| name.ends_with(".gguf") && !name.contains("mmproj") && !name.contains("imatrix");
    let mut ggufs: Vec<_> = names.iter().filter(is_model).collect();
    ggufs.dedup_by_key(|name| Shard::of(name).map_or_else(|| (*name).clone(), |shard| shard.name(1)));
    // GGUF repositories often carry a stub of a config.json.
    let has_config = names.iter().any(|name| name == "config.json");
    let has_safetensors = names.iter().any(|name| name.contains(".safetensors"));
    match ggufs.as_slice() {
        found if has_config && (has_safetensors || found.is_empty()) => {
            Ok(Contents::Config { file: folder.join("config.json"), names })
        }
        [] => Err(Error::unreadable("the folder holds no config.json and no GGUF")),
        [only] => Ok(Contents::Gguf(folder.join(only))),
        [first, second, ..] => Err(Error::new(
            ErrorKind::InvalidArgument,
            format!(
                "the folder holds several GGUF models, such as {} and {}: give one",
                quoted(first),
                quoted(second)
            ),
        )),
    }
}

/// A name of the form `model-00002-of-00005.gguf`.
pub(super) struct Shard<'a> {
    stem: &'a str,
    digits: usize,
    tail: &'a str,
    pub count: u32,
}

impl<'a> Shard<'a> {
    pub fn of(name: &'a str) -> Option<Self> {
        let (head, tail) = name.rsplit_once("-of-")?;
        let (stem, number) = head.rsplit_once('-')?;
        number.parse::<u32>().ok()?;
        Some(Self { stem, digits: number.len(), tail, count: tail.split_once('.')?.0.parse().ok()? })
    }

    pub fn name(&self, number: u32) -> String {
        format!("{}-{number:0digits$}-of-{}", self.stem, self.tail, digits = self.digits.min(255))
    }
}

/// A dangling link is missing too.
pub(super) fn shard_path(folder: &Path, name: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    match path.try_exists() {
        Ok(false) => Err(Error::unreadable("this shard of the model is missing").in_file(&path)),
        _ => Ok(path),
    }
}
