//! Where the drivers' libraries may be loaded from.

pub(super) use os::{cuda, nvml_paths};

#[cfg(unix)]
mod os {
    use std::path::PathBuf;

    use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

    /// Never plain `libcuda.so`, which can be the toolkit's stub.
    const CUDA: [&str; 2] = ["libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1"];

    /// Without `may_load`, only a library that the process already has.
    pub fn cuda(may_load: bool) -> Option<libloading::Library> {
        let flags = RTLD_LAZY | RTLD_LOCAL | if may_load { 0 } else { libc::RTLD_NOLOAD };
        // SAFETY: the driver's initialisers are made to run in any process.
        CUDA.into_iter().find_map(|name| unsafe { Library::open(Some(name), flags) }.ok()).map(Into::into)
    }

    pub fn nvml_paths() -> Vec<PathBuf> {
        vec!["libnvidia-ml.so.1".into(), "/usr/lib/wsl/lib/libnvidia-ml.so.1".into()]
    }
}

/// Full paths only: a bare name would also be sought beside the program and in the working directory.
#[cfg(windows)]
mod os {
    use std::ffi::OsString;
    use std::os::windows::ffi::OsStringExt;
    use std::path::PathBuf;

    use libloading::os::windows::{LOAD_LIBRARY_SEARCH_SYSTEM32, Library};
    use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

    /// Without `may_load`, only a library that the process already has.
    pub fn cuda(may_load: bool) -> Option<libloading::Library> {
        let path = system32()?.join("nvcuda.dll");
        let library = if may_load {
            // SAFETY: the driver's initialisers are made to run in any process.
            unsafe { Library::load_with_flags(&path, LOAD_LIBRARY_SEARCH_SYSTEM32) }
        } else {
            Library::open_already_loaded(&path)
        };
        library.ok().map(Into::into)
    }

    pub fn nvml_paths() -> Vec<PathBuf> {
        // A rooted path replaces all but the drive.
        let paths = |system: PathBuf| {
            ["nvml.dll", r"\Program Files\NVIDIA Corporation\NVSMI\nvml.dll"].map(|p| system.join(p))
        };
        system32().into_iter().flat_map(paths).collect()
    }

    fn system32() -> Option<PathBuf> {
        let mut buffer = [0; 260];
        // SAFETY: the buffer is writable for the length given.
        let length = unsafe { GetSystemDirectoryW(buffer.as_mut_ptr(), buffer.len() as u32) };
        buffer
            .get(..length as usize)
            .filter(|path| !path.is_empty())
            .map(|path| OsString::from_wide(path).into())
    }
}
