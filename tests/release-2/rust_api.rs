//! A Rust program written against release 2. It names every public item that release added. Never edit it.

use std::fmt::{Debug, Display};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use membudget::{
    Cost, Device, Draft, ElementType, Engine, EngineFlags, Error, ErrorKind, FillInfo, FillQuery, FillStop,
    FractionOf, GpuDevice, GpuLimit, GpuQuery, GpuSource, HostInfo, HostQuery, HostWatch, Inventory, KvQuery,
    LayerKind, LayerRun, LayerWeights, Layout, Limit, ModelInfo, ModelOptions, Warning, kv_budget,
};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn pinned(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release-2").join(name)
}

/// Each value keeps its number, and prints as its name and is parsed from it.
macro_rules! values {
    ($type:ident: $($value:ident $code:literal $name:literal),+) => {$(
        let parsed: Result<$type, Error> = $name.parse();
        assert_eq!((parsed, $type::$value as u64), (Ok($type::$value), $code));
        assert!($type::$value.to_string() == $name && $type::$value.name() == $name);
        assert!($type::ALL.contains(&$type::$value));
    )+};
}

#[test]
fn named_values() {
    values!(ErrorKind: InvalidArgument 1 "invalid_argument", NoDevice 2 "no_device", Ambiguous 3 "ambiguous",
        Unreadable 4 "unreadable", Unsupported 5 "unsupported", Internal 6 "internal", NoMemory 7 "no_memory");
    values!(GpuSource: Cuda 1 "cuda", Nvml 2 "nvml", Amdgpu 3 "amdgpu", Host 4 "host", Dxgi 5 "dxgi",
        Intel 6 "intel");
    values!(GpuLimit: Driver 1 "driver", Dmem 2 "dmem", Mps 3 "mps", WddmBudget 4 "wddm_budget", Commit 5 "commit",
        Host 6 "host", Cgroup 7 "cgroup");
    values!(FillStop: Complete 1 "complete", Limit 2 "limit", NoProgress 3 "no_progress", PagedOut 4 "paged_out",
        LockLimit 5 "lock_limit", Backing 6 "backing", Callback 7 "callback");
    values!(Limit: Host 1 "host", Cgroup 2 "cgroup", CgroupHigh 3 "cgroup_high", CgroupMemsw 4 "cgroup_memsw",
        Caller 5 "caller", Slurm 6 "slurm", Numa 7 "numa", Commit 8 "commit", RlimitAs 9 "rlimit_as",
        RlimitData 10 "rlimit_data", Job 11 "job", JobProcess 12 "job_process");
    values!(ElementType: F16 0 "f16", Bf16 1 "bf16", F32 2 "f32", Fp8 3 "fp8", Nvfp4 4 "nvfp4", Q8_0 5 "q8_0",
        Q5_1 6 "q5_1", Q5_0 7 "q5_0", Q4_1 8 "q4_1", Q4_0 9 "q4_0", Iq4Nl 10 "iq4_nl");
    values!(Engine: LlamaServer 1 "llama-server", Vllm 2 "vllm", Sglang 3 "sglang");
    values!(LayerKind: Full 0 "full", Window 1 "window", Chunk 2 "chunk", Latent 3 "latent", State 4 "state",
        None 5 "none", Indexed 6 "indexed", Compressed 7 "compressed", Cross 8 "cross");
    values!(Cost: Weights 0x1 "weights", Activations 0x2 "activations", Runtime 0x4 "runtime", Graphs 0x8 "graphs",
        Other 0x10 "other");
    values!(FractionOf: Free 0 "free", Total 1 "total", Remainder 2 "remainder");
    values!(Layout: Plain 0 "plain", LlamaCpp 1 "llama.cpp", Vllm 2 "vllm");
    values!(Draft: Mtp 1 "mtp", Model 2 "model");
    values!(Warning: CgroupNotFound 0x1 "cgroup_not_found", LimitMayBeHidden 0x2 "limit_may_be_hidden",
        ParentUsageHidden 0x4 "parent_usage_hidden", SlurmLimitAssumed 0x8 "slurm_limit_assumed",
        CacheUnknown 0x10 "cache_unknown", FillUnproved 0x20 "fill_unproved", NoContext 0x100 "no_context",
        OtherProcessesUncounted 0x200 "other_processes_uncounted", CudaFailed 0x400 "cuda_failed",
        NvmlFailed 0x800 "nvml_failed", UnifiedInferred 0x1000 "unified_inferred", AmdApu 0x2000 "amd_apu",
        MpsLimitUnknown 0x4000 "mps_limit_unknown", WddmBudgetUnknown 0x8000 "wddm_budget_unknown",
        FractionCapped 0x10000 "fraction_capped", ActivationsUncounted 0x20000 "activations_uncounted",
        ActivationsEstimated 0x40000 "activations_estimated", MtpUncounted 0x80000 "mtp_uncounted",
        UnlistedFamily 0x100000 "unlisted_family", WeightsUnknown 0x200000 "weights_unknown",
        OneImageAssumed 0x400000 "one_image_assumed", ProjectorUncounted 0x1000000 "projector_uncounted",
        HostMemoryUnknown 0x2000000 "host_memory_unknown", CardAssumed 0x4000000 "card_assumed",
        BeyondTrainedContext 0x8000000 "beyond_trained_context",
        EngineApproximated 0x10000000 "engine_approximated", HostMemoryShort 0x20000000 "host_memory_short",
        EngineDefaultsUnsafe 0x40000000 "engine_defaults_unsafe", GraphsUncounted 0x80000000 "graphs_uncounted",
        NcclUncounted 0x800000 "nccl_uncounted");
    assert_eq!("torch.bfloat16".parse(), Ok(ElementType::Bf16));
    assert_eq!(ElementType::from_ggml(8_u32), Ok(ElementType::Q8_0));
    for device in [Device::Current, Device::Ordinal(1), Device::Id("GPU-a1".into())] {
        assert_eq!(device.to_string().parse(), Ok(device));
    }
}

