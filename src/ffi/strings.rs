//! C strings, in and out.

use std::ffi::{CStr, c_char};
use std::fmt::{self, Write};
use std::path::PathBuf;

use crate::error::{Error, ErrorKind, Result};
use crate::fs::path_from_bytes;

/// # Safety
/// `pointer` is null or a NUL-terminated string.
pub(super) unsafe fn text(field: &str, pointer: *const c_char) -> Result<Option<String>> {
    // SAFETY: by the contract above.
    let bytes = unsafe { bytes(field, pointer) }?;
    bytes.map(|bytes| String::from_utf8(bytes).map_err(|_| fault(field, "is not UTF-8"))).transpose()
}

/// Any bytes on Unix, UTF-8 on Windows.
///
/// # Safety
/// As for `text`.
pub(super) unsafe fn path(field: &str, pointer: *const c_char) -> Result<Option<PathBuf>> {
    // SAFETY: by the contract above.
    unsafe {
        if cfg!(unix) {
            Ok(bytes(field, pointer)?.map(|bytes| path_from_bytes(&bytes)))
        } else {
            Ok(text(field, pointer)?.map(Into::into))
        }
    }
}

unsafe fn bytes(field: &str, pointer: *const c_char) -> Result<Option<Vec<u8>>> {
    if pointer.is_null() {
        return Ok(None);
    }
    // SAFETY: by the callers' contract.
    match unsafe { CStr::from_ptr(pointer) }.to_bytes() {
        [] => Err(fault(field, "is empty")),
        bytes => Ok(Some(bytes.to_vec())),
    }
}

fn fault(field: &str, what: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{field} {what}"))
}

/// NUL-terminated, and cut between characters if it is too long. It needs no heap.
pub(super) fn array<const N: usize>(text: impl fmt::Display) -> [c_char; N] {
    struct Filler<'a>(&'a mut [u8]);

    impl Write for Filler<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fits =
                (0..=text.len().min(self.0.len())).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
            let _ = std::io::Write::write(&mut self.0, text.as_bytes().get(..fits).unwrap_or_default());
            if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }

    let mut bytes = [0; N];
    let _ = write!(Filler(bytes.get_mut(..N - 1).unwrap_or_default()), "{text}");
    bytes.map(|byte| byte as c_char)
}
