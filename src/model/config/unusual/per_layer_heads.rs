//! DeciLM and OpenELM, which list each layer's KV heads.

use crate::error::Result;
use crate::kv::LayerRun;
use crate::model::config::attention;
use crate::model::config::keys::{Config, missing};
use crate::model::description::each_layer;

pub fn layers(config: &Config) -> Result<Vec<LayerRun>> {
    let key = if config.name == "openelm" { "num_kv_heads" } else { "num_key_value_heads_per_layer" };
    let counts = config.per_layer::<u32>(key)?.ok_or_else(|| missing(key))?;
    let size = attention::head_size(config)?;
    each_layer(config.layers, |at| {
        Ok(attention::heads(counts.get(at as usize).copied().unwrap_or(0), size, None))
    })
}
