"""Described cards."""

from typing import NamedTuple


class Card(NamedTuple):
    """Rates are for each microsecond, and times are in microseconds."""

    vendor: str = "nvidia"  # Its entry in the table of default settings.
    units: int = 60
    group_limit: int = 256
    local_bytes: int = 48 * 1024  # For one work-group.
    # What the work-groups that are resident on one unit share.
    unit_registers: int = 65536
    unit_local_bytes: int = 100 * 1024
    unit_items: int = 1536
    unit_groups: int = 16
    # 60 units of 64 lanes at 2 GHz make 15.4 TFLOP/s.
    clock: float = 2000
    warps_per_clock: int = 2
    busy_warps: int = 8  # With fewer on a unit, results are not ready when they are needed.
    float64_slower: int = 64
    memory_bytes: float = 500e3
    cache_bytes: float = 1500e3
    latency: float = 0.3
    launch: float = 5


CARD = Card()
# Only CARD is priced. The others give their limits and settings to inspect_kernels.py.
CARDS = {
    "nvidia": CARD,
    "amd": Card("amd", local_bytes=65536),
    "intel": Card("intel", units=512, group_limit=1024, local_bytes=65536),
}
