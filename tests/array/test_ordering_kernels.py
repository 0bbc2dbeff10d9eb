"""The scatter, scan, sort and compaction kernels of both families, across their size thresholds."""

import sys

import numpy as np
import pytest
from portability_helpers import altered

import kelparray as ka
from kelparray._core.expr import input_of
from kelparray._core.operations import Scan, Term
from kelparray._core.symbols import position, symbol
from kelparray._runtime.dispatch import dispatch


def same(ours, expected):
    np.testing.assert_array_equal(ours.numpy(), expected, strict=True)


def same_bits(ours, expected):
    assert ours.numpy().tobytes() == expected.tobytes()


def small_integers(shape, dtype):
    """Sums of these are exact in any order."""
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def awkward(shape, dtype):
    """Every bit pattern, and many ties."""
    rng, dtype = np.random.default_rng(1), np.dtype(dtype)
    pool = rng.integers(0, 256, 700 * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind in "fc":
        parts = pool.view(np.finfo(dtype).dtype)
        parts[:300] = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1], 300)
    return rng.choice(pool, shape)


def stable_order(values, descending):
    if not descending:
        return np.argsort(values, stable=True)
    return (values.shape[-1] - 1 - np.argsort(values[..., ::-1], stable=True))[..., ::-1]


SORT_SHAPES = [(1,), (70, 3), (5, 64), (3, 65), (3, 200), (2, 1024), (2, 1025), (5000,)]


@pytest.mark.parametrize("dtype", ["float32", "int64", "float16", "uint8", "complex64"])
def test_argsort(family, dtype):
    for shape in SORT_SHAPES:
        values = awkward(shape, dtype)
        x = ka.asarray(values, device=family)
        for descending in (False, True):
            same(ka.argsort(x, descending=descending), stable_order(values, descending))


def test_sorted_values_keep_their_bits(family):
    for shape in SORT_SHAPES:
        values = awkward(shape, "float32")
        expected = np.take_along_axis(values, stable_order(values, False), -1)
        same_bits(ka.sort(ka.asarray(values, device=family)), expected)


def check_sort(device, values, descending):
    x, order = ka.asarray(values, device=device), stable_order(values, descending)
    same(ka.argsort(x, descending=descending), order)
    same_bits(ka.sort(x, descending=descending), np.take_along_axis(values, order, -1))


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", (2, 3900)), ("uint8", (8000,)), ("float64", (2100,))]
)
def test_sorting_by_radix(family, dtype, shape):
    if dtype == "float64" and not ka.empty(0, device=family).device.has_float64:
        dtype = "int64"
    check_sort(altered(family, radix_elements=0), awkward(shape, dtype), dtype == "float32")


@pytest.mark.parametrize("dtype", ["float32", "int64", "float16"])
def test_sorting_many_short_rows(family, dtype):
    for shape, descending in (((17, 5), False), ((16, 33), True), ((19, 130), False)):
        check_sort(family, awkward(shape, dtype), descending)


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
def test_middles_of_long_rows(family, dtype):
    rng = np.random.default_rng(3)
    values = (rng.standard_normal((2, 16390)) * 100).astype(np.int64).astype(dtype)
    values[1] = np.arange(16390) % 2 * 100  # The middle two then differ in every digit.
    x = ka.asarray(values, device=family)
    np.testing.assert_array_equal(ka.median(x, 1).numpy(), np.median(values, 1))
    same(ka.quantile(x[0], 0.1, method="lower"), np.quantile(values[0], 0.1, method="lower"))
    if dtype == "float32":
        x[0, 5] = np.nan
        same(ka.median(x, 1), np.array([np.nan, 50], dtype))


def test_sorting_views(family):
    values = awkward((40, 30), "float32")
    x = ka.asarray(values, device=family)
    same(ka.argsort(x, 0), np.argsort(values, 0, stable=True))
    same(ka.argsort(x[3:], None), np.argsort(values[3:], None, stable=True))
    same(ka.argsort(x[::-2, 1:]), np.argsort(values[::-2, 1:], stable=True))


