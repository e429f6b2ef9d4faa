//! Puts the `kv` command's arguments, model and reading together into a query.

use std::num::{NonZeroU32, NonZeroU64};

use membudget::{Error, ErrorKind, HostQuery, KvPlan, KvQuery, ModelInfo, Warning, Warnings};

use super::KvArgs;

pub struct Budget<'a> {
    pub args: &'a KvArgs,
    pub model: Option<ModelInfo>,
    pub memory: Memory,
    pub plan: KvPlan,
    pub warnings: Vec<Warning>,
}

pub struct Memory {
    /// `gpu` or `host`; `None` if it was given.
    pub probed: Option<&'static str>,
    pub name: String,
    free_bytes: u64,
    total_bytes: u64,
    warnings: Warnings,
}

impl<'a> Budget<'a> {
    pub fn new(args: &'a KvArgs) -> Result<Self, Error> {
        let model = args.model.as_ref().map(membudget::read_model).transpose()?;
        let mut budget =
            Self { args, model, memory: Memory::read(args)?, plan: KvPlan::default(), warnings: Vec::new() };
        budget.plan = membudget::kv_budget(&budget.query())?;
        let sets = [
            budget.memory.warnings,
            budget.plan.warnings,
            budget.model.as_ref().map(|m| m.warnings).unwrap_or_default(),
        ];
        let applies = |warning: &Warning| match warning {
            Warning::WeightsUnknown => budget.weights_bytes().is_none(),
            _ => sets.iter().any(|set| set.contains(*warning)),
        };
        budget.warnings = Warning::ALL.iter().copied().filter(applies).collect();
        Ok(budget)
    }

    /// How weights divide among ranks and stages is the engine's business.
    fn weights_bytes(&self) -> Option<u64> {
        let whole = |model: &&ModelInfo| {
            self.args.tensor_parallel.get() == 1
                && self.args.layers.is_none_or(|range| range == (0, model.layers))
        };
        self.args.weights.or_else(|| self.model.as_ref().filter(whole)?.weights_bytes)
    }

    pub fn query(&self) -> KvQuery<'_> {
        let args = self.args;
        let mut query = KvQuery::default();
        query.free_bytes = self.memory.free_bytes;
        query.total_bytes = args.total.unwrap_or(self.memory.total_bytes);
        query.weights_bytes = self.weights_bytes().unwrap_or(0);
        query.activations_bytes = args.activations.unwrap_or(0);
        query.runtime_bytes = args.runtime.unwrap_or(0);
        query.graphs_estimate_bytes = args.graphs_estimate.unwrap_or(0);
        query.graphs_measured_bytes = args.graphs_measured;
        query.other_bytes = args.other.unwrap_or(0);
        query.resident = &args.resident;
        query.kv_held_bytes = args.kv_held.unwrap_or(0);
        query.reserve_bytes = args.reserve.unwrap_or(0);
        (query.fraction_ppm, query.fraction_of) = (args.fraction, args.fraction_of);
        query.runs = self.model.as_ref().map_or(&[], |model| &model.runs);
        query.layout = args.layout;
        (query.k_type, query.v_type) =
            (args.k_type.unwrap_or(args.kv_type), args.v_type.unwrap_or(args.kv_type));
        query.sequence_tokens = args.sequence_tokens.map_or(0, NonZeroU64::get);
        query.sequences = args.sequences.get();
        query.tensor_parallel = args.tensor_parallel.get();
        (query.layer_begin, query.layer_end) = args.layers.unwrap_or_default();
        query.block_tokens = args.block_tokens.map_or(0, NonZeroU32::get);
        query.batch_tokens = args.batch_tokens.map_or(0, NonZeroU32::get);
        query.full_window = args.full_window;
        query.kv_unified = args.kv_unified;
        query.no_flash_attention = args.no_flash_attention;
        query.no_prefix_caching = args.no_prefix_caching;
        query
    }
}

impl Memory {
    fn read(args: &KvArgs) -> Result<Self, Error> {
        let memory = |probed, name: &str, free_bytes, total_bytes, warnings| Self {
            probed,
            name: name.into(),
            free_bytes,
            total_bytes,
            warnings,
        };
        if let Some(free_bytes) = args.free {
            return Ok(memory(None, "the memory given", free_bytes, 0, Warnings::default()));
        }
        match membudget::gpu_free(&crate::gpu::query(args.device.as_ref(), None)) {
            Ok(gpu) => {
                let name = format!("the GPU ({})", gpu.name.as_deref().unwrap_or("unnamed"));
                Ok(memory(Some("gpu"), &name, gpu.free_bytes, gpu.total_bytes, gpu.warnings))
            }
            Err(error) if error.kind() == ErrorKind::NoDevice && args.device.is_none() => {
                let host = membudget::host_headroom(&HostQuery::default())?;
                Ok(memory(
                    Some("host"),
                    "the host (no GPU found)",
                    host.headroom_bytes,
                    host.total_bytes,
                    host.warnings,
                ))
            }
            Err(error) => Err(error),
        }
    }
}
