//! Random queries, ordinary and extreme.

use membudget::{Cost, Draft, ElementType, Engine, FractionOf, KvQuery, LayerKind, LayerRun, Layout};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::full;

/// A query that owns its runs.
#[derive(Debug, Clone)]
pub struct Case {
    runs: Vec<LayerRun>,
    settings: KvQuery<'static>,
    /// Its figures reach 64 bits, so its sums may overflow.
    pub is_extreme: bool,
}

impl Case {
    pub fn query(&self) -> KvQuery<'_> {
        let draft_runs = if self.settings.draft.is_some() { &self.runs[..1] } else { &[] };
        self.settings.clone().runs(&self.runs).draft_runs(draft_runs)
    }
}

pub fn cases() -> impl Strategy<Value = Case> {
    prop_oneof![2 => case(8, 44), 1 => case(32, 64)]
}

fn case(run_bits: u32, bits: u32) -> impl Strategy<Value = Case> {
    let settings = prop_oneof![3 => for_layout(bits), 1 => for_engine(bits)];
    (vec(run(run_bits), 1..5), settings).prop_map(move |(runs, settings)| Case {
        runs,
        settings,
        is_extreme: bits == 64,
    })
}

/// Spread over every magnitude up to `bits`.
fn number(bits: u32) -> impl Strategy<Value = u64> + Clone {
    (any::<u64>(), 64 - bits..=64).prop_map(|(value, shift)| value.checked_shr(shift).unwrap_or(0))
}

/// A multiple of `step` that is not 0.
fn size(bits: u32, step: u32) -> impl Strategy<Value = u32> + Clone {
    number(bits).prop_map(move |value| (value as u32 / step).max(1) * step)
}

prop_compose! {
    fn run(bits: u32)(
        kind in select(LayerKind::ALL),
        [layers, window, token_bytes, sequence_bytes] in [(); 4].map(|()| size(bits, 1)),
        [heads, state_heads] in [(); 2].map(|()| size(bits, 4)),
        [width, indexer] in [(); 2].map(|()| size(bits, 32)),
    ) -> LayerRun {
        let bare = LayerRun::default().kind(kind).layers(layers);
        let attention = full(layers, heads, width).kind(kind);
        let latent = bare.latent_size(width).rope_size(64).indexer_size(indexer - 32);
        let with_extras = |run: LayerRun| {
            run.extra_bytes_per_token((token_bytes - 1).into()).extra_bytes_per_sequence((sequence_bytes - 1).into())
        };
        match kind {
            LayerKind::Window | LayerKind::Chunk => attention.window_tokens(window),
            LayerKind::Compressed => latent.window_tokens(window).compress_tokens(4),
            LayerKind::Indexed => attention.indexer_size(indexer),
            LayerKind::Cross => attention.image_tokens(6404),
            LayerKind::State => attention.state_heads(state_heads).conv_kernel(4),
            LayerKind::Latent => with_extras(latent),
            LayerKind::None => with_extras(bare),
            _ => with_extras(attention),
        }
    }
}

prop_compose! {
    fn ledger(bits: u32)(
        free_bytes in (number(bits), number(bits)).prop_map(|(one, other)| one | other),
        weights_bytes in number(bits - 8),
        activations_bytes in number(bits - 16),
        [runtime_bytes, graphs_bytes, other_bytes, reserve_bytes] in [(); 4].map(|()| number(20)),
        graphs_measured_bytes in option::of(number(20)),
        first_resident in 0..=Cost::ALL.len(),
        kv_held_bytes in number(30),
        fraction_ppm in 0..=1_000_000_u32,
        fraction_of in select(FractionOf::ALL),
    ) -> KvQuery<'static> {
        let mut query = KvQuery::default()
            .free_bytes(free_bytes)
            .total_bytes(free_bytes.saturating_mul(4).saturating_add(9))
            .weights_bytes(weights_bytes)
            .graphs_estimate_bytes(graphs_bytes)
            .other_bytes(other_bytes)
            .resident(&Cost::ALL[first_resident..])
            .kv_held_bytes(kv_held_bytes)
            .fraction_ppm(fraction_ppm);
        // Without their setters, so that a 0 is left to an engine.
        (query.activations_bytes, query.runtime_bytes) = (activations_bytes, runtime_bytes);
        (query.reserve_bytes, query.fraction_of) = (reserve_bytes, fraction_of);
        query.graphs_measured_bytes = graphs_measured_bytes;
        query
    }
}

prop_compose! {
    fn load(bits: u32)(
        query in ledger(bits),
        speculative_tokens in prop_oneof![Just(0), number(bits / 2 - 18)],
        sequence_tokens in number(bits / 3),
        sequences in number(bits / 8),
        tensor_parallel in select(&[1, 2, 4][..]),
        batch_tokens in number(14),
        full_window in prop::bool::weighted(0.25),
    ) -> KvQuery<'static> {
        let mut query = query;
        query.speculative_tokens = speculative_tokens as u32;
        query
            .sequence_tokens(sequence_tokens.max(1))
            .sequences(sequences.max(1))
            .tensor_parallel(tensor_parallel)
            .batch_tokens(batch_tokens as u32)
            .full_window(full_window)
    }
}

prop_compose! {
    fn for_layout(bits: u32)(
        query in load(bits),
        layout in select(Layout::ALL),
        k_type in select(ElementType::ALL),
        block_tokens in number(6),
        switches in any::<[bool; 2]>(),
    ) -> KvQuery<'static> {
        let query = query.layout(layout).k_type(k_type);
        match layout {
            Layout::LlamaCpp => query.kv_unified(switches[0]).no_flash_attention(switches[1]),
            Layout::Vllm => query.block_tokens(block_tokens as u32).no_prefix_caching(switches[0]),
            _ => query.block_tokens(block_tokens as u32),
        }
    }
}

prop_compose! {
    /// It may be one that the engine refuses.
    fn for_engine(bits: u32)(
        query in load(bits),
        engine in select(&[Engine::Vllm, Engine::Sglang][..]),
        k_type in select(&[ElementType::F16, ElementType::Fp8][..]),
        block_tokens in select(&[0, 0, 0, 64][..]),
        gpu_name in select(&["", "H100", "B200"][..]),
        [no_prefix_caching, multimodal] in any::<[bool; 2]>(),
        shares_tokens in prop::bool::weighted(0.25),
        draft in option::weighted(0.25, select(Draft::ALL)),
    ) -> KvQuery<'static> {
        let mut query = query.engine(engine).k_type(k_type).block_tokens(block_tokens).gpu_name(gpu_name);
        query.context_parallel = if shares_tokens { query.tensor_parallel } else { 1 };
        (query.inventory.multimodal, query.draft) = (multimodal, draft);
        query.no_prefix_caching(no_prefix_caching)
    }
}
