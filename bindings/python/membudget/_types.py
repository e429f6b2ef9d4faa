"""The answers. Fields have the names and meanings of membudget.h; an unknown figure is None."""

from dataclasses import dataclass


class Error(Exception):
    """A call failed. `kind` is the C status's name in lower case, such as "no_device"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[1])


@dataclass(frozen=True, kw_only=True)
class HostInfo:
    """`headroom_bytes` is what this process can allocate, touch and keep resident."""

    headroom_bytes: int
    share_bytes: int
    optimistic_bytes: int
    total_bytes: int
    host_total_bytes: int
    host_available_bytes: int
    cgroup_limit_bytes: int | None
    cgroup_headroom_bytes: int | None
    cgroup_usage_bytes: int | None
    cgroup_reclaimable_bytes: int | None
    limited_by: str
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class GpuInfo:
    """`free_bytes` is what this process can still allocate. If `unified`, that is the host's memory."""

    free_bytes: int
    total_bytes: int
    cuda_free_bytes: int | None
    nvml_free_bytes: int | None
    source: str
    unified: bool
    uuid: str | None
    name: str | None
    pci_address: str | None
    warnings: tuple[str, ...]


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


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model's layers, for `kv_budget`, and what else its files show."""

    family: str
    runs: tuple[LayerRun, ...]
    layers: int
    context_tokens: int | None
    weights_bytes: int | None
    warnings: tuple[str, ...]
