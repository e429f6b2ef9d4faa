//! A config.json's keys to layers.

use super::description::{Model, each_layer, ends_period, unmodelled};
use super::families::{
    CONTEXT, FAMILIES, Family, HEAD, KV_HEADS, PERIOD, Pattern, SCHEMES, UNLISTED, WINDOW,
};
use super::json::Object;
use crate::error::{Error, Result};
use crate::kv::{ElementType, Inventory, LayerKind, LayerRun};

const LAYERS: &[&str] = &["num_hidden_layers", "n_layer", "n_layers", "num_layers"];
const HIDDEN: &[&str] = &["hidden_size", "n_embd", "n_embed", "d_model"];
const HEADS: &[&str] = &["num_attention_heads", "n_head", "n_heads"];
const TEXT_MODELS: [&str; 4] = ["thinker_config", "text_config", "llm_config", "language_config"];

pub(super) fn read(text: &str) -> Result<Model> {
    let config = Config::new(Object::parse(text)?)?;
    config.refuse_unmodelled()?;
    let listed_kinds = config.listed_kinds()?;
    let count = match (config.number(LAYERS)?, &listed_kinds) {
        (None, Some((_, kinds))) => kinds.len() as u32,
        _ => config.required(LAYERS)?,
    };
    if let Some((key, kinds)) = listed_kinds.as_ref().filter(|(_, kinds)| kinds.len() != count as usize) {
        return Err(Error::unreadable(format!(
            "{key} lists {} layers, but the model has {count}",
            kinds.len()
        )));
    }
    let blocks = config.keys.objects("block_configs")?;
    let overrides = config.keys.object("per_layer_config")?;
    let own_caches = count.saturating_sub(config.number(&["num_kv_shared_layers"])?.unwrap_or(0));
    let layers = each_layer(count, |at| {
        let kind = match &listed_kinds {
            _ if at >= own_caches => LayerKind::None,
            Some((_, kinds)) => kinds.get(at as usize).copied().unwrap_or_default(),
            None => config.implied_kind(at, count)?,
        };
        match (config.family.pattern, &overrides) {
            (Pattern::NemotronNas, _) => {
                let block = blocks.as_ref().and_then(|blocks| blocks.get(at as usize));
                config.nas_layer(
                    block.ok_or_else(|| missing(&format!("block_configs entry for layer {at}")))?.get(),
                )
            }
            (_, Some(overrides)) => overridden(config.layer(kind, false)?, overrides, at),
            _ => config.layer(kind, true),
        }
    })?;
    let context = config.number(&[CONTEXT, "n_positions", "max_seq_len", "seq_length", "n_ctx"])?;
    Ok(Model {
        listed: !config.family.names.is_empty(),
        family: config.name,
        layers,
        prediction_layers: Vec::new(),
        stored_layers: count,
        inventory: Inventory { context_tokens: context.map_or(0, u64::from), ..Inventory::default() },
    })
}

/// The text model's keys, over its family's defaults.
struct Config<'a> {
    keys: Object<'a>,
    name: String,
    family: &'static Family,
    nested: bool,
    dtype: Option<String>,
}

impl<'a> Config<'a> {
    fn new(mut keys: Object<'a>) -> Result<Self> {
        let dtype_of = |keys: &Object| Ok::<_, Error>(keys.string("dtype")?.or(keys.string("torch_dtype")?));
        let (mut name, mut dtype, mut nested) = (keys.string("model_type")?, dtype_of(&keys)?, false);
        for key in TEXT_MODELS {
            if let Some(inner) = keys.object(key)? {
                (name, dtype, nested) =
                    (inner.string("model_type")?.or(name), dtype_of(&inner)?.or(dtype), true);
                keys = inner;
            }
        }
        let name = name.unwrap_or_else(|| "unnamed".into());
        let family =
            FAMILIES.iter().find(|family| family.names.contains(&name.as_str())).unwrap_or(&UNLISTED);
        Ok(Self { keys, name, family, nested, dtype })
    }

