"""The installed Python package, beside two GPU doubles. test_release.py runs this in a new environment."""

import dataclasses
import inspect
import os
import pickle
from pathlib import Path

import membudget
import pytest
from membudget._native import ffi

RELEASE_1 = Path(os.environ["ROOT"], "tests/release-1")
MIB, GIB = 1 << 20, 1 << 30
LLAMA = membudget.LayerRun(layers=32, kv_heads=8, k_head_size=128, v_head_size=128)


def c_fields(struct):
    return {name for name, _ in ffi.typeof(struct).fields} - {"struct_size", "known", "flags", "padding"}


@pytest.mark.parametrize(
    ("kind", "struct", "differing"),
    [
        (membudget.HostInfo, "mb_host_info", set()),
        (membudget.GpuInfo, "mb_gpu_info", set()),
        (membudget.KvPlan, "mb_kv_plan", set()),
        (membudget.LayerRun, "mb_layer_run", {"full_in_llama_cpp"}),
        (membudget.ModelInfo, "mb_model_info", {"runs", "run_count"}),
    ],
)
def test_answers_have_the_headers_fields(kind, struct, differing):
    assert {field.name for field in dataclasses.fields(kind)} ^ c_fields(struct) == differing


def test_kv_budget_takes_the_headers_fields():
    missing = c_fields("mb_kv_query") - set(inspect.signature(membudget.kv_budget).parameters)
    assert missing == {"fraction_ppm", "run_count", "run_stride"}


def test_the_host_is_read_live_and_from_a_capture():
    assert membudget.host_headroom().headroom_bytes > 0
    host = membudget.host_headroom(root=RELEASE_1 / "capture", ranks=2)
    assert (host.limited_by, host.cgroup_limit_bytes, host.warnings) == ("cgroup", 256 * MIB, ())
    assert host.share_bytes == host.headroom_bytes // 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        host.share_bytes = 0


def test_gpus_are_chosen_by_ordinal_or_id():
    gpu = membudget.gpu_free(0)
    assert (gpu.free_bytes, gpu.source, gpu.warnings) == (21286 * MIB, "nvml", ("no_context",))
    assert (gpu.cuda_free_bytes, gpu.unified, gpu.pci_address) == (None, False, "0000:01:00.0")
    assert membudget.gpu_free(device="GPU-b2", init_cuda=True).free_bytes == 100 * MIB
    assert membudget.gpu_count() == 2


def test_graphs_are_counted_once():
    sizes = {"free": 164.08, "weights": 58.44, "activations": 4.88, "graphs_estimate": 57.45, "graphs_measured": 63.99}
    plan = membudget.kv_budget(reserve_bytes=150 * MIB, **{f"{key}_bytes": int(sizes[key] * GIB) for key in sizes})
    assert (round(plan.kv_bytes / GIB, 2), plan.needed_bytes) == (36.62, None) and plan.fits is True


def test_a_fraction_and_resident_costs_are_passed_on():
    costs = {"weights_bytes": 16 * GIB, "resident": ["weights"], "fraction": 0.75, "fraction_of": "total"}
    plan = membudget.kv_budget(free_bytes=8 * GIB, total_bytes=24 * GIB, runs=[LLAMA], layout="vllm", **costs)
    assert (plan.kv_bytes, plan.blocks) == (2 * GIB, 1024)


def test_a_model_is_read_and_budgeted():
    model = membudget.read_model(RELEASE_1 / "config.json")
    assert (model.family, model.weights_bytes, model.warnings) == ("gemma3_text", None, ("weights_unknown",))
    assert [(run.kind, run.layers) for run in model.runs] == [("window", 5), ("full", 1)]
    query = {"free_bytes": MIB, "runs": model.runs, "sequence_tokens": 8192, "layout": "llama.cpp"}
    assert membudget.kv_budget(**query).shortfall_bytes == 12 * MIB
    assert membudget.kv_budget(**query, full_window=True, kv_unified=True).needed_bytes == 48 * MIB


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (membudget.gpu_free, "ambiguous", "2 GPUs are visible"),
        (lambda: membudget.gpu_free(2), "no_device", "no GPU 2"),
        (lambda: membudget.read_model("nowhere"), "unreadable", "nowhere: No such file"),
        (lambda: membudget.read_model("a\0b"), "invalid_argument", "path holds a NUL"),
        (lambda: membudget.host_headroom(ranks=-1), "invalid_argument", "ranks: "),
        (lambda: membudget.kv_budget(free_bytes=8e9), "invalid_argument", "free_bytes: "),
        (lambda: membudget.kv_budget(free_bytes=1, fraction=0), "invalid_argument", "fraction"),
        (lambda: membudget.kv_budget(free_bytes=1, k_type="int3"), "invalid_argument", "k_type: 'int3' is not one of"),
        (lambda: membudget.kv_budget(free_bytes=1, runs=[membudget.LayerRun(layers=1)]), "invalid_argument", "runs[0]"),
    ],
)
def test_a_failure_is_an_error_that_can_cross_processes(call, kind, cause):
    with pytest.raises(membudget.Error) as raised:
        call()
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.kind == kind and cause in str(error)
