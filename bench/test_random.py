"""Random arrays on the device, against NumPy's default generator."""

import numpy as np
import pytest

import kelparray as ka

SIZE = 2**24


@pytest.mark.parametrize("dtype", ["float32", None], ids=["float32", "default"])
@pytest.mark.parametrize(("name", "target"), [("standard_normal", 2), ("random", None)])
def test_floats(compare, gpu, name, target, dtype):
    ours = getattr(ka.random.default_rng(0, gpu), name)
    theirs = getattr(np.random.default_rng(0), name)
    dtype = ours(1, dtype).dtype
    compare(
        f"`{name}` of 2^24, {dtype}",
        lambda: ours(SIZE, dtype),
        {"NumPy": lambda: theirs(SIZE, dtype)},
        target={"NumPy": target},
        rounds=3,
    )


def test_integers(compare, gpu):
    ours, theirs = ka.random.default_rng(0, gpu), np.random.default_rng(0)
    compare(
        "`integers` of 2^24",
        lambda: ours.integers(0, 1000, SIZE),
        {"NumPy": lambda: theirs.integers(0, 1000, SIZE)},
        rounds=3,
    )


def test_permutation(compare, gpu):
    ours, theirs = ka.random.default_rng(0, gpu), np.random.default_rng(0)
    compare(
        "`permutation` of 2^20",
        lambda: ours.permutation(2**20),
        {"NumPy": lambda: theirs.permutation(2**20)},
        rounds=3,
    )
