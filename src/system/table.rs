//! The kernel's two text forms: tables of named numbers, and lists of ranges.

use crate::error::{Error, Result};
use crate::system::files::{Files, number};
use crate::text::quoted;

/// Above the kernel's limits of 1,024 nodes and 8,192 CPUs.
const MOST_LIST_ITEMS: usize = 16_384;

/// Picks `keys` from lines such as `key 12`, `Key: 12 kB`, `Node 0 Key: 12 kB` and kstat's `key 4 12`.
/// Kilobytes become bytes.
pub(crate) fn values<const N: usize>(text: &str, keys: [&str; N]) -> Result<[Option<u64>; N]> {
    let mut found = [None; N];
    for line in text.lines() {
        let line = line.strip_prefix("Node ").and_then(|rest| rest.split_once(' ')).map_or(line, |cut| cut.1);
        let end = line.bytes().position(|byte| matches!(byte, b':' | b' ' | b'\t'));
        let (key, rest) = end.and_then(|end| line.split_at_checked(end)).unwrap_or((line, ""));
        if let Some((_, slot)) = keys.iter().zip(&mut found).find(|(wanted, _)| **wanted == key) {
            let rest = rest.trim_ascii_end();
            let (rest, unit) = rest.strip_suffix(" kB").map_or((rest, 1), |rest| (rest, 1024));
            let value = rest.rsplit([':', ' ', '\t']).next().and_then(|last| last.parse::<u64>().ok());
            let value = value.and_then(|value| value.checked_mul(unit));
            *slot = Some(value.ok_or_else(|| Error::unreadable(format!("cannot read {}", quoted(line))))?);
        }
    }
    Ok(found)
}

/// `values` of a long file, of which only those lines are held. An absent file has none.
pub(crate) fn read<const N: usize>(files: &Files, path: &str, keys: [&str; N]) -> Result<[Option<u64>; N]> {
    values(&files.lines(path, &keys)?, keys).map_err(|error| files.blame(path, error))
}

/// Expands a list such as `0-3,8`.
pub(crate) fn list(text: &str) -> Result<Vec<u64>> {
    let mut items = Vec::new();
    for range in text.trim().split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        items.extend((number(first)?..=number(last)?).take(MOST_LIST_ITEMS + 1));
        if items.len() > MOST_LIST_ITEMS {
            return Err(Error::unreadable(format!("lists more than the limit of {MOST_LIST_ITEMS} items")));
        }
    }
    items.sort_unstable();
    items.dedup();
    Ok(items)
}

pub(crate) fn sum(parts: [Option<u64>; 2]) -> u64 {
    parts.into_iter().flatten().fold(0, u64::saturating_add)
}
