"""A few cases of each numerical routine on real kernels. Other files sweep the arguments."""

import numpy as np
import pytest
from array_helpers import assert_like_numpy, assert_matches, holds, sample

import kelparray as ka

NAN = float("nan")


def test_histogram_is_exact_on_edges(family):
    if not holds(family, "float64"):
        pytest.skip("NumPy spaces a given range's edges in float64")
    edges = np.linspace(-0.7, 1.3, 101).astype("f")
    beside = [np.nextafter(edges[1:], -9), np.nextafter(edges[:-1], 9)]
    x = np.concatenate([edges, *beside, sample(2**18 + 5, "f", 0, -0.7, 1.3)])

    def both(xp, x):
        own = xp.histogram(x, 100)
        return [*own, *xp.histogram(x, 50, (-0.5, 0.5)), xp.histogram(x, own[1])[0]]

    assert_like_numpy(both, [x], family, steps=0)


def test_a_bad_range_raises_by_the_next_read(gpu):
    x = ka.asarray(np.float32([1, NAN] * 10), device=gpu)
    with ka.track() as counts:
        found = ka.histogram(x)[0]
    assert (counts.downloads, counts.waits) == (0, 0)
    with pytest.raises(ValueError, match="not finite"):
        found.numpy()
    assert ka.histogram(x[:1], 2)[0].tolist() == [0, 1]


def test_many_integers_add_into_few_places(family):
    rng, dtype = np.random.default_rng(0), np.int64
    index, values = rng.integers(-70, 70, 2**18 + 3), rng.integers(0, 99, 2**18 + 3, dtype)
    expected = np.arange(140).astype(dtype)
    ours, places, added = (ka.asarray(a, device=family) for a in (expected, index, values))
    ka.add_at(ours[::-2], places, added)
    np.add.at(expected[::-2], index, values)
    assert_matches(ours, expected)


CASES = {
    "convolve": lambda xp, x, y: [xp.convolve(x, y[:3]), xp.correlate(x, y[:19], "same")],
    "isin": lambda xp, x, y: [xp.isin(x, x[:3]), xp.isin(x, x[::2])],
}
# These are maps and reductions with nothing that differs by family.
PLAIN_CASES = {
    "digitize": lambda xp, x, y: xp.digitize(x, xp.sort(y)[::-1]),
    "interp": lambda xp, x, y: xp.interp(x, xp.sort(y), y, left=9),
    "calculus": lambda xp, x, y: [xp.gradient(x, 0.5), xp.trapezoid(x), xp.unwrap(x, period=3.0)],
    "polyval": lambda xp, x, y: xp.polyval(y[:3], x),
    "nan": lambda xp, x, y: [xp.nanquantile(x, 0.3), xp.nanmedian(x), xp.nanargmax(x)],
}


def operands():
    x = sample(150, "float32")
    x[140] = NAN
    return [x, sample(150, "float32", 1)]


@pytest.mark.parametrize("name", CASES)
def test_in_each_family(family, name):
    assert_like_numpy(CASES[name], operands(), family, 64)


@pytest.mark.parametrize("name", PLAIN_CASES)
def test_on_kernels(gpu, name):
    assert_like_numpy(PLAIN_CASES[name], operands(), gpu, 64)