    fn refuse_unmodelled(&self) -> Result<()> {
        let shows = |key: &str, schemes: &[&str]| schemes.iter().any(|scheme| key.contains(scheme));
        let is_foreign = |key: &&str| shows(key, SCHEMES) && !shows(key, self.family.schemes);
        // MiniMax marks its lightning attention with 0.
        let lightning = self.keys.list::<u32>("attn_type_list")?.is_some_and(|types| types.contains(&0));
        let indexers = self.keys.list::<String>("indexer_types")?.unwrap_or_default();
        let shared_indexers = indexers.iter().any(|kind| kind != "full").then_some("indexer_types");
        match self
            .keys
            .set_keys()
            .find(is_foreign)
            .or(lightning.then_some("attn_type_list"))
            .or(shared_indexers)
        {
            Some(key) => Err(unmodelled(&self.name, key)),
            None => Ok(()),
        }
    }

    /// The first of `names` that the file has, else the family's default for the first.
    fn number(&self, names: &[&str]) -> Result<Option<u32>> {
        for name in names {
            if let Some(number) = self.keys.number(name)? {
                return Ok(Some(number));
            }
        }
        let nested = self.family.nested_defaults.filter(|_| self.nested).into_iter().flatten();
        let nested = [LAYERS, HIDDEN, HEADS].into_iter().zip(nested).find(|(keys, _)| *keys == names);
        Ok(nested.map(|(_, number)| number).or_else(|| self.default(names.first()?)))
    }

    fn default(&self, key: &str) -> Option<u32> {
        self.family.defaults.iter().find(|(name, _)| *name == key).map(|(_, number)| *number)
    }

    fn required(&self, names: &[&str]) -> Result<u32> {
        let name = names.first().unwrap_or(&"");
        match self.number(names)?.ok_or_else(|| missing(name))? {
            0 => Err(Error::unreadable(format!("{name} is 0"))),
            number => Ok(number),
        }
    }

    fn or(&self, names: &[&str], default: u32) -> Result<u32> {
        Ok(self.number(names)?.unwrap_or(default))
    }

    /// For the keys where an explicit null turns the family's default off.
    fn nullable(&self, key: &str) -> Result<Option<u32>> {
        if self.keys.is_null(key) { Ok(None) } else { self.number(&[key]) }
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        Ok(self.keys.flag(key)?.or(self.default(key).map(|default| default != 0)))
    }

    fn window(&self, kind: LayerKind) -> Result<Option<u32>> {
        let size = match kind {
            LayerKind::Chunk => self.nullable("attention_chunk_size")?,
            _ if self.flag("use_sliding_window")? == Some(false) => None,
            _ if self.family.pattern == Pattern::MiMo => {
                self.keys.number("sliding_window_size")?.or(self.nullable(WINDOW)?)
            }
            _ => self.nullable(WINDOW)?,
        };
        Ok(size.filter(|size| *size != 0))
    }

    /// The kinds that the file lists layer by layer, and under which key.
    fn listed_kinds(&self) -> Result<Option<(&'static str, Vec<LayerKind>)>> {
        let pattern = self.family.pattern;
        let has_state = matches!(pattern, Pattern::GatedDelta | Pattern::NemotronH);
        let kind = |name: &str| match name {
            "full_attention" | "attention" | "*" => Ok(LayerKind::Full),
            "indexed_attention" | "deepseek_sparse_attention" => Ok(LayerKind::Full),
            "sliding_attention" => Ok(LayerKind::Window),
            "chunked_attention" => Ok(LayerKind::Chunk),
            "linear_attention" | "mamba" | "M" if has_state => Ok(LayerKind::State),
            "mlp" | "moe" | "-" | "E" if pattern == Pattern::NemotronH => Ok(LayerKind::None),
            other => Err(unmodelled(&self.name, other)),
        };
        for key in ["layer_types", "layers_block_type"] {
            if let Some(names) = self.keys.list::<String>(key)? {
                return Ok(Some((key, names.iter().map(|name| kind(name)).collect::<Result<_>>()?)));
            }
        }
        let (key, marked) = match pattern {
            Pattern::NemotronH => {
                let key = "hybrid_override_pattern";
                let letters = self.keys.string(key)?.ok_or_else(|| missing(key))?;
                return Ok(Some((key, letters.split_inclusive(|_| true).map(kind).collect::<Result<_>>()?)));
            }
            Pattern::MiMo => ("hybrid_layer_pattern", LayerKind::Window),
            Pattern::Chunks => ("no_rope_layers", LayerKind::Chunk),
            _ => return Ok(None),
        };
        let marks = self.keys.list::<u32>(key)?.filter(|marks| !marks.is_empty());
        let kind = |mark| if mark == 0 { LayerKind::Full } else { marked };
        Ok(marks.map(|marks| (key, marks.into_iter().map(kind).collect())))
    }

