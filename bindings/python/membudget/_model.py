"""Model files."""

from dataclasses import dataclass

from . import _convert as _c
from ._layer import RUN_STRIDE, LayerRun, from_struct
from ._native import ffi, lib

__all__ = ["ModelInfo", "read_model"]


# The library reads at most so many layers, and a model has no more runs than layers.
MOST_RUNS = 1024


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model's layers, for `kv_budget`, and what else its files show."""

    family: str
    runs: tuple[LayerRun, ...]
    layers: int
    context_tokens: int | None
    weights_bytes: int | None
    warnings: tuple[str, ...]


def read_model(path: _c.Path) -> ModelInfo:
    """Reads the headers of a config.json, a model folder or a GGUF. A config.json alone shows no weights."""
    out, array = _c.sized("mb_model_info"), ffi.new("mb_layer_run[]", MOST_RUNS)
    values = {"runs": array, "run_capacity": MOST_RUNS, "run_stride": RUN_STRIDE}
    _c.call(lib.mb_model_read, "mb_model_query", out, path=_c.text("path", path), **values)
    runs = tuple(map(from_struct, array[0 : out.run_count]))
    return _c.answer(ModelInfo, out, "MODEL", runs=runs)
