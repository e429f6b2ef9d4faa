//! The families that a config.json can name. Defaults are those of each family's class in transformers.

/// Where a family's layer kinds come from when the file has no `layer_types`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pattern {
    Full,
    /// Every layer has the window, if there is one.
    AllWindows,
    /// Windows, and a full layer to end each `sliding_window_pattern`.
    Windows,
    /// With `use_sliding_window`, windows from `max_window_layers` on.
    LateWindows,
    /// With `use_sliding_window`, every other layer below `max_window_layers`.
    EarlyWindows,
    /// Chunks wherever `no_rope_layers` is 1, or else a full layer to end each `no_rope_layer_interval`.
    Chunks,
    /// Gated delta, and a full layer to end each `full_attention_interval`.
    GatedDelta,
    /// `hybrid_layer_pattern`.
    MiMo,
    /// `hybrid_override_pattern`, with Mamba-2.
    NemotronH,
    /// `block_configs`.
    NemotronNas,
}

pub(super) struct Family {
    pub names: &'static [&'static str],
    pub pattern: Pattern,
    pub defaults: &'static [(&'static str, u32)],
    /// Layers, hidden size and heads, which only a nested `text_config` leaves out.
    pub nested_defaults: Option<[u32; 3]>,
    /// The entries of `SCHEMES` that this family is read with.
    pub schemes: &'static [&'static str],
}

impl Family {
    /// llama.cpp bounds a window only in the architectures that it has taught to.
    pub fn llama_cpp_has_windows(&self) -> bool {
        matches!(self.pattern, Pattern::Windows | Pattern::Chunks | Pattern::MiMo)
    }

    const fn new(
        names: &'static [&'static str],
        pattern: Pattern,
        defaults: &'static [(&'static str, u32)],
    ) -> Self {
        Self { names, pattern, defaults, nested_defaults: None, schemes: &[] }
    }

    const fn nested(self, layers: u32, hidden: u32, heads: u32) -> Self {
        Self { nested_defaults: Some([layers, hidden, heads]), ..self }
    }

    const fn with(self, schemes: &'static [&'static str]) -> Self {
        Self { schemes, ..self }
    }
}

pub(super) const KV_HEADS: &str = "num_key_value_heads";
pub(super) const HEAD: &str = "head_dim";
pub(super) const WINDOW: &str = "sliding_window";
pub(super) const PERIOD: &str = "sliding_window_pattern";
pub(super) const CONTEXT: &str = "max_position_embeddings";
const QWEN_WINDOW: [(&str, u32); 3] = [(WINDOW, 4096), ("use_sliding_window", 0), ("max_window_layers", 28)];

pub(super) const UNLISTED: Family = Family::new(&[], Pattern::Full, &[]);

