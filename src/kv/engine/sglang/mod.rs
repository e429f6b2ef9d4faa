//! SGLang's server: its defaults, and what it makes of a model's layers.

mod cells;
mod fraction;
mod pools;

use super::card::{Card, Kind};
use super::{Engine, lacks, paged};
use crate::error::{Error, ErrorKind, Result};
use crate::kv::cache::or_default;
use crate::kv::fit::{self, Length};
use crate::kv::query::WHOLE_PPM;
use crate::kv::{
    Cost, Draft, ElementType, FractionOf, KvPlan, KvQuery, LayerKind, LayerRun, Lists, Setting, narrow,
};
use crate::warning::Warning;
use cells::Cells;
use pools::Pools;

pub(super) const VERSION: &str = "1.0";

pub(super) fn plan(asked: &KvQuery, lists: Lists) -> Result<KvPlan> {
    let card = Card::of(asked);
    let query = &with_defaults(asked, lists, card)?;
    let cells = Cells::new(query, lists, card)?;
    check(query, lists, &cells)?;

    let pools = Pools {
        query,
        cells,
        page_tokens: page_tokens(query, lists, card),
        chunk_tokens: fraction::chunk_tokens(query, card),
        encoder_bytes: encoder_bytes(query, lists),
    };
    let mut plan = fit::plan(query, &pools, Length::Longest)?;
    plan.bytes_per_token = Some(narrow(cells.full_bytes.saturating_add(cells.window_bytes))?);
    let sizes = pools.sizes(plan.kv_bytes.into());
    plan.window_pool_tokens = sizes.window_tokens.map(narrow).transpose()?;
    plan.state_slots = sizes.state_slots.map(narrow).transpose()?;

    let guesses_fraction = asked.fraction_ppm == 0;
    let card_is_assumed = card.kind.is_none() || (guesses_fraction && card.total_mib.is_none());
    let is_approximate = card.is(Kind::Amd)
        || (guesses_fraction && pools.encoder_bytes != 0)
        // It pools Gemma 3's windows on other cards, and the flags turn that off.
        || (!card.is(Kind::Hopper) && !query.full_window && keeps_mixed_windows_whole(lists))
        || is_unproved(query, lists)?;
    let kept_ppm = WHOLE_PPM.saturating_sub(fraction::default_ppm(query, lists, card, false)?);
    let kept_bytes = u128::from(plan.start_bytes) * u128::from(kept_ppm) / u128::from(WHOLE_PPM);
    let leaves_too_little = u128::from(plan.unused_bytes) + u128::from(plan.reserve_bytes) < kept_bytes;
    let lacks_activations = leaves_too_little && !asked.states(Setting::Activations, Cost::Activations);
    plan.warnings = plan
        .warnings
        .with(Warning::ActivationsUncounted, lacks_activations)
        .with(Warning::CardAssumed, card_is_assumed)
        .with(Warning::MtpUncounted, cells::leaves_draft_out(query, lists))
        .with(Warning::EngineApproximated, is_approximate);
    write_flags(asked, query, lists, &mut plan)?;
    Ok(plan)
}

fn with_defaults<'a>(asked: &KvQuery<'a>, lists: Lists, card: Card) -> Result<KvQuery<'a>> {
    paged::check(Engine::Sglang, asked)?;
    let mut query = asked.clone();
    let prefers_fp8 =
        card.is(Kind::Blackwell) && lists.any(|run| run.kind == LayerKind::Latent && run.is_sparse());
    let default_type = if prefers_fp8 { ElementType::Fp8 } else { ElementType::F16 };
    query.k_type = paged::cache_type(Engine::Sglang, asked, default_type)?;
    query.v_type = query.k_type;
    query.weights_bytes = lists.weights_bytes(asked, asked.draft == Some(Draft::Mtp))?;
    if asked.draft.is_some() && asked.speculative_tokens == 0 {
        query.speculative_tokens = 3;
    }
    if asked.fraction_ppm == 0 {
        query.fraction_ppm = fraction::default_ppm(&query, lists, card, encoder_bytes(asked, lists) != 0)?;
    }
    Ok(query)
}

fn check(query: &KvQuery, lists: Lists, cells: &Cells) -> Result<()> {
    let caps_window_pool =
        cells.window_tokens != 0 && query.no_prefix_caching && pools::has_stated_limit(query);
    let unmodelled = [
        (lists.any(|run| run.kind == LayerKind::Compressed), "compressed attention"),
        (lists.any(|run| run.kind == LayerKind::Cross), "cross attention"),
        (query.k_type == ElementType::Nvfp4, "nvfp4 cache"),
        (query.full_window && has_unlike_heads(lists), "full_window for layers with unlike heads"),
        (cells.window_tokens != 0 && query.context_parallel > 1, "window pool with context_parallel"),
        (caps_window_pool, "window pool for a limit on requests, which it has with no_prefix_caching,"),
    ];
    if let Some((_, name)) = unmodelled.into_iter().find(|(asked, _)| *asked) {
        return Err(Error::with(ErrorKind::Unsupported, "sglang's {} is not modelled", [name.into()]));
    }
    lacks(
        Engine::Sglang,
        [
            (query.draft.is_some() && !lists.stage(query)?.is_whole(), "draft in a pipeline"),
            (
                query.block_tokens > 1 && needs_single_tokens(query, lists),
                "block_tokens above 1 for short convolutions",
            ),
        ],
    )
}

