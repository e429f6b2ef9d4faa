//! KV-cache budgets: pure arithmetic, with no I/O and no heap.

#![forbid(unsafe_code)]

mod cache;
mod check;
mod element;
mod engine;
mod fit;
mod layer;
mod ledger;
mod lists;
mod llama_cpp;
mod plain;
mod plan;
mod query;
mod storage;
mod vllm;
mod weights;

use crate::error::{Error, Result};
use crate::warning::{Warning, Warnings};
use cache::Shapes;
pub use element::ElementType;
pub use engine::Engine;
use fit::{Length, Server};
pub use layer::{LayerKind, LayerRun};
pub(crate) use lists::{List, Lists};
pub use plan::{EngineFlags, KvPlan};
pub(crate) use query::Setting;
pub use query::{Cost, Draft, FractionOf, KvQuery, Layout};
pub(crate) use weights::Rank;
pub use weights::{Inventory, LayerWeights};

/// Divides a memory reading among a model's costs, and says what fits in the rest. It is pure, and uses no heap.
///
/// "Does not fit" is an answer with a shortfall, and each cost that could not be counted is a warning.
///
/// ```
/// use membudget::{KvQuery, LayerRun, Warning, kv_budget};
///
/// let llama = [LayerRun::default().layers(32).kv_heads(8).k_head_size(128).v_head_size(128)];
/// let query = KvQuery::default().runs(&llama).free_bytes(24 << 30).weights_bytes(16 << 30);
/// let plan = kv_budget(&query.sequence_tokens(8192).sequences(10))?;
/// assert_eq!((plan.fits, plan.shortfall_bytes, plan.max_sequences), (false, 2 << 30, Some(8)));
/// assert!(plan.warnings.contains(Warning::ActivationsUncounted));
/// # Ok::<(), membudget::Error>(())
/// ```
pub fn kv_budget(query: &KvQuery) -> Result<KvPlan> {
    let lists = Lists {
        runs: List::Slice(query.runs),
        draft_runs: List::Slice(query.draft_runs),
        layer_weights: List::Slice(query.layer_weights),
    };
    budget(query, lists)
}

/// Takes the arrays apart from the query, so that C's need no copy.
pub(crate) fn budget(query: &KvQuery, lists: Lists) -> Result<KvPlan> {
    query.check(lists)?;
    if !lists.runs.is_empty() {
        lists.check()?;
        lists.stage(query)?;
    }
    let mut plan = match query.engine {
        Some(engine) => engine.plan(query, lists)?,
        None => plan_layout(query, lists)?,
    };
    plan.fits = plan.shortfall_bytes == 0;
    plan.warnings.0 |= omissions(query, lists, &plan).0;
    Ok(plan)
}

/// A layout alone adds no cost. The weights are as stored, with any prediction layers.
fn plan_layout(query: &KvQuery, lists: Lists) -> Result<KvPlan> {
    query.check_layout()?;
    let query = &KvQuery { weights_bytes: lists.weights_bytes(query, true)?, ..query.clone() };
    if lists.runs.is_empty() {
        return ledger::balance(query, ledger::Growth::default());
    }
    match query.layout {
        Layout::Plain => {
            let shapes = lists.shapes(query, &storage::Usual)?;
            plan_cache(query, &shapes, &plain::Plain::new(query, &shapes), Length::Open)
        }
        Layout::LlamaCpp => {
            let shapes = lists.shapes(query, &llama_cpp::Cells::new(query, lists.all_runs())?)?;
            plan_cache(query, &shapes, &llama_cpp::LlamaCpp::new(query, &shapes), Length::Open)
        }
        Layout::Vllm => vllm::plan(query, lists, &vllm::Rules::of_layout(query), Length::Open),
    }
}

fn plan_cache(query: &KvQuery, shapes: &Shapes, server: &impl Server, length: Length) -> Result<KvPlan> {
    let mut plan = fit::plan(query, server, length)?;
    plan.bytes_per_token = Some(narrow(shapes.bytes_per_token())?);
    plan.warnings.0 |= shapes.warnings.0;
    Ok(plan)
}

/// Names each cost that the plan has not counted, and a length that the model was not trained for.
fn omissions(query: &KvQuery, lists: Lists, plan: &KvPlan) -> Warnings {
    let draft_is_unknown =
        query.draft == Some(Draft::Model) && query.draft_inventory.weights_bytes().is_none();
    let weights_are_unknown = query.inventory.weights_bytes().is_none() || draft_is_unknown;
    // SGLang keeps its activations in what its fraction leaves, and judges for itself whether that is enough.
    let has_activations = plan.activations_bytes != 0 || query.engine == Some(Engine::Sglang);
    // An engine leaves the prediction layers alone until it is told to speculate.
    let may_predict =
        query.inventory.prediction_layers != 0 && (query.engine.is_none() || query.speculative_tokens != 0);
    // Some checkpoints leave out the prediction layers' tensors, or keep them in a side file.
    let lacks_prediction_weights = query.draft == Some(Draft::Mtp)
        && query.inventory.prediction_bytes == 0
        && !weights_are_unknown
        && !query.states(Setting::Weights, Cost::Weights);
    let trained_tokens = query.inventory.context_tokens;
    Warnings::default()
        .with(Warning::WeightsUnknown, weights_are_unknown && !query.states(Setting::Weights, Cost::Weights))
        .with(
            Warning::ActivationsUncounted,
            !has_activations && !query.states(Setting::Activations, Cost::Activations),
        )
        .with(Warning::MtpUncounted, (may_predict && query.draft.is_none()) || lacks_prediction_weights)
        .with(Warning::BeyondTrainedContext, trained_tokens != 0 && query.sequence_tokens > trained_tokens)
        .with(Warning::UnlistedFamily, lists.any(|run| run.unlisted_family))
}

fn narrow(value: u128) -> Result<u64> {
    value.try_into().map_err(|_| Error::invalid("the cache's size overflows 64 bits"))
}