@pytest.mark.parametrize(
    "shape", [(1,), (33,), (9000,), (70, 5), (3, 700), (700, 3), (2, 1100), (4, 5, 6)]
)
def test_cumsum(family, shape):
    values = small_integers(shape, "float32")
    x = ka.asarray(values, device=family)
    for axis in range(len(shape)):
        same(ka.cumsum(x, axis), np.cumsum(values, axis))
        same(ka.cumsum(x[::-1].T, axis), np.cumsum(values[::-1].T, axis))


@pytest.mark.parametrize(
    ("dtype", "result"), [("int8", None), ("float16", None), ("complex64", None), ("int8", bool)]
)
def test_cumsum_dtypes(family, dtype, result):
    values = small_integers(9000, dtype)
    values[:7500] *= result is None
    same(ka.cumsum(ka.asarray(values, device=family), 0, result), np.cumsum(values, 0, result))


def test_scanning_a_view_with_many_uneven_axes(family):
    values = small_integers((3, 4, 5, 6), "float32")
    x = ka.asarray(values, device=family)
    same(ka.cumsum(x[:, :3, :4], 3), np.cumsum(values[:, :3, :4], 3))


def test_scanning_an_expression(family):
    values = small_integers(500, "int64")
    x, out = ka.asarray(values, device=family), ka.empty(500, ka.int64, device=family)
    value = symbol(input_of(0, x.dtype)) * 9 - position(0)
    dispatch(Scan(0, Term("min", value.expr)), [x], [out])
    same(out, np.minimum.accumulate(values * 9 - np.arange(500)))


def test_special_values_in_running_totals(family):
    factors = np.full(9000, 1e30, np.float32)
    factors[0] = 0
    same(ka.cumprod(ka.asarray(factors, device=family)), np.zeros(9000, np.float32))
    zeros = np.full(9000, -0.0, np.float32)
    same_bits(ka.cumsum(ka.asarray(zeros, device=family)), zeros)


