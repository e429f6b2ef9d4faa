//! A budget: the ledger, the verdict and a grid of what fits.

use membudget::{KvPlan, ModelInfo};

use super::{Part, Style};
use crate::kv::Budget;
use crate::units::{count, size};

const GRID_SEQUENCES: [u64; 4] = [1, 4, 16, 64];

pub fn kv(style: Style, budget: &Budget) -> String {
    let plan = &budget.plan;
    let (kv, start) = (style.bold(&size(plan.kv_bytes)), size(plan.start_bytes));
    let mut parts = vec![format!(
        "{}  {kv} of {start} in {}\n{}",
        style.bold("KV cache"),
        budget.memory.name,
        ledger(style, plan)
    )];
    if let Some(model) = &budget.model {
        parts.push(cache(budget, model) + &verdict(style, budget));
        parts.push(grid(budget, model));
    } else if !plan.fits {
        parts.push(verdict(style, budget));
    }
    parts.extend((!budget.warnings.is_empty()).then(|| style.warnings(budget.warnings.iter().copied())));
    parts.join("\n")
}

fn ledger(style: Style, plan: &KvPlan) -> String {
    let lines = [
        (Part::Used, "weights", plan.weights_bytes),
        (Part::Used, "activations", plan.activations_bytes),
        (Part::Used, "runtime", plan.runtime_bytes),
        (Part::Used, "graphs", plan.graphs_bytes),
        (Part::Used, "other", plan.other_bytes),
        (Part::Reclaimable, "reserve", plan.reserve_bytes),
        (Part::Free, "KV cache", plan.kv_bytes),
        (Part::Unused, "unused", plan.unused_bytes),
    ];
    let mut text = style.bar(&lines.map(|(part, _, bytes)| (part, bytes)));
    for (part, name, bytes) in
        lines.into_iter().filter(|(part, _, bytes)| *bytes > 0 || matches!(part, Part::Free))
    {
        text += &format!("   {} {name:<12}{:>12}\n", style.cells(part, 1), size(bytes));
    }
    if plan.overdraft_bytes > 0 {
        text += &format!("     {:<12}{:>12}\n", "overdraft", format!("-{}", size(plan.overdraft_bytes)));
    }
    text
}

fn cache(budget: &Budget, model: &ModelInfo) -> String {
    let plan = &budget.plan;
    let trained = model
        .context_tokens
        .map(|tokens| format!(", trained to {} tokens", count(tokens)))
        .unwrap_or_default();
    let per_token = size(plan.bytes_per_token.unwrap_or(0));
    let mut text = format!("  {}, {} layers{trained}: {per_token} a token.\n", model.family, model.layers);
    if let (Some(blocks), Some(block_tokens @ 2..)) = (plan.blocks, plan.block_tokens) {
        let tokens =
            plan.tokens.map(|tokens| format!(", which hold {} tokens", count(tokens))).unwrap_or_default();
        text += &format!("  The pool has {} blocks of {}{tokens}.\n", count(blocks), count(block_tokens));
    }
    text
}

fn verdict(style: Style, budget: &Budget) -> String {
    let (plan, sequences) = (&budget.plan, count(budget.args.sequences.get()));
    let asked = budget.args.sequence_tokens.map(|tokens| count(tokens.get()));
    let need = asked
        .as_ref()
        .zip(plan.needed_bytes)
        .map(|(tokens, bytes)| format!("{sequences} x {tokens} tokens need {}", size(bytes)));
    let mut text = match (plan.fits, need) {
        (true, None) => String::new(),
        (true, Some(need)) => format!("  {} {need}.\n", style.paint(32, "Fits:")),
        (false, need) => {
            let need = need.unwrap_or("the costs and the reserve exceed the allowance".into());
            format!("  {} {need}, {} short.\n", style.paint(31, "Does not fit:"), size(plan.shortfall_bytes))
        }
    };
    if plan.max_sequence_tokens == Some(0) && plan.max_sequences.unwrap_or(0) == 0 {
        text += &format!("  No length fits {sequences} at once.\n");
    } else if let Some(longest) = plan.max_sequence_tokens {
        let most =
            plan.max_sequences.zip(asked).map(|(most, tokens)| format!(", or {} x {tokens}", count(most)));
        text += &format!(
            "  The most that fits is {sequences} x {} tokens{}.\n",
            count(longest),
            most.unwrap_or_default()
        );
    }
    text
}

fn grid(budget: &Budget, model: &ModelInfo) -> String {
    let longest = model.context_tokens.unwrap_or(131_072).max(1);
    let mut lengths: Vec<_> =
        [2048, 8192, 32_768, 131_072].into_iter().filter(|length| *length < longest).collect();
    lengths.push(longest);
    let row = |label: &str, cells: [String; 4]| {
        format!("  {label:>18}{}\n", cells.map(|cell| format!("{cell:>13}")).concat())
    };
    let mut text = row("tokens x sequences", GRID_SEQUENCES.map(count));
    for tokens in lengths {
        let cell = |sequences| {
            let mut query = budget.query();
            (query.sequence_tokens, query.sequences) = (tokens, sequences);
            let needed =
                membudget::kv_budget(&query).ok().filter(|plan| plan.fits).and_then(|plan| plan.needed_bytes);
            needed.map_or("-".into(), size)
        };
        text += &row(&count(tokens), GRID_SEQUENCES.map(cell));
    }
    text + "  Each cell is what that cache needs; - does not fit.\n"
}
