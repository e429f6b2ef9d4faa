//! Opening, examining and listing. On Linux none of it uses the heap, as `opendir` and long paths would.

use arrayvec::ArrayVec;

pub(super) use os::{Folder, open, read_at, status};

pub(super) struct Status {
    pub is_file: bool,
    pub is_folder: bool,
    pub links: Option<u64>,
}

/// Some of a folder's subfolders, each ended by a NUL.
pub(super) type Names = ArrayVec<u8, 4096>;

fn add(names: &mut Names, name: &[u8]) -> bool {
    name.len() < names.remaining_capacity()
        && names.try_extend_from_slice(name).is_ok()
        && names.try_push(0).is_ok()
}

#[cfg(target_os = "linux")]
mod os {
    use std::fs::File;
    use std::io::{self, Seek, SeekFrom};
    use std::mem::MaybeUninit;
    use std::os::fd::FromRawFd;
    use std::os::unix::fs::FileExt;

    use rustix::fs::{FileType, RawDir};

    use super::{Names, Status, add};
    use crate::system::path::FullPath;

    /// `O_NONBLOCK` is for a FIFO that is swapped in after the path was examined.
    pub fn open(path: &FullPath) -> io::Result<File> {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK;
        loop {
            // SAFETY: the path ends in a NUL.
            match unsafe { libc::open(path.whole()?.as_ptr(), flags) } {
                // SAFETY: the descriptor is new, and nothing else owns it.
                descriptor @ 0.. => return Ok(unsafe { File::from_raw_fd(descriptor) }),
                _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
                _ => return Err(io::Error::last_os_error()),
            }
        }
    }

    pub fn status(path: &FullPath) -> io::Result<Status> {
        Ok(rustix::fs::stat(path.whole()?)?.into())
    }

    impl From<rustix::fs::Stat> for Status {
        fn from(found: rustix::fs::Stat) -> Self {
            let kind = FileType::from_raw_mode(found.st_mode);
            #[allow(clippy::useless_conversion, reason = "its width depends on the processor")]
            Self { is_file: kind.is_file(), is_folder: kind.is_dir(), links: Some(found.st_nlink.into()) }
        }
    }

    pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.read_at(buffer, offset)
    }

    pub struct Folder<'a>(pub &'a File);

    impl Folder<'_> {
        pub fn status(&self) -> io::Result<Status> {
            Ok(rustix::fs::fstat(self.0)?.into())
        }

        /// Adds the names from `position` on, and gives the position of the first that did not fit.
        pub fn list(&mut self, mut position: u64, names: &mut Names) -> io::Result<Option<u64>> {
            self.0.seek(SeekFrom::Start(position))?;
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut entries = RawDir::new(self.0, &mut buffer);
            while let Some(entry) = entries.next().transpose()? {
                let name = entry.file_name().to_bytes();
                if !entry.file_type().is_file() && !matches!(name, b"." | b"..") && !add(names, name) {
                    return Ok(Some(position));
                }
                position = entry.next_entry_cookie();
            }
            Ok(None)
        }
    }
}

/// Other systems only replay captures.
#[cfg(not(target_os = "linux"))]
mod os {
    use std::fs::File;
    use std::io::{self, Read, Seek, SeekFrom};

    use super::{Names, Status, add};
    use crate::system::path::FullPath;

    pub fn open(path: &FullPath) -> io::Result<File> {
        path.whole()?;
        crate::fs::open_regular(path.as_path())
    }

    pub fn status(path: &FullPath) -> io::Result<Status> {
        path.whole()?;
        let found = path.as_path().metadata()?;
        Ok(Status { is_file: found.is_file(), is_folder: found.is_dir(), links: None })
    }

    pub fn read_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.seek(SeekFrom::Start(offset))?;
        file.read(buffer)
    }

    pub struct Folder<'a>(pub &'a FullPath);

    impl Folder<'_> {
        pub fn status(&self) -> io::Result<Status> {
            status(self.0)
        }

        pub fn list(&mut self, position: u64, names: &mut Names) -> io::Result<Option<u64>> {
            for (at, entry) in self.0.as_path().read_dir()?.enumerate().skip(position as usize) {
                let entry = entry?;
                if !entry.file_type()?.is_file() && !add(names, entry.file_name().as_encoded_bytes()) {
                    return Ok(Some(at as u64));
                }
            }
            Ok(None)
        }
    }
}
