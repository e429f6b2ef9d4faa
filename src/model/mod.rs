//! Model files to layer runs and weight bytes. Only headers are read.

#![forbid(unsafe_code)]

mod architectures;
mod config;
mod families;
mod folder;
mod gguf;
mod gguf_layers;
mod json;
mod safetensors;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::error::{Error, Result};
use crate::fs::open_regular;
use crate::kv::LayerRun;
use crate::text::shortened;
use crate::warning::{Warning, Warnings};

/// llama.cpp stops at 512.
const MOST_LAYERS: u32 = 1024;

/// The answer of [`read_model`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The `model_type` of a config.json, or the architecture of a GGUF.
    pub family: String,
    /// The layers in order, for a [`KvQuery`](crate::KvQuery).
    pub runs: Vec<LayerRun>,
    /// How many layers the runs hold.
    pub layers: u32,
    /// The trained context length.
    pub context_tokens: Option<u64>,
    /// The whole model's tensors, as stored.
    pub weights_bytes: Option<u64>,
    /// Reasons to trust the answer less.
    pub warnings: Warnings,
}

/// Reads a config.json, a model folder or a GGUF. A config.json by itself shows no weights.
pub fn read_model(path: impl AsRef<Path>) -> Result<ModelInfo> {
    let path = path.as_ref();
    if !path.is_dir() {
        return read_file(path).map(Model::into_info);
    }
    let folder = folder::snapshot(path)?;
    let model = match folder::contents(&folder)? {
        folder::Contents::Gguf(file) => read_file(&file)?,
        folder::Contents::Config { file, names } => {
            let model = read_file(&file)?;
            Model { weights_bytes: safetensors::weights_bytes(&folder, &names)?, ..model }
        }
    };
    Ok(model.into_info())
}

/// What a format's reader finds: one run for each layer.
struct Model {
    family: String,
    listed: bool,
    layers: Vec<LayerRun>,
    context_tokens: Option<u64>,
    weights_bytes: Option<u64>,
}

impl Model {
    fn into_info(self) -> ModelInfo {
        let run = |alike: &[LayerRun]| Some(LayerRun { layers: alike.len() as u32, ..*alike.first()? });
        ModelInfo {
            family: shortened(&self.family, 60).to_string(),
            runs: self.layers.chunk_by(PartialEq::eq).filter_map(run).collect(),
            layers: self.layers.len() as u32,
            context_tokens: self.context_tokens,
            weights_bytes: self.weights_bytes,
            warnings: Warnings::default()
                .with(Warning::UnlistedFamily, !self.listed)
                .with(Warning::WeightsUnknown, self.weights_bytes.is_none()),
        }
    }
}

/// By content, because caches name their files by hash.
fn read_file(path: &Path) -> Result<Model> {
    let is_gguf =
        with_file(path, |file| Ok(file.fill_buf().map_err(Error::unreadable)?.starts_with(b"GGUF")))?;
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("safetensors") => {
            Err(Error::unreadable("it does not describe the layers: give its folder").in_file(path))
        }
        extension if is_gguf || extension == Some("gguf") => gguf_layers::read(path),
        _ => with_file(path, |file| config::read(&json::text(file)?)),
    }
}

/// Runs `read` on a model's file, and names the file in any error.
fn with_file<T>(path: &Path, read: impl FnOnce(&mut BufReader<File>) -> Result<T>) -> Result<T> {
    let run = || {
        let mut file = BufReader::with_capacity(32 << 10, open_regular(path).map_err(Error::unreadable)?);
        match file.fill_buf().map_err(Error::unreadable)? {
            [] => Err(Error::unreadable("the file is empty")),
            start if start.starts_with(b"version https://git-lfs") => {
                Err(Error::unreadable("a Git LFS pointer, not the file itself: run `git lfs pull`"))
            }
            _ => read(&mut file),
        }
    };
    run().map_err(|error| error.in_file(path))
}

fn file_bytes(file: &BufReader<File>) -> Result<u64> {
    file.get_ref().metadata().map(|metadata| metadata.len()).map_err(Error::unreadable)
}

/// Builds each of `count` layers, and checks it as a budget would.
fn each_layer(count: u32, layer: impl Fn(u32) -> Result<LayerRun>) -> Result<Vec<LayerRun>> {
    if !(1..=MOST_LAYERS).contains(&count) {
        return Err(Error::unreadable(format!("{count} layers: the limit is 1 to {MOST_LAYERS}")));
    }
    let checked = |at| {
        let run = LayerRun { layers: 1, ..layer(at)? };
        run.check().map(|()| run).map_err(|error| Error::unreadable(format!("layer {at}: {error}")))
    };
    (0..count).map(checked).collect()
}

/// Whether layer `at` is the last of a period, which is where hybrids put their full layers.
fn ends_period(at: u32, period: u32) -> bool {
    (at + 1).is_multiple_of(period)
}

fn unmodelled(family: &str, sign: &str) -> Error {
    let (family, sign) = (crate::text::quoted(family), crate::text::quoted(sign));
    Error::unsupported(format!("{family} has {sign}, a cache scheme that is not modelled"))
}
