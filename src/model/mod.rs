//! Model files to layer runs and an inventory of tensors. Only headers are read.

#![forbid(unsafe_code)]

mod architecture;
mod checkpoint;
mod config;
mod description;
mod file;
mod folder;
mod gguf;
mod gguf_files;
mod hub;
mod in_engines;
mod json;
mod json_scan;
mod lookup;
mod ollama;
mod roles;
mod safetensors;
mod shard;
mod tally;

use std::path::{Path, PathBuf};

use checkpoint::Checkpoint;
use description::Model;
use file::{Listing, has_ending, with_file};
use roles::Role;
use tally::Tally;

use crate::error::{Error, Result};
use crate::kv::{Inventory, KvQuery, LayerRun, LayerWeights};
use crate::memory;
use crate::text::shortened;
use crate::warning::{Warning, Warnings};

/// Linux's own limit. It keeps the copies of a path small when memory is short.
const MOST_PATH_BYTES: usize = 4096;

/// The answer of [`read_model`]. Two are equal if they describe the same model, wherever its files lie.
#[derive(Debug, Clone, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The `model_type` of a config.json, or the architecture of a GGUF.
    pub family: String,
    /// The layers in order, for a [`KvQuery`].
    pub runs: Vec<LayerRun>,
    /// How many layers the runs hold.
    pub layers: u32,
    /// The trained context length.
    pub context_tokens: Option<u64>,
    /// The whole model's tensors, as stored, with a projector that was found or given.
    pub weights_bytes: Option<u64>,
    /// Reasons to trust the answer less.
    pub warnings: Warnings,
    /// The weights by role, and the widths that activations depend on.
    pub inventory: Inventory,
    /// Each layer's weights. It is empty if the weights are unknown.
    pub layer_weights: Vec<LayerWeights>,
    /// The layers that predict further tokens (MTP), which are not among `runs`.
    pub prediction_runs: Vec<LayerRun>,
    /// What an engine is to be given: the GGUF or its first shard, or else the folder or config.
    pub path: Option<PathBuf>,
    /// The projector's file, if it has one of its own.
    pub projector_path: Option<PathBuf>,
}

impl PartialEq for ModelInfo {
    fn eq(&self, other: &Self) -> bool {
        self.family == other.family
            && self.runs == other.runs
            && (self.layers, self.context_tokens, self.weights_bytes)
                == (other.layers, other.context_tokens, other.weights_bytes)
            && self.warnings == other.warnings
            && self.inventory == other.inventory
            && self.layer_weights == other.layer_weights
            && self.prediction_runs == other.prediction_runs
    }
}

/// How [`read_model_with`] reads.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ModelOptions {
    /// A file may stop anywhere after its header, as a ranged download does. A shard that is missing
    /// then leaves the weights unknown.
    pub header_only: bool,
    /// A path that does not exist may be a Hub id or an Ollama name, which is sought in those tools'
    /// caches on this disk. This reads their environment variables.
    pub look_up: bool,
    /// A projector's GGUF to count, in place of any that lies beside the model.
    pub projector: Option<PathBuf>,
}

/// Reads a config.json, a model folder or a GGUF. A config.json by itself shows no weights.
pub fn read_model(path: impl AsRef<Path>) -> Result<ModelInfo> {
    read_model_with(path, &ModelOptions::default())
}

/// As [`read_model`], with options.
///
/// ```no_run
/// let mut options = membudget::ModelOptions::default();
/// options.look_up = true;
/// let model = membudget::read_model_with("qwen3:8b", &options)?;
/// println!("{} bytes stay on the host under llama.cpp", model.inventory.embedding_bytes);
/// # Ok::<(), membudget::Error>(())
/// ```
pub fn read_model_with(path: impl AsRef<Path>, options: &ModelOptions) -> Result<ModelInfo> {
    let path = path.as_ref();
    let mut paths = options.projector.as_deref().into_iter().chain([path]);
    if paths.any(|path| path.as_os_str().len() > MOST_PATH_BYTES) {
        return Err(Error::unreadable(format!(
            "the path is longer than the limit of {MOST_PATH_BYTES} bytes"
        )));
    }
    let name = lookup::Name::parse(path).filter(|_| options.look_up && path.symlink_metadata().is_err());
    let source = match name {
        Some(name) => name.find()?,
        None if path.is_dir() => folder::source(path, None)?,
        None => Source::of_file(path)?,
    };
    source.read(options)
}