/// Each is a public field, and has a setter of the same name.
macro_rules! setters {
    ($type:ty; $($field:ident: $value:ty),+) => {$(
        let _: fn($type, $value) -> $type = <$type>::$field;
        let _ = |mut built: $type, value: $value| {
            built.$field = value.into();
            built
        };
    )+};
}

#[test]
fn setters_and_traits() {
    setters!(GpuQuery; device: Device, init_cuda: bool, read_both: bool);
    setters!(FillQuery; reserve_bytes: u64, limit_bytes: u64, lock: bool);
    setters!(HostQuery; ranks: u32, reserve_bytes: u64, limit_bytes: u64);
    setters!(LayerRun; kind: LayerKind, layers: u32, kv_heads: u32, k_head_size: u32, v_head_size: u32,
        window_tokens: u32, latent_size: u32, rope_size: u32, indexer_size: u32, state_heads: u32, conv_kernel: u32,
        conv_type: ElementType, state_type: ElementType, full_in_llama_cpp: bool, extra_bytes_per_token: u64,
        extra_bytes_per_sequence: u64, state_width: u32, state_size: u32, state_groups: u32, compress_tokens: u32,
        image_tokens: u32, caches: u32, full_in_vllm: bool, full_in_sglang: bool, shares_indexer: bool,
        unlisted_family: bool);
    setters!(KvQuery<'static>; free_bytes: u64, total_bytes: u64, weights_bytes: u64, activations_bytes: u64,
        runtime_bytes: u64, graphs_estimate_bytes: u64, graphs_measured_bytes: u64, other_bytes: u64,
        resident: &'static [Cost], kv_held_bytes: u64, reserve_bytes: u64, fraction_ppm: u32,
        fraction_of: FractionOf, runs: &'static [LayerRun], layout: Layout, k_type: ElementType,
        v_type: ElementType, sequence_tokens: u64, sequences: u64, tensor_parallel: u32, layer_begin: u32,
        layer_end: u32, block_tokens: u32, batch_tokens: u32, full_window: bool, kv_unified: bool,
        no_flash_attention: bool, no_prefix_caching: bool, engine: Engine, gpu_name: &'static str, on_cpu: bool,
        commit_limited: bool, integrated_gpu: bool, inventory: Inventory, layer_weights: &'static [LayerWeights],
        speculative_tokens: u32, draft: Draft, draft_runs: &'static [LayerRun], draft_inventory: Inventory,
        context_parallel: u32, host_free_bytes: u64, prompt_cache_bytes: u64, context_checkpoints: u32);
    setters!(Inventory; embedding_bytes: u64, output_bytes: u64, tied_output_bytes: u64, layer_bytes: u64,
        expert_bytes: u64, kv_projection_bytes: u64, unsplit_bytes: u64, prediction_bytes: u64,
        projector_bytes: u64, other_bytes: u64, context_tokens: u64, hidden_size: u32, vocabulary_size: u32,
        heads: u32, head_size: u32, ffn_size: u32, experts: u32, experts_used: u32, expert_size: u32,
        layer_embedding_size: u32, prediction_layers: u32, multimodal: bool, no_flash_attention: bool,
        kv_type: ElementType);
    setters!(LayerWeights; layer_bytes: u64, expert_bytes: u64, kv_projection_bytes: u64, unsplit_bytes: u64);
    setters!(ModelOptions; header_only: bool, look_up: bool);

    fn query<T: Clone + Debug + Default + Send + Sync>() {}
    fn answer<T: Clone + Debug + Eq + Send + Sync>() {}
    fn name<T: Copy + Debug + Display + Eq + FromStr + std::hash::Hash>() {}
    fn handle<T: Debug + Send>() {}
    let _ = (query::<FillQuery>, query::<ModelOptions>, query::<Inventory>, query::<LayerWeights>);
    let _ = (answer::<FillInfo>, answer::<GpuDevice>, answer::<EngineFlags>, answer::<Inventory>);
    let _ = (name::<Engine>, name::<Draft>, name::<FillStop>, name::<GpuLimit>, handle::<HostWatch>);
    assert_eq!(KvQuery::default().kv_type(ElementType::Fp8).v_type, ElementType::Fp8);
}

