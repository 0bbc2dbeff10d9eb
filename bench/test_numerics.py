"""Histograms, membership, convolution and interpolation, against NumPy."""

import numpy as np
import pytest

import kelparray as ka


@pytest.fixture(scope="module")
def values():
    return np.random.default_rng(0).standard_normal(2**24, np.float32)


@pytest.fixture
def against_numpy(compare, gpu):
    def run(label, name, arrays, *options, least=None):
        ours = [ka.asarray(array, device=gpu) for array in arrays]
        peers = {"NumPy": lambda: getattr(np, name)(*arrays, *options)}
        targets = [{"NumPy": least}] if least else []
        function = getattr(ka, name)
        compare(f"{name}, {label}", lambda: function(*ours, *options), peers, *targets, rounds=3)

    return run


@pytest.mark.parametrize("bins", [10, 256, 4096])
def test_histogram(against_numpy, values, bins):
    against_numpy(f"2^24, {bins} bins", "histogram", [values], bins, least=3)


def test_histogram_over_a_range(against_numpy, values):
    against_numpy("2^24, 256 bins over a range", "histogram", [values], 256, (-2, 2), least=3)


def test_histogram_with_edges(against_numpy, values):
    edges = np.linspace(-1.5, 1.5, 257, dtype=np.float32) ** 3
    against_numpy("2^24, 257 edges", "histogram", [values, edges])


@pytest.mark.parametrize(
    ("count", "below"), [(3, 10**4), (50, 10**4), (1000, 10**4), (1000, 2**40)]
)
def test_isin_of_integers(against_numpy, count, below):
    arrays = [np.random.default_rng(n).integers(0, below, n) for n in (2**22, count)]
    against_numpy(f"2^22 integers below {below} among {count}", "isin", arrays, least=1)


@pytest.mark.parametrize("count", [3, 1000, 2**20])
def test_isin_of_floats(against_numpy, values, count):
    arrays = [values[: 2**22], values[-count:]]
    against_numpy(f"2^22 floats among {count}", "isin", arrays, least=1)


@pytest.mark.parametrize("taps", [5, 33, 1000])
def test_convolve(against_numpy, values, taps):
    against_numpy(f"2^20 by {taps}", "convolve", [values[: 2**20], values[-taps:]], "same")


def test_interp(against_numpy, values):
    knots = np.linspace(-3, 3, 1000)
    against_numpy("2^22 among 1,000", "interp", [values[: 2**22], knots, np.sin(knots)])
