//! The kernel's tables of named numbers: lines such as `key 12`, `Key: 12 kB`, `Node 0 Key: 12 kB`
//! and kstat's `key 4 12`. Kilobytes become bytes.

use super::files::{Files, Found, text_of};
use super::path::Located;
use super::records::Form;
use crate::error::{Error, Result};
use crate::text::quoted;

/// Picks `keys` from a text.
pub(crate) fn values<const N: usize>(text: &str, keys: [&str; N]) -> Result<[Option<u64>; N]> {
    let mut found = [None; N];
    for line in text.lines() {
        pick(line.as_bytes(), &keys, &mut found)?;
    }
    Ok(found)
}

/// Picks `keys` from a file.
pub(crate) fn read<const N: usize>(
    files: &Files,
    path: impl Located,
    form: Form,
    keys: &[&str; N],
) -> Result<Found<[Option<u64>; N]>> {
    let mut found = [None; N];
    Ok(read_into(files, &path, form, keys, &mut found)?.map(|()| found))
}

#[inline(never)]
fn read_into(
    files: &Files,
    path: &dyn Located,
    form: Form,
    keys: &[&str],
    found: &mut [Option<u64>],
) -> Result<Found> {
    files.scan(path, form, &mut [0; 4096], &mut |line| pick(line, keys, found))
}

/// Whether the line has one of the keys.
pub(crate) fn pick(line: &[u8], keys: &[&str], found: &mut [Option<u64>]) -> Result<bool> {
    let after_node = line.strip_prefix(b"Node ").and_then(|rest| rest.splitn(2, |byte| *byte == b' ').nth(1));
    let line = after_node.unwrap_or(line).trim_ascii_end();
    let is_separator = |byte: &u8| matches!(byte, b':' | b' ' | b'\t');
    let (key, rest) = line.split_at(line.iter().position(is_separator).unwrap_or(line.len()));
    let is_key = |wanted: &[u8]| wanted.len() == key.len() && wanted.last() == key.last() && wanted == key;
    let Some((_, slot)) = keys.iter().zip(found).find(|(wanted, _)| is_key(wanted.as_bytes())) else {
        return Ok(false);
    };
    let (rest, unit) = rest.strip_suffix(b" kB").map_or((rest, 1), |rest| (rest, 1024));
    let value = rest.rsplit(is_separator).next().and_then(|last| text_of(last).parse::<u64>().ok());
    let value = value.and_then(|value| value.checked_mul(unit));
    *slot =
        Some(value.ok_or_else(|| Error::unreadable(format_args!("cannot read {}", quoted(text_of(line)))))?);
    Ok(true)
}

pub(crate) fn sum(parts: [Option<u64>; 2]) -> u64 {
    parts.into_iter().flatten().fold(0, u64::saturating_add)
}
