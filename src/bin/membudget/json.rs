//! Answers as JSON. The keys are the C field names.

use membudget::{GpuInfo, HostInfo, Warning};
use serde_json::{Value, json};

use crate::budget::Budget;

/// An object of `$answer`'s fields under their own names, and more.
macro_rules! fields {
    ($answer:expr => $($field:ident)*; $($more:tt)*) => {
        json!({ $(stringify!($field): $answer.$field,)* $($more)* })
    };
}

pub fn machine(info: &HostInfo, list: &[(u32, GpuInfo)]) -> Value {
    json!({ "host": host(info), "gpus": gpus(list) })
}

pub fn host(host: &HostInfo) -> Value {
    fields!(host =>
        headroom_bytes share_bytes optimistic_bytes total_bytes host_total_bytes host_available_bytes
        cgroup_limit_bytes cgroup_headroom_bytes cgroup_usage_bytes cgroup_reclaimable_bytes;
        "limited_by": host.limited_by.name(), "warnings": names(host.warnings.iter()))
}

pub fn gpus(list: &[(u32, GpuInfo)]) -> Value {
    list.iter().map(|(_, info)| gpu(info)).collect()
}

pub fn gpu(gpu: &GpuInfo) -> Value {
    fields!(gpu =>
        free_bytes total_bytes cuda_free_bytes nvml_free_bytes unified uuid name pci_address;
        "source": gpu.source.name(), "warnings": names(gpu.warnings.iter()))
}

pub fn kv(budget: &Budget) -> Value {
    fields!(budget.plan =>
        kv_bytes start_bytes allowance_bytes weights_bytes activations_bytes runtime_bytes graphs_bytes
        other_bytes reserve_bytes unused_bytes overdraft_bytes shortfall_bytes fits bytes_per_token
        needed_bytes max_sequence_tokens max_sequences blocks block_tokens tokens;
        "context_tokens": budget.model.as_ref().and_then(|model| model.context_tokens),
        "probed": budget.memory.probed, "warnings": names(budget.warnings.iter().copied()))
}

fn names(warnings: impl Iterator<Item = Warning>) -> Value {
    warnings.map(Warning::name).collect()
}
