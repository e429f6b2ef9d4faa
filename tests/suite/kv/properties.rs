//! What holds for every budget, on seeded random queries.

use fastrand::Rng;
use membudget::{
    Cost, Draft, ElementType, Engine, FractionOf, KvPlan, KvQuery, LayerKind, LayerRun, Layout, kv_budget,
};

use crate::support::{build, full};

/// Spread over every magnitude up to `bits`.
fn any(rng: &mut Rng, bits: u32) -> u64 {
    rng.u64(..).checked_shr(rng.u32(64 - bits..=64)).unwrap_or(0)
}

fn run(rng: &mut Rng, bits: u32) -> LayerRun {
    let kind = *rng.choice(LayerKind::ALL).unwrap();
    let mut size = |step: u32| (any(rng, bits) as u32 / step).max(1) * step;
    let mut run = match kind {
        LayerKind::None => build!(LayerRun { layers: size(1) }),
        LayerKind::Latent | LayerKind::Compressed => build!(LayerRun {
            layers: size(1),
            latent_size: size(32),
            rope_size: 64,
            indexer_size: size(32) - 32
        }),
        _ => full(size(1), size(4), size(32)),
    };
    run.kind = kind;
    match kind {
        LayerKind::Window | LayerKind::Chunk => run.window_tokens = size(1),
        LayerKind::Compressed => (run.window_tokens, run.compress_tokens) = (size(1), 4),
        LayerKind::Indexed => run.indexer_size = size(32),
        LayerKind::Cross => run.image_tokens = 6404,
        LayerKind::State => (run.state_heads, run.conv_kernel) = (size(4), 4),
        _ => {
            (run.extra_bytes_per_token, run.extra_bytes_per_sequence) =
                (u64::from(size(1) - 1), u64::from(size(1) - 1))
        }
    }
    run
}

fn query<'a>(rng: &mut Rng, runs: &'a [LayerRun], bits: u32) -> KvQuery<'a> {
    let layout = *rng.choice(Layout::ALL).unwrap();
    let free_bytes = any(rng, bits) | any(rng, bits);
    build!(KvQuery {
        speculative_tokens: if rng.bool() { 0 } else { any(rng, bits / 2 - 18) as u32 },
        free_bytes: free_bytes,
        total_bytes: free_bytes.saturating_mul(4).saturating_add(9),
        weights_bytes: any(rng, bits - 8),
        activations_bytes: any(rng, bits - 16),
        runtime_bytes: any(rng, 20),
        graphs_estimate_bytes: any(rng, 20),
        graphs_measured_bytes: rng.bool().then(|| any(rng, 20)),
        other_bytes: any(rng, 20),
        resident: &Cost::ALL[rng.usize(..=5)..],
        kv_held_bytes: any(rng, 30),
        reserve_bytes: any(rng, 20),
        fraction_ppm: rng.u32(..=1_000_000),
        fraction_of: *rng.choice(FractionOf::ALL).unwrap(),
        runs: runs,
        layout: layout,
        k_type: *rng.choice(ElementType::ALL).unwrap(),
        sequence_tokens: any(rng, bits / 3).max(1),
        sequences: any(rng, bits / 8).max(1),
        tensor_parallel: 1 << rng.u32(..3),
        block_tokens: if layout == Layout::LlamaCpp { 0 } else { any(rng, 6) as u32 },
        batch_tokens: any(rng, 14) as u32,
        full_window: rng.u8(..4) == 0,
        kv_unified: layout == Layout::LlamaCpp && rng.bool(),
        no_flash_attention: layout == Layout::LlamaCpp && rng.bool(),
        no_prefix_caching: layout == Layout::Vllm && rng.bool(),
    })
}

/// The same question for an engine, with a draft at times. It may be one that the engine refuses.
fn for_engine<'a>(rng: &mut Rng, query: &KvQuery<'a>) -> KvQuery<'a> {
    let mut query = query.clone();
    (query.engine, query.layout) = (rng.choice([Engine::Vllm, Engine::Sglang]), Layout::Plain);
    (query.kv_unified, query.no_flash_attention, query.no_prefix_caching) = (false, false, rng.bool());
    query.k_type = rng.choice([ElementType::F16, ElementType::Fp8]).unwrap();
    query.block_tokens = query.block_tokens / 32 * 64;
    query.gpu_name = rng.choice(["", "H100", "B200"]).unwrap();
    query.context_parallel = if rng.u8(..4) == 0 { query.tensor_parallel } else { 1 };
    query.model.multimodal = rng.bool();
    if rng.u8(..4) == 0 {
        (query.draft, query.draft_runs) = (rng.choice(Draft::ALL).copied(), &query.runs[..1]);
    }
    query
}

