//! llama.cpp's server, with every layer on one GPU or all of them on the CPU.

mod context;
mod flags;
mod graph;
mod prompts;
mod refusals;
mod server;
mod settings;

use crate::error::Result;
use crate::kv::fit::{Length, largest};
use crate::kv::lists::Runs;
use crate::kv::llama_cpp::Streams;
use crate::kv::{KvPlan, KvQuery, Setting, narrow, plan_cache};
use crate::warning::Warning;
use context::Context;
use prompts::Allowed;
use server::LlamaServer;

pub(super) const VERSION: &str = "b9222";

pub(super) fn plan(asked: &KvQuery, runs: Runs, draft_runs: Runs) -> Result<KvPlan> {
    // One flag serves both contexts, so a model without flash attention turns it off for the other too.
    let lacks_flash_attention =
        asked.inventory.no_flash_attention || asked.draft_inventory.no_flash_attention;
    let asked = &asked.clone().no_flash_attention(asked.no_flash_attention || lacks_flash_attention);
    let model = Context::of_model(asked, runs)?;
    let draft = Context::of_draft(asked, draft_runs)?;
    refusals::check(asked, &model, draft.as_ref())?;
    let server = LlamaServer::new(asked, &model, draft.as_ref());

    let mut plan = fit_device_and_host(&server, &model)?;
    let tokens = plan.sequence_tokens.unwrap_or(1);
    let streams = settings::streams(asked, tokens, asked.sequences.max(1))?;
    plan.sequences = Some(narrow(streams.sequences)?);
    plan.tokens = Some(narrow(streams.cells * streams.count)?);
    plan.bytes_per_token = Some(narrow(server.sum(|context| context.shapes.bytes_per_token()))?);

    let allowed = divide_host(asked, &server, streams, &mut plan)?;
    flags::write(asked, tokens, streams, allowed, &mut plan.engine_flags)?;

    let estimates = !asked.gives(Setting::Activations);
    plan.warnings = plan
        .warnings
        .with(Warning::ActivationsEstimated, estimates)
        .with(Warning::ActivationsUncounted, estimates && server.any(|context| !context.widths.are_known()))
        .with(Warning::ProjectorUncounted, asked.inventory.projector_bytes != 0);
    Ok(plan)
}

/// The device's plan, with lengths and maxima that the host beside it can hold too.
fn fit_device_and_host(server: &LlamaServer, model: &Context) -> Result<KvPlan> {
    let mut query = server.ledger_query()?;
    let mut plan = plan_cache(&query, &model.shapes, server, Length::Longest)?;
    let longest = largest(|tokens| server.host_holds(tokens, query.sequences.max(1)));
    if query.sequence_tokens == 0 && plan.sequence_tokens > Some(longest) {
        query.sequence_tokens = longest.max(1);
        plan = plan_cache(&query, &model.shapes, server, Length::Longest)?;
    }
    let most = largest(|sequences| server.host_holds(plan.sequence_tokens.unwrap_or(1), sequences));
    plan.max_sequence_tokens = plan.max_sequence_tokens.min(Some(longest));
    plan.max_sequences = plan.max_sequences.min(Some(most));
    Ok(plan)
}

/// Gives what the host can spare to the checkpoints and the prompt cache.
fn divide_host(
    query: &KvQuery,
    server: &LlamaServer,
    streams: Streams,
    plan: &mut KvPlan,
) -> Result<Allowed> {
    let prompts = server.prompts(streams);
    let given_bytes = prompts.given_bytes();
    let cache_bytes = plan.needed_bytes.unwrap_or(0);
    let (fixed_bytes, room_bytes) = if settings::shares_host(query) {
        // The ledger has already paid for what the caller gave.
        let costs = [plan.weights_bytes, plan.activations_bytes, plan.runtime_bytes, plan.graphs_bytes];
        let spent = costs.into_iter().chain([plan.other_bytes, cache_bytes]).map(u128::from).sum::<u128>();
        let left = u128::from(plan.kv_bytes.saturating_sub(cache_bytes));
        (spent - given_bytes, Some((left + given_bytes).saturating_sub(plan.shortfall_bytes.into())))
    } else {
        let fixed_bytes = server.host_bytes(streams);
        let free_bytes = Some(u128::from(query.host_free_bytes)).filter(|bytes| *bytes != 0);
        let missing_bytes = free_bytes.map_or(0, |free| (fixed_bytes + given_bytes).saturating_sub(free));
        plan.shortfall_bytes = narrow(u128::from(plan.shortfall_bytes) + missing_bytes)?;
        plan.warnings = plan.warnings.with(Warning::HostMemoryShort, missing_bytes != 0);
        (fixed_bytes, free_bytes.map(|free| free.saturating_sub(fixed_bytes)))
    };

    let allowed = room_bytes.map_or(prompts.wanted, |room| prompts.within(room));
    if settings::shares_host(query) {
        let granted_bytes = narrow(prompts.bytes(allowed) - given_bytes)?;
        plan.other_bytes += granted_bytes;
        plan.kv_bytes -= granted_bytes;
    }
    plan.host_bytes = Some(narrow(fixed_bytes + prompts.bytes(allowed))?);
    plan.context_checkpoints = Some(allowed.checkpoints);
    plan.prompt_cache_bytes = Some(allowed.cache_bytes());
    plan.max_prompt_cache_bytes = room_bytes.map(|room| prompts.largest_cache(allowed, room).cache_bytes());
    plan.warnings = plan
        .warnings
        .with(Warning::HostMemoryUnknown, room_bytes.is_none())
        .with(Warning::EngineDefaultsUnsafe, allowed != prompts.wanted && plan.shortfall_bytes == 0);
    Ok(allowed)
}
