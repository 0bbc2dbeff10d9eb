"""The distributions, by seeded statistical tests on the host, and their arguments."""

import collections
import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import kelparray as ka

N = 200_000
UNLIKELY = 1e-3


@pytest.fixture
def rng():
    return ka.random.default_rng(2024, "cpu")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_follow_their_distributions(rng, dtype):
    for draws, law in [
        (rng.random(N, dtype), stats.uniform()),
        (rng.uniform(-2, 5, N, dtype=dtype), stats.uniform(-2, 7)),
        (rng.standard_normal(N, dtype), stats.norm()),
        (rng.normal(3, 0.5, N, dtype=dtype), stats.norm(3, 0.5)),
    ]:
        assert draws.dtype == dtype
        assert stats.kstest(draws.numpy(), law.cdf).pvalue > UNLIKELY


def test_normal_tails(rng):
    draws = rng.standard_normal(2_000_000, np.float32).numpy()
    edges = np.array([-np.inf, -4, -3.5, -3, -2, 0, 2, 3, 3.5, 4, np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * draws.size
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > UNLIKELY


def test_neighbours_calls_and_seeds_are_independent(rng):
    first, second = rng.random(N).numpy(), rng.random(N).numpy()
    other = ka.random.default_rng(2025, "cpu").random(N).numpy()
    for a, b in [(first[::2], first[1::2]), (first, second), (first, other)]:
        assert stats.chisquare(np.histogram2d(a, b, 16)[0].ravel()).pvalue > UNLIKELY


def test_every_bit_is_fair(rng):
    bits = np.unpackbits(rng.integers(0, 2**64, N, np.uint64).numpy().view(np.uint8))
    assert abs(bits.reshape(N, 64).mean(0) - 0.5).max() < 4.5 * 0.5 / math.sqrt(N)


@pytest.mark.parametrize("span", [7, 3 * 2**30, 3 * 2**62])
def test_integers_have_no_modulo_bias(rng, span):
    draws = rng.integers(0, span, N, np.uint64).numpy()
    parts = 7 if span == 7 else 3
    for classes in (draws // (span // parts), draws % parts):
        assert stats.chisquare(np.bincount(classes.astype(int), minlength=parts)).pvalue > UNLIKELY


@given(st.data(), st.sampled_from(["i1", "u1", "i2", "u4", "i4", "i8", "u8"]), st.booleans())
def test_integers_cover_their_range_and_no_more(data, dtype, endpoint):
    limits = np.iinfo(dtype)
    low = data.draw(st.integers(limits.min, limits.max))
    last = data.draw(st.integers(low, min(low + 3, limits.max)) | st.integers(low, limits.max))
    draws = ka.random.default_rng(0, "cpu").integers(
        low, last + (not endpoint), 200, dtype, endpoint
    )
    values = draws.tolist()
    assert draws.dtype == dtype
    assert low <= min(values) <= low + (last - low) // 8
    assert last >= max(values) >= last - (last - low) // 8


def test_upper_bounds_are_never_reached(rng):
    assert rng.random(N, np.float16).numpy().max() < 1
    assert rng.uniform(1e7, 1e7 + 2, 1000, dtype=np.float32).numpy().max() < 1e7 + 2
    assert rng.uniform(2, 2, 3).tolist() == [2, 2, 2]
    assert set(rng.integers(2, size=50, dtype=bool).tolist()) == {False, True}


def test_all_orders_are_equally_likely(rng):
    orders = collections.Counter(tuple(rng.permutation(3).tolist()) for _ in range(600))
    assert len(orders) == 6
    assert stats.chisquare(list(orders.values())).pvalue > UNLIKELY


def test_permutation_and_shuffle_keep_slices_whole(bank):
    rng, values = ka.random.default_rng(0, bank), np.arange(60, dtype=np.float32).reshape(3, 20)
    x = ka.asarray(values.copy(), device=bank)
    copied = rng.permutation(x, axis=1)
    assert_array_equal(x.numpy(), values)
    assert rng.shuffle(x, axis=-1) is None
    for found in (copied.numpy(), x.numpy()):
        assert not np.array_equal(found, values)
        assert_array_equal(found[:, np.argsort(found[0])], values)


def test_weighted_choice(rng):
    p = np.array([0, 0.5, 0, 0.125, 0.375, 0])
    counts = np.bincount(rng.choice(6, N, p=p).numpy(), minlength=6)
    assert not counts[p == 0].any()
    assert stats.chisquare(counts[p > 0], N * p[p > 0]).pvalue > UNLIKELY
    pairs = collections.Counter(tuple(rng.choice(6, 2, False, p).tolist()) for _ in range(800))
    expected = [800 * p[a] * p[b] / (1 - p[a]) for a, b in pairs]
    assert stats.chisquare(list(pairs.values()), expected).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("length", "count"), [(10, 10), (1000, 600), (40_000, 2000), (10**17, 999)]
)
def test_choice_without_replacement(rng, length, count):
    draws = rng.choice(length, count, replace=False).numpy()
    assert len(set(draws.tolist())) == count
    assert 0 <= draws.min() <= draws.max() < length
    assert stats.kstest(draws / length, "uniform").pvalue > UNLIKELY
    assert stats.spearmanr(draws, np.arange(count)).pvalue > UNLIKELY


CALLS = [
    ("random", (), {}),
    ("random", ((2, 0, 3),), {}),
    ("standard_normal", ([2, 3], np.float32), {}),
    ("uniform", ([0, 1], [[2], [3], [4]]), {}),
    ("normal", (np.arange(3), 2, (4, 3)), {}),
    ("integers", (5,), {}),
    ("integers", (0, 0, 0), {}),
    ("integers", ([1, 2], 10), {"dtype": np.uint8}),
    ("integers", (-3, [[5], [6]], (2, 4)), {}),
    ("integers", ([1, 2], [1, 2]), {"endpoint": True}),
    ("permutation", (0,), {}),
    ("permutation", ([1.5, 2.5],), {}),
    ("choice", (5,), {}),
    ("choice", ([], 0), {}),
    ("choice", ([1.5, 2.5],), {"p": [0.5, 0.5]}),
    ("choice", (5,), {"replace": False}),
    ("choice", (np.ones((3, 4, 5)), (2, 2)), {"axis": 1, "replace": False}),
    ("choice", (np.ones((3, 4)),), {"axis": -1}),
]


@pytest.mark.parametrize(("name", "args", "options"), CALLS)
def test_shapes_and_dtypes_are_numpys(rng, name, args, options):
    expected = np.asarray(getattr(np.random.default_rng(0), name)(*args, **options))
    found = getattr(rng, name)(*args, **options)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)


MISTAKES = [
    ("random", (-1,), {}),
    ("random", (2.5,), {}),
    ("random", (2, np.int32), {}),
    ("uniform", (0, math.inf), {}),
    ("uniform", (1, 0), {}),
    ("uniform", ([0, 0, 0], 1, 2), {}),
    ("normal", (0, -1), {}),
    ("normal", (0, [1, -1]), {}),
    ("normal", (np.ones((2, 3)), 1, 3), {}),
    ("normal", (1j,), {}),
    ("integers", (0,), {}),
    ("integers", (3, 3), {}),
    ("integers", ([1, 5], 5), {}),
    ("integers", (5, [6, 5]), {}),
    ("integers", ([1, 5], [2, 4]), {}),
    ("integers", (0, 257), {"dtype": np.uint8}),
    ("integers", ([-1], 5), {"dtype": np.uint8}),
    ("integers", (0, 5), {"dtype": np.float32}),
    ("permutation", (np.ones(3), 1), {}),
    ("choice", (0,), {}),
    ("choice", (2.5,), {}),
    ("choice", (3, 4, False), {}),
    ("choice", (3,), {"p": [0.5, 0.5]}),
    ("choice", (2,), {"p": [0.5, 0.6]}),
    ("choice", (2,), {"p": [1.5, -0.5]}),
    ("choice", (2,), {"p": [math.nan, 1]}),
    ("choice", (3, 2, False, [1, 0, 0]), {}),
]


@pytest.mark.parametrize(("name", "args", "options"), MISTAKES)
def test_mistakes_raise_as_in_numpy_and_draw_nothing(rng, name, args, options):
    with pytest.raises((ValueError, TypeError, OverflowError)) as expected:
        getattr(np.random.default_rng(0), name)(*args, **options)
    before = rng.state
    with pytest.raises(expected.type):
        getattr(rng, name)(*args, **options)
    assert rng.state == before


def test_out_is_filled_by_position_whatever_its_layout(bank):
    out = ka.zeros((5, 3), np.float32, device=bank).T
    assert ka.random.default_rng(1).random(out=out) is out
    assert_array_equal(out.numpy(), ka.random.default_rng(1).random((3, 5), np.float32).numpy())
    with pytest.raises(ValueError, match="shape"):
        ka.random.default_rng(1).random(4, out=out)


def test_normal_passes_gradients_to_its_parameters(bank):
    loc, scale = (ka.full(4, v, np.float32, device=bank, requires_grad=True) for v in (1, 2))
    draws = ka.random.default_rng(0).normal(loc, scale, (3, 4), dtype=np.float32)
    draws.sum().backward()
    assert loc.grad.tolist() == [3] * 4
    assert_allclose(scale.grad.numpy(), (draws.numpy() - 1).sum(0) / 2, atol=1e-5)


def test_places(gpu):
    rng, there = ka.random.default_rng(0, gpu), ka.ones(2, np.float32, device=gpu)
    assert rng.uniform([0, 1], 2, dtype=np.float32).device == gpu
    with ka.default_device(gpu):
        assert ka.random.rand(2, dtype=np.float32).device == gpu
    with ka.no_transfers():
        assert ka.random.default_rng(0).choice(2, 5, p=there / 2).device == gpu
        with pytest.raises(ValueError, match="sum to 1"):
            rng.choice(2, 5, p=there)
    with pytest.raises(ka.ResidencyError, match="to_gpu"):
        rng.normal(ka.ones(2, device="cpu"))
