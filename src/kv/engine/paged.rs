//! What vLLM and SGLang have in common.

use super::{Engine, lacks};
use crate::error::{Error, ErrorKind, Result, Value};
use crate::kv::query::WHOLE_PPM;
use crate::kv::{ElementType, KvQuery, LayerKind, LayerRun, Setting};

/// Refuses llama-server's settings.
pub(super) fn check(engine: Engine, query: &KvQuery) -> Result<()> {
    let drafts_nothing = query.gives(Setting::SpeculativeTokens) && query.speculative_tokens == 0;
    lacks(
        engine,
        [
            (query.kv_unified, "kv_unified"),
            (query.no_flash_attention, "no_flash_attention"),
            (query.gives(Setting::PromptCache), "prompt_cache_bytes"),
            (query.gives(Setting::ContextCheckpoints), "context_checkpoints"),
            (query.host_free_bytes != 0, "host_free_bytes"),
            (query.draft.is_some() && drafts_nothing, "draft with 0 speculative_tokens"),
        ],
    )?;
    if query.on_cpu {
        let template = "{} is modelled only on a GPU: give that GPU's free memory";
        return Err(Error::with(ErrorKind::Unsupported, template, [engine.name().into()]));
    }
    let (heads, ranks) = (query.inventory.heads, query.tensor_parallel.max(1));
    if !heads.is_multiple_of(ranks) {
        let values = [engine.name().into(), heads.into(), ranks.into()];
        return Err(Error::invalid_with("{} cannot divide {} attention heads among {} ranks", values));
    }
    if !ranks.is_multiple_of(query.token_ranks()) {
        let values = [engine.name().into(), query.context_parallel.into(), ranks.into()];
        return Err(Error::invalid_with(
            "{} takes context_parallel {} from the tensor-parallel ranks, and there is {}",
            values,
        ));
    }
    Ok(())
}

/// The one type of keys and values: the caller's, else the checkpoint's, else `default`.
pub(super) fn cache_type(engine: Engine, query: &KvQuery, default: ElementType) -> Result<ElementType> {
    let given = |setting, element_type| query.gives(setting).then_some(element_type);
    let (keys, values) = (given(Setting::KType, query.k_type), given(Setting::VType, query.v_type));
    let chosen = keys.or(query.inventory.kv_type).unwrap_or(default);
    if let Some(values) = values.filter(|values| *values != chosen) {
        let names = [engine.name(), chosen.name(), values.name()].map(Value::Name);
        return Err(Error::invalid_with("{} has one type for keys and values, not {} and {}", names));
    }
    if !matches!(chosen, ElementType::F16 | ElementType::Bf16 | ElementType::Fp8 | ElementType::Nvfp4) {
        return Err(Error::invalid_with(
            "{} has no {} cache",
            [engine.name(), chosen.name()].map(Value::Name),
        ));
    }
    Ok(chosen)
}

/// A gated-delta state is square, unlike Mamba-2's.
pub(super) fn is_gated_delta(run: &LayerRun) -> bool {
    run.state_heads != 0 && run.k_head_size == run.v_head_size && run.conv_kernel != 0
}

/// A kind of layer that neither engine has been asked about.
pub(super) fn is_rare(run: &LayerRun) -> bool {
    let is_mamba_1 = run.state_size != 0 && run.state_groups == 0;
    let has_no_convolution = run.has_state() && run.conv_kernel == 0;
    let compresses_indexer = run.kind == LayerKind::Latent && run.compress_tokens != 0;
    run.kind == LayerKind::Indexed || is_mamba_1 || has_no_convolution || compresses_indexer
}

/// The least fraction of `whole_bytes` that holds `bytes`.
pub(super) fn ppm_of(bytes: u128, whole_bytes: u64) -> u32 {
    let ppm = (bytes * u128::from(WHOLE_PPM)).div_ceil(whole_bytes.max(1).into());
    u32::try_from(ppm).unwrap_or(WHOLE_PPM).min(WHOLE_PPM)
}

/// A fraction as a flag takes it.
pub(super) fn fraction(ppm: u32) -> f64 {
    f64::from(ppm) / f64::from(WHOLE_PPM)
}
