"""A Python program written against release 1. It names every public item of that release. Never edit it.

It runs beside two GPU doubles, with 21,286 and 100 MiB free.
"""

import dataclasses
import pickle
from pathlib import Path

import membudget
import pytest
from membudget import Error, GpuInfo, HostInfo, KvPlan, LayerRun, ModelInfo

PINNED = Path(__file__).parents[1] / "release-1"
MIB = 1 << 20


def assert_holds(answer, kind, **expected):
    """`expected` names every field of release 1, so a test's own double can still be made of them."""
    assert type(answer) is kind
    assert {name: getattr(answer, name) for name in expected} == expected
    assert dataclasses.asdict(kind(**expected)).items() >= {k: v for k, v in expected.items() if k != "runs"}.items()
    assert pickle.loads(pickle.dumps(answer)) == answer and isinstance(hash(answer), int)


def test_names():
    functions = {"gpu_count", "gpu_free", "host_headroom", "kv_budget", "read_model"}
    assert set(membudget.__all__) >= functions | {"Error", "GpuInfo", "HostInfo", "KvPlan", "LayerRun", "ModelInfo"}
    assert membudget.__version__.startswith("1.")


def test_host():
    host = membudget.host_headroom(ranks=2, reserve_bytes=20 * MIB, limit_bytes=0, root=PINNED / "capture")
    rooms = {name: getattr(host, name) for name in ("headroom_bytes", "optimistic_bytes", "cgroup_headroom_bytes")}
    assert all(120 * MIB < room < 130 * MIB for room in rooms.values())
    assert 30 * MIB < host.cgroup_reclaimable_bytes < 40 * MIB
    assert_holds(
        host,
        HostInfo,
        **rooms,
        share_bytes=(host.headroom_bytes - 20 * MIB) // 2,
        total_bytes=256 * MIB,
        host_total_bytes=754_970_624,
        host_available_bytes=601_358_336,
        cgroup_limit_bytes=256 * MIB,
        cgroup_usage_bytes=170_000_384,
        cgroup_reclaimable_bytes=host.cgroup_reclaimable_bytes,
        limited_by="cgroup",
        warnings=(),
    )
    assert membudget.host_headroom().headroom_bytes > 0


def test_gpu():
    gpu = membudget.gpu_free(0, init_cuda=False, read_both=True, root=str(PINNED / "capture"))
    assert gpu.uuid.startswith("GPU-a1a1") and gpu.name and gpu.total_bytes > gpu.free_bytes
    assert_holds(
        gpu,
        GpuInfo,
        free_bytes=21_286 * MIB,
        total_bytes=gpu.total_bytes,
        cuda_free_bytes=None,
        nvml_free_bytes=21_286 * MIB,
        source="nvml",
        unified=False,
        uuid=gpu.uuid,
        name=gpu.name,
        pci_address="0000:01:00.0",
        warnings=("no_context",),
    )
    assert membudget.gpu_free(device="GPU-b2").free_bytes == 100 * MIB
    assert membudget.gpu_count(init_cuda=False, root=None) == 2


@pytest.mark.parametrize("form", [Path, str, bytes])
def test_model(form):
    model = membudget.read_model(path=form(PINNED / "config.json"))
    facts = {"family": "gemma3_text", "layers": 6, "context_tokens": 32_768, "weights_bytes": None}
    assert_holds(model, ModelInfo, **facts, runs=model.runs, warnings=("weights_unknown",))
    assert [(run.kind, run.layers, run.window_tokens) for run in model.runs] == [("window", 5, 512), ("full", 1, 0)]
    plan = membudget.kv_budget(free_bytes=MIB, runs=model.runs, layout="llama.cpp", sequence_tokens=8192)
    assert (plan.fits, plan.shortfall_bytes) == (False, 12 * MIB)


def test_budget():
    heads = {"kv_heads": 8, "k_head_size": 128, "v_head_size": 64}
    state = {"kv_heads": 2, "k_head_size": 16, "v_head_size": 16, "state_heads": 4, "conv_kernel": 4}
    runs = [
        LayerRun(kind="window", layers=2, window_tokens=512, full_in_llama_cpp=True, **heads),
        LayerRun(kind="latent", layers=1, latent_size=512, rope_size=64, indexer_size=128, extra_bytes_per_token=8),
        LayerRun(kind="state", layers=1, conv_type="bf16", state_type="f32", extra_bytes_per_sequence=16, **state),
    ]
    costs = {"weights_bytes": 1000, "activations_bytes": 10, "runtime_bytes": 20, "other_bytes": 40}
    costs = {name: mib * MIB for name, mib in (costs | {"reserve_bytes": 50}).items()}
    plan = membudget.kv_budget(
        **costs,
        free_bytes=900 * MIB,
        total_bytes=4000 * MIB,
        graphs_estimate_bytes=999 * MIB,
        graphs_measured_bytes=30 * MIB,
        resident=iter(["weights"]),
        kv_held_bytes=100 * MIB,
        fraction=0.4,
        fraction_of="total",
        runs=iter(runs),
        layout="plain",
        k_type="f16",
        v_type="fp8",
        sequence_tokens=1000,
        sequences=2,
        tensor_parallel=2,
        layer_begin=1,
        layer_end=4,
        block_tokens=16,
        batch_tokens=0,
        full_window=True,
        kv_unified=False,
        no_flash_attention=False,
        no_prefix_caching=False,
    )
    assert plan.fits is True and type(plan.warnings) is tuple
    assert_holds(
        plan,
        KvPlan,
        **costs,
        graphs_bytes=30 * MIB,
        start_bytes=2000 * MIB,
        allowance_bytes=1600 * MIB,
        unused_bytes=400 * MIB,
        kv_bytes=450 * MIB,
        overdraft_bytes=0,
        shortfall_bytes=0,
        fits=True,
        bytes_per_token=2572,
        needed_bytes=5_190_048,
        max_sequence_tokens=91_728,
        max_sequences=181,
        blocks=None,
        block_tokens=None,
        tokens=None,
        warnings=plan.warnings,
    )


@pytest.mark.parametrize(
    ("keyword", "names"),
    [
        ("layout", "plain llama.cpp vllm"),
        ("fraction_of", "free total remainder"),
        ("k_type", "f16 bf16 f32 fp8 nvfp4 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl"),
    ],
)
def test_named_values(keyword, names):
    heads = {"layers": 1, "kv_heads": 1, "k_head_size": 64, "v_head_size": 64}
    runs = [LayerRun(**heads), LayerRun(kind="chunk", window_tokens=8, **heads), LayerRun(kind="none", layers=1)]
    resident = ["weights", "activations", "runtime", "graphs", "other"]
    for name in names.split():
        plan = membudget.kv_budget(free_bytes=MIB, total_bytes=MIB, runs=runs, resident=resident, **{keyword: name})
        assert plan.kv_bytes == MIB


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: membudget.kv_budget(free_bytes=1, fraction=2), "invalid_argument"),
        (lambda: membudget.gpu_free(2), "no_device"),
        (membudget.gpu_free, "ambiguous"),
        (lambda: membudget.read_model("nothing.gguf"), "unreadable"),
    ],
)
def test_errors(call, kind):
    with pytest.raises(Error) as raised:
        call()
    assert raised.value.kind == kind and str(raised.value)
    assert str(Error(kind, "words")) == "words"
