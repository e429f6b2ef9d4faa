//! The families for which an engine takes more memory than the model itself would need.

use crate::kv::{LayerKind, LayerRun};

/// SGLang gives windows a pool of their own in these families, and in any other whose file lists both
/// windows and full layers.
const SGLANG_POOLS: &[&str] =
    &["gpt_oss", "gemma2", "olmo3", "cohere2", "gemma4", "mimo_v2", "llama4", "step3p", "exaone4"];
/// It never does in these.
const SGLANG_WHOLE: &[&str] = &["gemma3", "exaone_moe"];
/// vLLM and llama.cpp have no kernel for these families' latent rows, and store the heads.
const UNFOLDED_LATENTS: &[&str] = &["minicpm3"];
/// llama.cpp turns flash attention off for these, whatever it is told.
const WITHOUT_FLASH_ATTENTION: &[&str] = &["grok", "grok-1"];

/// How a config.json's family and keys lay out its windows.
pub(super) struct Windows {
    /// The family always mixes them with other layers. llama.cpp ignores the windows of the rest.
    pub are_interleaved: bool,
    /// The file lists both windows and other layers.
    pub are_listed: bool,
    /// The keys lie in a `text_config`.
    pub are_nested: bool,
}

pub(super) fn unfolds_latent(family: &str) -> bool {
    UNFOLDED_LATENTS.contains(&family)
}

pub(super) fn lacks_flash_attention(family: &str) -> bool {
    WITHOUT_FLASH_ATTENTION.contains(&family)
}

pub(super) fn mark_windows(family: &str, windows: &Windows, layers: &mut [LayerRun]) {
    let is_among = |starts: &[&str]| starts.iter().any(|start| family.starts_with(start));
    let has_pool = is_among(SGLANG_POOLS) || (windows.are_listed && !is_among(SGLANG_WHOLE));
    // SGLang looks for Step 3.7's windows only in its `text_config`.
    let are_overlooked = family == "step3p7" && !windows.are_nested;
    for run in layers.iter_mut().filter(|run| matches!(run.kind, LayerKind::Window | LayerKind::Chunk)) {
        run.full_in_llama_cpp = !windows.are_interleaved;
        run.full_in_sglang = !has_pool || are_overlooked;
    }
}
