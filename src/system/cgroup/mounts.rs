//! `/proc/self/cgroup` and `/proc/self/mountinfo`: which cgroup the process is in, and where that
//! hierarchy is mounted. Both files are bytes, not UTF-8.

use crate::error::{Error, Result};
use crate::system::files::Files;
use crate::system::path::{Located, MOST_PATH_BYTES, PathBytes};
use crate::system::records::Form;

pub(super) const MEMBERSHIP: &str = "/proc/self/cgroup";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Controller {
    Memory,
    Hugetlb,
    /// Any that only cgroup v2 has.
    Unified,
}

impl Controller {
    fn is_in(self, list: &[u8]) -> bool {
        match self {
            Self::Memory => has_item(list, b"memory"),
            Self::Hugetlb => has_item(list, b"hugetlb"),
            Self::Unified => false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

/// The process's group. Its path has no closing slash, so the root's is empty.
#[derive(PartialEq, Eq)]
pub(super) struct Member {
    /// `None` if the process is in no group.
    pub version: Option<Version>,
    pub path: PathBytes,
}

impl Member {
    pub const fn new() -> Self {
        Self { version: None, path: PathBytes::new_const() }
    }

    pub fn read(&mut self, files: &Files, controller: Controller) -> Result<()> {
        // The shorter path is quicker, but v1 shows an exited main thread in the root group.
        self.read_from(files, &MEMBERSHIP, controller)?;
        if self.version == Some(Version::V1) && self.path.is_empty() {
            self.read_from(files, &files.own("cgroup"), controller)?;
        }
        Ok(())
    }

    /// On a hybrid host the v1 hierarchy that lists the controller is the one in force.
    #[inline(never)]
    fn read_from(&mut self, files: &Files, file: &dyn Located, controller: Controller) -> Result<()> {
        self.version = None;
        files.scan(file, Form::FILTERED, &mut [0; MOST_PATH_BYTES + 256], &mut |line| {
            let mut fields = without_ending(line).splitn(3, |byte| *byte == b':');
            let (Some(id), Some(list), Some(path)) = (fields.next(), fields.next(), fields.next()) else {
                return Ok(false);
            };
            let version = if id == b"0" && list.is_empty() { Version::V2 } else { Version::V1 };
            if !is_ours(version, list) {
                return Ok(false);
            }
            let is_better = match version {
                Version::V1 => controller.is_in(list) && self.version != Some(Version::V1),
                Version::V2 => self.version.is_none(),
            };
            if is_better {
                self.version = Some(version);
                self.path.clear();
                let too_long = |_| {
                    Error::unreadable(format_args!("a path is over the limit of {MOST_PATH_BYTES} bytes"))
                };
                self.path.try_extend_from_slice(path.strip_suffix(b"/").unwrap_or(path)).map_err(too_long)?;
            }
            Ok(true)
        })?;
        Ok(())
    }
}

/// A line of mountinfo. Its paths are still escaped.
pub(super) struct Mount<'a> {
    pub version: Version,
    /// The group that is mounted.
    pub root: &'a [u8],
    pub point: &'a [u8],
    options: &'a [u8],
}

impl Mount<'_> {
    pub fn can_hold(&self, controller: Controller) -> bool {
        self.version == Version::V2 || controller.is_in(self.options)
    }

    pub fn charges_huge_pages(&self) -> bool {
        has_item(self.options, b"memory_hugetlb_accounting")
    }
}

/// Visits the cgroup mounts that we have a use for, the earliest first.
#[inline(never)]
pub(super) fn each_mount(files: &Files, visit: &mut dyn FnMut(&Mount)) -> Result<()> {
    // An open mountinfo stays in the namespace that it was opened in.
    let form = Form { can_be_held: false, ..Form::STREAMED };
    files.scan(&files.own("mountinfo"), form, &mut [0; 2 * MOST_PATH_BYTES + 1024], &mut |line| {
        Ok(parse_mount(line).inspect(|mount| visit(mount)).is_some())
    })?;
    Ok(())
}

/// The other hierarchies are none of a capture's business.
fn is_ours(version: Version, controllers: &[u8]) -> bool {
    let mut names = controllers.split(|byte| *byte == b',');
    version == Version::V2 || names.any(|name| matches!(name, b"memory" | b"hugetlb"))
}

fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

fn has_item(list: &[u8], wanted: &[u8]) -> bool {
    list.split(|byte| *byte == b',').any(|item| item == wanted)
}

fn parse_mount(line: &[u8]) -> Option<Mount<'_>> {
    // Single spaces, because the source can be empty.
    let mut fields = without_ending(line).split(|byte| *byte == b' ');
    let (root, point) = (fields.nth(3)?, fields.next()?);
    let mut fields = fields.skip_while(|field| *field != b"-").skip(1);
    let version = match fields.next()? {
        b"cgroup2" => Version::V2,
        b"cgroup" => Version::V1,
        _ => return None,
    };
    let options = fields.nth(1).unwrap_or_default();
    let root = root.strip_suffix(b"/").unwrap_or(root);
    is_ours(version, options).then_some(Mount { version, root, point, options })
}

pub(super) fn unescaped(mut field: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let (byte, rest) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return None,
        };
        field = rest;
        Some(byte)
    })
}
