//! Paths that need no heap.

use std::io;
use std::path::Path;

use arrayvec::ArrayVec;

/// Linux's `PATH_MAX`, which counts the NUL.
pub(crate) const MOST_PATH_BYTES: usize = 4096;

pub(crate) type PathBytes = ArrayVec<u8, MOST_PATH_BYTES>;

/// A path in borrowed pieces, which are put together only when the file is opened.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    /// A folder and a path below it, which may be empty.
    Below(&'a [u8], &'a [u8]),
    Inside(&'a Place<'a>, &'a [u8]),
}

impl<'a> Place<'a> {
    pub const fn new(path: &'a str) -> Self {
        Self::Below(path.as_bytes(), b"")
    }

    pub fn join(&'a self, name: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::Inside(self, name.as_ref())
    }
}

/// A [`Place`], or any of the standard library's paths.
pub(crate) trait Located {
    fn append_to(&self, full: &mut FullPath);
}

impl Located for Place<'_> {
    fn append_to(&self, full: &mut FullPath) {
        match self {
            Self::Below(folder, rest) => {
                full.push(folder);
                full.push(rest);
            }
            Self::Inside(folder, name) => {
                folder.append_to(full);
                full.push(name);
            }
        }
    }
}

impl<T: AsRef<Path>> Located for T {
    fn append_to(&self, full: &mut FullPath) {
        full.push(self.as_ref().as_os_str().as_encoded_bytes());
    }
}

/// A path in one piece, on the stack.
#[derive(Default)]
pub(crate) struct FullPath {
    /// Ends in a NUL unless it is empty.
    bytes: PathBytes,
    is_cut: bool,
}

impl FullPath {
    /// Unlike `PathBuf::push`, an absolute piece goes below what is there.
    pub fn push(&mut self, piece: &[u8]) {
        if piece.is_empty() {
            return;
        }
        self.bytes.pop();
        let slash: &[u8] = match (self.bytes.last(), piece.first()) {
            (Some(b'/'), Some(b'/')) => {
                self.bytes.pop();
                b""
            }
            (None | Some(b'/'), _) | (_, Some(b'/')) => b"",
            _ => b"/",
        };
        for part in [slash, piece, b"\0"] {
            self.is_cut |= self.bytes.try_extend_from_slice(part).is_err();
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.strip_suffix(b"\0").unwrap_or(&self.bytes)
    }

    /// Unix paths are bytes. Elsewhere they are taken as UTF-8.
    pub fn as_path(&self) -> &Path {
        #[cfg(unix)]
        let text = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(self.as_bytes());
        #[cfg(not(unix))]
        let text = str::from_utf8(self.as_bytes()).unwrap_or_default();
        Path::new(text)
    }

    /// The path as the system takes it. One that was too long to hold is an error.
    pub fn whole(&self) -> io::Result<&std::ffi::CStr> {
        let path = std::ffi::CStr::from_bytes_with_nul(&self.bytes).ok().filter(|_| !self.is_cut);
        path.ok_or(io::ErrorKind::InvalidFilename.into())
    }
}
