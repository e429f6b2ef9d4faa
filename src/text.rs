//! Text from files, drivers and callers, made safe to show. Only `printable` needs the heap.

use std::fmt::{self, Display, Formatter, Write};
use std::io;

/// Escapes control characters, and those that break or reorder a terminal's line.
pub(crate) fn printable(text: &str) -> String {
    escaped(text).to_string()
}

/// As `printable`.
pub(crate) fn escaped(text: impl Display) -> impl Display {
    shown(move |f| each_escaped(&text, |c| f.write_char(c)))
}

/// Escapes a text, and drops the middle of a long one, so that it cannot push the cause out of a C message.
pub(crate) fn shortened(text: impl Display, most_bytes: usize) -> impl Display {
    shown(move |f| {
        let length = length(escaped(&text));
        let dropped = if length > most_bytes { most_bytes / 2..length - most_bytes / 2 } else { 0..0 };
        let mut end = 0;
        each_escaped(&text, |c| {
            let start = end;
            end += c.len_utf8();
            if end <= dropped.start || start >= dropped.end {
                f.write_char(c)
            } else if start <= dropped.start {
                f.write_str("...")
            } else {
                Ok(())
            }
        })
    })
}

/// A value as an error message quotes it.
pub(crate) fn quoted(text: impl Display) -> impl Display {
    shown(move |f| write!(f, "`{}`", shortened(&text, 80)))
}

/// The error in words. Its own `Display` allocates.
pub(crate) fn os_error(error: &io::Error) -> impl Display {
    shown(move |f| {
        let Some(code) = error.raw_os_error() else { return error.fmt(f) };
        #[cfg(unix)]
        {
            let mut words = [0_u8; 128];
            // SAFETY: the buffer is writable for the length given, and its last NUL is left alone.
            unsafe { libc::strerror_r(code, words.as_mut_ptr().cast(), words.len() - 1) };
            let words = std::ffi::CStr::from_bytes_until_nul(&words).unwrap_or_default();
            write!(f, "{} (os error {code})", words.to_str().unwrap_or_default())
        }
        #[cfg(not(unix))]
        write!(f, "{} (os error {code})", error.kind())
    })
}

/// In bytes.
pub(crate) fn length(text: impl Display) -> usize {
    let mut bytes = 0;
    let _ = each_char(&text, |c| {
        bytes += c.len_utf8();
        Ok(())
    });
    bytes
}

/// Text that `write` makes when it is shown.
pub(crate) fn shown(write: impl Fn(&mut Formatter) -> fmt::Result) -> impl Display {
    struct Shown<F>(F);

    impl<F: Fn(&mut Formatter) -> fmt::Result> Display for Shown<F> {
        fn fmt(&self, f: &mut Formatter) -> fmt::Result {
            self.0(f)
        }
    }

    Shown(write)
}

fn each_escaped(text: &dyn Display, mut take: impl FnMut(char) -> fmt::Result) -> fmt::Result {
    each_char(text, |c| {
        let is_unsafe = c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_unsafe { c.escape_default().try_for_each(&mut take) } else { take(c) }
    })
}

fn each_char(text: &dyn Display, mut take: impl FnMut(char) -> fmt::Result) -> fmt::Result {
    struct Chars<'a>(&'a mut dyn FnMut(char) -> fmt::Result);

    impl Write for Chars<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            text.chars().try_for_each(&mut self.0)
        }
    }

    write!(Chars(&mut take), "{text}")
}
