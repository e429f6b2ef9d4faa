//! A Rust program written against release 1. It names every public item of that release. Never edit it.

use std::path::{Path, PathBuf};

use membudget::{
    Bound, Cost, Device, ElementType, Error, ErrorKind, FractionOf, GpuInfo, GpuQuery, GpuSource, HostInfo,
    HostQuery, KvPlan, KvQuery, LayerKind, LayerRun, Layout, Limit, ModelInfo, Warning, Warnings,
};

const MIB: u64 = 1 << 20;

fn pinned(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release-1").join(name)
}

/// Each value keeps its name and its number, and stays in `ALL`.
macro_rules! values {
    ($type:ident: $($value:ident $code:literal $name:literal),+) => {$(
        let all: &'static [$type] = $type::ALL;
        let name: &'static str = $type::$value.name();
        assert_eq!((name, $type::$value as u32), ($name, $code));
        assert!(all.contains(&$type::$value));
    )+};
}

#[test]
#[rustfmt::skip]
fn named_values() {
    values!(ErrorKind: InvalidArgument 1 "invalid_argument", NoDevice 2 "no_device", Ambiguous 3 "ambiguous",
        Unreadable 4 "unreadable", Unsupported 5 "unsupported", Internal 6 "internal");
    values!(Warning: CgroupNotFound 0x1 "cgroup_not_found", LimitMayBeHidden 0x2 "limit_may_be_hidden",
        ParentUsageHidden 0x4 "parent_usage_hidden", SlurmLimitAssumed 0x8 "slurm_limit_assumed",
        CacheUnknown 0x10 "cache_unknown", NoContext 0x100 "no_context",
        OtherProcessesUncounted 0x200 "other_processes_uncounted", CudaFailed 0x400 "cuda_failed",
        NvmlFailed 0x800 "nvml_failed", UnifiedInferred 0x1000 "unified_inferred", AmdApu 0x2000 "amd_apu",
        FractionCapped 0x10000 "fraction_capped", UnlistedFamily 0x100000 "unlisted_family",
        WeightsUnknown 0x200000 "weights_unknown");
    values!(Limit: Host 1 "host", Cgroup 2 "cgroup", CgroupHigh 3 "cgroup_high", CgroupMemsw 4 "cgroup_memsw",
        Caller 5 "caller", Slurm 6 "slurm", Numa 7 "numa", Commit 8 "commit", RlimitAs 9 "rlimit_as",
        RlimitData 10 "rlimit_data", Job 11 "job", JobProcess 12 "job_process");
    values!(GpuSource: Cuda 1 "cuda", Nvml 2 "nvml", Amdgpu 3 "amdgpu", Host 4 "host");
    values!(Cost: Weights 0x1 "weights", Activations 0x2 "activations", Runtime 0x4 "runtime",
        Graphs 0x8 "graphs", Other 0x10 "other");
    values!(FractionOf: Free 0 "free", Total 1 "total", Remainder 2 "remainder");
    values!(Layout: Plain 0 "plain", LlamaCpp 1 "llama.cpp", Vllm 2 "vllm");
    values!(LayerKind: Full 0 "full", Window 1 "window", Chunk 2 "chunk", Latent 3 "latent", State 4 "state",
        None 5 "none");
    values!(ElementType: F16 0 "f16", Bf16 1 "bf16", F32 2 "f32", Fp8 3 "fp8", Nvfp4 4 "nvfp4", Q8_0 5 "q8_0",
        Q5_1 6 "q5_1", Q5_0 7 "q5_0", Q4_1 8 "q4_1", Q4_0 9 "q4_0", Iq4Nl 10 "iq4_nl");
    assert_eq!(
        (FractionOf::Free, Layout::Plain, LayerKind::Full, ElementType::F16, Device::Current),
        Default::default()
    );
}

