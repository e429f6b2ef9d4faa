//! The GGUF files that make up one model: its shards, and a projector.

use std::path::{Path, PathBuf};

use super::architecture;
use super::description::Model;
use super::file::{if_readable, with_file};
use super::gguf::{self, Header, Purpose, Value};
use super::shard::{self, Shard};
use super::tally::Tally;
use crate::error::{Error, Result};
use crate::memory;
use crate::text::quoted;

/// Any shard of a split model stands for the whole. The path that comes back is the first shard's.
pub(super) fn read(path: &Path, header_only: bool) -> Result<(Model, Tally, PathBuf)> {
    let mut tally = Tally::new()?;
    let mut header = add_tensors(path, header_only, &mut tally)?;
    let Some(&Value::Number(count @ 2..)) = header.keys.get("split.count") else {
        return Ok((model(&header, path)?, tally, path.into()));
    };
    let name = path.file_name().and_then(|name| name.to_str());
    let Some(given) = name.and_then(Shard::of).filter(|shard| i128::from(shard.count) == count) else {
        let cause = format!(
            "one of {count} shards, but not named NAME-00001-of-{count:05}.gguf, so the rest cannot be found"
        );
        return Err(Error::unreadable(cause).in_file(path));
    };
    let numbers = given.numbers().map_err(|error| error.in_file(path))?;
    for number in numbers.filter(|number| *number != given.number) {
        memory::check()?;
        let other = path.with_file_name(given.name(number));
        if !shard::is_missing(&other) {
            let own = add_tensors(&other, header_only, &mut tally)?;
            if number == 1 {
                header = own;
            }
        } else if header_only && number != 1 {
            tally.is_partial = true;
        } else {
            return Err(shard::missing(&other));
        }
    }
    let first = path.with_file_name(given.name(1));
    Ok((model(&header, &first)?, tally, first))
}

/// For files that are known to belong together, whatever their names. The first has the keys.
pub(super) fn read_together(first: &Path, rest: &[PathBuf], header_only: bool) -> Result<(Model, Tally)> {
    let mut tally = Tally::new()?;
    let model = model(&add_tensors(first, header_only, &mut tally)?, first)?;
    for path in rest {
        add_tensors(path, header_only, &mut tally)?;
    }
    Ok((model, tally))
}

/// The largest of `paths`: a repository offers one projector in several types, and any may be loaded.
/// One whose header cannot be read cannot be loaded either.
pub(super) fn largest_projector(paths: Vec<PathBuf>) -> Result<Option<(PathBuf, u64)>> {
    let mut largest: Option<(PathBuf, u64)> = None;
    for path in paths {
        let bytes = if_readable(projector_bytes(&path, true))?.unwrap_or(0);
        if bytes > largest.as_ref().map_or(0, |(_, most)| *most) {
            largest = Some((path, bytes));
        }
    }
    Ok(largest)
}

pub(super) fn projector_bytes(path: &Path, header_only: bool) -> Result<u64> {
    let mut tally = Tally::new()?;
    add_tensors(path, header_only, &mut tally)?;
    match tally.total_bytes() {
        bytes if bytes != 0 && !tally.is_partial => Ok(bytes),
        _ => Err(Error::unreadable("it does not show the size of a projector's tensors").in_file(path)),
    }
}

fn add_tensors(path: &Path, header_only: bool, tally: &mut Tally) -> Result<Header> {
    with_file(path, |file| gguf::read(file, header_only, tally))
}

fn model(header: &Header, path: &Path) -> Result<Model> {
    let model = match header.purpose() {
        Some(Purpose::Projector) => {
            Err(Error::unreadable("it is a projector: give the model that it belongs to"))
        }
        Some(Purpose::Other(kind)) => {
            Err(Error::unreadable(format!("its type is {}, not a model", quoted(kind))))
        }
        Some(Purpose::Model) | None => architecture::model(header),
    };
    model.map_err(|error| error.in_file(path))
}
