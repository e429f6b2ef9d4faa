"""Layer runs, which the model reader gives and a budget takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from . import _convert as _c
from ._native import ffi, lib

__all__ = ["LayerRun"]


RUN_STRIDE = ffi.sizeof("mb_layer_run")


@dataclass(frozen=True, kw_only=True)
class LayerRun:
    """Consecutive layers that are alike. `kind` is full, window, chunk, latent, state or none."""

    kind: str = "full"
    layers: int
    kv_heads: int = 0
    k_head_size: int = 0
    v_head_size: int = 0
    window_tokens: int = 0
    latent_size: int = 0
    rope_size: int = 0
    indexer_size: int = 0
    state_heads: int = 0
    conv_kernel: int = 0
    conv_type: str = "f16"
    state_type: str = "f16"
    full_in_llama_cpp: bool = False
    extra_bytes_per_token: int = 0
    extra_bytes_per_sequence: int = 0


def to_array(runs: Iterable[LayerRun]) -> Any:
    listed = [dict(vars(run)) for run in runs]
    array = ffi.new("mb_layer_run[]", len(listed))
    for run, struct in zip(listed, array, strict=True):
        struct.flags = _c.flags("RUN", full_in_llama_cpp=run.pop("full_in_llama_cpp"))
        _c.fill(struct, run)
    return array


def from_struct(run: Any) -> LayerRun:
    return _c.answer(LayerRun, run, "RUN", full_in_llama_cpp=bool(run.flags & lib.MB_RUN_FULL_IN_LLAMA_CPP))
