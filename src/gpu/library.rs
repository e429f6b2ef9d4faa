//! Loads the drivers' libraries, and tells one that is missing from one that will not load.

pub(super) use os::{Library, check_address_space};

/// Why a library that is there, or may be, did not load.
fn failure(name: &str, cause: &libloading::Error) -> crate::Error {
    let cause: &dyn std::error::Error = std::error::Error::source(cause).unwrap_or(cause);
    crate::Error::unreadable(format_args!("{name} will not load: {}", crate::text::shortened(cause, 200)))
}

#[cfg(unix)]
mod os {
    use std::ffi::OsString;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};

    use crate::error::{Error, Result};
    use crate::text::os_error;

    const NEVER: u64 = u64::MAX;

    /// A search costs tens of system calls. So one that found nothing stands until the process loads
    /// another library, which is also when a driver can appear in it.
    pub struct Library {
        name: &'static str,
        not_loaded_at: AtomicU64,
        not_installed_at: AtomicU64,
    }

    impl Library {
        pub const fn new(unix_name: &'static str, _windows_paths: &'static [&'static str]) -> Self {
            Self {
                name: unix_name,
                not_loaded_at: AtomicU64::new(NEVER),
                not_installed_at: AtomicU64::new(NEVER),
            }
        }

        /// The library, if the process already has it.
        pub fn find(&self) -> Result<Option<libloading::Library>> {
            let loads = loader::loads();
            if loads == Some(self.not_loaded_at.load(Relaxed)) {
                return Ok(None);
            }
            if !loader::may_have(self.name.trim_end_matches(".1")) {
                self.not_loaded_at.store(loads.unwrap_or(NEVER), Relaxed);
                return Ok(None);
            }
            let found = self.paths().into_iter().find_map(|path| open(&path, libc::RTLD_NOLOAD).ok());
            if found.is_none() {
                check_address_space()?;
            }
            Ok(found)
        }

        /// The library and the path that gave it. `None` if it is not installed.
        pub fn load(&self) -> Result<Option<(libloading::Library, OsString)>> {
            let loads = loader::loads();
            if loads == Some(self.not_installed_at.load(Relaxed)) {
                return Ok(None);
            }
            // The loader passes over a file for which it had no memory, and then says that there is none.
            // So only a second search, made with memory to spare, shows that.
            for _ in 0..2 {
                for path in self.paths() {
                    match open(&path, 0) {
                        Ok(library) => return Ok(Some((library, path.into()))),
                        Err(cause) if is_not_found(&cause, &path) => {}
                        Err(cause) => {
                            return check_address_space().and(Err(super::failure(self.name, &cause)));
                        }
                    }
                }
                check_address_space()?;
            }
            self.not_installed_at.store(loads.unwrap_or(NEVER), Relaxed);
            Ok(None)
        }

        fn paths(&self) -> [String; 2] {
            [self.name.into(), format!("/usr/lib/wsl/lib/{}", self.name)]
        }
    }

    fn open(path: &str, flags: i32) -> Result<libloading::Library, libloading::Error> {
        // SAFETY: the drivers' initialisers are made to run in any process.
        unsafe { unix::Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL | flags) }.map(Into::into)
    }

    /// The loader gives only words, in the process's language. A missing dependency has another name in them.
    fn is_not_found(error: &libloading::Error, path: &str) -> bool {
        let message = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
        let words = os_error(&std::io::Error::from_raw_os_error(libc::ENOENT)).to_string();
        let words = words.split(" (os error").next().unwrap_or_default();
        cfg!(not(target_os = "linux")) || (message.ends_with(words) && message.contains(&format!("{path}: ")))
    }

    /// Fails if the process could not map a library, so that a driver's failure is not taken at its word.
    pub fn check_address_space() -> Result<()> {
        const BYTES: usize = 16 << 20;
        crate::memory::check()?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping, which nothing touches and which is removed at once.
        unsafe {
            let address = libc::mmap(std::ptr::null_mut(), BYTES, libc::PROT_NONE, flags, -1, 0);
            if address == libc::MAP_FAILED {
                return Err(Error::NO_MEMORY);
            }
            libc::munmap(address, BYTES);
        }
        Ok(())
    }

    #[cfg(target_os = "linux")]
    mod loader {
        use std::ffi::{CStr, c_int, c_void};
        use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

        static LOADED_IN: AtomicU32 = AtomicU32::new(0);

        #[used]
        #[unsafe(link_section = ".init_array")]
        static AT_LOAD: extern "C" fn() = at_load;

        extern "C" fn at_load() {
            LOADED_IN.store(std::process::id(), Relaxed);
        }

        /// The walk takes a lock that glibc does not reset at a fork, and an unwinder may have held it then.
        fn may_walk() -> bool {
            LOADED_IN.load(Relaxed) == std::process::id()
        }

        /// How many libraries the process has ever loaded. A forked child cannot tell.
        pub fn loads() -> Option<u64> {
            if !may_walk() {
                return None;
            }
            let mut loads = None;
            any(&mut |library| loads.replace(library.dlpi_adds).is_none());
            loads
        }

        /// Whether a loaded file's name may start so.
        pub fn may_have(start: &str) -> bool {
            if !may_walk() {
                return true;
            }
            any(&mut |library| {
                // SAFETY: the loader gives a string or null.
                let path =
                    (!library.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(library.dlpi_name) });
                let name = path.unwrap_or_default().to_bytes().rsplit(|byte| *byte == b'/').next();
                name.is_some_and(|name| name.starts_with(start.as_bytes()))
            })
        }

        type Test<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

        fn any(mut test: Test) -> bool {
            unsafe extern "C" fn visit(
                library: *mut libc::dl_phdr_info,
                _: usize,
                test: *mut c_void,
            ) -> c_int {
                // SAFETY: the loader passes its own entry, and the pointer given below.
                unsafe { (*test.cast::<Test>())(&*library).into() }
            }
            // SAFETY: `test` outlives the walk.
            unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut test).cast()) != 0 }
        }
    }

    #[cfg(not(target_os = "linux"))]
    mod loader {
        pub fn loads() -> Option<u64> {
            None
        }

        pub fn may_have(_: &str) -> bool {
            true
        }
    }
}

