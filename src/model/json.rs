//! JSON as Python writes it, read lazily: only the keys that are asked for are ever built.

use std::collections::BTreeMap;
use std::io::Read;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::fs::read_at_most;
use crate::text::quoted;

const MOST_BYTES: u64 = 4 << 20;
const MOST_DEPTH: usize = 64;
const MOST_MEMBERS: usize = 100_000;
const MOST_SCALAR_BYTES: usize = 2048;
/// Of a list that we use. They have an item for each layer.
const MOST_LIST_BYTES: usize = 256 << 10;

/// The file's text, with the bare `NaN` and `Infinity` of Python turned into strings.
pub(super) fn text(file: impl Read) -> Result<String> {
    let bytes = read_at_most(file, MOST_BYTES).map_err(Error::unreadable)?;
    let source = encoding_rs::UTF_8.decode(&bytes).0;
    if !source.trim_start().starts_with('{') {
        let start: String = source.trim_start().chars().take(20).collect();
        return Err(Error::unreadable(format!(
            "neither a JSON object nor a GGUF: it starts {}",
            quoted(&start)
        )));
    }
    let mut text = String::with_capacity(source.len());
    let (mut rest, mut in_string, mut escaped, mut depth, mut members) =
        (source.chars(), false, false, 0_usize, 0);
    loop {
        let bare = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| !in_string && rest.as_str().starts_with(word));
        if let Some(word) = bare {
            text.extend(["\"", word, "\""]);
            rest.nth(word.len() - 1);
        }
        let Some(c) = rest.next() else { return Ok(text) };
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = in_string,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            ':' => members += 1,
            _ => {}
        }
        if depth > MOST_DEPTH {
            return Err(Error::unreadable(format!("nested deeper than the limit of {MOST_DEPTH}")));
        }
        if members > MOST_MEMBERS {
            return Err(Error::unreadable(format!("more than the limit of {MOST_MEMBERS} keys")));
        }
        text.push(c);
    }
}

pub(super) fn malformed(error: serde_json::Error) -> Error {
    let what = if error.is_eof() { "truncated JSON" } else { "not valid JSON" };
    Error::unreadable(format!("{what}: {}", crate::text::shortened(&error.to_string(), 160)))
}

/// A null reads as an absent key, except through `is_null`.
#[derive(Default)]
pub(super) struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        serde_json::from_str(text).map(Self).map_err(malformed)
    }

    pub fn is_null(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|raw| raw.get() == "null")
    }

    /// The keys that switch something on.
    pub fn set_keys(&self) -> impl Iterator<Item = &str> {
        let is_set = |raw: &RawValue| !["null", "false", "0", "[]", "{}", "\"\""].contains(&raw.get());
        self.0.iter().filter(move |(_, raw)| is_set(raw)).map(|(key, _)| key.as_str())
    }

    pub fn object(&self, key: &str) -> Result<Option<Self>> {
        self.get(key, "an object", |text| Self::parse(text).ok())
    }

    pub fn objects(&self, key: &str) -> Result<Option<Vec<&'a RawValue>>> {
        self.get(key, "a list", |text| {
            (text.len() <= 4 * MOST_LIST_BYTES).then(|| serde_json::from_str(text).ok())?
        })
    }

    pub fn string(&self, key: &str) -> Result<Option<String>> {
        self.scalar(key, "a string", |text| serde_json::from_str(text).ok())
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.get(key, "true or false", |text| text.parse().ok())
    }

    /// JavaScript and YAML tools turn 32 into 32.0.
    pub fn number(&self, key: &str) -> Result<Option<u32>> {
        let whole = |value: &f64| value.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(value);
        self.scalar(key, "a whole number from 0 to 4294967295", |text| {
            text.parse().ok().filter(whole).map(|n: f64| n as u32)
        })
    }

    pub fn list<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Vec<T>>> {
        let parse = |text: &str| (text.len() <= MOST_LIST_BYTES).then(|| serde_json::from_str(text).ok())?;
        self.get(key, "a list with an item for each layer", parse)
    }

    /// These are read again for each layer, so their length is bounded.
    fn scalar<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        if self.0.get(key).is_some_and(|raw| raw.get().len() > MOST_SCALAR_BYTES) {
            return Err(Error::unreadable(format!(
                "{key} is longer than the limit of {MOST_SCALAR_BYTES} bytes"
            )));
        }
        self.get(key, expected, parse)
    }

    fn get<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.0.get(key).map(|raw| raw.get()).filter(|text| *text != "null") else {
            return Ok(None);
        };
        parse(text)
            .map(Some)
            .ok_or_else(|| Error::unreadable(format!("{key} is {}, not {expected}", quoted(text))))
    }
}
