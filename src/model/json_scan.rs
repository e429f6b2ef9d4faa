//! Bounds on JSON before serde sees it. Its scratch space grows with a string's length and with
//! nesting, and it aborts if it cannot.

use std::io::{self, BufRead, Read, Write};

const MOST_DEPTH: u32 = 64;
/// Above any name of a tensor or a file.
const MOST_STRING_BYTES: usize = 2048;
/// An escape is at most `\u0000`.
const ESCAPE_BYTES: usize = 6;

/// Follows strings and nesting, a byte at a time.
#[derive(Default)]
pub(super) struct Scanner {
    pub in_string: bool,
    escaped: bool,
    depth: u32,
}

impl Scanner {
    pub fn step(&mut self, byte: u8) -> Result<(), String> {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' if self.depth == MOST_DEPTH => {
                return Err(format!("nested deeper than the limit of {MOST_DEPTH}"));
            }
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Ok(())
    }
}

/// Passes JSON on with its long strings cut short. A header's metadata may hold a whole picture.
pub(super) struct Clipped<R> {
    source: R,
    strings: Strings,
}

impl<R> Clipped<R> {
    pub fn new(source: R) -> Self {
        Self { source, strings: Strings::default() }
    }
}

#[derive(Default)]
struct Strings {
    scanner: Scanner,
    string_bytes: usize,
}

impl Strings {
    /// What takes the place of `byte`.
    fn pass(&mut self, byte: u8) -> io::Result<Option<u8>> {
        self.scanner.step(byte).map_err(io::Error::other)?;
        self.string_bytes = if self.scanner.in_string { self.string_bytes + 1 } else { 0 };
        Ok(match self.string_bytes.checked_sub(MOST_STRING_BYTES) {
            None => Some(byte),
            // The cut may fall inside an escape. `b` completes any: `\b`, `\ubbbb`.
            Some(0..ESCAPE_BYTES) => Some(b'b'),
            Some(_) => None,
        })
    }
}

impl<R: BufRead> Read for Clipped<R> {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len();
        while buffer.len() == room {
            let source = self.source.fill_buf()?;
            let length = source.len().min(room);
            if length == 0 {
                break;
            }
            for byte in source.iter().take(length) {
                if let Some(byte) = self.strings.pass(*byte)? {
                    buffer.write_all(&[byte])?;
                }
            }
            self.source.consume(length);
        }
        Ok(room - buffer.len())
    }
}
