//! The architectures that a GGUF can name, with what llama.cpp assumes of each.

use crate::kv::LayerKind;

#[derive(Clone, Copy)]
pub(super) enum Scheme {
    /// Full or latent layers. llama.cpp ignores any window that these files declare.
    Full,
    /// Windows or chunks. `size` and `period` apply where the file gives none; a size of 0 is no window.
    Windows {
        kind: LayerKind,
        size: u32,
        period: u32,
    },
    GatedDelta,
    Mamba2,
}

pub(super) struct Architecture {
    pub names: &'static [&'static str],
    pub scheme: Scheme,
    /// How many layers have a cache of their own, where llama.cpp does not ask the file.
    pub own_caches: Option<u32>,
}

const fn row(names: &'static [&'static str], scheme: Scheme) -> Architecture {
    Architecture { names, scheme, own_caches: None }
}

const fn windows(size: u32, period: u32) -> Scheme {
    Scheme::Windows { kind: LayerKind::Window, size, period }
}

pub(super) const UNLISTED: Architecture = row(&[], Scheme::Full);

#[rustfmt::skip]
pub(super) const ARCHITECTURES: &[Architecture] = &[
    row(&["llama", "mistral3", "deci", "gemma", "phi3", "gpt2", "falcon", "minimax-m2"], Scheme::Full),
    row(&["qwen2", "qwen2moe", "qwen2vl", "qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe"], Scheme::Full),
    row(&["llama4"], Scheme::Windows { kind: LayerKind::Chunk, size: 8192, period: 4 }),
    row(&["gemma2"], windows(4096, 2)),
    row(&["gemma3", "gemma4", "mimo2"], windows(0, 6)),
    Architecture { own_caches: Some(20), ..row(&["gemma3n"], windows(0, 5)) },
    row(&["gpt-oss"], windows(0, 2)),
    Architecture { own_caches: Some(u32::MAX), ..row(&["deepseek2"], Scheme::Full) },
    row(&["deepseek32"], Scheme::Full),
    row(&["qwen3next", "qwen35", "qwen35moe"], Scheme::GatedDelta),
    row(&["nemotron_h", "nemotron_h_moe"], Scheme::Mamba2),
];

/// Parts of keys that betray a cache other than ordinary attention, in an unlisted architecture.
#[rustfmt::skip]
pub(super) const SCHEMES: &[&str] = &[
    "ssm.", "wkv.", "kda.", "shortconv.", "indexer", "compress", "shared_kv", "_swa", "decoder_start", "full_attention_interval",
];
