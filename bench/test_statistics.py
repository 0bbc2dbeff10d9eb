"""Standard deviation against NumPy."""

import numpy as np
import pytest

import kelparray as ka


@pytest.mark.parametrize("axis", [0, 1])
def test_std(axis, compare, gpu):
    values = np.random.default_rng(0).random((4096, 4096), np.float32)
    x = ka.asarray(values, device=gpu)
    compare(
        f"std along axis {axis}, 4096x4096",
        lambda: x.std(axis),
        {"NumPy": lambda: values.std(axis)},
        target={"NumPy": 2},
    )
