"""Set functions, partial sorts, quantiles and the nan functions against NumPy."""

import itertools
import pickle
import warnings

import numpy as np
import pytest
from array_helpers import DTYPES, assert_gradients, assert_like_numpy, assert_matches, sample
from capture_helpers import QUICK, counted

import kelparray as ka
from kelparray._ops.ranks import _METHODS
from kelparray.banks import find_bank

NAN = float("nan")


def check(function, *bases, steps=16, note=""):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy's, of lanes with nothing but NaN.
        note = f"line {function.__code__.co_firstlineno}, {note}"
        assert_like_numpy(function, [np.asarray(base) for base in bases], QUICK, steps, note)


def holed(shape, dtype, seed=0):
    """Seeded values, a third of them NaN if the dtype has that."""
    x = sample(shape, dtype, seed)
    if x.dtype.kind in "fc":
        x[np.random.default_rng(seed).random(shape) < 0.3] = NAN
    return x


@pytest.mark.parametrize("dtype", DTYPES)
def test_isin(dtype):
    x = holed((20, 10), dtype)
    for count, invert in itertools.product([0, 1, 4, 5, 17, 64, 65, 129], [False, True]):
        tests = x.ravel()[:count].copy()
        tests[tests == x[0, 0]] = 0
        check(lambda xp, x, t, i=invert: xp.isin(x, t, invert=i), x, tests, note=count)
        check(lambda xp, t, i=invert: xp.isin(1, t, invert=i), tests, note=count)
    for kind in "sort", "table", "hash":
        check(lambda xp, x, k=kind: xp.isin(element=x, test_elements=x[0], kind=k), x)


def test_isin_of_complex_numbers_with_one_nan_part():
    tests = np.concatenate([sample(70, "complex64"), [complex(-9, NAN), complex(NAN, -9)] * 40])
    check(lambda xp, x: xp.isin(x, x), tests)


@pytest.mark.parametrize(
    ("own", "other", "low", "spread", "waits"),
    [
        ("int64", "int64", -50, 500, True), ("int64", "int64", -(2**63), 500, True),
        ("int64", "int64", 0, 2**40, True), ("uint64", "uint64", 2**63 - 200, 500, True),
        ("int32", "int8", -128, 255, False), ("uint64", "uint16", 65000, 500, False),
    ],
)  # fmt: skip
def test_isin_by_table(own, other, low, spread, waits):
    rng, limits = np.random.default_rng(0), np.iinfo(own)
    x = rng.integers(low, low + spread, 2**18, own)
    tests = x[:100].astype(other)
    x[-2:] = limits.min, limits.max
    check(lambda xp, x, t: xp.isin(x, t, invert=True), x, tests)
    if waits:
        captured, runs = counted(ka.isin)
        for shift in 0, 1, 2:
            arrays = (ka.asarray(a, device=QUICK) for a in (x, tests + shift))
            assert_matches(captured(*arrays), np.isin(x, tests + shift))
        assert len(runs) == 1


def test_isin_tells_large_unsigned_from_negative():
    x = np.full(2**18, 2**64 - 1, np.uint64)
    assert not ka.isin(x, np.arange(-50, 50, dtype=np.int8)).any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_sets_and_sorts(dtype):
    a = holed((4, 5), dtype)
    b = np.concatenate([a[1, :2], a[0, :2], holed(2, dtype, 1)])
    for function in (
        lambda xp, a, b: xp.intersect1d(a, b),
        lambda xp, a, b: xp.intersect1d(a, b, return_indices=True),
        lambda xp, a, b: xp.intersect1d(a, b[:0].astype("float32")),
        lambda xp, a, b: xp.union1d(a, b),
        lambda xp, a, b: xp.setdiff1d(a, b),
        lambda xp, a, b: xp.setdiff1d(xp.unique(ar=a)[::-1], b[:1], assume_unique=True),
        lambda xp, a, b: xp.setxor1d(a, b),
        lambda xp, a, b: xp.sort_complex(a),
        lambda xp, a, b: xp.lexsort(a),
        lambda xp, a, b: xp.lexsort((a, a == a[0]), axis=0),
        lambda xp, a, b: xp.lexsort((a, b)),
        lambda xp, a, b: xp.lexsort(b),
        lambda xp, a, b: xp.lexsort(()),
        lambda xp, a, b: xp.partition(a, (0, -2))[:, ::3],
        lambda xp, a, b: xp.partition(a, 7, None)[7],
        lambda xp, a, b: xp.take_along_axis(a, xp.argpartition(a, 2, axis=0), 0)[2],
        lambda xp, a, b: xp.partition(a, 5),
        lambda xp, a, b: xp.partition(a, 1.5),
        lambda xp, a, b: xp.partition(a, xp.argsort(b)),
        lambda xp, a, b: xp.argpartition(a, 1, kind="quick"),
        lambda xp, a, b: xp.sort(a=a, order="name"),
    ):
        check(function, a, b, steps=0)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float32", "complex128"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_nan_functions(dtype, axis):
    x, mask = holed((5, 6), dtype), sample(6, "bool", 3)
    x[2] = x[2, 0] * (NAN if x.dtype.kind in "fc" else 1)
    for name in "nansum", "nanprod", "nanmax", "nanmin":
        for function in (
            lambda xp, x, m, n=name: getattr(xp, n)(a=x, axis=axis, where=m),
            lambda xp, x, m, n=name: getattr(xp, n)(x, axis, initial=1, where=m, keepdims=True),
            lambda xp, x, m, n=name: getattr(xp, n)(x[:0], axis, initial=1),
        ):
            check(function, x, mask, note=name)
    for name in "nanmean", "nanvar", "nanstd":
        check(lambda xp, x, m, n=name: getattr(xp, n)(x, axis, where=m), x, mask, note=name)
    check(lambda xp, x: xp.nanstd(x, axis, ddof=1, mean=xp.nanmean(x, axis, keepdims=True) + 1), x)
    for name in "nanargmax", "nanargmin", "nancumsum", "nancumprod", "nanmedian":
        check(lambda xp, x, n=name: getattr(xp, n)(x, axis), x, note=name)
    check(lambda xp, x: xp.nanargmax(x[:2], axis, keepdims=True), x)


