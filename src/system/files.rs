//! The kernel's files, read from the live machine or from a folder, and recorded for a capture.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use once_cell::race::OnceBool;

use crate::error::{Error, ErrorKind, Result};
use crate::fs::{open_regular, read_at_most, too_large};
use crate::text::quoted;

const MOST_FILE_BYTES: u64 = 1 << 20;
/// For files that are filtered as they stream by. The kernel's default cap is 100,000 mounts.
const MOST_STREAMED_BYTES: u64 = 64 << 20;
const MOST_ENTRIES: usize = 16_384;

pub(crate) const FORMAT_FILE: &str = "/membudget-capture";
pub(crate) const FORMAT_VERSION: u64 = 1;
pub(crate) const ENVIRON: &str = "/proc/self/environ";

/// What was read, by absolute path. `None` is a folder.
pub(crate) type Record = BTreeMap<PathBuf, Option<Vec<u8>>>;

pub(crate) struct Files<'a> {
    root: Option<&'a Path>,
    record: Option<RefCell<Record>>,
}

impl<'a> Files<'a> {
    pub fn new(root: Option<&'a Path>) -> Result<Self> {
        let files = Self { root, record: None };
        match root {
            None if cfg!(any(target_os = "linux", windows)) => {}
            None => return Err(Error::unsupported("memory is probed on Linux and Windows only")),
            Some(root) if !root.is_dir() => {
                return Err(Error::new(ErrorKind::InvalidArgument, "the root is not a folder").in_file(root));
            }
            Some(_) => {
                if let Some(version) = files.number(FORMAT_FILE)?.filter(|found| *found > FORMAT_VERSION) {
                    return Err(Error::unsupported(format!(
                        "capture format {version} needs a later membudget"
                    )));
                }
            }
        }
        Ok(files)
    }

    pub fn recording() -> Self {
        Self { root: None, record: Some(RefCell::default()) }
    }

    pub fn into_record(self) -> Record {
        self.record.unwrap_or_default().into_inner()
    }

    /// Whether system calls and cached discovery may stand in for files.
    pub fn is_direct(&self) -> bool {
        self.root.is_none() && self.record.is_none()
    }

    pub fn is_replay(&self) -> bool {
        self.root.is_some()
    }

    /// Once the main thread has exited, `/proc/self` describes a zombie with no mounts and no memory.
    pub fn own(&self, name: &str) -> String {
        static HAS_THREADS: OnceBool = OnceBool::new();
        let by_thread = self.is_direct() && HAS_THREADS.get_or_init(|| self.exists("/proc/thread-self"));
        [if by_thread { "/proc/thread-self/" } else { "/proc/self/" }, name].concat()
    }

    /// Parses a text file. `None` means that it is absent; any other failure is an error.
    pub fn parse<T>(
        &self,
        path: impl AsRef<Path>,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.parse_bytes(path.as_ref(), |bytes| parse(&encoding_rs::UTF_8.decode(bytes).0))
    }

    pub fn parse_bytes<T>(&self, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
        let mut page = [0; 4096];
        let bytes = self.open(path).and_then(|file| self.read_whole(file, &mut page));
        let Some(bytes) = self.present(path, bytes)? else { return Ok(None) };
        self.keep(path, &bytes);
        parse(&bytes).map(Some).map_err(|error| self.blame(path, error))
    }

