"""The memory pool: reuse, its budget, and its limit."""

import itertools
import tracemalloc

import numpy as np
import pytest
from runtime_helpers import private_device

import kelparray as ka
from kelparray.banks import NumpyBank, register_bank
from kelparray.banks._registry import find_bank

_numbers = itertools.count()


@pytest.fixture
def pooled():
    kind = f"pooled{next(_numbers)}"
    register_bank(kind, lambda: [NumpyBank(recycle=True)])
    return kind


def block(nbytes, device):
    return ka.empty(nbytes, ka.uint8, device=device)


@pytest.mark.parametrize("live", [1, 4, 30])
@pytest.mark.parametrize("spread", ["uniform", "logarithmic"])
def test_held_bytes_stay_near_peak_use(pooled, live, spread):
    rng, arrays, peak = np.random.default_rng(0), [None] * live, 0
    for _ in range(3000):
        size = rng.integers(2**10, 2**22) if spread == "uniform" else 2 ** rng.uniform(10, 22)
        slot = rng.integers(live)
        arrays[slot] = None
        arrays[slot] = block(int(size), pooled)
        peak = max(peak, sum(x.nbytes for x in arrays if x is not None))
        stats = ka.memory_stats(pooled)
        assert stats.in_use + stats.cached < 1.5 * peak


def test_a_loop_keeps_its_blocks_even_past_the_budget(pooled):
    def loop():
        for size in (1000, 1500, 2000, 3000):
            block(size * 1024, pooled)

    loop(), loop()
    with ka.track() as counts:
        loop(), loop()
    assert counts.allocations == 0


def test_cached_blocks_give_way(gpu):
    device = private_device(gpu)
    ka.set_memory_limit(10**6, device)
    kept, freed = block(300_000, device), block(300_000, device)
    del freed
    assert ka.memory_stats(device).cached >= 300_000
    large = block(600_000, device)
    assert ka.memory_stats(device)[:2] >= (kept.nbytes + large.nbytes, 0)
    with pytest.raises(MemoryError, match="in use.*cached.*limit"):
        block(200_000, device)
    ka.set_memory_limit(None, device)
    block(200_000, device)
    ka.empty_cache()
    assert ka.memory_stats(device).cached == 0


def test_garbage_is_collected_before_giving_up(pooled):
    ka.set_memory_limit(1000, pooled)
    cycle = [block(900, pooled)]
    cycle.append(cycle)
    del cycle
    assert block(900, pooled).nbytes == 900


def test_rounding_never_crosses_the_single_buffer_limit(pooled):
    find_bank(pooled).max_buffer_bytes = 1_000_001
    assert ka.memory_stats(block(1_000_001, pooled).device).peak == 1_000_001
    with pytest.raises(ka.OutOfMemoryError, match="one buffer holds at most"):
        block(1_000_002, pooled)


def test_unread_work_keeps_host_memory_flat(gpu):
    x = ka.zeros(64, ka.float32, device=gpu)
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(2):
            for value in range(5000):
                x.fill(value)
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000
    assert x.tolist()[0] == 4999
