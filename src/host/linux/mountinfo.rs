//! `/proc/self/cgroup` and `/proc/self/mountinfo`: which memory cgroup the process is in, and
//! where that hierarchy is mounted. Both files are bytes, not UTF-8.

use std::path::{Component, Path, PathBuf};

use crate::error::Result;
use crate::fs::path_from_bytes;
use crate::system::files::Files;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Member {
    pub version: Version,
    pub path: PathBuf,
}

pub(super) struct Mount {
    pub version: Version,
    /// The group that is mounted.
    pub root: PathBuf,
    pub point: PathBuf,
}

/// On a hybrid host the v1 hierarchy that lists `memory` is the one in force.
pub(super) fn member(files: &Files) -> Result<Option<Member>> {
    // The shorter path is quicker, but v1 shows an exited main thread in the root group.
    match read_member(files, "/proc/self/cgroup")? {
        Some(Member { version: Version::V1, path }) if path == Path::new("/") => {
            read_member(files, &files.own("cgroup"))
        }
        member => Ok(member),
    }
}

fn read_member(files: &Files, path: &str) -> Result<Option<Member>> {
    let path = Path::new(path);
    let member = files.parse_bytes(path, |text| {
        let members = lines(text).filter_map(|line| Some((line, parse_member(line)?)));
        let member = members.min_by_key(|(_, (version, _))| *version != Version::V1);
        // The other hierarchies are none of a capture's business.
        files.keep(path, member.map_or(&[], |(line, _)| line));
        Ok(member.map(|(_, (version, path))| Member { version, path: path_from_bytes(path) }))
    })?;
    Ok(member.flatten())
}

/// Mounts that can hold the memory controller, the latest first, less those mounted over.
pub(super) fn mounts(files: &Files) -> Result<Vec<Mount>> {
    let text = files.records(&files.own("mountinfo"), b'\n', |line| parse_mount(line).is_some())?;
    let mounts = lines(text.as_deref().unwrap_or_default()).rev().filter_map(parse_mount);
    let mut points = std::collections::BTreeSet::new();
    Ok(mounts.filter(|mount| points.insert(mount.point.clone())).collect())
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

fn lists_memory(list: &[u8]) -> bool {
    list.split(|byte| *byte == b',').any(|item| item == b"memory")
}

fn parse_member(line: &[u8]) -> Option<(Version, &[u8])> {
    let mut fields = without_ending(line).splitn(3, |byte| *byte == b':');
    match (fields.next()?, fields.next()?, fields.next()?) {
        (b"0", b"", path) => Some((Version::V2, path)),
        (_, controllers, path) => lists_memory(controllers).then_some((Version::V1, path)),
    }
}

fn parse_mount(line: &[u8]) -> Option<Mount> {
    // Single spaces, because the source can be empty.
    let mut fields = without_ending(line).split(|byte| *byte == b' ');
    let (root, point) = (fields.nth(3)?, fields.next()?);
    let mut fields = fields.skip_while(|field| *field != b"-").skip(1);
    let version = match fields.next()? {
        b"cgroup2" => Version::V2,
        b"cgroup" if lists_memory(fields.nth(1)?) => Version::V1,
        _ => return None,
    };
    let point = unescape(point);
    // No kernel writes `..` here, and in a replay it would lead out of the root.
    let stays_inside =
        point.components().all(|part| matches!(part, Component::RootDir | Component::Normal(_)));
    stays_inside.then(|| Mount { version, root: unescape(root), point })
}

fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        let (byte, rest) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return path_from_bytes(&bytes),
        };
        bytes.push(byte);
        field = rest;
    }
}