/// Full paths only: a bare name would also be sought beside the program and in the working directory.
#[cfg(windows)]
mod os {
    use std::ffi::OsString;
    use std::os::windows::ffi::OsStringExt;
    use std::path::PathBuf;

    use libloading::os::windows::{self, LOAD_LIBRARY_SEARCH_SYSTEM32};
    use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

    use crate::error::{Error, Result};

    pub struct Library(&'static [&'static str]);

    impl Library {
        /// Each path is taken from System32. A rooted one replaces all but the drive.
        pub const fn new(_unix_name: &'static str, windows_paths: &'static [&'static str]) -> Self {
            Self(windows_paths)
        }

        /// One of Windows' own.
        pub fn system(paths: &'static [&'static str]) -> Result<Option<libloading::Library>> {
            Ok(Self(paths).load()?.map(|(library, _)| library))
        }

        /// The library, if the process already has it.
        pub fn find(&self) -> Result<Option<libloading::Library>> {
            let system = system32()?;
            let find = |path| windows::Library::open_already_loaded(system.join(path)).ok();
            Ok(self.0.iter().find_map(find).map(Into::into))
        }

        /// The library and the path that gave it. `None` if it is not installed.
        pub fn load(&self) -> Result<Option<(libloading::Library, OsString)>> {
            let system = system32()?;
            for name in self.0 {
                let path = system.join(name);
                if path.try_exists().map_err(Error::io)? {
                    // SAFETY: the drivers' initialisers are made to run in any process.
                    let library =
                        unsafe { windows::Library::load_with_flags(&path, LOAD_LIBRARY_SEARCH_SYSTEM32) };
                    let library = library.map_err(|cause| super::failure(name, &cause))?;
                    return Ok(Some((library.into(), path.into())));
                }
            }
            Ok(None)
        }
    }

    pub fn check_address_space() -> Result<()> {
        crate::memory::check()
    }

    fn system32() -> Result<PathBuf> {
        let mut buffer = [0; 260];
        // SAFETY: the buffer is writable for the length given.
        let length = unsafe { GetSystemDirectoryW(buffer.as_mut_ptr(), buffer.len() as u32) };
        let path = buffer.get(..length as usize).filter(|path| !path.is_empty());
        Ok(OsString::from_wide(path.ok_or_else(|| Error::unreadable("System32 cannot be found"))?).into())
    }
}