fn has_unlike_heads(lists: Lists) -> bool {
    let attention = lists.runs.iter().flatten().filter(LayerRun::is_attention);
    let mut heads = attention.map(|run| (run.kv_heads, run.k_head_size, run.v_head_size));
    heads.next().is_some_and(|first| heads.any(|other| other != first))
}

/// Some kernels have a page size of their own, which wins even over the flag. Blackwell's are the largest.
fn page_tokens(query: &KvQuery, lists: Lists, card: Card) -> u128 {
    let may_be_blackwell = card.kind.is_none_or(|kind| kind == Kind::Blackwell);
    if may_be_blackwell && lists.any(|run| run.is_attention() && run.k_head_size != run.v_head_size) {
        return 128;
    }
    if lists.any(|run| run.kind == LayerKind::Latent && run.is_sparse()) {
        return 64;
    }
    let is_paged = may_be_blackwell && !needs_single_tokens(query, lists);
    or_default(query.block_tokens, if is_paged { 64 } else { 1 })
}

/// Its prefix cache cannot track a short convolution through pages.
fn needs_single_tokens(query: &KvQuery, lists: Lists) -> bool {
    !query.no_prefix_caching && lists.any(|run| run.state_width != 0 && run.state_size == 0)
}

/// Caches that were never set beside SGLang's own pools.
fn is_unproved(query: &KvQuery, lists: Lists) -> Result<bool> {
    let has_state = lists.any(LayerRun::has_state);
    Ok(lists.any(paged::is_rare)
        || (has_state && (lists.any(LayerRun::is_sparse) || !lists.stage(query)?.is_whole())))
}

fn keeps_mixed_windows_whole(lists: Lists) -> bool {
    lists.any(|run| run.window_tokens != 0 && run.full_in_sglang)
        && lists.any(|run| run.kind == LayerKind::Full)
}

/// The cache of an encoder's outputs. By default it loads no encoder for Llama 4 and Gemma 3.
fn encoder_bytes(query: &KvQuery, lists: Lists) -> u64 {
    let is_llama_4 = lists.any(|run| run.kind == LayerKind::Chunk);
    let is_gemma_3 = keeps_mixed_windows_whole(lists) && !lists.any(|run| run.kind == LayerKind::None);
    if !query.inventory.multimodal || is_llama_4 || is_gemma_3 {
        return 0;
    }
    // On Hopper, Qwen3-VL gets a larger pool for passing images between processes instead.
    let is_qwen3_vl = query.inventory.vocabulary_size == 151_936 && query.inventory.context_tokens > 131_072;
    if is_qwen3_vl && Card::of(query).kind.is_none_or(|kind| kind == Kind::Hopper) {
        1 << 30
    } else {
        100 << 20
    }
}

/// Its fraction is of what was free at the start, and covers just the weights, the pools and the encoder's cache.
fn static_ppm(query: &KvQuery, lists: Lists, plan: &KvPlan) -> u32 {
    let parts = [plan.weights_bytes, plan.kv_bytes, encoder_bytes(query, lists)];
    let static_bytes: u128 = parts.into_iter().map(u128::from).sum();
    if query.fraction_of == FractionOf::Free && static_bytes >= plan.allowance_bytes.into() {
        return query.fraction_ppm;
    }
    paged::ppm_of(static_bytes, plan.start_bytes)
}

fn write_flags(asked: &KvQuery, query: &KvQuery, lists: Lists, plan: &mut KvPlan) -> Result<()> {
    let fraction_ppm = static_ppm(query, lists, plan);
    let flags = &mut plan.engine_flags;
    flags.add(format_args!("--mem-fraction-static {}", paged::fraction(fraction_ppm)))?;
    let numbers = [
        ("--context-length", plan.sequence_tokens.unwrap_or(0), 0),
        ("--max-running-requests", query.sequences, pools::default_requests(query)),
        ("--tp-size", query.tensor_parallel.into(), 1),
        ("--pp-size", lists.stage(query)?.count(), 1),
        ("--dcp-size", query.context_parallel.into(), 1),
        ("--page-size", query.block_tokens.into(), 0),
        ("--chunked-prefill-size", query.batch_tokens.into(), 0),
    ];
    for (flag, number, _) in numbers.into_iter().filter(|(_, number, default)| number > default) {
        flags.add(format_args!("{flag} {number}"))?;
    }
    if query.k_type == ElementType::Fp8 {
        flags.add("--kv-cache-dtype fp8_e4m3")?;
    } else if asked.gives(Setting::KType) {
        flags.add("--kv-cache-dtype bfloat16")?;
    }
    if query.no_prefix_caching {
        flags.add("--disable-radix-cache")?;
    }
    if query.full_window || keeps_mixed_windows_whole(lists) {
        flags.add("--disable-hybrid-swa-memory")?;
    }
    let steps = u64::from(query.speculative_tokens);
    if steps != 0 {
        let algorithm = match query.draft {
            // A chain of drafts, not a tree.
            None => "NGRAM --speculative-ngram-max-bfs-breadth 1",
            Some(Draft::Mtp) => "NEXTN",
            Some(Draft::Model) => "STANDALONE",
        };
        // Its count of draft tokens includes the one that the model itself gives.
        flags.add(format_args!(
            "--speculative-algorithm {algorithm} --speculative-num-draft-tokens {}",
            steps + 1
        ))?;
    }
    if query.draft.is_some() {
        flags.add(format_args!("--speculative-num-steps {steps} --speculative-eagle-topk 1"))?;
    }
    Ok(())
}
