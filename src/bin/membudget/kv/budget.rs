//! Puts the `kv` command's arguments, models and reading together into a query.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::Path;

use membudget::{Draft, KvPlan, KvQuery, ModelInfo, ModelOptions, Setting, Warning};

use super::args::DraftSource;
use super::memory::Memory;
use super::{KvArgs, Result};

pub struct Budget<'a> {
    pub args: &'a KvArgs,
    pub model: Option<ModelInfo>,
    pub draft_model: Option<ModelInfo>,
    pub memory: Memory,
    given: Vec<Setting>,
    pub plan: KvPlan,
    pub warnings: Vec<Warning>,
}

impl<'a> Budget<'a> {
    pub fn new(args: &'a KvArgs) -> Result<Self> {
        let read = |path: &Path, projector: Option<&Path>| {
            let mut options = ModelOptions::default();
            (options.header_only, options.look_up) = (args.header_only, true);
            options.projector = projector.map(Into::into);
            membudget::read_model_with(path, &options)
        };
        let model =
            args.model.as_deref().map(|path| read(path, args.server.projector.as_deref())).transpose()?;
        let draft_model = match &args.server.draft {
            Some(DraftSource::Model(path)) => Some(read(path, None)?),
            _ => None,
        };
        let memory = Memory::read(&args.memory, args.server.engine)?;
        let (given, plan) = (given(args), KvPlan::default());
        let mut budget = Self { args, model, draft_model, memory, given, plan, warnings: Vec::new() };
        budget.plan = membudget::kv_budget(&budget.query())?;
        budget.warnings = Warning::ALL.iter().copied().filter(|warning| budget.warns_of(*warning)).collect();
        Ok(budget)
    }

    fn warns_of(&self, warning: Warning) -> bool {
        let mut models = self.model.iter().chain(&self.draft_model);
        match warning {
            // The plan knows whether they were given.
            Warning::WeightsUnknown => self.plan.warnings.contains(warning),
            Warning::NoContext if self.args.server.engine.is_some() && self.plan.runtime_bytes != 0 => false,
            _ => {
                self.plan.warnings.contains(warning)
                    || self.memory.warnings.contains(&warning)
                    || models.any(|model| model.warnings.contains(warning))
            }
        }
    }

    pub fn query(&self) -> KvQuery<'_> {
        let mut query = self.model.as_ref().map(ModelInfo::kv_query).unwrap_or_default();
        query.given = &self.given;
        self.set_memory(&mut query);
        self.set_costs(&mut query);
        self.set_cache(&mut query);
        self.set_server(&mut query);
        query
    }

    fn set_memory(&self, query: &mut KvQuery) {
        let args = &self.args.memory;
        query.free_bytes = self.memory.free_bytes;
        query.total_bytes = args.total.unwrap_or(self.memory.total_bytes);
        query.host_free_bytes = self.memory.host_free_bytes;
        query.on_cpu = self.memory.on_cpu;
        query.unified_memory = self.memory.is_unified;
        query.reserve_bytes = args.reserve.unwrap_or(0);
        query.fraction_ppm = args.fraction.unwrap_or(0);
        query.fraction_of = args.fraction_of.unwrap_or_default();
    }

    fn set_costs<'q>(&'q self, query: &mut KvQuery<'q>) {
        let args = &self.args.costs;
        query.weights_bytes = args.weights.unwrap_or(0);
        query.activations_bytes = args.activations.unwrap_or(0);
        query.runtime_bytes = args.runtime.unwrap_or(0);
        query.graphs_estimate_bytes = args.graphs_estimate.unwrap_or(0);
        // The library knows a 0 that is meant only as a measurement.
        query.graphs_measured_bytes =
            args.graphs_measured.or(args.graphs_estimate.filter(|bytes| *bytes == 0));
        query.other_bytes = args.other.unwrap_or(0);
        query.resident = &args.resident;
        query.kv_held_bytes = args.kv_held.unwrap_or(0);
    }

    fn set_cache(&self, query: &mut KvQuery) {
        let args = &self.args.cache;
        query.layout = args.layout;
        query.k_type = args.k_type.or(args.kv_type).unwrap_or_default();
        query.v_type = args.v_type.or(args.kv_type).unwrap_or_default();
        query.sequence_tokens = args.sequence_tokens.map_or(0, NonZeroU64::get);
        query.sequences = args.sequences.map_or(0, NonZeroU64::get);
        query.tensor_parallel = args.tensor_parallel.get();
        query.context_parallel = args.context_parallel.get();
        (query.layer_begin, query.layer_end) = args.layers.unwrap_or_default();
        query.block_tokens = args.block_tokens.map_or(0, NonZeroU32::get);
        query.batch_tokens = args.batch_tokens.map_or(0, NonZeroU32::get);
        query.full_window = args.full_window;
        query.kv_unified = args.kv_unified;
        query.no_flash_attention = args.no_flash_attention;
        query.no_prefix_caching = args.no_prefix_caching;
    }

    fn set_server<'q>(&'q self, query: &mut KvQuery<'q>) {
        let args = &self.args.server;
        query.engine = args.engine;
        query.gpu_name = args.gpu_name.as_ref().unwrap_or(&self.memory.gpu_name);
        query.speculative_tokens = args.speculative_tokens.unwrap_or(0);
        query.prompt_cache_bytes = args.cache_ram.unwrap_or(0);
        query.checkpoints = args.checkpoints.unwrap_or(0);
        if let Some(draft) = &self.draft_model {
            (query.draft, query.draft_runs, query.draft_model) =
                (Some(Draft::Model), &draft.runs, draft.inventory);
        } else if let (Some(DraftSource::Mtp), Some(model)) = (&args.draft, &self.model) {
            (query.draft, query.draft_runs) = (Some(Draft::Mtp), &model.prediction_runs);
        }
    }
}

/// What was typed wins over an engine's default, even a 0.
fn given(args: &KvArgs) -> Vec<Setting> {
    let settings = [
        (Setting::Weights, args.costs.weights.is_some()),
        (Setting::Activations, args.costs.activations.is_some()),
        (Setting::Runtime, args.costs.runtime.is_some()),
        (Setting::Reserve, args.memory.reserve.is_some()),
        (Setting::FractionOf, args.memory.fraction_of.is_some()),
        (Setting::KType, args.cache.k_type.or(args.cache.kv_type).is_some()),
        (Setting::VType, args.cache.v_type.or(args.cache.kv_type).is_some()),
        (Setting::SpeculativeTokens, args.server.speculative_tokens.is_some()),
        (Setting::PromptCache, args.server.cache_ram.is_some()),
        (Setting::Checkpoints, args.server.checkpoints.is_some()),
    ];
    settings.into_iter().filter_map(|(setting, is_given)| is_given.then_some(setting)).collect()
}
