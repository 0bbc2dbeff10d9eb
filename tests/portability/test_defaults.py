"""The settings that a device gets without tuning."""

from types import SimpleNamespace

import driver_helpers as drivers
import pytest

from kelparray.banks._opencl.products.contraction_gpu import choose_tile
from kelparray.banks._opencl.tuning.settings import VENDORS, Tile, Tuning, default_tuning


def defaults_for(vendor):
    (card,) = drivers.platform("driver", drivers.device("card", vendor=vendor)).get_devices()
    return default_tuning(card, "gpu")


@pytest.mark.parametrize(
    "vendor, word",
    [
        ("NVIDIA Corporation", "nvidia"),
        ("Advanced Micro Devices, Inc.", "amd"),
        ("AMD", "amd"),
        ("Intel(R) Corporation", "intel"),
        ("Apple", "apple"),
        ("ARM", "arm"),
        ("QUALCOMM", "qualcomm"),
    ],
)
def test_vendors_are_known_by_the_names_that_drivers_give(vendor, word):
    assert defaults_for(vendor) == VENDORS[word] != Tuning()
    assert defaults_for("Farm Graphics") == Tuning()


@pytest.mark.parametrize(
    "counts, limit, tile, split",
    [
        ((1, 4096, 4096, 4096), 1024, Tile(128, 128, 8, 8, 8), False),
        ((1, 200_000, 32, 288), 1024, Tile(128, 32, 8, 4, 4), False),
        ((1, 64, 64, 100_000), 1024, Tile(64, 64, 16, 4, 4), True),
        ((1, 4096, 4096, 4096), 64, Tile(32, 32, 16, 4, 4), False),
        ((1, 4096, 4096, 4096), 48, Tile(16, 16, 8, 4, 4), False),
    ],
)
def test_tiles_suit_the_shape_and_the_limits(counts, limit, tile, split):
    bank = SimpleNamespace(units=80, local_bytes=48 * 1024)
    plan = SimpleNamespace(bank=bank, tuning=VENDORS["nvidia"], group_limit=limit)
    chosen, parts = choose_tile(plan, counts, 4)
    assert (chosen, parts > 1) == (tile, split)