def wandering(shape, seed):
    """Signed powers of two, whose products are exact, and leave the range in either direction."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(-1, 2, shape) * rng.choice([1, 20, 100], shape, p=[0.99, 0.008, 0.002])
    factors = np.ldexp(rng.choice([-1, 1], shape), steps).astype(np.float32)
    rare = rng.random(shape) < 0.0003
    return np.where(rare, rng.choice([0, np.inf, np.nan], shape), factors).astype(np.float32)


@pytest.mark.parametrize(("shape", "axis"), [((12, 700), 1), ((3, 2100), 1), ((700, 9), 0)])
def test_running_products_keep_an_overflow_or_underflow(family, shape, axis):
    factors = wandering(shape, 0)
    with np.errstate(all="ignore"):
        expected = np.cumprod(factors, axis)
    got = ka.cumprod(ka.asarray(factors, device=family), axis).numpy()
    # A device may flush denormals, so a lane counts only up to its first.
    denormal = (expected != 0) & (abs(expected) < 2.0**-126)
    sure = ~np.logical_or.accumulate(denormal, axis)
    np.testing.assert_array_equal(got[sure], expected[sure])


def test_a_long_running_product(family):
    factors = np.ones(9000, np.float32)
    factors[[10, 2000, 4000, 6000, 8000]] = 2.0**127, 2.0**-126, -(2.0**100), 2.0**27, 2.0**-100
    for first in (1, 0.5, 2.0**-100):  # The first overflows, and only just.
        factors[0] = first
        with np.errstate(over="ignore"):
            same(ka.cumprod(ka.asarray(factors, device=family)), np.cumprod(factors))


@pytest.mark.parametrize("density", [0, 0.002, 0.5, 1])
def test_masks(family, density):
    for length in (1, 100, 20001):
        values = np.arange(length, dtype=np.float32)
        chosen = np.random.default_rng(0).random(length) < density
        x, mask = ka.asarray(values, device=family), ka.asarray(chosen, device=family)
        same(x[mask], values[chosen])
        same(x[::-1][mask], values[::-1][chosen])
        same(ka.flatnonzero(mask), np.flatnonzero(chosen))


def check_scatter(device, shape, entries, view=lambda x: x, dtype="float32"):
    expected = small_integers(shape, dtype)
    x = ka.asarray(expected, device=device)
    rows, *rest = view(expected).shape
    # Half of the entries go to one row, in a run that crosses many chunks.
    index = np.random.default_rng(2).integers(-rows, rows, entries) * (np.arange(entries) % 2)
    values = small_integers((entries, *rest), dtype)
    np.add.at(view(expected), index, values)
    ka.add_at(view(x), index, ka.asarray(values, device=device))
    same(x, expected)
    view(expected)[index], view(x)[index] = values, ka.asarray(values, device=device)
    same(x, expected)
    view(expected)[index], view(x)[index] = 1, 1
    same(x, expected)


@pytest.mark.parametrize(
    ("shape", "entries"), [((5,), 1), ((5,), 32), ((900,), 2100), ((50, 3), 33), ((40, 70), 500)]
)
def test_scatter_with_repeats(family, shape, entries):
    check_scatter(family, shape, entries)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16"])
@pytest.mark.parametrize("shape", [(7, 2), (900,)])
def test_scatter_by_atomics(family, dtype, shape):
    check_scatter(family, shape, 1100, lambda x: x[::-1], dtype)


def test_integer_sums_carry_between_words(family):
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 3, 2000), rng.integers(-(2**63), 2**63, 2000)
    expected, x = np.zeros(3, np.int64), ka.zeros(3, ka.int64, device=family)
    np.add.at(expected, index, values)
    ka.add_at(x, index, ka.asarray(values, device=family))
    same(x, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_sums_keep_each_places_own_scale(family, dtype):
    if not ka.empty(0, device=family).device.has_float64:
        dtype = "float32"
    rng, start = np.random.default_rng(0), np.full(10, -0.0, dtype)
    index = np.arange(1800) % 9
    sizes = np.array([1e-30, 1e30, -1, 1, 1, 1, 1, -0.0, 0])
    values = (rng.uniform(0.5, 1, 1800) * sizes[index]).astype(dtype)
    values[[3, 4, 5, 6, 15]] = np.inf, -np.inf, np.nan, np.inf, -np.inf
    x, expected = ka.asarray(start, device=family), start.astype(np.longdouble)
    ka.add_at(x, index, ka.asarray(values, device=family))
    with np.errstate(invalid="ignore"):
        np.add.at(expected, index, values)
    np.testing.assert_allclose(x.numpy(), expected.astype(dtype), rtol=8 * np.finfo(dtype).eps)
    assert np.signbit(x.numpy()[7:]).tolist() == [True, False, True]


def test_small_terms_outlive_a_large_pair_that_cancels(family):
    values = np.ones(1100, np.float32)
    values[:2] = 1e20, -1e20
    x = ka.zeros(2, ka.float32, device=family)
    ka.add_at(x, np.ones(1100, int), ka.asarray(values, device=family))
    assert x.tolist() == [0, 1098]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_many_indices_are_checked_as_they_are_used(device, dtype, monkeypatch):
    monkeypatch.setattr(sys.modules["kelparray._ops.indexing.gather"], "_MANY", 1000)
    expected, index = np.zeros(9, dtype), np.arange(1100) % 18 - 9
    values = small_integers(1100, dtype)
    x, places, given = (ka.array(a, device=device) for a in (expected, index, values))
    ka.add_at(x, places, given), np.add.at(expected, index, values)
    same(x, expected)
    x[places], expected[index] = given, values
    same(x, expected)
    for bad in (9, -10):
        places[700] = bad
        with pytest.raises(IndexError, match="add_at: an index is out of bounds"):
            ka.add_at(x, places, given)
            x.numpy()


def test_many_entries_are_sorted_by_short_keys(family):
    check_scatter(altered(family, radix_elements=0), (40, 17), 300)


@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[::-1, 1:, ::-2], lambda x: x[1].T, lambda x: x[:, 2, 3]],
    ids=["transposed", "reversed", "columns", "strided"],
)
def test_scatter_into_views(family, view):
    check_scatter(family, (4, 5, 6), 40, view)


@pytest.mark.parametrize("dtype", ["bool", "float16", "complex64"])
def test_scatter_dtypes(family, dtype):
    check_scatter(family, (30, 2), 100, dtype=dtype)


@pytest.mark.large
def test_long_rows_are_shared_out(family):
    values = small_integers(300_001, "float32")
    x = ka.asarray(values, device=family)
    same(ka.cumsum(x), np.cumsum(values))
    same(ka.cumsum(x[1:].reshape(-1, 3), 0), np.cumsum(values[1:].reshape(-1, 3), 0))
    same(x[x > 1], values[values > 1])
    same(ka.argsort(x[:70_001]), np.argsort(values[:70_001], stable=True))


@pytest.mark.large
def test_a_long_sum_stays_accurate(family):
    total = ka.cumsum(ka.full(10**6, 1 / 255, ka.float32, device=family))[-1].item()
    assert total == pytest.approx(3921.57, rel=2e-5)


def test_scatter_add_gives_the_same_bits_every_time(family):
    rng = np.random.default_rng(0)
    index = ka.asarray(rng.integers(0, 9, 1500), device=family)
    values = ka.asarray(rng.standard_normal((1500, 40), np.float32), device=family)
    totals = [ka.zeros((9, 40), ka.float32, device=family) for _ in range(3)]
    for total in totals:
        ka.add_at(total, index, values)
    assert len({total.numpy().tobytes() for total in totals}) == 1


@pytest.mark.large
def test_twenty_lengths_compile_few_kernels(family):
    x = ka.asarray(small_integers(4000, "float32"), device=family)
    with ka.track() as seen:
        for length in range(50, 4000, 199):
            ka.argsort(x[:length])
            ka.cumsum(x[:length])
    assert seen.compiles <= 6


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_argmax_of_long_rows(gpu, dtype):
    length = 140_003
    marks = [0, 511, 512, 777, 70_143, 70_144, length - 2]
    values = np.full((len(marks), length), 5, dtype)
    for extreme in (9, 1, np.nan)[: 3 if dtype == "float32" else 2]:
        for row, mark in enumerate(marks):
            values[row, [mark, (mark + length) // 2, -1]] = extreme
        x = ka.asarray(values, device=gpu)
        for name in ("argmax", "argmin"):
            same(getattr(ka, name)(x, 1), getattr(np, name)(values, 1))
            for row in range(len(marks)):
                same(getattr(ka, name)(x[row, 1:]), getattr(np, name)(values[row, 1:]))
    noise = np.random.default_rng(0).uniform(0, 255, (40, 20_000)).astype(dtype)
    same(ka.argmax(ka.asarray(noise, device=gpu), 1), noise.argmax(1))


@pytest.mark.large
def test_many_reads_from_a_large_vector(gpu):
    values = np.arange(2**20 + 6, dtype=np.float32)
    places = np.random.default_rng(0).integers(-(2**19), 2**19, (3, 7001))
    x, index = ka.asarray(values, device=gpu), ka.asarray(places, device=gpu)
    same(x[index], values[places])
    same(x[::-2][index], values[::-2][places])
    index[-1, -1] = 2**40
    with pytest.raises(IndexError, match="take"):
        ka.take(x, index).numpy()
