//! Sizes and fractions, read exactly and shown briefly.

use clap::builder::{PossibleValuesParser, TypedValueParser};

const UNITS: [(&str, u128); 10] = [
    ("", 1),
    ("B", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
];

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let number = text.trim().trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text.trim().strip_prefix(number).unwrap_or_default();
    let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
    let (_, unit) = unit.ok_or("the unit must be B, KiB, MiB, GiB, TiB, kB, MB, GB or TB")?;
    if *unit == 1
        && number.split_once('.').is_some_and(|(_, part)| part.trim().bytes().any(|digit| digit != b'0'))
    {
        return Err("bytes are whole: add a unit, such as GiB");
    }
    scaled(number.trim(), *unit)?.try_into().map_err(|_| "it overflows 64 bits")
}

/// The library takes 0 for "not given", so it must not pass silently.
pub fn parse_nonzero_size(text: &str) -> Result<u64, &'static str> {
    parse_size(text).and_then(|size| if size == 0 { Err("it must be above 0") } else { Ok(size) })
}

pub fn named<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find =
        move |text: String| all.iter().copied().find(|value| name(*value) == text).ok_or("unknown name");
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(find)
}

/// In parts per million.
pub fn parse_fraction(text: &str) -> Result<u32, &'static str> {
    match scaled(text.trim(), 1_000_000)? {
        ppm @ 1..=1_000_000 => Ok(ppm as u32),
        _ => Err("a fraction is above 0 and at most 1"),
    }
}

/// A decimal times `unit`, rounded down.
fn scaled(number: &str, unit: u128) -> Result<u128, &'static str> {
    if number.starts_with('-') {
        return Err("it cannot be negative");
    }
    let (whole, part) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + part.len() == 0 || !whole.bytes().chain(part.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Err("expected digits with at most a decimal point, such as 22.5");
    }
    let value = |digit: u8| u128::from(digit - b'0') * unit;
    let part = part.bytes().rfold(0, |lower, digit| (lower + value(digit)) / 10);
    let whole =
        whole.bytes().fold(0_u128, |higher, digit| higher.saturating_mul(10).saturating_add(value(digit)));
    Ok(whole.saturating_add(part))
}

/// GiB, except where two decimals of that would hide the figure.
pub fn size(bytes: u64) -> String {
    match bytes {
        1..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        0x10_0000..0x640_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.2} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

pub fn count(number: u64) -> String {
    if number == u64::MAX {
        return "unbounded".into();
    }
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}