/// Checks `property` on ordinary and on extreme queries, where a layout's only error is overflow.
fn for_all(property: impl Fn(&KvQuery, &KvPlan)) {
    let (mut fitting, mut short) = (0, 0);
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let (run_bits, bits) = if seed % 3 == 0 { (32, 64) } else { (8, 44) };
        let runs: Vec<_> = (0..rng.usize(1..5)).map(|_| run(&mut rng, run_bits)).collect();
        let query = query(&mut rng, &runs, bits);
        let query = if seed % 4 == 3 { for_engine(&mut rng, &query) } else { query };
        match kv_budget(&query) {
            Err(_) if query.engine.is_some() => (),
            Ok(plan) => {
                property(&query, &plan);
                *if plan.fits { &mut fitting } else { &mut short } += 1;
            }
            Err(error) => {
                assert!(bits == 64 && error.to_string().contains("overflows"), "{error}: {query:?}")
            }
        }
    }
    assert!(fitting > 300 && short > 300, "{fitting} fit and {short} do not");
}

#[test]
fn the_ledger_sums_exactly() {
    for_all(|query, p| {
        let sum = |parts: &[u64]| parts.iter().map(|bytes| u128::from(*bytes)).sum::<u128>();
        let costs = sum(&[
            p.weights_bytes,
            p.activations_bytes,
            p.runtime_bytes,
            p.graphs_bytes,
            p.other_bytes,
            p.reserve_bytes,
        ]);
        assert_eq!(
            costs + sum(&[p.kv_bytes, p.unused_bytes]),
            sum(&[p.start_bytes, p.overdraft_bytes]),
            "{query:?}"
        );
        let wanted = costs + u128::from(p.needed_bytes.unwrap());
        assert_eq!(
            u128::from(p.shortfall_bytes),
            wanted.saturating_sub(p.allowance_bytes.into()),
            "{query:?}"
        );
    });
}

#[test]
fn each_maximum_fits_and_one_more_does_not() {
    for_all(|query, plan| {
        let fits = |tokens, sequences| {
            let mut query = query.clone();
            (query.sequence_tokens, query.sequences) = (tokens, sequences);
            kv_budget(&query).is_ok_and(|plan| plan.fits)
        };
        let is_edge = |most: u64, fits: &dyn Fn(u64) -> bool| {
            (most == 0 || fits(most)) && (most == u64::MAX || !fits(most + 1))
        };
        assert!(
            is_edge(plan.max_sequence_tokens.unwrap(), &|tokens| fits(tokens, query.sequences)),
            "{query:?}"
        );
        // SGLang's limit on requests rises for a caller who asks for more.
        let is_at_limit = query.engine == Some(Engine::Sglang) && plan.max_sequences >= Some(48);
        assert!(
            is_at_limit
                || is_edge(plan.max_sequences.unwrap(), &|sequences| fits(query.sequence_tokens, sequences)),
            "{query:?}"
        );
    });
}

#[test]
fn more_memory_never_gives_less() {
    for_all(|query, plan| {
        let mut richer = query.clone();
        richer.free_bytes += query.free_bytes.min(u64::MAX / 2 - query.free_bytes / 2) / 2 + 1;
        let more = kv_budget(&richer).unwrap();
        // A further slot for a state takes its memory from the tokens.
        if more.state_slots > plan.state_slots {
            return assert!(more.max_sequences >= plan.max_sequences, "{query:?}");
        }
        let figures =
            |p: &KvPlan| [Some(p.kv_bytes), p.max_sequence_tokens, p.max_sequences, p.blocks, p.tokens];
        assert!(figures(&more).iter().zip(figures(plan)).all(|(more, less)| *more >= less), "{query:?}");
    });
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_budget_allocates_nothing_even_when_it_fails() {
    for_all(|query, _| {
        let mut wrong = query.clone();
        wrong.tensor_parallel = 1009;
        let (_, heap) = crate::support::heap::measure(|| (kv_budget(query), kv_budget(&wrong)));
        assert_eq!(heap.allocations, 0);
    });
}
