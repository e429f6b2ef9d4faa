//! The process's variables: its own, or a capture's.
//!
//! `getenv` can crash while another thread is in `setenv`. Slurm's variables, which a host call may
//! need on every poll, are therefore copied while that cannot happen.

use std::ffi::CStr;

use arrayvec::ArrayVec;

use super::files::Files;
use super::records::Form;
use crate::error::{Error, Result};

const ENVIRON: &str = "/proc/self/environ";
/// A copy of a value must fit in the memory that is set aside for a call.
const MOST_VALUE_BYTES: usize = 16 << 10;
const ENTRIES: Form = Form { end: 0, can_be_held: false, ..Form::STREAMED };

pub(crate) const SLURM: [&CStr; 3] = [c"SLURM_MEM_PER_NODE", c"SLURM_MEM_PER_CPU", c"SLURM_CPUS_ON_NODE"];

/// The start of each of [`SLURM`]'s values, which is longer than any valid one. Unset is empty.
pub(crate) type Slurm = [ArrayVec<u8, 96>; 3];

impl Files<'_> {
    /// A variable as it is now. It uses the heap, and is not safe beside `setenv`.
    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        if !self.is_replay() {
            if live::length(name) > MOST_VALUE_BYTES {
                return Err(Error::unreadable(format_args!(
                    "{name} is longer than the limit of {MOST_VALUE_BYTES} bytes"
                )));
            }
            let value = std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
            return Ok(value.inspect(|value| self.keep_variable(name.as_bytes(), value.as_bytes())));
        }
        let mut found = None;
        self.scan(&ENVIRON, ENTRIES, &mut vec![0; 32 << 10], &mut |entry| {
            let Some(value) = value_in(entry, name.as_bytes()) else { return Ok(false) };
            found.get_or_insert_with(|| String::from_utf8_lossy(value).into_owned());
            Ok(true)
        })?;
        Ok(found)
    }

    pub fn slurm_variables(&self) -> Result<Slurm> {
        if let Some(values) = (!self.is_replay()).then(live::slurm).flatten() {
            for (name, value) in SLURM.iter().zip(&values).filter(|(_, value)| !value.is_empty()) {
                self.keep_variable(name.to_bytes(), value);
            }
            return Ok(values);
        }
        let mut values = Slurm::default();
        self.scan(&ENVIRON, ENTRIES, &mut [0; 4096], &mut |entry| {
            let mut unset = SLURM.iter().zip(&mut values).filter(|(_, slot)| slot.is_empty());
            let found = unset.find_map(|(name, slot)| Some((value_in(entry, name.to_bytes())?, slot)));
            Ok(found.map(|(value, slot)| *slot = start_of(value)).is_some())
        })?;
        Ok(values)
    }

    fn keep_variable(&self, name: &[u8], value: &[u8]) {
        for part in [name, b"=", value, b"\0"] {
            self.keep_more(ENVIRON, part);
        }
    }
}

fn value_in<'a>(entry: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let value = entry.strip_prefix(name)?.strip_prefix(b"=")?;
    Some(value.strip_suffix(b"\0").unwrap_or(value))
}

fn start_of<const N: usize>(value: &[u8]) -> ArrayVec<u8, N> {
    value.get(..N).unwrap_or(value).try_into().unwrap_or_default()
}

#[cfg(target_os = "linux")]
mod live {
    use std::ffi::CStr;
    use std::sync::RwLock;
    use std::sync::atomic::{AtomicPtr, Ordering};

    use super::{SLURM, Slurm, start_of};

    /// Never waited for, so a fork at any moment is safe.
    static COPY: RwLock<Option<Slurm>> = RwLock::new(None);
    /// glibc's flag, from 2.32 on.
    static IS_ALONE: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());

    /// `/proc/self/environ` is no substitute: `setproctitle`, which the engines call, overwrites it.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static AT_LOAD: extern "C" fn() = at_load;

    extern "C" fn at_load() {
        // SAFETY: the name ends in a NUL.
        let flag = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr()) };
        if flag.is_null() {
            // SAFETY: takes no argument. It clears the failure, which is not the program's.
            unsafe { libc::dlerror() };
        }
        IS_ALONE.store(flag.cast(), Ordering::Relaxed);
        copy();
    }

    /// `None` if the library's constructor has yet to run.
    pub fn slurm() -> Option<Slurm> {
        let flag = IS_ALONE.load(Ordering::Relaxed);
        // SAFETY: the flag is a byte of libc's, which any thread may read.
        if !flag.is_null() && unsafe { flag.read_volatile() } != 0 {
            return Some(copy());
        }
        COPY.try_read().ok()?.clone()
    }

    /// Without copying the value, as the standard library would.
    pub fn length(name: &str) -> usize {
        let Ok(name) = std::ffi::CString::new(name) else { return 0 };
        // SAFETY: the name ends in a NUL.
        let value = unsafe { libc::getenv(name.as_ptr()) };
        // SAFETY: a value that `getenv` gives ends in a NUL.
        if value.is_null() { 0 } else { unsafe { libc::strlen(value) } }
    }

    fn copy() -> Slurm {
        let values = SLURM.map(|name| {
            // SAFETY: the name ends in a NUL.
            let value = unsafe { libc::getenv(name.as_ptr()) };
            // SAFETY: a value that `getenv` gives ends in a NUL.
            start_of(if value.is_null() { b"" } else { unsafe { CStr::from_ptr(value) }.to_bytes() })
        });
        if let Ok(mut copy) = COPY.try_write()
            && copy.as_ref() != Some(&values)
        {
            *copy = Some(values.clone());
        }
        values
    }
}

#[cfg(not(target_os = "linux"))]
mod live {
    pub fn slurm() -> Option<super::Slurm> {
        None
    }

    /// Windows' own limit keeps a value small.
    pub fn length(name: &str) -> usize {
        std::env::var_os(name).map_or(0, |value| value.len())
    }
}
