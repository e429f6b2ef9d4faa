"""KV-cache budgets."""

from collections.abc import Iterable
from dataclasses import dataclass

from . import _convert as _c
from ._error import Error
from ._layer import RUN_STRIDE, LayerRun, to_array
from ._native import lib

__all__ = ["KvPlan", "kv_budget"]


@dataclass(frozen=True, kw_only=True)
class KvPlan:
    """`kv_bytes` is what is left for the cache. An unbounded maximum is 2**64 - 1."""

    kv_bytes: int
    start_bytes: int
    allowance_bytes: int
    weights_bytes: int
    activations_bytes: int
    runtime_bytes: int
    graphs_bytes: int
    other_bytes: int
    reserve_bytes: int
    unused_bytes: int
    overdraft_bytes: int
    shortfall_bytes: int
    fits: bool
    bytes_per_token: int | None
    needed_bytes: int | None
    max_sequence_tokens: int | None
    max_sequences: int | None
    blocks: int | None
    block_tokens: int | None
    tokens: int | None
    warnings: tuple[str, ...]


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
    resident: Iterable[str] = (),
    kv_held_bytes: int = 0,
    reserve_bytes: int = 0,
    fraction: float = 1.0,
    fraction_of: str = "free",
    runs: Iterable[LayerRun] = (),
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
    array = to_array(runs)
    values |= {
        "flags": _c.flags("KV", **switches),
        "graphs_measured_bytes": graphs_measured_bytes or 0,
        "resident": sum({_c.code("COST", "resident", cost) for cost in resident}),
        "fraction_ppm": round(fraction * 1_000_000),
        "runs": array,
        "run_count": len(array),
        "run_stride": RUN_STRIDE,
    }
    return _c.answer(KvPlan, _c.call(lib.mb_kv_budget, "mb_kv_query", _c.sized("mb_kv_plan"), **values), "KV")