/// Reads the text of a config.json or a params.json. It shows no weights.
///
/// ```
/// let model = membudget::read_config(r#"{"model_type": "gpt2", "n_layer": 12, "n_head": 12, "n_embd": 768}"#)?;
/// assert_eq!((model.layers, model.inventory.hidden_size), (12, 768));
/// # Ok::<(), membudget::Error>(())
/// ```
pub fn read_config(json: &str) -> Result<ModelInfo> {
    let model = config::read(&json::text(json.as_bytes(), json.len() as u64)?)?;
    ModelInfo::new(&model, Tally::default())
}

/// The files that a path or a name stands for.
enum Source {
    Config(PathBuf),
    /// A config, and the folder that may hold its safetensors.
    Checkpoint {
        config: PathBuf,
        listing: Listing,
    },
    Gguf {
        file: PathBuf,
        projectors: Vec<PathBuf>,
    },
    /// GGUFs whose names say nothing.
    Blobs {
        first: PathBuf,
        rest: Vec<PathBuf>,
        projectors: Vec<PathBuf>,
    },
}

impl Source {
    /// By content, because caches name their files by hash.
    fn of_file(path: &Path) -> Result<Self> {
        let is_gguf = with_file(path, |file| file.starts_with(b"GGUF"))?;
        let name = path.to_string_lossy();
        if has_ending(&name, ".safetensors") || has_ending(&name, ".safetensors.index.json") {
            Err(Error::unreadable("it does not describe the layers: give its folder").in_file(path))
        } else if is_gguf || has_ending(&name, ".gguf") {
            Ok(Self::Gguf { file: path.into(), projectors: Vec::new() })
        } else {
            Ok(Self::Config(path.into()))
        }
    }

    fn read(self, options: &ModelOptions) -> Result<ModelInfo> {
        let header_only = options.header_only;
        let (model, mut tally, path, projectors) = match self {
            Self::Config(file) => (read_config_file(&file)?, Tally::default(), file, Vec::new()),
            Self::Checkpoint { config, listing } => {
                let model = read_config_file(&config)?;
                let tally = Checkpoint { listing: &listing, header_only }.read(&model)?;
                (model, tally, listing.folder, Vec::new())
            }
            Self::Gguf { file, projectors } => {
                let (model, tally, first) = gguf_files::read(&file, header_only)?;
                (model, tally, first, projectors)
            }
            Self::Blobs { first, rest, projectors } => {
                let (model, tally) = gguf_files::read_together(&first, &rest, header_only)?;
                (model, tally, first, projectors)
            }
        };
        let projector = match &options.projector {
            Some(given) => Some((given.clone(), gguf_files::projector_bytes(given, header_only)?)),
            None => gguf_files::largest_projector(projectors)?,
        };
        let (projector_path, projector_bytes) = projector.unzip();
        tally.add(Role::Projector, projector_bytes.unwrap_or(0));
        Ok(ModelInfo { path: Some(path), projector_path, ..ModelInfo::new(&model, tally)? })
    }
}

fn read_config_file(path: &Path) -> Result<Model> {
    with_file(path, |file| config::read(&json::text(&mut file.reader, file.bytes)?))
}

impl ModelInfo {
    /// A query for this model's layers and weights, to which the memory and the settings are still to be added.
    ///
    /// ```no_run
    /// let model = membudget::read_model("model.gguf")?;
    /// let mut query = model.kv_query();
    /// query.free_bytes = 24 << 30;
    /// println!("{:?} tokens fit", membudget::kv_budget(&query)?.max_sequence_tokens);
    /// # Ok::<(), membudget::Error>(())
    /// ```
    pub fn kv_query(&self) -> KvQuery<'_> {
        KvQuery {
            runs: &self.runs,
            model: self.inventory,
            layer_weights: &self.layer_weights,
            ..KvQuery::default()
        }
    }

    fn new(model: &Model, tally: Tally) -> Result<Self> {
        let (inventory, layer_weights) = tally.finish(model)?;
        let weights_bytes = inventory.weights_bytes();
        Ok(Self {
            family: shortened(&model.family, 60).to_string(),
            runs: merged(&model.layers)?,
            layers: model.layers.len() as u32,
            context_tokens: Some(inventory.context_tokens).filter(|tokens| *tokens != 0),
            weights_bytes,
            warnings: model.warnings().with(Warning::WeightsUnknown, weights_bytes.is_none()),
            inventory,
            layer_weights,
            prediction_runs: merged(&model.prediction_layers)?,
            path: None,
            projector_path: None,
        })
    }
}

/// One run for each stretch of layers that are alike.
fn merged(layers: &[LayerRun]) -> Result<Vec<LayerRun>> {
    let mut runs = Vec::new();
    for alike in layers.chunk_by(PartialEq::eq) {
        if let Some(first) = alike.first() {
            memory::push(&mut runs, LayerRun { layers: alike.len() as u32, ..*first })?;
        }
    }
    Ok(runs)
}