#[test]
fn watch() {
    let mut watch = HostWatch::open(&HostQuery::default().root(pinned("capture"))).unwrap();
    let host: HostInfo = watch.read().unwrap();
    assert_eq!((host.limited_by, host.huge_page_headroom_bytes), (Limit::Cgroup, Some(16 * MIB)));
    assert!(host.bounds.iter().all(|bound| bound.mapped_by_others_bytes <= bound.reclaimable_bytes));
}

#[test]
#[cfg(any(target_os = "linux", windows))]
fn fill() {
    let (mut pool, mut last) = (vec![7_u32; 1000], 0_u64);
    let fill: FillInfo = membudget::host_fill(&mut pool, &FillQuery::default()).unwrap();
    assert_eq!((fill.filled_bytes, fill.stopped_by), (4000_u64, FillStop::Complete));
    assert!(!fill.warnings.contains(Warning::NoContext));
    let keep = |filled_bytes| {
        last = filled_bytes;
        ControlFlow::Continue(())
    };
    membudget::host_fill_with_progress(&mut pool, &FillQuery::default(), keep).unwrap();
    assert_eq!((last, pool[999]), (4000, 7));
}

#[test]
fn gpus() {
    let query = GpuQuery::default().root(pinned("capture"));
    let devices: Vec<GpuDevice> = membudget::gpu_list(&query).unwrap();
    let card = devices.into_iter().find(|card| card.pci_address.as_deref() == Some("0000:03:00.0")).unwrap();
    let _: (Option<u32>, Option<String>, Option<String>) = (card.ordinal, card.uuid, card.name);
    let gpu = membudget::gpu_free(&query.device(Device::Id(card.id))).unwrap();
    assert_eq!((gpu.free_bytes, gpu.limited_by), (5 * GIB, GpuLimit::Driver));
    assert_eq!([gpu.vendor_id, card.vendor_id], [0x1002_u32; 2]);
    assert_eq!([gpu.optimistic_bytes, gpu.pinnable_bytes], [None::<u64>; 2]);
}

fn small() -> ModelInfo {
    let options = ModelOptions::default().header_only(true).look_up(false).projector(pinned("projector.gguf"));
    membudget::read_model_with(pinned("model.gguf"), &options).unwrap()
}

#[test]
fn models() {
    let model = small();
    assert_eq!([model.path, model.projector_path], ["model.gguf", "projector.gguf"].map(pinned).map(Some));
    let (inventory, layers): (Inventory, Vec<LayerWeights>) = (model.inventory, model.layer_weights);
    assert_eq!((inventory.embedding_bytes, inventory.projector_bytes, layers[1].layer_bytes), (256, 64, 192));
    let hybrid = membudget::read_config(include_str!("config.json")).unwrap();
    let prediction: Vec<LayerRun> = hybrid.prediction_runs;
    assert_eq!((prediction[0].kind, hybrid.inventory.prediction_layers), (LayerKind::Full, 1));
}

#[test]
fn engines() {
    let (model, draft) = (membudget::read_model(pinned("config.json")).unwrap(), small());
    let query = KvQuery::default().model(&model).free_bytes(20 * GIB).weights_bytes(4 * GIB).sequence_tokens(8192);

    let plan = kv_budget(&query.clone().engine(Engine::Vllm).runtime_bytes(0).reserve_bytes(0)).unwrap();
    let (version, flags): (Option<&'static str>, &EngineFlags) = (plan.engine_version, &plan.engine_flags);
    assert!(version.is_some() && flags.as_str().contains("8192") && flags.to_string() == flags.as_str());
    assert_eq!((plan.kv_bytes, plan.sequence_tokens, plan.sequences), (16 * GIB, Some(8192_u64), Some(1_u64)));
    assert!(plan.concurrency_ppm > Some(1_000_000_u64) && plan.k_type == plan.v_type);

    let plan = kv_budget(&query.clone().engine(Engine::Sglang)).unwrap();
    assert!(plan.state_slots > Some(0_u64) && plan.window_pool_tokens == None::<u64>);

    let query = query.engine(Engine::LlamaServer).draft_model(&draft).host_free_bytes(16 * GIB);
    let plan = kv_budget(&query.prompt_cache_bytes(GIB).context_checkpoints(0)).unwrap();
    assert_eq!([plan.prompt_cache_bytes, plan.context_checkpoints], [Some(GIB), Some(0)]);
    assert!(plan.host_bytes > Some(GIB) && plan.max_prompt_cache_bytes > Some(GIB));
}
