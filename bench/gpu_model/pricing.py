"""A launch takes as long as the slowest of the things that it needs, plus a fixed cost."""

import math
from typing import NamedTuple

SECTOR = 32  # The bytes that memory and the cache move at a time.
WARP = 32


class Price(NamedTuple):
    microseconds: float
    bound: str  # What it waits for most.
    occupancy: float  # The share of a unit's room for work-items that it can use.


def resident_groups(card, size, registers, local_bytes):
    """How many work-groups one unit can hold at once."""
    allotted = math.ceil(registers / 8) * 8 * math.ceil(size / WARP) * WARP
    by_local = card.unit_local_bytes // max(local_bytes, 1)
    fit = min(card.unit_registers // allotted, by_local, card.unit_items // size, card.unit_groups)
    return max(int(fit), 1)


def footprint(layouts):
    """The bytes from the first element of each operand to its last."""
    return sum((x.high - x.low) * x.dtype.itemsize for x in layouts)


def price(card, counts, groups, size, nbytes):
    """The price of `groups` work-groups of `size` that each do `counts` within `nbytes`."""
    resident = resident_groups(card, size, counts["registers"], counts["local_bytes"])
    # The busiest unit decides, until there are so many groups that they even out.
    each = math.ceil(groups / card.units) if groups < 20 * card.units else groups / card.units
    warps = min(resident, each) * math.ceil(size / WARP)
    clocks = each / card.warps_per_clock / card.clock
    moved = SECTOR * counts["sectors"] * groups
    times = {
        "issue": clocks * counts["instructions"] * max(card.busy_warps / warps, 1),
        "float64": clocks * counts["float64"] * card.float64_slower,
        # The sampled groups may be among those with a little less to do.
        "memory": (nbytes if 1.25 * moved > nbytes else moved) / card.memory_bytes,
        "cache": (moved + SECTOR * counts["atomic_sectors"] * groups) / card.cache_bytes,
        "load/store": each * (counts["lines"] + counts["local_passes"]) / card.clock,
        # The cache takes one atomic a clock for an address, and groups may share their busiest.
        "atomics": counts["hottest_address"] * groups / card.clock,
        "latency": math.ceil(groups / (card.units * resident)) * counts["trips"] * card.latency,
    }
    bound = max(times, key=times.get)
    return Price(times[bound] + card.launch, bound, resident * size / card.unit_items)