    fn implied_kind(&self, at: u32, count: u32) -> Result<LayerKind> {
        let (kind, applies) = match self.family.pattern {
            Pattern::Full | Pattern::NemotronH | Pattern::NemotronNas => (LayerKind::Full, true),
            Pattern::AllWindows => (LayerKind::Window, true),
            Pattern::Windows => {
                // Gemma 4 always ends on a full layer.
                let forced = at + 1 == count && self.default("global_head_dim").is_some();
                (
                    LayerKind::Window,
                    !ends_period(at, self.required(&[PERIOD, "_sliding_window_pattern"])?) && !forced,
                )
            }
            Pattern::LateWindows => (LayerKind::Window, at >= self.or(&["max_window_layers"], 0)?),
            Pattern::EarlyWindows => {
                (LayerKind::Window, !ends_period(at, 2) && at < self.or(&["max_window_layers"], 0)?)
            }
            Pattern::Chunks => (LayerKind::Chunk, !ends_period(at, self.or(&["no_rope_layer_interval"], 4)?)),
            Pattern::GatedDelta => {
                (LayerKind::State, !ends_period(at, self.or(&["full_attention_interval"], 4)?))
            }
            Pattern::MiMo => (LayerKind::Window, at != 0 && !ends_period(at, 6)),
        };
        Ok(if applies { kind } else { LayerKind::Full })
    }

    /// `global_keys` is false where `per_layer_config` stands in for them.
    fn layer(&self, kind: LayerKind, global_keys: bool) -> Result<LayerRun> {
        match kind {
            LayerKind::None => return Ok(LayerRun { kind, ..LayerRun::default() }),
            LayerKind::State => return self.state(),
            _ => {}
        }
        if let Some(latent_size) = self.nullable("kv_lora_rank")? {
            if kind != LayerKind::Full {
                return Err(unmodelled(&self.name, "kv_lora_rank with a window"));
            }
            let (rope_size, indexer_size) =
                (self.or(&["qk_rope_head_dim"], 0)?, self.or(&["index_head_dim"], 0)?);
            return Ok(LayerRun {
                kind: LayerKind::Latent,
                latent_size,
                rope_size,
                indexer_size,
                ..LayerRun::default()
            });
        }
        if self.number(&["index_head_dim"])?.is_some() {
            return Err(unmodelled(&self.name, "index_head_dim"));
        }
        let (mut kv_heads, mut k_head_size) = (self.kv_heads()?, self.head_size()?);
        let mut v_head_size = self.number(&["v_head_dim"])?;
        if kind == LayerKind::Full && global_keys {
            k_head_size = self.or(&["global_head_dim"], k_head_size)?;
            if self.keys.flag("attention_k_eq_v")? == Some(true) {
                kv_heads = self.or(&["num_global_key_value_heads"], kv_heads)?;
            }
        } else if self.family.pattern == Pattern::MiMo {
            kv_heads = self.or(&["swa_num_key_value_heads"], kv_heads.saturating_mul(2))?;
            k_head_size = self.or(&["swa_head_dim"], k_head_size)?;
            v_head_size = self.number(&["swa_v_head_dim"])?.or(v_head_size);
        }
        let full = LayerRun {
            kv_heads,
            k_head_size,
            v_head_size: v_head_size.unwrap_or(k_head_size),
            ..LayerRun::default()
        };
        let window = if kind == LayerKind::Full { None } else { self.window(kind)? };
        let full_in_llama_cpp = !self.family.llama_cpp_has_windows();
        Ok(window.map_or(full, |window_tokens| LayerRun { kind, window_tokens, full_in_llama_cpp, ..full }))
    }

    fn kv_heads(&self) -> Result<u32> {
        // Falcon's files can say `multi_query` beside a head count that overrules it.
        let counted = self.keys.flag("new_decoder_architecture")? == Some(true)
            || self.keys.number("n_head_kv")?.is_some();
        if self.flag("multi_query")? == Some(true) && !counted {
            return Ok(1);
        }
        let names = [KV_HEADS, "num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num"];
        let given = !self.keys.is_null(KV_HEADS) && self.number(&names)?.is_some();
        self.required(if given { &names } else { HEADS })
    }

