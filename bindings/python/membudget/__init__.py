"""How much memory an inference engine can really take. A thin layer over the C ABI of membudget.h."""

from collections.abc import Iterable as _Iterable

from . import _convert as _c
from ._native import ffi as _ffi
from ._native import lib as _lib
from ._types import Error, GpuInfo, HostInfo, KvPlan, LayerRun, ModelInfo

__all__ = [
    "Error",
    "GpuInfo",
    "HostInfo",
    "KvPlan",
    "LayerRun",
    "ModelInfo",
    "gpu_count",
    "gpu_free",
    "host_headroom",
    "kv_budget",
    "read_model",
]
__version__: str = _ffi.string(_lib.mb_version()).decode()

_RUN_STRIDE = _ffi.sizeof("mb_layer_run")
# The library reads at most so many layers, and a model has no more runs than layers.
_MOST_RUNS = 1024


def host_headroom(
    *, ranks: int = 1, reserve_bytes: int = 0, limit_bytes: int = 0, root: _c.Path | None = None
) -> HostInfo:
    """Reads how much host memory this process can take.

    `share_bytes` divides it, less `reserve_bytes`, among `ranks` processes. `limit_bytes` is a limit
    that the kernel hides. `root` is a capture to read instead of this machine.
    """
    out = _c.sized("mb_host_info")
    values = {"ranks": ranks, "reserve_bytes": reserve_bytes, "limit_bytes": limit_bytes}
    _c.call(_lib.mb_host_headroom, "mb_host_query", out, root=_c.text("root", root), **values)
    return _c.answer(HostInfo, out, "HOST")


def gpu_free(
    device: int | str | None = None, *, init_cuda: bool = False, read_both: bool = False, root: _c.Path | None = None
) -> GpuInfo:
    """Reads how much memory this process can still allocate on a GPU. It never creates a context.

    `device` is a CUDA ordinal, a UUID or a PCI address; by default the current device, or the only one.
    After `init_cuda`, forked children cannot use CUDA. `read_both` asks NVML as well as CUDA on any OS.
    """
    if device is None:
        choice = {}
    elif isinstance(device, str):
        choice = {"select_by": _lib.MB_SELECT_ID, "id": _c.text("device", device)}
    else:
        choice = {"select_by": _lib.MB_SELECT_ORDINAL, "ordinal": device}
    out, flags = _c.sized("mb_gpu_info"), _c.flags("GPU", init_cuda=init_cuda, read_both=read_both)
    _c.call(_lib.mb_gpu_free, "mb_gpu_query", out, flags=flags, root=_c.text("root", root), **choice)
    return _c.answer(GpuInfo, out, "GPU")


def gpu_count(*, init_cuda: bool = False, root: _c.Path | None = None) -> int:
    """Counts the devices that an ordinal can name. A machine with no driver has none."""
    out, flags = _ffi.new("uint32_t *"), _c.flags("GPU", init_cuda=init_cuda)
    _c.call(_lib.mb_gpu_count, "mb_gpu_query", out, flags=flags, root=_c.text("root", root))
    return int(out[0])


def kv_budget(
    *,
    free_bytes: int,
    total_bytes: int = 0,
    weights_bytes: int = 0,
    activations_bytes: int = 0,
    runtime_bytes: int = 0,
    graphs_estimate_bytes: int = 0,
    graphs_measured_bytes: int | None = None,
    other_bytes: int = 0,
    resident: _Iterable[str] = (),
    kv_held_bytes: int = 0,
    reserve_bytes: int = 0,
    fraction: float = 1.0,
    fraction_of: str = "free",
    runs: _Iterable[LayerRun] = (),
    layout: str = "plain",
    k_type: str = "f16",
    v_type: str = "f16",
    sequence_tokens: int = 0,
    sequences: int = 1,
    tensor_parallel: int = 1,
    layer_begin: int = 0,
    layer_end: int = 0,
    block_tokens: int = 0,
    batch_tokens: int = 0,
    full_window: bool = False,
    kv_unified: bool = False,
    no_flash_attention: bool = False,
    no_prefix_caching: bool = False,
) -> KvPlan:
    """Divides a memory reading among a model's costs, and says what fits in the rest, for one rank.

    The keywords are mb_kv_query's fields. `resident` names the costs that `free_bytes` already lacks:
    weights, activations, runtime, graphs, other. A measurement of the graphs replaces their estimate.
    """
    values = dict(locals())
    if not 1e-6 <= values.pop("fraction") <= 1:
        raise Error("invalid_argument", "a fraction is above 0 and at most 1")
    switches = {name: values.pop(name) for name in ("full_window", "no_flash_attention", "no_prefix_caching")}
    switches |= {"unified": values.pop("kv_unified"), "graphs_measured": graphs_measured_bytes is not None}
    listed = [dict(vars(run)) for run in runs]
    array = _ffi.new("mb_layer_run[]", len(listed))
    for run, struct in zip(listed, array, strict=True):
        struct.flags = _c.flags("RUN", full_in_llama_cpp=run.pop("full_in_llama_cpp"))
        _c.fill(struct, run)
    values |= {
        "flags": _c.flags("KV", **switches),
        "graphs_measured_bytes": graphs_measured_bytes or 0,
        "resident": sum({_c.code("COST", "resident", cost) for cost in resident}),
        "fraction_ppm": round(fraction * 1_000_000),
        "runs": array,
        "run_count": len(listed),
        "run_stride": _RUN_STRIDE,
    }
    return _c.answer(KvPlan, _c.call(_lib.mb_kv_budget, "mb_kv_query", _c.sized("mb_kv_plan"), **values), "KV")


def read_model(path: _c.Path) -> ModelInfo:
    """Reads the headers of a config.json, a model folder or a GGUF. A config.json alone shows no weights."""
    out, array = _c.sized("mb_model_info"), _ffi.new("mb_layer_run[]", _MOST_RUNS)
    values = {"runs": array, "run_capacity": _MOST_RUNS, "run_stride": _RUN_STRIDE}
    _c.call(_lib.mb_model_read, "mb_model_query", out, path=_c.text("path", path), **values)
    runs = tuple(
        _c.answer(LayerRun, run, "RUN", full_in_llama_cpp=bool(run.flags & _lib.MB_RUN_FULL_IN_LLAMA_CPP))
        for run in array[0 : out.run_count]
    )
    return _c.answer(ModelInfo, out, "MODEL", runs=runs)