@pytest.mark.parametrize("method", _METHODS)
def test_nanquantile(method):
    x = holed((4, 3, 7), "float32")
    x[1, 1] = NAN
    for axis, keepdims in (None, False), (-1, True), ((0, 2), False), (1, False):
        options = {"axis": axis, "keepdims": keepdims, "method": method}
        check(lambda xp, x, o=options: xp.nanquantile(x, 0.3, **o), x, note=axis)
        for q in [0, 25, 50, 61, 100], [101.0]:
            check(lambda xp, x, q, o=options: xp.nanpercentile(x, q, **o), x.astype(float), q)
    check(lambda xp, x: xp.nanquantile(x, 0.3, method=method), sample(9, "int32"))
    check(lambda xp, x: xp.nanquantile(x[:0], 0.3, 0, method=method), x)
    check(lambda xp, x: xp.nanquantile(x, -0.3, method=method), x)


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_weighted_quantiles(name):
    x, q = sample((4, 8), "float32"), np.array([0, 0.25, 0.5, 0.7, 1])
    x[0, 3] = NAN
    for weights, axis in (
        (sample((4, 8), "int64"), None), (sample(8, "int64", 2), 1), (np.ones(4), 0),
        (np.ones(4), 1), (np.ones(4), None), (-np.ones(4), 0), (np.zeros(8), 1),
    ):  # fmt: skip
        for method in "inverted_cdf", "linear":

            def weighted(xp, x, q, w, axis=axis, method=method):
                if xp is np and axis is not None and w.shape == (x.shape[axis],):
                    # NumPy's nanquantile fails to spread a vector of weights over the lanes.
                    w = np.broadcast_to(np.expand_dims(w, 1 - axis), x.shape)
                return getattr(xp, name)(x, q, axis, method=method, weights=w)

            check(weighted, x, q, weights, steps=0, note=(axis, weights))


@pytest.mark.parametrize(("module", "name"), [("_array.sets", "isin"), ("_ops.sorting", "median")])
def test_functions_pickled_under_their_old_modules_load(module, name):
    assert pickle.loads(f"ckelparray.{module}\n{name}\n.".encode()) is getattr(ka, name)


def statistics(xp, x):
    centre = xp.nanmean(x, 1, keepdims=True) * 2
    return [
        xp.nanmedian(x, 1), xp.nanquantile(x, 0.4, 1), xp.nancumsum(x), xp.nancumprod(x, 1),
        xp.nanvar(x, 1, mean=centre), xp.nansum(x, where=x > 0, initial=2),
        xp.nanmean(x, where=x < 1), xp.nanmax(x, 1, where=x < 1, initial=-1.9),
        xp.partition(x, 0)[:, 0],
    ]  # fmt: skip


def test_gradients():
    assert_gradients(statistics, [holed((3, 8), "float64")], QUICK)


@pytest.mark.parametrize("float64", [True, False])
def test_replays_follow_new_values(float64, monkeypatch):
    monkeypatch.setattr(find_bank(QUICK), "has_float64", float64)
    captured, runs = counted(lambda x: statistics(ka, x))
    for seed in range(3):
        x = holed((3, 12), "float32", seed)
        assert_matches(captured(ka.asarray(x, device=QUICK)), statistics(np, x))
    assert len(runs) == 1