    /// The kernel writes these files in one piece, so a short read is the whole and saves a call.
    fn read_whole<'p>(&self, mut file: File, page: &'p mut [u8]) -> io::Result<Cow<'p, [u8]>> {
        // An error is left to the full read, which tries again after a signal.
        let length = if self.is_direct() { file.read(page).unwrap_or(0) } else { 0 };
        let start = page.get(..length).unwrap_or_default();
        if (1..page.len()).contains(&length) {
            return Ok(start.into());
        }
        read_at_most(start.chain(file), MOST_FILE_BYTES).map(Into::into)
    }

    pub fn number(&self, path: impl AsRef<Path>) -> Result<Option<u64>> {
        self.parse(path, number)
    }

    /// The records that pass `wanted`, each ended by `end`. No other reaches a capture.
    pub fn records(&self, path: &str, end: u8, wanted: impl Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>> {
        let path = Path::new(path);
        let kept = self.present(path, self.open(path).and_then(|file| filter(file, end, wanted)))?;
        Ok(kept.inspect(|kept| self.keep(path, kept)))
    }

    /// The lines of a text file that start with one of `starts`.
    pub fn lines(&self, path: &str, starts: &[&str]) -> Result<String> {
        let wanted = |line: &[u8]| starts.iter().any(|start| line.starts_with(start.as_bytes()));
        Ok(String::from_utf8_lossy(&self.records(path, b'\n', wanted)?.unwrap_or_default()).into_owned())
    }

    /// A variable of the process: this one, or the captured one.
    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        if self.is_replay() {
            let prefix = format!("{name}=");
            let found = self.records(ENVIRON, 0, |entry| entry.starts_with(prefix.as_bytes()))?;
            let found = String::from_utf8_lossy(found.as_deref().unwrap_or_default()).into_owned();
            return Ok(found.split('\0').find_map(|entry| entry.strip_prefix(&prefix)).map(str::to_owned));
        }
        let value = std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        if let (Some(record), Some(value)) = (&self.record, &value) {
            let mut record = record.borrow_mut();
            let environ = record.entry(ENVIRON.into()).or_default().get_or_insert_default();
            environ.extend(format!("{name}={value}\0").bytes());
        }
        Ok(value)
    }

    /// Whether the path exists. A capture keeps that fact and no content.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let Ok(metadata) = self.locate(path).metadata() else { return false };
        if let Some(record) = &self.record {
            record.borrow_mut().entry(path.into()).or_insert((!metadata.is_dir()).then(Vec::new));
        }
        true
    }

    /// Whether the link count shows a cgroup to have at most so many children, which saves listing it.
    pub fn has_at_most(&self, cgroup: &Path, children: u64) -> bool {
        #[cfg(unix)]
        let links =
            |path: &Path| path.metadata().map(|found| std::os::unix::fs::MetadataExt::nlink(&found)).ok();
        #[cfg(not(unix))]
        let links = |_: &Path| None;
        self.is_direct() && links(cgroup) == Some(2 + children)
    }

    pub fn is_forbidden(&self, path: &Path) -> bool {
        self.open(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// The folders in a folder, and links, which is how sysfs lists devices.
    pub fn folders(&self, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        let list = || {
            let mut found = Vec::new();
            for entry in self.locate(path).read_dir()? {
                let entry = entry?;
                if entry.file_type().is_ok_and(|kind| !kind.is_file()) {
                    found.push(path.join(entry.file_name()));
                }
                if found.len() > MOST_ENTRIES {
                    return Err(io::Error::other(format!(
                        "more than the limit of {MOST_ENTRIES} subfolders"
                    )));
                }
            }
            Ok(found)
        };
        Ok(self.present(path, list())?.unwrap_or_default())
    }

    /// Puts content in a capture. Readers use it for what they learn from a system call.
    pub fn keep(&self, path: impl AsRef<Path>, bytes: &[u8]) {
        if let Some(record) = &self.record {
            record.borrow_mut().insert(path.as_ref().into(), Some(bytes.into()));
        }
    }

    /// Takes a file that had no bearing on the answer out of a capture.
    pub fn forget(&self, path: &Path) {
        if let Some(record) = &self.record {
            record.borrow_mut().remove(path);
        }
    }

    pub fn blame(&self, path: impl AsRef<Path>, error: Error) -> Error {
        error.in_file(&self.locate(path.as_ref()))
    }

    pub fn missing(&self, path: impl AsRef<Path>) -> Error {
        self.blame(path, Error::unreadable("no such file"))
    }

    fn locate<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        match self.root {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)).into(),
            None => path.into(),
        }
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        if self.is_direct() { File::open(path) } else { open_regular(&self.locate(path)) }
    }

    fn present<T>(&self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) => Err(self.blame(path, Error::unreadable(error))),
        }
    }
}

pub(crate) fn number(text: &str) -> Result<u64> {
    let text = text.trim();
    text.parse().map_err(|_| Error::unreadable(format!("{} is not a whole number", quoted(text))))
}

fn filter(file: File, end: u8, wanted: impl Fn(&[u8]) -> bool) -> io::Result<Vec<u8>> {
    let mut reader = BufReader::with_capacity(4096, file.take(MOST_STREAMED_BYTES + 1));
    let (mut kept, mut record) = (Vec::with_capacity(256), Vec::with_capacity(256));
    while reader.by_ref().take(MOST_FILE_BYTES + 1).read_until(end, &mut record)? != 0 {
        if wanted(&record) {
            kept.extend_from_slice(&record);
        }
        if kept.len().max(record.len()) as u64 > MOST_FILE_BYTES {
            return Err(too_large(MOST_FILE_BYTES));
        }
        record.clear();
    }
    if reader.get_ref().limit() == 0 { Err(too_large(MOST_STREAMED_BYTES)) } else { Ok(kept) }
}

/// A file of a cgroup that is being removed gives ENODEV.
fn is_gone(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::ENODEV) {
        return true;
    }
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
