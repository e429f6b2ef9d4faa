"""A Python program written against release 2. It names every public item that release added. Never edit it.

It runs beside two GPU doubles, with 21,286 and 100 MiB free.
"""

import dataclasses
import json
import pickle
from pathlib import Path

import membudget
import pytest
from membudget import Error, FillInfo, GpuDevice, HostWatch, Inventory, LayerRun, LayerWeights

PINNED = Path(__file__).parent
MIB, GIB = 1 << 20, 1 << 30


def assert_holds(answer, **expected):
    assert {name: getattr(answer, name) for name in expected} == expected
    assert pickle.loads(pickle.dumps(answer)) == answer and dataclasses.is_dataclass(answer)


def test_names():
    functions = {"gpu_list", "host_fill", "type_from_ggml"}
    assert set(membudget.__all__) >= functions | {"FillInfo", "GpuDevice", "HostWatch", "Inventory", "LayerWeights"}
    assert membudget.type_from_ggml(8) == "q8_0"


def test_watch():
    with HostWatch(ranks=2, reserve_bytes=MIB, limit_bytes=0, root=PINNED / "capture") as watch:
        assert_holds(watch.read(), limited_by="cgroup", huge_page_headroom_bytes=16 * MIB)
    watch.close()
    with pytest.raises(Error):
        watch.read()


def test_fill():
    pool, seen = bytearray(b"x" * 5000), []
    fill = membudget.host_fill(pool, reserve_bytes=MIB, limit_bytes=0, lock=False, progress=seen.append)
    assert fill == FillInfo(filled_bytes=5000, stopped_by="complete", warnings=fill.warnings)
    assert (seen[-1], pool) == (5000, b"x" * 5000)


def test_gpus():
    devices = membudget.gpu_list(init_cuda=False, root=PINNED / "capture")
    address = "0000:04:00.0"
    assert devices[0].ordinal == 0
    assert GpuDevice(id=address, ordinal=None, vendor_id=0x8086, uuid=None, name=None, pci_address=address) in devices
    gpu = membudget.gpu_free(address, root=PINNED / "capture")
    assert_holds(gpu, free_bytes=2 * GIB, source="intel", limited_by="dmem", vendor_id=0x8086)
    assert_holds(gpu, optimistic_bytes=None, pinnable_bytes=None)


def test_models():
    path, projector = PINNED / "model.gguf", PINNED / "projector.gguf"
    model = membudget.read_model(path, header_only=True, look_up=False, projector=projector)
    assert_holds(model, path=str(path), projector_path=str(projector), prediction_runs=())
    layer = LayerWeights(layer_bytes=192, expert_bytes=0, kv_projection_bytes=64, unsplit_bytes=32)
    assert model.layer_weights == (layer, layer)
    sizes = {"embedding_bytes": 256, "output_bytes": 128, "tied_output_bytes": 0, "layer_bytes": 384}
    sizes |= {"expert_bytes": 0, "kv_projection_bytes": 128, "unsplit_bytes": 64, "prediction_bytes": 0}
    sizes |= {"projector_bytes": 64, "other_bytes": 0, "context_tokens": 8192, "hidden_size": 4096}
    sizes |= {"vocabulary_size": 32_000, "heads": 32, "head_size": 128, "ffn_size": 14_336, "experts": 0}
    sizes |= {"experts_used": 0, "expert_size": 0, "layer_embedding_size": 0, "prediction_layers": 0}
    assert model.inventory == Inventory(**sizes, multimodal=True, no_flash_attention=False, kv_type=None)

    parts = {"runs": model.runs, "inventory": model.inventory, "layer_weights": model.layer_weights}
    assert membudget.kv_budget(free_bytes=GIB, layer_end=1, **parts).weights_bytes == 512


def test_layer_runs():
    run = LayerRun(kind="state", layers=1, state_width=64, state_size=16, state_groups=1, conv_kernel=4, caches=2)
    assert_holds(run, compress_tokens=0, image_tokens=0, shares_indexer=False, unlisted_family=False)
    assert_holds(run, full_in_vllm=False, full_in_sglang=False)
    assert membudget.kv_budget(free_bytes=GIB, runs=[run], sequence_tokens=1).needed_bytes == 5248


def test_engines():
    model = membudget.read_model(json.loads((PINNED / "config.json").read_text()))
    draft = membudget.read_model(PINNED / "model.gguf")
    asked = {"model": model, "free_bytes": "20G", "weights_bytes": 4 * GIB, "sequence_tokens": "8k"}

    plan = membudget.kv_budget(**asked, engine="vllm", gpu_name="H100", runtime_bytes=0, reserve_bytes=0, draft="mtp")
    assert_holds(plan, kv_bytes=16 * GIB, sequence_tokens=8192, sequences=1, k_type="f16", v_type="f16")
    assert plan.concurrency_ppm > 1_000_000 and plan.engine_version and "8192" in plan.engine_flags

    plan = membudget.kv_budget(**asked, engine="sglang", fraction="80%", kv_type="fp8_e4m3", context_parallel=1)
    assert plan.state_slots > 0 and plan.window_pool_tokens is None and plan.v_type == "fp8"

    asked |= {"engine": "llama-server", "prompt_cache_bytes": "1G", "context_checkpoints": 0, "speculative_tokens": 4}
    in_parts = {"draft": "model", "draft_runs": draft.runs, "draft_inventory": draft.inventory}
    for place in [{"host_free_bytes": "16G"}, {"integrated_gpu": True}, {"on_cpu": True, "commit_limited": True}]:
        plan = membudget.kv_budget(**asked, **place, draft_model=draft)
        assert_holds(plan, prompt_cache_bytes=GIB, context_checkpoints=0)
        assert plan.host_bytes > GIB and plan.max_prompt_cache_bytes > GIB
        assert plan == membudget.kv_budget(**asked, **place, **in_parts)
