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


DISTRIBUTIONS = [
    ("exponential", (2.0,)),
    ("standard_gamma", (2.5,)),
    ("beta", (2.0, 5.0)),
    ("standard_t", (5.0,)),
    ("lognormal", (0.0, 1.0)),
    ("laplace", (0.0, 1.0)),
    ("vonmises", (0.0, 2.0)),
    ("poisson", (4.0,)),
    ("poisson", (1000.0,)),
    ("binomial", (20, 0.3)),
    ("binomial", (10**6, 0.3)),
    ("geometric", (0.1,)),
    ("zipf", (2.0,)),
    ("hypergeometric", (3000, 2000, 1500)),
    ("dirichlet", ([0.5, 1.0, 2.0, 4.0],)),
    ("multinomial", (100, [0.1, 0.2, 0.3, 0.4])),
    ("multivariate_normal", (np.zeros(4), np.eye(4) + 1)),
]


@pytest.mark.parametrize(("name", "args"), DISTRIBUTIONS, ids=lambda value: str(value)[:20])
def test_distributions(compare, gpu, name, args):
    ours = getattr(ka.random.default_rng(0, gpu), name)
    theirs = getattr(np.random.default_rng(0), name)
    vectors = np.ndim(args[-1]) > 0
    size = 2**18 if vectors else 2**20
    compare(
        f"`{name}` of 2^18 vectors of 4"
        if vectors
        else f"`{name}({str(list(args))[1:-1]})` of 2^20",
        lambda: ours(*args, size),
        {"NumPy": lambda: theirs(*args, size)},
        rounds=3,
    )
