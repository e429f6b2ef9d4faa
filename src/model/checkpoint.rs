//! Which of a folder's safetensors files are the model's weights.

use std::collections::BTreeSet;
use std::path::Path;

use super::description::Model;
use super::file::{Listing, has_ending, if_readable, several, with_file};
use super::safetensors::{add_tensors, indexed_shards};
use super::shard::{self, Shard, first_of_each_set};
use super::tally::Tally;
use crate::error::Result;
use crate::memory;

const ENDING: &str = ".safetensors";

/// What transformers, Mistral's tools and older converters call the weights.
const STEMS: [&str; 3] = ["model", "consolidated", "pytorch_model"];

/// Words in the names of files that are kept beside a model.
const SIDE_WORDS: &[&str] = &[
    "adapter",
    "lora",
    "head",
    "projector",
    "optimizer",
    "optim",
    "ema",
    "mtp",
    "draft",
    "vae",
    "tokenizer",
];

/// Whether the folder holds safetensors that may be a model's.
pub(super) fn is_in(listing: &Listing) -> bool {
    listing.ending_in(ENDING).any(|name| !is_side_file(name))
}

fn is_side_file(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| SIDE_WORDS.iter().any(|side| word.eq_ignore_ascii_case(side)))
}

pub(super) struct Checkpoint<'a> {
    pub listing: &'a Listing,
    pub header_only: bool,
}

impl Checkpoint<'_> {
    /// The tally is empty if nothing in the folder is known to be the weights.
    pub fn read(&self, model: &Model) -> Result<Tally> {
        let tally = self.read_likeliest(model)?;
        Ok(if tally.has_only_ends() { Tally::default() } else { tally })
    }

    fn read_likeliest(&self, model: &Model) -> Result<Tally> {
        let sets = first_of_each_set(self.listing.ending_in(ENDING).filter(|name| !is_side_file(name)))?;
        // A converter often copies the index of the shards that it replaced.
        let mut stale_index = None;
        for stem in STEMS {
            if let Some(single) = self.listing.find(&format!("{stem}{ENDING}")) {
                return self.read_single(&single, stem);
            }
            if let Some(index) = self.index(stem)? {
                if index.iter().any(|name| self.was_downloaded(name)) {
                    return self.read_names(index.into_iter());
                }
                stale_index = stale_index.or(Some(index));
            }
            let own = sets.iter().copied().filter(|name| has_stem(name, stem));
            if let Some(first) = self.only_sharded(own)? {
                return self.read_set(first);
            }
        }
        let unusual = match sets.as_slice() {
            [only] => Some(*only),
            _ => self.only_sharded(sets.iter().copied())?,
        };
        let tally = unusual.map(|first| self.read_set(first)).transpose()?;
        match (tally.filter(|tally| tally.could_be_all_of(model)), stale_index) {
            (Some(tally), _) => Ok(tally),
            (None, Some(index)) => self.read_names(index.into_iter()),
            (None, None) => Ok(Tally::default()),
        }
    }

    /// Where there is a usable index too, transformers loads the single file and vLLM what the index
    /// lists, so the larger counts.
    fn read_single(&self, path: &Path, stem: &str) -> Result<Tally> {
        let single = self.read_files([path].into_iter())?;
        let Some(index) = if_readable(self.index(stem))?.flatten() else { return Ok(single) };
        let indexed = if_readable(self.read_names(index.into_iter()))?;
        let is_larger = |indexed: &Tally| !indexed.is_partial && indexed.total_bytes() > single.total_bytes();
        Ok(indexed.filter(is_larger).unwrap_or(single))
    }

    fn index(&self, stem: &str) -> Result<Option<BTreeSet<String>>> {
        let path = self.listing.find(&format!("{stem}{ENDING}.index.json"));
        path.map(|path| with_file(&path, indexed_shards)).transpose()
    }

    /// A dangling link counts: it is a download that has not finished.
    fn was_downloaded(&self, name: &str) -> bool {
        let top = name.trim_start_matches("./").split('/').next().unwrap_or(name);
        self.listing.names.binary_search_by_key(&top, String::as_str).is_ok()
    }

    /// The one set of shards among `sets`, or else the one whole set.
    fn only_sharded<'n>(&self, sets: impl Iterator<Item = &'n str>) -> Result<Option<&'n str>> {
        let (mut first, mut whole) = (None, Vec::new());
        for (name, shard) in sets.filter_map(|name| Some((name, Shard::of(name)?))) {
            first = first.or(Some(name));
            if self.is_whole(&shard)? {
                memory::push(&mut whole, name)?;
            }
        }
        match whole.as_slice() {
            [] => Ok(first),
            [only] => Ok(Some(only)),
            _ => {
                let what = "sets of weights and no index; give its config.json and the weights' size";
                Err(several(&self.listing.folder, what, whole.into_iter()))
            }
        }
    }

    fn is_whole(&self, shard: &Shard) -> Result<bool> {
        let Ok(numbers) = shard.numbers() else { return memory::check().map(|()| false) };
        for number in numbers {
            memory::check()?;
            if !self.was_downloaded(&shard.name(number)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read_set(&self, first: &str) -> Result<Tally> {
        let Some(shard) = Shard::of(first) else { return self.read_names([first.to_owned()].into_iter()) };
        let numbers = shard.numbers().map_err(|error| error.in_file(&self.listing.folder.join(first)))?;
        self.read_names(numbers.map(|number| shard.name(number)))
    }

    fn read_names(&self, names: impl Iterator<Item = String>) -> Result<Tally> {
        self.read_files(names.map(|name| self.listing.folder.join(name)))
    }

    fn read_files(&self, paths: impl Iterator<Item = impl AsRef<Path>>) -> Result<Tally> {
        let mut tally = Tally::new()?;
        for path in paths {
            memory::check()?;
            let path = path.as_ref();
            if !shard::is_missing(path) {
                with_file(path, |file| add_tensors(file, self.header_only, &mut tally))?;
            } else if self.header_only {
                tally.is_partial = true;
            } else {
                return Err(shard::missing(path));
            }
        }
        Ok(tally)
    }
}

/// Qwen's shards are called `model.safetensors-00001-of-00011.safetensors`.
fn has_stem(name: &str, stem: &str) -> bool {
    let own = Shard::of(name).map_or("", |shard| shard.stem.trim_end_matches(['-', '_']));
    let own = if has_ending(own, ENDING) { own.rsplit_once('.').map_or(own, |(own, _)| own) } else { own };
    own.eq_ignore_ascii_case(stem)
}