#[rustfmt::skip]
pub(super) const FAMILIES: &[Family] = {
    use Pattern::*;
    const DELTA: &[&str] = &["linear_conv", "linear_key", "full_attention_interval", "mamba", "ssm_"];
    const LATENT: [(&str, u32); 2] = [("kv_lora_rank", 512), ("qk_rope_head_dim", 64)];
    &[
        Family::new(&["llama"], Full, &[]).nested(32, 4096, 32),
        Family::new(&["llama4", "llama4_text"], Chunks, &[(KV_HEADS, 8), (HEAD, 128), ("attention_chunk_size", 8192)]).nested(48, 5120, 40),
        Family::new(&["mistral", "ministral"], AllWindows, &[(KV_HEADS, 8), (WINDOW, 4096)]).nested(32, 4096, 32),
        Family::new(&["mixtral", "ministral3"], AllWindows, &[(KV_HEADS, 8)]),
        Family::new(&["qwen2", "qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text", "mimo"], LateWindows, &QWEN_WINDOW).nested(32, 4096, 32),
        Family::new(&["qwen2_moe"], EarlyWindows, &QWEN_WINDOW),
        Family::new(&["qwen3", "qwen3_vl_text"], LateWindows, &[(HEAD, 128), QWEN_WINDOW[0], QWEN_WINDOW[1], QWEN_WINDOW[2]]).nested(32, 4096, 32),
        Family::new(&["qwen3_moe", "qwen3_vl_moe_text"], AllWindows, &[(KV_HEADS, 4), QWEN_WINDOW[0], QWEN_WINDOW[1]]),
        Family::new(&["qwen3_next"], GatedDelta, &[(KV_HEADS, 2), (HEAD, 256)]).with(DELTA),
        Family::new(&["qwen3_5", "qwen3_5_text"], GatedDelta, &[(KV_HEADS, 4), (HEAD, 256)]).nested(32, 4096, 16).with(DELTA),
        Family::new(&["qwen3_5_moe", "qwen3_5_moe_text"], GatedDelta, &[(KV_HEADS, 2), (HEAD, 256)]).nested(40, 2048, 16).with(DELTA),
        Family::new(&["gemma"], Full, &[(KV_HEADS, 16), (HEAD, 256)]).nested(28, 3072, 16),
        Family::new(&["gemma2"], Windows, &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 4096), (PERIOD, 2)]).nested(26, 2304, 8),
        Family::new(&["gemma3", "gemma3_text"], Windows, &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 4096), (PERIOD, 6), (CONTEXT, 131_072)]).nested(26, 2304, 8),
        Family::new(&["gemma3n", "gemma3n_text"], Windows, &[(KV_HEADS, 2), (HEAD, 256), (WINDOW, 512), (PERIOD, 5), ("num_kv_shared_layers", 15)])
            .nested(35, 2048, 8).with(&["kv_shared"]),
        Family::new(&["gemma4", "gemma4_text"], Windows, &[(KV_HEADS, 4), (HEAD, 256), (WINDOW, 512), (PERIOD, 6), ("global_head_dim", 512)])
            .nested(30, 2304, 8).with(&["kv_shared", "global_head_dim", "per_layer_config"]),
        Family::new(&["phi3"], AllWindows, &[]),
        Family::new(&["gpt2"], Full, &[]),
        Family::new(&["falcon", "RefinedWeb", "RefinedWebModel"], Full, &[("multi_query", 1), (CONTEXT, 2048)]),
        Family::new(&["gpt_oss"], Windows, &[(KV_HEADS, 8), (HEAD, 64), (WINDOW, 128), (PERIOD, 2)]),
        Family::new(&["deepseek_v2", "deepseek_v3"], Full, &LATENT),
        Family::new(&["deepseek_v32"], Full, &[LATENT[0], LATENT[1], ("index_head_dim", 128)]),
        Family::new(&["minimax_m2"], Full, &[(KV_HEADS, 8), (HEAD, 128)]),
        Family::new(&["mimo_v2_flash", "mimo_v2"], MiMo, &[(KV_HEADS, 4), (HEAD, 192), ("v_head_dim", 128), (WINDOW, 128)]).with(&["hybrid_", "swa_"]),
        Family::new(&["nemotron_h"], NemotronH, &[(KV_HEADS, 8), (HEAD, 128)])
            .with(&["mamba", "ssm_", "state_size", "conv_kernel", "hybrid_", "layers_block_type"]),
        Family::new(&["nemotron-nas", "nemotron_nas"], NemotronNas, &[]).with(&["block_configs"]),
    ]
};

/// Parts of keys that betray a cache other than ordinary attention.
#[rustfmt::skip]
pub(super) const SCHEMES: &[&str] = &[
    "compress_ratio", "index_topk_pattern", "sparse_attention_config", "use_cla", "kv_shared",
    "is_encoder_decoder", "add_cross_attention", "cross_attention_layers",
    "linear_attn", "linear_conv", "linear_key", "full_attention_interval", "layer_group_size", "mixer_types",
    "mamba", "ssm_", "state_size", "conv_kernel", "conv_L_cache", "lru_width", "rescale_every", "decay_low_rank",
    "hybrid_", "attn_layer_", "block_types", "layers_block_type", "block_configs",
    "swa_", "global_head_dim", "per_layer_config", "attention_other_setting",
    "num_key_value_heads_per_layer", "attn_config", "mla_scale_",
];
