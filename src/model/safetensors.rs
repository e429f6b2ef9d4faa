//! Weight bytes from safetensors headers. Headers and the index are streamed: a large mixture of
//! experts names hundreds of thousands of tensors.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::marker::PhantomData;
use std::path::Path;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::folder::{MOST_SHARDS, Shard, shard_path};
use super::json::malformed;
use super::{file_bytes, with_file};
use crate::error::{Error, Result};

const INDEX: &str = "model.safetensors.index.json";
/// The format's own limit, which we also hold an index to.
const MOST_HEADER_BYTES: u64 = 100_000_000;

/// `None` if the folder has no safetensors, or several sets with nothing to choose between them.
pub(super) fn weights_bytes(folder: &Path, names: &[String]) -> Result<Option<u64>> {
    let has = |name: &str| names.iter().any(|found| found == name);
    let files: Vec<_> =
        names.iter().filter(|name| name.ends_with(".safetensors") && !name.starts_with("adapter_")).collect();
    // The order in which transformers looks.
    let shards = if has("model.safetensors") {
        BTreeSet::from(["model.safetensors".to_owned()])
    } else if has(INDEX) {
        with_file(&folder.join(INDEX), |file| indexed_shards(file_bytes(file)?, file))?
    } else if let Some(shard) = files.iter().find_map(|name| Shard::of(name)) {
        // gpt-oss numbers its shards from 0.
        let first = u32::from(!has(&shard.name(0)));
        (first..=shard.count.min(MOST_SHARDS + 1)).map(|number| shard.name(number)).collect()
    } else if let ([only], false) =
        (files.as_slice(), names.iter().any(|name| name.starts_with("pytorch_model")))
    {
        BTreeSet::from([(*only).clone()])
    } else {
        return Ok(None);
    };
    let mut total: u64 = 0;
    for name in shards {
        total = total.saturating_add(with_file(&shard_path(folder, &name)?, |file| {
            data_bytes(file_bytes(file)?, file)
        })?);
    }
    Ok(Some(total))
}

fn indexed_shards(length: u64, mut file: impl BufRead) -> Result<BTreeSet<String>> {
    if length > MOST_HEADER_BYTES {
        return Err(Error::unreadable("larger than the limit of 100 MB"));
    }
    if file.fill_buf().is_ok_and(|start| start.starts_with("\u{feff}".as_bytes())) {
        file.consume(3);
    }
    let shards = stream(
        file,
        Members::new(|key: &str| key == "weight_map", ShardSet(BTreeSet::new()), |_, set| Ok(set)),
    )?
    .0;
    if shards.is_empty() { Err(Error::unreadable("it has no weight_map")) } else { Ok(shards) }
}

fn data_bytes(length: u64, mut file: impl Read) -> Result<u64> {
    let mut size = [0; 8];
    file.read_exact(&mut size).map_err(|_| Error::unreadable("truncated before its header"))?;
    let size = u64::from_le_bytes(size);
    if size > MOST_HEADER_BYTES {
        return Err(Error::unreadable(format!(
            "not safetensors: a header of {size} bytes is past the limit of 100 MB"
        )));
    }
    let held =
        length.checked_sub(8 + size).ok_or_else(|| Error::unreadable("truncated inside its header"))?;
    let last_end = |end: u64, Offsets(own)| Ok(end.max(own));
    // The format allows no gap between tensors, so the last one's end is their sum.
    let end = stream(file.take(size), Members::new(|key: &str| key != "__metadata__", 0, last_end))?;
    if end > held {
        return Err(Error::unreadable(format!("truncated: it holds {held} of {end} bytes of tensors")));
    }
    Ok(end)
}

fn stream<'de, S: DeserializeSeed<'de>>(file: impl Read, seed: S) -> Result<S::Value> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(file));
    seed.deserialize(&mut json).and_then(|value| json.end().map(|()| value)).map_err(malformed)
}

/// Folds the wanted members of an object, and skips the rest.
struct Members<W, A, F, T> {
    wanted: W,
    start: A,
    fold: F,
    member: PhantomData<T>,
}

impl<W: Fn(&str) -> bool, A, F: Fn(A, T) -> Result<A, &'static str>, T> Members<W, A, F, T> {
    fn new(wanted: W, start: A, fold: F) -> Self {
        Self { wanted, start, fold, member: PhantomData }
    }
}

impl<'de, W: Fn(&str) -> bool, A, F: Fn(A, T) -> Result<A, &'static str>, T: Deserialize<'de>> Visitor<'de>
    for Members<W, A, F, T>
{
    type Value = A;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<A, M::Error> {
        let mut folded = self.start;
        while let Some(key) = map.next_key::<String>()? {
            if (self.wanted)(&key) {
                folded = (self.fold)(folded, map.next_value()?).map_err(de::Error::custom)?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(folded)
    }
}

impl<'de, W: Fn(&str) -> bool, A, F: Fn(A, T) -> Result<A, &'static str>, T: Deserialize<'de>>
    DeserializeSeed<'de> for Members<W, A, F, T>
{
    type Value = A;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<A, D::Error> {
        deserializer.deserialize_map(self)
    }
}

struct ShardSet(BTreeSet<String>);

impl<'de> Deserialize<'de> for ShardSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let add = |mut set: BTreeSet<String>, name: String| {
            let fits = name.len() <= 1024 && (set.len() < MOST_SHARDS as usize || set.contains(&name));
            set.insert(name);
            fits.then_some(set).ok_or("past the limit of 4096 shards, or of 1024 bytes in a name")
        };
        Members::new(|_: &str| true, BTreeSet::new(), add).deserialize(deserializer).map(Self)
    }
}

/// Where a tensor ends.
struct Offsets(u64);

impl<'de> Deserialize<'de> for Offsets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let end = |_, [begin, end]: [u64; 2]| {
            (begin <= end).then_some(Some(end)).ok_or("a tensor ends before it begins")
        };
        let end = Members::new(|key: &str| key == "data_offsets", None, end).deserialize(deserializer)?;
        end.map(Self).ok_or_else(|| de::Error::missing_field("data_offsets"))
    }
}
