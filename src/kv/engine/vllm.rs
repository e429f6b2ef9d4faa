//! `vllm serve`: its defaults and its margin, over the vLLM layout.

use super::card::{Card, Kind};
use super::{Engine, lacks, paged};
use crate::error::{Error, Result};
use crate::kv::cache::or_default;
use crate::kv::fit::Length;
use crate::kv::ledger::{self, Growth};
use crate::kv::query::WHOLE_PPM;
use crate::kv::vllm::{self as layout, Rules};
use crate::kv::{
    Cost, Draft, ElementType, FractionOf, KvPlan, KvQuery, LayerKind, LayerRun, Lists, Setting, narrow,
};
use crate::warning::Warning;

pub(super) const VERSION: &str = "0.35";

/// The most that a CUDA context was seen to take.
const CONTEXT_BYTES: u64 = 550 << 20;

pub(super) fn plan(asked: &KvQuery, lists: Lists) -> Result<KvPlan> {
    let card = Card::of(asked);
    let query = &with_defaults(asked, lists, card)?;
    check(query, lists, card)?;

    // The next batch is scheduled while each stage runs one.
    let batches = u128::from(lists.stage(query)?.count()) + 1;
    let (default_batch, batch_is_certain) = default_batch_tokens(card);
    let batch_tokens = or_default(query.batch_tokens, default_batch);
    let caches_prefixes = !query.no_prefix_caching;
    let rules = Rules {
        block_tokens: block_tokens(query, lists, card),
        in_flight_tokens: batches * batch_tokens,
        // The running state, the last one cached, and a checkpoint from within the prompt.
        state_blocks: if caches_prefixes { 3 } else { 1 },
        // Gated delta's kernels give a checkpoint only every 64 tokens.
        checkpoint_tokens: if caches_prefixes && lists.any(paged::is_gated_delta) { 64 } else { 1 },
        packs_sparse_rows: !card.is(Kind::Blackwell),
        counts_as_logged: true,
    };
    let mut plan = layout::plan(query, lists, &rules, Length::Longest)?;

    let row_is_certain = card.kind.is_some() || !lists.any(LayerRun::is_sparse);
    let card_is_assumed = (query.batch_tokens == 0 && !batch_is_certain) || !row_is_certain;
    plan.warnings = (plan.warnings)
        .with(Warning::CardAssumed, card_is_assumed)
        .with(Warning::EngineApproximated, card.is(Kind::Amd) || is_unproved(query, lists))
        .with(Warning::ProjectorUncounted, query.inventory.multimodal && !asked.gives(Setting::Activations));
    let has_peers = query.tensor_parallel > 1 || !lists.stage(query)?.is_whole();
    plan.warnings = (plan.warnings)
        .with(Warning::GraphsUncounted, !has_graphs(asked))
        .with(Warning::NcclUncounted, has_peers && !has_runtime(asked));

    // Each sequence that runs needs a token of the batch.
    let most_sequences = narrow(batch_tokens)?;
    if query.sequences > most_sequences {
        let values = [query.sequences.into(), most_sequences.into()];
        return Err(Error::invalid_with(
            "vllm cannot run {} sequences in a batch of {} tokens: raise batch_tokens",
            values,
        ));
    }
    plan.max_sequences = plan.max_sequences.map(|most| most.min(most_sequences));
    let mut sequences = query.sequences;
    // It does not start a model with states unless it has a block for each of `max_num_seqs`.
    let default_sequences = if default_batch == 2048 { 256 } else { 1024 };
    if sequences == 0
        && lists.any(LayerRun::has_state)
        && plan.blocks.is_some_and(|blocks| blocks < default_sequences)
    {
        let shortest = KvQuery { sequence_tokens: 1, ..query.clone() };
        sequences = layout::plan(&shortest, lists, &rules, Length::Open)?
            .max_sequences
            .unwrap_or(0)
            .clamp(1, most_sequences);
        plan.warnings = plan.warnings.with(Warning::EngineDefaultsUnsafe, plan.shortfall_bytes == 0);
    }
    write_flags(asked, &KvQuery { sequences, ..query.clone() }, lists, &mut plan)?;
    Ok(plan)
}

fn has_activations(query: &KvQuery) -> bool {
    query.states(Setting::Activations, Cost::Activations)
}

/// Whatever is resident is held in a context, which the reading then lacks too.
fn has_runtime(query: &KvQuery) -> bool {
    query.gives(Setting::Runtime) || query.resident.iter().any(|cost| *cost != Cost::Other)
}

fn has_graphs(query: &KvQuery) -> bool {
    query.graphs_estimate_bytes != 0
        || query.graphs_measured_bytes.is_some()
        || query.resident.contains(&Cost::Graphs)
}

