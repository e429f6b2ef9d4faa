//! What holds for every budget.

use std::cell::Cell;

use membudget::{Engine, KvPlan, KvQuery, kv_budget};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::queries::cases;

/// Checks `property` on ordinary and on extreme queries, where a layout's only error is overflow.
/// `PROPTEST_RNG_SEED` draws other queries.
fn for_all(property: impl Fn(&KvQuery, &KvPlan)) {
    let mut config = Config { cases: 3000, failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    let (fitting, short) = (Cell::new(0), Cell::new(0));
    let result = TestRunner::new(config).run(&cases(), |case| {
        let query = case.query();
        match kv_budget(&query) {
            Ok(plan) => {
                property(&query, &plan);
                let count = if plan.fits { &fitting } else { &short };
                count.set(count.get() + 1);
            }
            Err(_) if query.engine.is_some() => (),
            Err(error) => assert!(case.is_extreme && error.to_string().contains("overflows"), "{error}"),
        }
        Ok(())
    });
    result.unwrap();
    assert!(fitting.get() > 300 && short.get() > 300, "{fitting:?} fit and {short:?} do not");
}

#[test]
fn the_ledger_sums_exactly() {
    for_all(|_, p| {
        let sum = |parts: &[u64]| parts.iter().map(|bytes| u128::from(*bytes)).sum::<u128>();
        let costs = sum(&[
            p.weights_bytes,
            p.activations_bytes,
            p.runtime_bytes,
            p.graphs_bytes,
            p.other_bytes,
            p.reserve_bytes,
        ]);
        assert_eq!(costs + sum(&[p.kv_bytes, p.unused_bytes]), sum(&[p.start_bytes, p.overdraft_bytes]));
        let wanted = costs + u128::from(p.needed_bytes.unwrap());
        assert_eq!(u128::from(p.shortfall_bytes), wanted.saturating_sub(p.allowance_bytes.into()));
    });
}

#[test]
fn each_maximum_fits_and_one_more_does_not() {
    for_all(|query, plan| {
        let fits = |tokens, sequences| {
            kv_budget(&query.clone().sequence_tokens(tokens).sequences(sequences)).is_ok_and(|plan| plan.fits)
        };
        let is_edge = |most: u64, fits: &dyn Fn(u64) -> bool| {
            (most == 0 || fits(most)) && (most == u64::MAX || !fits(most + 1))
        };
        assert!(is_edge(plan.max_sequence_tokens.unwrap(), &|tokens| fits(tokens, query.sequences)));
        // SGLang's limit on requests rises for a caller who asks for more.
        let is_at_limit = query.engine == Some(Engine::Sglang) && plan.max_sequences >= Some(48);
        assert!(
            is_at_limit
                || is_edge(plan.max_sequences.unwrap(), &|sequences| fits(query.sequence_tokens, sequences))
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
            return assert!(more.max_sequences >= plan.max_sequences);
        }
        let figures =
            |p: &KvPlan| [Some(p.kv_bytes), p.max_sequence_tokens, p.max_sequences, p.blocks, p.tokens];
        assert!(figures(&more).iter().zip(figures(plan)).all(|(more, less)| *more >= less));
    });
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_budget_allocates_nothing_even_when_it_fails() {
    for_all(|query, _| {
        let wrong = query.clone().tensor_parallel(1009);
        let (_, heap) = crate::support::heap::measure(|| (kv_budget(query), kv_budget(&wrong)));
        assert_eq!(heap.allocations, 0);
    });
}
