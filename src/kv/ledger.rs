//! The ledger: one slot for each cost, so that none can be counted twice.

use super::query::{Cost, FractionOf, KvQuery, WHOLE_PPM};
use super::{KvPlan, narrow};
use crate::error::{Error, Result, first_fault};
use crate::warning::{Warning, Warnings};

/// Costs that an engine adds for its load. They are still to come, so they are never resident.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    pub activations_bytes: u128,
    pub runtime_bytes: u128,
    pub other_bytes: u128,
}

pub(super) fn balance(query: &KvQuery, growth: Growth) -> Result<KvPlan> {
    if query.fraction_of == FractionOf::Total && query.total_bytes == 0 {
        return Err(Error::invalid("a fraction of the total needs total_bytes"));
    }
    let graphs_bytes = query.graphs_measured_bytes.unwrap_or(query.graphs_estimate_bytes);
    // A cost is often measured as a difference, which wraps when it comes out negative.
    let negative = |bytes: u64| i64::try_from(bytes).is_err();
    first_fault([
        (negative(query.weights_bytes), "weights_bytes is negative, or overflows"),
        (negative(query.activations_bytes), "activations_bytes is negative, or overflows"),
        (negative(query.runtime_bytes), "runtime_bytes is negative, or overflows"),
        (negative(graphs_bytes), "the graphs' size is negative, or overflows"),
        (negative(query.other_bytes), "other_bytes is negative, or overflows"),
    ])?;
    let slots = [
        (Cost::Weights, query.weights_bytes),
        (Cost::Activations, query.activations_bytes),
        (Cost::Runtime, query.runtime_bytes),
        (Cost::Graphs, graphs_bytes),
        (Cost::Other, query.other_bytes),
    ];
    let activations_bytes = sum([query.activations_bytes, narrow(growth.activations_bytes)?])?;
    let runtime_bytes = sum([query.runtime_bytes, narrow(growth.runtime_bytes)?])?;
    let other_bytes = sum([query.other_bytes, narrow(growth.other_bytes)?])?;
    let costs = sum([query.weights_bytes, activations_bytes, runtime_bytes, graphs_bytes, other_bytes])?;
    let spent = sum([costs, query.reserve_bytes])?;
    let resident = slots.iter().filter(|(cost, _)| query.resident.contains(cost)).map(|(_, bytes)| *bytes);
    let start = sum(resident.chain([query.free_bytes, query.kv_held_bytes]))?;

    let ppm = if query.fraction_ppm == 0 { WHOLE_PPM } else { query.fraction_ppm };
    let part = |bytes: u64| (u128::from(bytes) * u128::from(ppm) / u128::from(WHOLE_PPM)) as u64;
    let asked = match query.fraction_of {
        FractionOf::Free => part(start),
        FractionOf::Total => part(query.total_bytes),
        FractionOf::Remainder => costs + part(start.saturating_sub(costs)),
    };
    // Costs above the start must show as an overdraft, so the remainder is capped too.
    let allowance = asked.min(start);
    let overdraft = spent.saturating_sub(allowance);
    Ok(KvPlan {
        kv_bytes: allowance.saturating_sub(spent),
        start_bytes: start,
        allowance_bytes: allowance,
        weights_bytes: query.weights_bytes,
        activations_bytes,
        runtime_bytes,
        graphs_bytes,
        other_bytes,
        reserve_bytes: query.reserve_bytes,
        unused_bytes: start - allowance,
        overdraft_bytes: overdraft,
        shortfall_bytes: overdraft,
        k_type: query.k_type,
        v_type: query.v_type,
        warnings: Warnings::default()
            .with(Warning::FractionCapped, query.fraction_of == FractionOf::Total && asked > start),
        ..KvPlan::default()
    })
}

fn sum(parts: impl IntoIterator<Item = u64>) -> Result<u64> {
    parts
        .into_iter()
        .try_fold(0, u64::checked_add)
        .ok_or_else(|| Error::invalid("the ledger's sum overflows 64 bits"))
}