#[test]
fn traits() {
    use std::fmt::Debug;
    use std::hash::Hash;
    use std::panic::{RefUnwindSafe, UnwindSafe};

    macro_rules! have {
        ([$($bounds:tt)+]: $($type:ty),+) => {{
            fn holds<T: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + $($bounds)+>() {}
            $(holds::<$type>();)+
        }};
    }
    have!([Default]: HostQuery, GpuQuery, KvQuery<'static>);
    have!([Eq]: HostInfo, Bound, GpuInfo, ModelInfo);
    have!([Eq + Default]: KvPlan, Device);
    have!([Eq + Default + Copy]: LayerRun, Warnings);
    have!([Eq + Copy + Hash]: ErrorKind, Warning, Limit, GpuSource, Cost, FractionOf, Layout, LayerKind, ElementType);
    have!([Eq + std::error::Error + 'static]: Error);
    assert!(Warnings::default().is_empty());
}

#[test]
fn host() {
    let mut query = HostQuery::default();
    query.root = Some(pinned("capture"));
    query.ranks = 2_u32;
    query.reserve_bytes = 20 * MIB;
    query.limit_bytes = 0_u64;
    let call: fn(&HostQuery) -> Result<HostInfo, Error> = membudget::host_headroom;
    let host = call(&query).unwrap();
    assert!((120 * MIB..128 * MIB).contains(&host.headroom_bytes));
    assert_eq!(host.share_bytes, (host.headroom_bytes - 20 * MIB) / 2);
    assert!(host.optimistic_bytes >= host.headroom_bytes);
    let totals: [u64; 3] = [host.total_bytes, host.host_total_bytes, host.host_available_bytes];
    assert_eq!(totals, [256 * MIB, 754_970_624, 601_358_336]);
    assert_eq!((host.limited_by, host.warnings.iter().count()), (Limit::Cgroup, 0));

    let bounds: Vec<Bound> = host.bounds;
    let bound = bounds.iter().find(|bound| bound.kind == Limit::Cgroup).unwrap();
    assert_eq!((&bound.cgroup, bound.usage_bytes), (&Some(String::from("/a")), 170_000_384));
    let ours: [u64; 4] =
        [bound.limit_bytes, bound.headroom_bytes, bound.usage_bytes, bound.reclaimable_bytes];
    assert_eq!(
        [
            host.cgroup_limit_bytes,
            host.cgroup_headroom_bytes,
            host.cgroup_usage_bytes,
            host.cgroup_reclaimable_bytes
        ],
        ours.map(Some)
    );
    let withheld: &Vec<(&'static str, u64)> = &bound.withheld;
    assert!(!withheld.is_empty() && bound.optimistic_bytes >= bound.headroom_bytes);
    let unlimited: Vec<String> = host.unlimited_cgroups;
    assert_eq!(unlimited, ["/", "/a/leaf"]);
}

/// An AMD card, since that needs no driver, at an address that no real card has.
#[test]
fn gpu() {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in [
        ("drm/card0/device/uevent", "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:fe:00.0\n"),
        ("drm/card0/device/unique_id", "c0ffee\n"),
        ("drm/card0/device/mem_info_vram_total", "8589934592\n"),
        ("drm/card0/device/mem_info_vram_used", "1073741824\n"),
    ] {
        let path = root.path().join("sys/class").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let mut query = GpuQuery::default();
    query.device = Device::Id(String::from("0000:fe:00.0"));
    query.init_cuda = false;
    query.read_both = false;
    query.root = Some(root.path().to_path_buf());
    let call: fn(&GpuQuery) -> Result<GpuInfo, Error> = membudget::gpu_free;
    let gpu = call(&query).unwrap();
    assert_eq!((gpu.free_bytes, gpu.total_bytes), (7168 * MIB, 8192 * MIB));
    assert_eq!((gpu.source, gpu.unified), (GpuSource::Amdgpu, false));
    assert_eq!([gpu.cuda_free_bytes, gpu.nvml_free_bytes], [None::<u64>; 2]);
    let [uuid, _name, address]: [Option<String>; 3] = [gpu.uuid, gpu.name, gpu.pci_address];
    assert!(uuid.unwrap().ends_with("c0ffee") && address.unwrap() == "0000:fe:00.0");
    assert!(!gpu.warnings.contains(Warning::AmdApu));

    query.device = Device::Ordinal(0_u32);
    let count: fn(&GpuQuery) -> Result<u32, Error> = membudget::gpu_count;
    assert_eq!(count(&query).unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn model() {
    let model: ModelInfo = membudget::read_model(pinned("config.json")).unwrap();
    let (family, runs): (String, Vec<LayerRun>) = (model.family, model.runs);
    assert_eq!((family.as_str(), model.layers), ("gemma3_text", 6_u32));
    assert_eq!([model.context_tokens, model.weights_bytes], [Some(32_768_u64), None]);
    assert_eq!((runs[0].kind, runs[0].layers, runs[0].window_tokens), (LayerKind::Window, 5, 512));
    let advice: &'static str = Warning::WeightsUnknown.advice();
    assert!(model.warnings.contains(Warning::WeightsUnknown) && !advice.is_empty());

    let error = membudget::read_model("no such model").unwrap_err();
    assert!(error.kind() == ErrorKind::Unreadable && error.to_string().contains("no such model"));
}

fn runs() -> [LayerRun; 3] {
    let [mut window, mut latent, mut state] = [LayerRun::default(); 3];
    (window.kind, window.layers, window.window_tokens) = (LayerKind::Window, 2_u32, 512_u32);
    (window.kv_heads, window.k_head_size, window.v_head_size) = (8_u32, 128_u32, 64_u32);
    window.full_in_llama_cpp = true;
    (latent.kind, latent.layers, latent.extra_bytes_per_token) = (LayerKind::Latent, 1, 8_u64);
    (latent.latent_size, latent.rope_size, latent.indexer_size) = (512_u32, 64_u32, 128_u32);
    (state.kind, state.layers, state.extra_bytes_per_sequence) = (LayerKind::State, 1, 16_u64);
    (state.kv_heads, state.k_head_size, state.v_head_size) = (2, 16, 16);
    (state.state_heads, state.conv_kernel) = (4_u32, 4_u32);
    (state.conv_type, state.state_type) = (ElementType::Bf16, ElementType::F32);
    [window, latent, state]
}

#[test]
fn budget() {
    let runs = runs();
    let mut query = KvQuery::default();
    query.free_bytes = 900 * MIB;
    query.total_bytes = 4000 * MIB;
    query.weights_bytes = 1000 * MIB;
    query.activations_bytes = 10 * MIB;
    query.runtime_bytes = 20 * MIB;
    query.graphs_estimate_bytes = 999 * MIB;
    query.graphs_measured_bytes = Some(30 * MIB);
    query.other_bytes = 40 * MIB;
    query.resident = &[Cost::Weights];
    query.kv_held_bytes = 100 * MIB;
    query.reserve_bytes = 50 * MIB;
    (query.fraction_ppm, query.fraction_of) = (400_000_u32, FractionOf::Total);
    query.runs = &runs;
    query.layout = Layout::Plain;
    (query.k_type, query.v_type) = (ElementType::F16, ElementType::Fp8);
    (query.sequence_tokens, query.sequences) = (1000_u64, 2_u64);
    (query.tensor_parallel, query.layer_begin, query.layer_end) = (2_u32, 1_u32, 4_u32);
    (query.block_tokens, query.batch_tokens) = (16_u32, 0_u32);
    query.full_window = true;
    (query.kv_unified, query.no_flash_attention, query.no_prefix_caching) = (false, false, false);

    let call: fn(&KvQuery) -> Result<KvPlan, Error> = membudget::kv_budget;
    let plan = call(&query).unwrap();
    let costs: [u64; 5] =
        [plan.weights_bytes, plan.activations_bytes, plan.runtime_bytes, plan.graphs_bytes, plan.other_bytes];
    assert_eq!(costs, [1000, 10, 20, 30, 40].map(|mib| mib * MIB));
    let ledger: [u64; 5] =
        [plan.start_bytes, plan.allowance_bytes, plan.reserve_bytes, plan.unused_bytes, plan.kv_bytes];
    assert_eq!(ledger, [2000, 1600, 50, 400, 450].map(|mib| mib * MIB));
    assert_eq!((plan.overdraft_bytes, plan.shortfall_bytes, plan.fits), (0_u64, 0_u64, true));
    let cache: [Option<u64>; 4] =
        [plan.bytes_per_token, plan.needed_bytes, plan.max_sequence_tokens, plan.max_sequences];
    assert_eq!(cache, [2572, 5_190_048, 91_728, 181].map(Some));
    assert_eq!([plan.blocks, plan.block_tokens, plan.tokens], [None::<u64>; 3]);
    assert!(!plan.warnings.contains(Warning::FractionCapped));
}

#[test]
#[cfg(target_os = "linux")]
fn capture() {
    let folder = tempfile::tempdir().unwrap();
    let captured: Result<(), Error> = membudget::capture(folder.path());
    captured.unwrap();
    let mut query = HostQuery::default();
    query.root = Some(folder.path().into());
    assert!(membudget::host_headroom(&query).unwrap().headroom_bytes > 0);
}
