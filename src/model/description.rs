//! What a config's or a GGUF's keys say of a model.

use crate::error::{Error, Result};
use crate::kv::{Inventory, LayerRun};
use crate::memory;
use crate::warning::{Warning, Warnings};

/// llama.cpp stops at 512.
const MOST_LAYERS: u32 = 1024;

pub(super) struct Model {
    pub family: String,
    pub listed: bool,
    /// One run for each layer.
    pub layers: Vec<LayerRun>,
    pub prediction_layers: Vec<LayerRun>,
    /// How many numbered blocks of tensors belong to `layers`.
    pub stored_layers: u32,
    /// Without any bytes.
    pub inventory: Inventory,
}

impl Model {
    pub fn warnings(&self) -> Warnings {
        Warnings::default().with(Warning::UnlistedFamily, !self.listed)
    }
}

/// Builds each of `count` layers, and checks it as a budget would.
pub(super) fn each_layer(count: u32, layer: impl Fn(u32) -> Result<LayerRun>) -> Result<Vec<LayerRun>> {
    if !(1..=MOST_LAYERS).contains(&count) {
        return Err(Error::unreadable(format!("{count} layers: the limit is 1 to {MOST_LAYERS}")));
    }
    let mut layers = Vec::new();
    for at in 0..count {
        let run = LayerRun { layers: 1, ..layer(at)? };
        run.check().map_err(|error| Error::unreadable(format!("layer {at}: {error}")))?;
        memory::push(&mut layers, run)?;
    }
    Ok(layers)
}

/// Whether layer `at` is the last of a period, which is where hybrids put their full layers.
pub(super) fn ends_period(at: u32, period: u32) -> bool {
    (at + 1).is_multiple_of(period)
}

pub(super) fn unmodelled(family: &str, sign: &str) -> Error {
    let (family, sign) = (crate::text::quoted(family), crate::text::quoted(sign));
    Error::unsupported(format!("{family} has {sign}, a cache scheme that is not modelled"))
}