fn with_defaults<'a>(asked: &KvQuery<'a>, lists: Lists, card: Card) -> Result<KvQuery<'a>> {
    paged::check(Engine::Vllm, asked)?;
    let mut query = asked.clone();
    let is_compressed = lists.any(|run| run.kind == LayerKind::Compressed);
    // On Blackwell it takes fp8 for GLM's sparse attention, which has 64 heads, and not for DeepSeek's.
    let is_glm =
        asked.inventory.heads == 64 && lists.any(|run| run.kind == LayerKind::Latent && run.is_sparse());
    let default_type = if is_compressed || (is_glm && card.is(Kind::Blackwell)) {
        ElementType::Fp8
    } else {
        ElementType::F16
    };
    query.k_type = paged::cache_type(Engine::Vllm, asked, default_type)?;
    query.v_type = query.k_type;
    query.weights_bytes = lists.weights_bytes(asked, asked.draft == Some(Draft::Mtp))?;
    if asked.sequence_tokens == 0 {
        query.sequence_tokens = asked.inventory.context_tokens;
    }
    if asked.draft == Some(Draft::Mtp) {
        query.speculative_tokens = asked.speculative_tokens.max(1);
    }
    // Windows are widened only to match full layers beside them.
    query.full_window &=
        is_compressed || lists.any(|run| matches!(run.kind, LayerKind::Full | LayerKind::Latent));
    if !has_runtime(asked) {
        query.runtime_bytes = CONTEXT_BYTES;
    }

    let takes_all = [0, WHOLE_PPM].contains(&asked.fraction_ppm);
    let has_own_fraction = !asked.gives(Setting::FractionOf) || asked.fraction_of == FractionOf::Total;
    if has_own_fraction && !takes_all {
        query.fraction_of = FractionOf::Total;
    }
    if has_own_fraction && !asked.gives(Setting::Reserve) {
        // It keeps a margin of the device free, unless the fraction already leaves as much.
        let least_bytes = if card.is(Kind::Amd) { 3 << 30 } else { 1 << 30 };
        let margin_bytes = (asked.activations_bytes / 4 * 3).max(least_bytes);
        query.reserve_bytes =
            margin_bytes.saturating_sub(ledger::balance(&query, Growth::default())?.unused_bytes);
    }
    Ok(query)
}

/// What vLLM refuses as it starts.
fn check(query: &KvQuery, lists: Lists, card: Card) -> Result<()> {
    let shares_tokens = query.context_parallel > 1;
    let is_compressed = lists.any(|run| run.kind == LayerKind::Compressed);
    let is_sparse = lists.any(|run| run.kind == LayerKind::Latent && run.is_sparse());
    let is_windowed = |run: &LayerRun| run.window_tokens != 0 && !run.full_in_vllm && !query.full_window;
    // Only Triton's kernel takes the widest heads, and it has no fp8 before Ada.
    let lacks_fp8_kernel = |run: &LayerRun| {
        let is_uneven = run.is_attention() && run.k_head_size != run.v_head_size;
        (card.is(Kind::A100) && (is_uneven || run.k_head_size > 256))
            || (card.is(Kind::Blackwell) && is_uneven)
    };
    let is_latent = |run: &LayerRun| run.latent_size != 0 && !run.full_in_vllm;
    let is_fp8 = query.k_type == ElementType::Fp8;
    let sparse_step = if card.is(Kind::Blackwell) { 32 } else { 64 };
    lacks(
        Engine::Vllm,
        [
            (!query.block_tokens.is_multiple_of(16), "block_tokens that are not a multiple of 16"),
            (
                is_sparse && !query.block_tokens.is_multiple_of(sparse_step),
                "block_tokens so small for sparse attention",
            ),
            (
                is_compressed && ![0, 256].contains(&query.block_tokens),
                "block_tokens but 256 for compressed attention",
            ),
            (is_compressed && !is_fp8, "cache but fp8 for compressed attention"),
            ((is_sparse || is_compressed) && card.is(Kind::A100), "sparse attention on an A100"),
            (query.full_window && lists.any(LayerRun::has_state), "full_window for a model with states"),
            (shares_tokens && lists.any(is_windowed), "context_parallel for a model with windows"),
            (
                query.draft.is_some() && query.speculative_tokens == 0,
                "default for a draft model's speculative_tokens",
            ),
            (query.k_type == ElementType::Nvfp4 && lists.any(is_latent), "nvfp4 cache for latent attention"),
            (lists.any(|run| run.kind == LayerKind::Cross), "cross attention to images"),
            (is_fp8 && lists.any(lacks_fp8_kernel), "fp8 cache for such heads on this card"),
        ],
    )?;
    // It shares tokens only among ranks that would hold copies of the same heads.
    let has_heads = |run: &LayerRun| run.is_attention() || run.full_in_vllm;
    let kv_heads = lists.runs.iter().flatten().filter(has_heads).map(|run| run.kv_heads).max().unwrap_or(0);
    if shares_tokens && kv_heads > query.head_ranks() {
        return Err(Error::invalid_with(
            "vllm has no context_parallel {} for {} KV heads on {} ranks: it needs ranks for heads x context_parallel",
            [query.context_parallel.into(), kv_heads.into(), query.tensor_parallel.into()],
        ));
    }
    Ok(())
}

