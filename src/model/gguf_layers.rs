//! A GGUF's keys to layers, as llama.cpp reads them.

use super::architectures::{ARCHITECTURES, SCHEMES, Scheme, UNLISTED};
use super::description::{Model, each_layer, ends_period, unmodelled};
use super::gguf::{Header, Value};
use crate::error::{Error, Result};
use crate::kv::{ElementType, Inventory, LayerKind, LayerRun};

pub(super) fn model(header: &Header) -> Result<Model> {
    let Some(Value::Text(name)) = header.keys.get("general.architecture") else {
        return Err(Error::unreadable("it has no general.architecture"));
    };
    let keys = Keys { header, name };
    let listed = ARCHITECTURES.iter().find(|architecture| architecture.names.contains(&name.as_str()));
    if listed.is_none() {
        let mut own = header.keys.keys().filter(|key| key.starts_with(name.as_str()));
        if let Some(key) = own.find(|key| SCHEMES.iter().any(|scheme| key.contains(scheme))) {
            return Err(unmodelled(name, key));
        }
    }
    if keys.number("attention.causal", None)? == Some(0) {
        return Err(Error::unsupported("an encoder, which keeps no cache"));
    }
    let architecture = listed.unwrap_or(&UNLISTED);
    let count = keys.required("block_count")?;
    let own_caches = match architecture.own_caches {
        Some(own_caches) => own_caches,
        // Layers that only predict further tokens have no cache in the main context.
        None => count
            .saturating_sub(keys.or("attention.shared_kv_layers", 0)?)
            .saturating_sub(keys.or("nextn_predict_layers", 0)?),
    };
    let none = LayerRun { kind: LayerKind::None, ..LayerRun::default() };
    let layers =
        each_layer(count, |at| if at < own_caches { keys.layer(architecture.scheme, at) } else { Ok(none) })?;
    Ok(Model {
        family: name.clone(),
        listed: listed.is_some(),
        layers,
        prediction_layers: Vec::new(),
        stored_layers: count.saturating_sub(keys.or("nextn_predict_layers", 0)?),
        inventory: Inventory { context_tokens: keys.or("context_length", 0)?.into(), ..Inventory::default() },
    })
}

/// The keys under the architecture's name.
struct Keys<'a> {
    header: &'a Header,
    name: &'a str,
}

impl Keys<'_> {
    fn value(&self, key: &str) -> Option<&Value> {
        self.header.keys.get(&format!("{}.{key}", self.name))
    }

    /// With `layer`, the key may hold one number or one for each layer.
    fn number(&self, key: &str, layer: Option<u32>) -> Result<Option<u32>> {
        let number = match (self.value(key), layer) {
            (None, _) => return Ok(None),
            (Some(Value::Number(number)), _) => Some(number),
            (Some(Value::Numbers(numbers)), Some(at)) => numbers.get(at as usize),
            _ => None,
        };
        let place = || layer.map(|at| format!(" for layer {at}")).unwrap_or_default();
        let fault = || {
            Error::unreadable(format!(
                "{}.{key} is not a whole number from 0 to 4294967295{}",
                self.name,
                place()
            ))
        };
        number.and_then(|number| u32::try_from(*number).ok()).map(Some).ok_or_else(fault)
    }

    fn or(&self, key: &str, default: u32) -> Result<u32> {
        Ok(self.number(key, None)?.unwrap_or(default))
    }

    fn required(&self, key: &str) -> Result<u32> {
        self.number(key, None)?.ok_or_else(|| self.missing(key))
    }

    fn missing(&self, key: &str) -> Error {
        Error::unreadable(format!("it has no {}.{key}", self.name))
    }

    fn layer(&self, scheme: Scheme, at: u32) -> Result<LayerRun> {
        const HEADS: &str = "attention.head_count";
        let heads = self.number(HEADS, Some(at))?.ok_or_else(|| self.missing(HEADS))?;
        let kv_heads = self.number("attention.head_count_kv", Some(at))?.unwrap_or(heads);
        let is_state = match scheme {
            Scheme::GatedDelta => !ends_period(at, self.or("full_attention_interval", 4)?),
            Scheme::Mamba2 => {
                kv_heads == 0 && self.number("feed_forward_length", Some(at))?.unwrap_or(0) == 0
            }
            _ => false,
        };
        if is_state {
            return self.state();
        }
        if kv_heads == 0 {
            // Only a list can mean that some layers lack attention.
            let per_layer = [HEADS, "attention.head_count_kv"]
                .map(|key| matches!(self.value(key), Some(Value::Numbers(_))));
            return if per_layer.contains(&true) {
                // Only its hybrid caches leave such a layer out.
                let full_in_llama_cpp = !matches!(scheme, Scheme::Mamba2 | Scheme::GatedDelta);
                Ok(LayerRun { kind: LayerKind::None, full_in_llama_cpp, ..LayerRun::default() })
            } else {
                Err(Error::unreadable("its attention has 0 heads"))
            };
        }
        let size = |key| match self.number(key, None)? {
            Some(size) => Ok(size),
            None => Ok::<_, Error>(self.required("embedding_length")?.checked_div(heads).unwrap_or(0)),
        };
        let (k_head_size, v_head_size) = (size("attention.key_length")?, size("attention.value_length")?);
        // Files converted before llama.cpp had MLA lack this key, and are cached as ordinary heads.
        if self.value("attention.key_length_mla").is_some() {
            let latent_size = self.required("attention.kv_lora_rank")?.min(k_head_size);
            let indexer_size = self.or("attention.indexer.key_length", 0)?;
            let rope_size = k_head_size - latent_size;
            return Ok(LayerRun {
                kind: LayerKind::Latent,
                latent_size,
                rope_size,
                indexer_size,
                ..LayerRun::default()
            });
        }
        let full = LayerRun { kv_heads, k_head_size, v_head_size, ..LayerRun::default() };
        let Scheme::Windows { kind, size, period } = scheme else { return Ok(full) };
        const PATTERN: &str = "attention.sliding_window_pattern";
        let windowed = match self.value(PATTERN) {
            Some(Value::Numbers(_)) => self.number(PATTERN, Some(at))? != Some(0),
            _ => !ends_period(at, self.or(PATTERN, period)?),
        };
        let declared = self.or("attention.sliding_window", size)?;
        if !windowed || declared == 0 {
            return Ok(full);
        }
        Ok(LayerRun {
            kind,
            // llama.cpp takes a declared chunk only as on or off.
            window_tokens: if kind == LayerKind::Chunk { size } else { declared },
            k_head_size: self.or("attention.key_length_swa", k_head_size)?,
            v_head_size: self.or("attention.value_length_swa", v_head_size)?,
            ..full
        })
    }

    fn state(&self) -> Result<LayerRun> {
        let (inner, state_heads) = (self.required("ssm.inner_size")?, self.required("ssm.time_step_rank")?);
        let v_head_size = inner.checked_div(state_heads).filter(|_| inner.is_multiple_of(state_heads));
        Ok(LayerRun {
            kind: LayerKind::State,
            kv_heads: self.required("ssm.group_count")?,
            k_head_size: self.required("ssm.state_size")?,
            v_head_size: v_head_size
                .ok_or_else(|| Error::unreadable("ssm.time_step_rank does not divide ssm.inner_size"))?,
            state_heads,
            conv_kernel: self.required("ssm.conv_kernel")?,
            conv_type: ElementType::F32,
            state_type: ElementType::F32,
            ..LayerRun::default()
        })
    }
}
