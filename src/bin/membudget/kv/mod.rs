//! `membudget kv`.

mod args;
mod budget;

pub use args::KvArgs;
pub use budget::Budget;
use membudget::Error;
use serde_json::Value;

use crate::json::{fields, names};
use crate::output::Output;
use crate::show;

const DOES_NOT_FIT: u8 = 1;

pub fn run(args: &KvArgs, output: &mut Output) -> Result<u8, Error> {
    let budget = Budget::new(args)?;
    output.set(json(&budget), show::kv::kv(output.style, &budget));
    Ok(if budget.plan.fits { 0 } else { DOES_NOT_FIT })
}

fn json(budget: &Budget) -> Value {
    fields!(budget.plan =>
        kv_bytes start_bytes allowance_bytes weights_bytes activations_bytes runtime_bytes graphs_bytes
        other_bytes reserve_bytes unused_bytes overdraft_bytes shortfall_bytes fits bytes_per_token
        needed_bytes max_sequence_tokens max_sequences blocks block_tokens tokens;
        "context_tokens": budget.model.as_ref().and_then(|model| model.context_tokens),
        "probed": budget.memory.probed, "warnings": names(budget.warnings.iter().copied()))
}
