"""Host memory."""

from dataclasses import dataclass

from . import _convert as _c
from ._native import lib

__all__ = ["HostInfo", "host_headroom"]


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
    huge_page_headroom_bytes: int | None = None


def host_headroom(
    *, ranks: int = 1, reserve_bytes: int = 0, limit_bytes: int = 0, root: _c.Path | None = None
) -> HostInfo:
    """Reads how much host memory this process can take.

    `share_bytes` divides it, less `reserve_bytes`, among `ranks` processes. `limit_bytes` is a limit
    that the kernel hides. `root` is a capture to read instead of this machine.
    """
    out = _c.sized("mb_host_info")
    values = {"ranks": ranks, "reserve_bytes": reserve_bytes, "limit_bytes": limit_bytes}
    _c.call(lib.mb_host_headroom, "mb_host_query", out, root=_c.text("root", root), **values)
    return _c.answer(HostInfo, out, "HOST")