    fn head_size(&self) -> Result<u32> {
        let names = [HEAD, "attention_head_dim", "kv_channels"];
        if self.number(&names)?.is_some() {
            return self.required(&names);
        }
        let (hidden, heads) = (self.required(HIDDEN)?, self.required(HEADS)?);
        if !hidden.is_multiple_of(heads) {
            return Err(Error::unreadable(format!(
                "no head_dim, and {heads} heads do not divide a hidden_size of {hidden}"
            )));
        }
        Ok(hidden / heads)
    }

    fn state(&self) -> Result<LayerRun> {
        let fields: [(&[&str], u32); 5] = match self.family.pattern {
            Pattern::NemotronH => [
                (&["mamba_n_groups", "mamba_num_groups", "n_groups"], 8),
                (&["ssm_state_size", "mamba_state_dim"], 128),
                (&["mamba_num_heads"], 128),
                (&["mamba_head_dim"], 64),
                (&["mamba_d_conv", "conv_kernel"], 4),
            ],
            _ => [
                (&["linear_num_key_heads"], 16),
                (&["linear_key_head_dim"], 128),
                (&["linear_num_value_heads"], 32),
                (&["linear_value_head_dim"], 128),
                (&["linear_conv_kernel_dim"], 4),
            ],
        };
        let [kv_heads, k_head_size, state_heads, v_head_size, conv_kernel] =
            fields.map(|(names, default)| self.or(names, default));
        let named = self.keys.string("mamba_ssm_dtype")?.or(self.keys.string("mamba_ssm_cache_dtype")?);
        let conv_type = element_type(self.dtype.as_deref()).unwrap_or_default();
        let usual = if self.family.pattern == Pattern::NemotronH { ElementType::F32 } else { conv_type };
        Ok(LayerRun {
            kind: LayerKind::State,
            kv_heads: kv_heads?,
            k_head_size: k_head_size?,
            state_heads: state_heads?,
            v_head_size: v_head_size?,
            conv_kernel: conv_kernel?,
            conv_type,
            state_type: element_type(named.as_deref()).unwrap_or(usual),
            ..LayerRun::default()
        })
    }

    fn nas_layer(&self, block: &str) -> Result<LayerRun> {
        let attention = Object::parse(block)?
            .object("attention")?
            .ok_or_else(|| missing("attention in block_configs"))?;
        if attention.flag("no_op")? == Some(true) || attention.flag("replace_with_linear")? == Some(true) {
            return Ok(LayerRun { full_in_llama_cpp: true, ..self.layer(LayerKind::None, false)? });
        }
        if let Some(key) =
            attention.set_keys().find(|key| ["window_length", "num_sink_tokens", "mamba"].contains(key))
        {
            return Err(unmodelled(&self.name, key));
        }
        let group = attention.number("n_heads_in_group")?;
        let kv_heads = self
            .required(HEADS)?
            .checked_div(group.unwrap_or(0))
            .ok_or_else(|| missing("n_heads_in_group"))?;
        Ok(LayerRun { kv_heads, ..self.layer(LayerKind::Full, false)? })
    }
}

/// transformers writes the layer numbers with or without leading zeros.
fn overridden(run: LayerRun, overrides: &Object, at: u32) -> Result<LayerRun> {
    let own =
        (1..=4).find_map(|digits| overrides.object(&format!("{at:0digits$}")).transpose()).transpose()?;
    let Some(own) = own.filter(|_| run.kv_heads != 0) else { return Ok(run) };
    let size = own.number(HEAD)?;
    Ok(LayerRun {
        kv_heads: own.number(KV_HEADS)?.unwrap_or(run.kv_heads),
        k_head_size: size.unwrap_or(run.k_head_size),
        v_head_size: size.unwrap_or(run.v_head_size),
        window_tokens: own.number(WINDOW)?.filter(|_| run.window_tokens != 0).unwrap_or(run.window_tokens),
        ..run
    })
}

fn element_type(name: Option<&str>) -> Option<ElementType> {
    match name?.trim_start_matches("torch.") {
        "float32" => Some(ElementType::F32),
        "bfloat16" => Some(ElementType::Bf16),
        "float16" => Some(ElementType::F16),
        _ => None,
    }
}

fn missing(key: &str) -> Error {
    Error::unreadable(format!("it has no {key}"))
}
