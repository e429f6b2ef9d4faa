//! Whether a budget fits, what it leaves uncounted, and the most that would fit.

use anstyle::AnsiColor;
use membudget::Warning;

use super::Budget;
use crate::draw::paint;
use crate::units::{count, size};

/// The end of a sentence that promises something.
fn caveat(budget: &Budget) -> String {
    let costs = [
        (Warning::WeightsUnknown, "the weights"),
        (Warning::ActivationsUncounted, "the activations"),
        (Warning::GraphsUncounted, "the graphs"),
        (Warning::NcclUncounted, "NCCL's buffers"),
        (Warning::MtpUncounted, "the MTP layers"),
        (Warning::ProjectorUncounted, "an encoder's work"),
        (Warning::NoContext, "a CUDA context"),
    ];
    let is_uncounted = |warning: &Warning| {
        budget.warnings.contains(warning)
            && (*warning != Warning::NoContext || budget.plan.runtime_bytes == 0)
    };
    let names: Vec<_> =
        costs.iter().filter(|(warning, _)| is_uncounted(warning)).map(|(_, name)| *name).collect();
    match names.split_last() {
        None => String::new(),
        Some((last, [])) => format!(", not counting {last}"),
        Some((last, others)) => format!(", not counting {} or {last}", others.join(", ")),
    }
}

/// Nothing, if no length was asked and the costs fit.
pub fn verdict(budget: &Budget) -> String {
    let plan = &budget.plan;
    let load = |(tokens, bytes)| format!("{} need {}", load(budget, tokens), size(bytes));
    let need = plan.sequence_tokens.zip(plan.needed_bytes).map(load);
    let caveat = caveat(budget);
    if !plan.fits {
        let need = need.unwrap_or("the costs and the reserve exceed the allowance".into());
        let place = if plan.warnings.contains(Warning::HostMemoryShort) { " on the host" } else { "" };
        let short = size(plan.shortfall_bytes);
        return format!(
            "  {} {need}, {short} short{place}{caveat}.\n",
            paint(AnsiColor::Red, "Does not fit:")
        );
    }
    let needs_flags = plan.warnings.contains(Warning::EngineDefaultsUnsafe);
    let mut condition = String::from(if needs_flags { ", but only with the printed flags" } else { "" });
    if plan.warnings.contains(Warning::BeyondTrainedContext) {
        condition += "; that length passes the trained context";
    }
    need.map(|need| format!("  {} {need}{caveat}{condition}.\n", paint(AnsiColor::Green, "Fits:")))
        .unwrap_or_default()
}

/// Slots that the caller did not ask for are llama-server's own, which share one pool.
fn load(budget: &Budget, tokens: u64) -> String {
    let sequences = budget.plan.sequences.unwrap_or(1);
    if sequences > 1 && budget.args.cache.sequences.is_none() {
        return format!("{} tokens shared by {sequences} slots", count(tokens));
    }
    format!("{} x {} tokens", count(sequences), count(tokens))
}

pub fn maxima(budget: &Budget) -> String {
    let plan = &budget.plan;
    let Some(longest) = plan.max_sequence_tokens else { return String::new() };
    if longest == 0 && plan.max_sequences.unwrap_or(0) == 0 {
        return format!("  No length fits {} at once.\n", count(plan.sequences.unwrap_or(1)));
    }
    let most = plan.max_sequences.zip(plan.sequence_tokens);
    let most =
        most.map(|(most, tokens)| format!(", or {} x {}", count(most), count(tokens))).unwrap_or_default();
    // With a verdict above it, the caveat has been said.
    let caveat = if plan.sequence_tokens.is_none() { caveat(budget) } else { String::new() };
    let mut text = format!("  The most that fits is {}{most}{caveat}.\n", load(budget, longest));
    let trained = budget.model.as_ref().and_then(|model| model.context_tokens);
    if let Some(trained) = trained.filter(|trained| longest > *trained) {
        text += &format!("  That longest length passes the trained context of {} tokens.\n", count(trained));
    }
    text
}