/// On Blackwell a window's kernel takes blocks of at most 64, which grow only to match a full layer's.
fn block_tokens(query: &KvQuery, lists: Lists, card: Card) -> u128 {
    let has_only_windows = !lists.any(|run| run.kind != LayerKind::Window);
    let is_cut = card.is(Kind::Blackwell) && has_only_windows && query.block_tokens.is_multiple_of(64);
    if is_cut { 64 } else { or_default(query.block_tokens, 64) }
}

/// The server's `max_num_batched_tokens`, and whether enough is known of the card to be sure of it.
fn default_batch_tokens(card: Card) -> (u128, bool) {
    let is_slow = card.is(Kind::A100) || card.is(Kind::Gb10);
    match card.total_mib.map(|mib| mib >> 10) {
        None => (16_384, false),
        Some(160..) => (16_384, true),
        Some(70..) if !is_slow => (8192, card.kind.is_some()),
        Some(_) => (2048, true),
    }
}

/// Caches that were never set beside vLLM's own plan.
fn is_unproved(query: &KvQuery, lists: Lists) -> bool {
    let has_state = lists.any(LayerRun::has_state);
    lists.any(paged::is_rare)
        || (has_state && (lists.any(LayerRun::is_sparse) || query.draft == Some(Draft::Model)))
}

/// vLLM measures its own costs, so it is told only how much of the device to leave alone.
fn write_memory_flags(asked: &KvQuery, query: &KvQuery, plan: &mut KvPlan) -> Result<()> {
    let left_bytes = plan.unused_bytes.saturating_add(asked.reserve_bytes).saturating_add(asked.other_bytes);
    if left_bytes == 0 {
        return Ok(());
    }
    if query.total_bytes == 0 {
        // A size in bytes turns its measuring off, so it is safe only if nothing is left uncounted.
        if !has_activations(asked) || !has_graphs(asked) {
            return Err(Error::invalid(
                "vllm can be told to leave memory alone only with total_bytes, or with the activations and graphs",
            ));
        }
        return plan.engine_flags.add(format_args!("--kv-cache-memory-bytes {}", plan.kv_bytes));
    }
    let taken_bytes = u128::from(plan.start_bytes.saturating_sub(left_bytes));
    plan.engine_flags.add(format_args!(
        "--gpu-memory-utilization {}",
        paged::fraction(paged::ppm_of(taken_bytes, query.total_bytes))
    ))
}

fn write_flags(asked: &KvQuery, query: &KvQuery, lists: Lists, plan: &mut KvPlan) -> Result<()> {
    let flags = &mut plan.engine_flags;
    let numbers = [
        ("--max-model-len", plan.sequence_tokens.unwrap_or(0), 0),
        ("--max-num-seqs", query.sequences, 0),
        ("--tensor-parallel-size", query.tensor_parallel.into(), 1),
        ("--pipeline-parallel-size", lists.stage(query)?.count(), 1),
        ("--decode-context-parallel-size", query.context_parallel.into(), 1),
        ("--block-size", query.block_tokens.into(), 0),
        ("--max-num-batched-tokens", query.batch_tokens.into(), 0),
    ];
    for (flag, number, _) in numbers.into_iter().filter(|(_, number, default)| number > default) {
        flags.add(format_args!("{flag} {number}"))?;
    }
    match query.k_type {
        ElementType::Fp8 | ElementType::Nvfp4 => {
            flags.add(format_args!("--kv-cache-dtype {}", query.k_type.name()))?
        }
        _ if query.inventory.kv_type.is_none() => (),
        ElementType::Bf16 => flags.add("--kv-cache-dtype bfloat16")?,
        _ => flags.add("--kv-cache-dtype float16")?,
    }
    write_memory_flags(asked, query, plan)?;
    let flags = &mut plan.engine_flags;
    if query.no_prefix_caching {
        flags.add("--no-enable-prefix-caching")?;
    }
    if query.full_window {
        flags.add("--disable-hybrid-kv-cache-manager")?;
    }
    if query.speculative_tokens != 0 {
        let method = match query.draft {
            None => "ngram",
            Some(Draft::Mtp) => "mtp",
            Some(Draft::Model) => "draft_model",
        };
        flags.add(format_args!("--speculative-config.method {method}"))?;
        flags
            .add(format_args!("--speculative-config.num_speculative_tokens {}", query.speculative_tokens))?;
    }
    Ok(())
}
