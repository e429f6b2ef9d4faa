//! SGLang's server: its defaults, and what it makes of a model's layers.

mod fraction;
mod pools;

use super::card::{Card, Kind};
use super::{Engine, lacks, paged};
use crate::error::{Error, ErrorKind, Result};
use crate::kv::cache::or_default;
use crate::kv::fit::Length;
use crate::kv::query::WHOLE_PPM;
use crate::kv::storage::{State, Storage, Usual};
use crate::kv::{
    Draft, ElementType, FractionOf, KvPlan, KvQuery, LayerKind, LayerRun, Lists, Setting, narrow, plan_cache,
};
use crate::warning::Warning;
use pools::Pools;

pub(super) const VERSION: &str = "1.0";

pub(super) fn plan(asked: &KvQuery, lists: Lists) -> Result<KvPlan> {
    let card = Card::of(asked);
    let query = &with_defaults(asked, lists, card)?;
    check(query, lists)?;

    let storage = Rows::new(query, lists, card)?;
    let shapes = lists.shapes(query, &storage)?;
    let is_paged = card.kind.is_none_or(|kind| kind == Kind::Blackwell) || lists.any(LayerRun::is_sparse);
    let page_tokens = or_default(query.block_tokens, if is_paged { 64 } else { 1 });
    let pools = Pools::new(query, &shapes, page_tokens, fraction::chunk_tokens(query, card));
    let mut plan = plan_cache(query, &shapes, &pools, Length::Longest)?;
    let sizes = pools.sizes(plan.kv_bytes.into());
    plan.window_pool_tokens = sizes.window_tokens.map(narrow).transpose()?;
    plan.state_slots = sizes.state_slots.map(narrow).transpose()?;

    let guesses_fraction = asked.fraction_ppm == 0;
    let card_is_assumed = card.kind.is_none() || (guesses_fraction && card.total_mib.is_none());
    let is_approximate = card.is(Kind::Amd)
        || (guesses_fraction && query.model.multimodal)
        || storage.guesses_shared_rows
        || is_unproved(query, lists)?;
    plan.warnings = plan
        .warnings
        .with(Warning::CardAssumed, card_is_assumed)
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
        query.fraction_ppm = fraction::default_ppm(&query, lists, card)?;
    }
    Ok(query)
}

fn check(query: &KvQuery, lists: Lists) -> Result<()> {
    let unmodelled = [
        (lists.any(|run| run.kind == LayerKind::Compressed), "compressed attention"),
        (lists.any(|run| run.kind == LayerKind::Cross), "cross attention"),
        (query.k_type == ElementType::Nvfp4, "nvfp4 cache"),
    ];
    if let Some((_, name)) = unmodelled.into_iter().find(|(asked, _)| *asked) {
        return Err(Error::with(ErrorKind::Unsupported, "sglang's {} is not modelled", [name.into()]));
    }
    lacks(Engine::Sglang, [(query.draft.is_some() && !lists.stage(query)?.is_whole(), "draft in a pipeline")])
}

/// Caches that were never set beside SGLang's own pools.
fn is_unproved(query: &KvQuery, lists: Lists) -> Result<bool> {
    let is_mamba_1 = |run: &LayerRun| run.state_size != 0 && run.state_groups == 0;
    let has_state = lists.any(LayerRun::has_state);
    Ok(lists.any(|run| run.kind == LayerKind::Indexed || is_mamba_1(run))
        || (has_state && (lists.any(LayerRun::is_sparse) || !lists.stage(query)?.is_whole())))
}

/// How SGLang stores a layer.
struct Rows {
    /// A second pool needs full layers to be a fraction of.
    has_window_pool: bool,
    packs_sparse_rows: bool,
    /// What a layer takes that shares another's cache: SGLang gives it a cache all the same.
    shared_bytes: u128,
    /// Such a layer does not say whose cache it shares, so it is charged as the widest and kept whole.
    guesses_shared_rows: bool,
}

impl Rows {
    fn new(query: &KvQuery, lists: Lists, card: Card) -> Result<Self> {
        let (mut least_bytes, mut shared_bytes) = (u128::MAX, 0);
        for run in lists.runs.iter().flatten().filter(LayerRun::is_attention) {
            let bytes = Usual.heads_bytes(&run, query)?;
            (least_bytes, shared_bytes) = (least_bytes.min(bytes), shared_bytes.max(bytes));
        }
        let has_window_pool = !query.full_window
            && lists.any(|run| matches!(run.kind, LayerKind::Full | LayerKind::Latent))
            && lists.any(|run| run.window_tokens != 0 && !run.full_in_sglang);
        let has_shared = lists.any(|run| run.kind == LayerKind::None && run.full_in_sglang);
        Ok(Self {
            has_window_pool,
            packs_sparse_rows: !card.is(Kind::Blackwell),
            shared_bytes,
            guesses_shared_rows: has_shared && (has_window_pool || least_bytes != shared_bytes),
        })
    }
}

impl Storage for Rows {
    fn takes_as_full(&self, run: &LayerRun) -> bool {
        run.full_in_sglang || (run.window_tokens != 0 && !self.has_window_pool)
    }

    fn heads_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        if run.kind == LayerKind::None { Ok(self.shared_bytes) } else { Usual.heads_bytes(run, query) }
    }

    fn latent_bytes(&self, run: &LayerRun, query: &KvQuery) -> Result<u128> {
        if self.packs_sparse_rows {
            return Usual.latent_bytes(run, query);
        }
        query.k_type.row_bytes(u128::from(run.latent_size) + u128::from(run.rope_size))
    }

    fn state_bytes(&self, state: State, _: &KvQuery) -> Result<u128> {
        State { conv_type: ElementType::Bf16, state_type: ElementType::F32, ..state }.bytes()
    }
}

fn write_flags(asked: &KvQuery, query: &KvQuery, lists: Lists, plan: &mut KvPlan) -> Result<()> {
    // Its fraction is of what was free at the start, and covers just the weights and the pools.
    let held_bytes = u128::from(plan.weights_bytes) + u128::from(plan.kv_bytes);
    let has_more_costs =
        plan.allowance_bytes.saturating_sub(pools::encoder_bytes(query)) > narrow(held_bytes)?;
    let mut fraction_ppm = query.fraction_ppm;
    if has_more_costs || query.fraction_of != FractionOf::Free {
        let static_bytes = held_bytes + u128::from(pools::encoder_bytes(query));
        fraction_ppm = (static_bytes * u128::from(WHOLE_PPM))
            .div_ceil(plan.start_bytes.max(1).into())
            .min(WHOLE_PPM.into()) as u32;
    }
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
    if query.full_window {
        flags.add("--disable-hybrid-swa-memory")?;
    }
    let steps = u64::from(query.speculative_tokens);
    if steps != 0 {
        let algorithm = match query.draft {
            None => "NGRAM",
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
