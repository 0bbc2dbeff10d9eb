"""NumPy's numerical routines against NumPy: wide sweeps, on a device that compiles nothing."""

import itertools
import subprocess
import sys
import warnings

import numpy as np
import pytest
from array_helpers import DTYPES, assert_gradients, assert_like_numpy, assert_matches, sample
from capture_helpers import QUICK, counted

import kelparray as ka
from kelparray._numerics.bin_widths import ESTIMATORS
from kelparray.banks import find_bank

NAN, INF = float("nan"), float("inf")
REAL = [name for name in DTYPES if "complex" not in name]


def check(function, *bases, steps=16, note=""):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy's, of empty lanes and the like.
        assert_like_numpy(function, [np.asarray(base) for base in bases], QUICK, steps, str(note))


def on_device(values, dtype=None):
    return ka.asarray(np.asarray(values, dtype), device=QUICK)


def around_edges(edges, dtype):
    edges = edges.astype(dtype)
    return np.concatenate([edges, np.nextafter(edges[1:], -INF), np.nextafter(edges[:-1], INF)])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_histogram_counts_values_on_and_beside_edges(dtype):
    rng, eps = np.random.default_rng(0), float(np.finfo(dtype).eps)
    for _ in range(60):
        low, bins = float(rng.choice([0, -1, 0.1, 2 - 9 * eps, rng.normal()])), rng.integers(1, 70)
        high = low + float(rng.choice([1, 0.3, 7, 90 * eps, 2 * bins * eps]))
        x = around_edges(np.linspace(low, high, bins + 1), dtype)
        for limits in None, (low, high), (np.float32(low), np.float32(high)):
            note = low, high, bins, limits
            check(lambda xp, x, n=bins, r=limits: xp.histogram(x, n, r), x, steps=0, note=note)


@pytest.mark.parametrize("dtype", REAL)
def test_histogram_arguments(dtype):
    x, edges = sample((7, 9), dtype), np.array([-1, 0, 0, 1, 2.5, 4])
    for limits, density in itertools.product([None, (0, 3), (0.5, 2.5), (1, 1)], [False, True]):
        check(lambda xp, x, r=limits, d=density: xp.histogram(x, 6, r, d), x, note=limits)
    check(lambda xp, x, edges: xp.histogram(x, edges), x, edges, steps=0)
    check(lambda xp, x, edges: xp.histogram(x, edges[3:4]), x, edges)
    check(lambda xp, x: xp.histogram(x[:0], 3), x)
    check(lambda xp, x: xp.histogram(x[0, 0], 3), x)
    check(lambda xp, x: xp.histogram_bin_edges(a=x, bins=4), x, steps=0)
    for kind in "int16", "float32", "complex128":
        check(lambda xp, x, w: xp.histogram(x, 5, weights=w), x, sample(x.shape, kind, 1))


@pytest.mark.parametrize("rule", ESTIMATORS)
def test_estimators(rule):
    rng = np.random.default_rng(1)
    data = [rng.normal(size=300), rng.gamma(2, size=90).astype("f"), np.ones(4), np.zeros(0)]
    for x in [*data, rng.integers(-120, 120, 200, "int8"), rng.integers(0, 3, 99)]:
        for limits in None, (0, 2):
            check(lambda xp, x, r=limits: xp.histogram(x, rule, r), x, steps=0, note=x.dtype)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([0, NAN], {}), ([0, INF], {}), ([0, NAN], {"bins": "auto"}), ([1], {"range": (1, 0)}),
        ([1], {"range": (0, INF)}), ([1], {"bins": 0}), ([1], {"bins": 2.5}), ([1], {"bins": "?"}),
        ([1, 1 + 2**-52], {}), ([NAN, INF, -INF, 1], {"range": (0, 2)}), ([0, 1e-310], {}),
    ],
)  # fmt: skip
def test_histogram_of_awkward_input(values, options):
    check(lambda xp, x: xp.histogram(x, **options), values, steps=0)


def test_histograms_of_points():
    points, weights = sample((200, 3), "float32").round(1), sample(200, "float32", 1)
    edges = np.array([-1, 0, 0.5, 2])

    def flat(result):
        return [result[0], *result[1]]

    for density in False, True:
        for bins, limits in (4, None), ((2, 3, 5), [(-1, 1), None, (0, 0.5)]), ((2, 2), None):
            options = {"bins": bins, "range": limits, "density": density}
            check(lambda xp, p, o=options: flat(xp.histogramdd(p, **o)), points)
            check(
                lambda xp, p, w, o=options: flat(xp.histogramdd(p, **o, weights=w)), points, weights
            )
    check(lambda xp, p: flat(xp.histogramdd([p[:, 0], p[:, 1]], 3)), points, steps=0)
    check(lambda xp, p: flat(xp.histogramdd(p[:, 0])), points, steps=0)
    check(lambda xp, p: flat(xp.histogramdd(p[:0], 2)), points)
    check(lambda xp, p, e: xp.histogram2d(p[:, 0], p[:, 1], e), points, edges, steps=0)
    check(lambda xp, p, e: xp.histogram2d(p[:, 0], p[:, 1], [e, 3]), points, edges, steps=0)
    check(lambda xp, p, e: xp.histogram2d(p[:, 0], p[:, 1], e[::-1]), points, edges)
    check(lambda xp, p: xp.histogram2d(p[:, 0], p[1:, 1]), points)


@pytest.mark.parametrize("bins", [[0, 1, 1, 2], [2, 1, 1, 0], [1, 1], [1], [], [0, 2, 1]])
@pytest.mark.parametrize("right", [False, True])
def test_digitize(bins, right):
    check(lambda xp, x, b: xp.digitize(x, b, right), [[-1, 0, 0.5, 1], [2, 3, NAN, -INF]], bins)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "complex128"])
@pytest.mark.parametrize("order", [1, 2])
def test_gradient(dtype, order):
    f, t = sample((3, 5), dtype), np.array([0, 1, 1.5, 3.5, 4])
    for spacing, axis in ((), None), ((2,), None), ((2, 0.5), (1, 0)), ((), -1), ((1, 2, 3), None):
        check(lambda xp, f, h=spacing, a=axis: xp.gradient(f, *h, axis=a, edge_order=order), f)
    check(lambda xp, f, t: xp.gradient(f, 2, t, edge_order=order), f, t, steps=64)
    check(lambda xp, f, t: xp.gradient(f.T, t, axis=0, edge_order=order), f, np.arange(5, 0, -1))
    check(lambda xp, f: xp.gradient(f[:2], edge_order=order), f)
    check(lambda xp, f, t: xp.gradient(f, t, axis=0), f, t)
    check(lambda xp, f, t: xp.gradient(f, t), [1, 2, NAN, 4, 7], np.arange(5))


@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_of_any_dtype(dtype):
    y, t = sample((4, 3), dtype), np.array([0, 1, 1.5, 3.5])
    for function in (
        lambda xp, y, t: xp.trapezoid(y),
        lambda xp, y, t: xp.trapezoid(y[:1], dx=0.5, axis=0),
        lambda xp, y, t: xp.trapezoid(y, t, axis=0),
        lambda xp, y, t: xp.trapezoid(y, t[:, None] * t[1:]),
        lambda xp, y, t: xp.ediff1d(y),
        lambda xp, y, t: xp.ediff1d(y, y[0], to_begin=t),
        lambda xp, y, t: xp.cov(y),
        lambda xp, y, t: xp.cov(y[:, 0], y[:, 1], bias=True),
        lambda xp, y, t: xp.cov(y, t, rowvar=False, ddof=2, aweights=t),
        lambda xp, y, t: xp.cov(y.T, fweights=t * 2, aweights=t),
        lambda xp, y, t: xp.cov(y.T, fweights=t * 2),
        lambda xp, y, t: xp.cov(y.T, fweights=t),
        lambda xp, y, t: xp.cov(y.T, aweights=-t),
        lambda xp, y, t: xp.cov(y[0]),
        lambda xp, y, t: xp.cov(y[:, :1]),
        lambda xp, y, t: xp.cov(y[:0]),
        lambda xp, y, t: xp.corrcoef(y, rowvar=False),
        lambda xp, y, t: xp.corrcoef(y[:, 0]),
        lambda xp, y, t: xp.vander(y[0]),
        lambda xp, y, t: xp.vander(y[0], 5, increasing=True),
        lambda xp, y, t: xp.vander(y[0], 0),
        lambda xp, y, t: xp.polyval(y[0], y),
        lambda xp, y, t: xp.polyval(xp.tile(y[0], 5), t / 4),
        lambda xp, y, t: xp.polyval(y, t[1:]),
        lambda xp, y, t: xp.polyval(y[0, :0], t),
        lambda xp, y, t: xp.polyadd(y[0], y[:, 1]),
        lambda xp, y, t: xp.polysub(t, y[0]),
        lambda xp, y, t: xp.polymul(y[0], t),
        lambda xp, y, t: xp.polymul(y[0], t * 0),
        lambda xp, y, t: [xp.polyder(y[0], m) for m in range(5)],
        lambda xp, y, t: [xp.polyint(y[0], m) for m in range(3)],
        lambda xp, y, t: [xp.polyint(y[0], 2, t), xp.polyint(y[0], 2, 3)],
        lambda xp, y, t: xp.cross(y, y[::-1]),
        lambda xp, y, t: xp.cross(y.T, y[1], axisa=0, axisc=0),
        lambda xp, y, t: xp.cross(y[:, :2], y[::-1, 1:]),
        lambda xp, y, t: [xp.cross(y[:2], y[1:], axis=0), xp.cross(y, t[1:3])],
        lambda xp, y, t: xp.cross(y, t),
        lambda xp, y, t: xp.i0(y),
        lambda xp, y, t: xp.interp(t - 0.2, t, y[:, 0]),
        lambda xp, y, t: xp.piecewise(y, [y == y[0], y == y[1]], [1, lambda v: v[::-1], 0]),
        lambda xp, y, t: xp.piecewise(y[0], t[1:] > 1, [lambda v, k: v * k], True),
        lambda xp, y, t: xp.piecewise(y[0], [t[1:] > 1], [1, 2, 3]),
    ):
        check(function, y, t, steps=64, note=f"line {function.__code__.co_firstlineno}")


@pytest.mark.parametrize("dtype", ["int64", "int16", "float32", "float64"])
def test_unwrap(dtype):
    p = np.random.default_rng(0).integers(-9, 9, (5, 8)).astype(dtype)
    for options in {}, {"axis": 0}, {"period": 4}, {"period": 5}, {"period": 4.0, "discont": 7}:
        check(lambda xp, p, o=options: xp.unwrap(p, **o), p, steps=64, note=options)
    check(lambda xp, p: [xp.unwrap(p[:, :0]), xp.unwrap(p[:, :1])], p)


@pytest.mark.parametrize(
    ("knots", "values"),
    [
        ([0, 1, 3], [5, -1, 2]), ([1], [4]), ([0, 1, 1, 3], [0, 1, 5, 6]), ([], []), ([0, 1], [1]),
        ([0, 1, 2, 3], [1, INF, INF, 2]), ([0, 1, 3], [1, NAN, 2]), ([0, 1, INF], [1, 2, 3]),
    ],
)  # fmt: skip
def test_interp(knots, values):
    x = [[-INF, -1, 0, 0.5, 1], [1.5, 2.5, 3, 9, NAN]]
    for options in {}, {"left": -7, "right": 8}, {"period": 0}:
        check(lambda xp, *a, o=options: xp.interp(*a, **o), x, knots, values, note=options)
    check(lambda xp, *a: xp.interp(*a, period=-4), x, [5, -1, 2.5], [1, 2, 3])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "complex128"])
def test_convolve_and_correlate(mode, dtype):
    for n, m in itertools.product([0, 1, 4, 5, 18, 21], repeat=2):
        a, v = sample(n, dtype), sample(m, dtype, 1)

        def both(xp, a, v):
            return xp.convolve(a, v, mode), xp.correlate(a, v, mode)

        check(both, a, v, note=(n, m))
        if n and m:
            assert_matches(both(ka, a, v), both(np, a, v), note="on the host")


@pytest.mark.parametrize("taps", [3, 20])
def test_convolution_spreads_nan_no_further_than_numpy(taps):
    a, v = sample(60, "float64"), sample(taps, "float64", 1)
    check(lambda xp, a, v: xp.convolve(a, v), np.where(np.arange(60) == 30, NAN, a), v)
    check(lambda xp, a, v: xp.convolve(a, v), a, np.where(np.arange(taps) == 1, INF, v))


@pytest.mark.parametrize("length", [-1, 0, 1, 2, 7, 8])
def test_windows(length):
    for name in "bartlett", "blackman", "hamming", "hanning":
        assert_matches(getattr(ka, name)(length, device=QUICK), getattr(np, name)(length))
    assert_matches(ka.kaiser(length, 8.6, device=QUICK), np.kaiser(length, 8.6), 64)


def test_roots_and_poly():
    for p in [1, -3, 2], [0, 1, 0, 1, 0, 0], [0, 0], [3], [2, 0], [1j, 2, 3]:
        ours, theirs = ka.roots(on_device(p)), np.roots(p)
        assert_matches(ka.sort(ours), np.sort(theirs), 64, note=str(p))
    for zeros in [1, 2, 3], [1j, -1j, 2], [1j, 2], [], np.float32([1, 2]), [[1, 2], [3, 4]]:
        assert_matches(ka.poly(on_device(zeros)), np.poly(zeros), 256, note=str(zeros))


@pytest.mark.parametrize("options", [{}, {"cov": True}, {"cov": "unscaled"}, {"full": True}])
def test_polyfit(options):
    x, w = sample(12, "float64"), sample(12, "float64", 2, 0.5)
    for y in sample(12, "float64", 1), sample((12, 2), "int32", 1):
        ours = np.polyfit(on_device(x), on_device(y), 2, w=on_device(w), **options)
        theirs = np.polyfit(x, y, 2, w=w, **options)
        for mine, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(ka.asarray(mine).numpy(), expected, 1e-10)


def test_polyfit_says_what_is_wrong():
    x = on_device([1, 1, 1, 2.0])
    with pytest.warns(np.exceptions.RankWarning):
        ka.polyfit(x, x, 2)
    with pytest.raises(TypeError, match="shapes"):
        ka.polyfit(x, x[1:], 1)


DIFFERENTIABLE = {
    "histogram": lambda xp, x, y: xp.histogram(x, 4, density=True, weights=y * y),
    "histogram2d": lambda xp, x, y: xp.histogram2d(x, y, 2, weights=y),
    "gradient": lambda xp, x, y: xp.gradient(y.reshape(4, 6), 0.5, xp.cumsum(x[:6] + 3)),
    "gradient of order 2": lambda xp, x, y: xp.gradient(y, x[0], edge_order=2),
    "trapezoid": lambda xp, x, y: xp.trapezoid(y, x),
    "unwrap": lambda xp, x, y: xp.unwrap(3 * x),
    "ediff1d": lambda xp, x, y: xp.ediff1d(x, y),
    "interp": lambda xp, x, y: xp.interp(x[5:], xp.sort(x[:5]), y[:5], right=y[9]),
    "convolve": lambda xp, x, y: [xp.convolve(x, y[:4], "same"), xp.convolve(x, y[:19])],
    "correlate": lambda xp, x, y: [xp.correlate(x[:20], y, "same"), xp.correlate(x, y[:3])],
    "cov": lambda xp, x, y: [xp.cov(x, y, aweights=x * x), xp.corrcoef(x, y)[0, 1]],
    "cross": lambda xp, x, y: [xp.cross(x.reshape(8, 3), y[:3]), xp.cross(x[:3], y[3:6])],
    "polyval": lambda xp, x, y: [xp.polyval(y[:14], x / 2), xp.vander(x, 3), xp.i0(x)],
    "polynomials": lambda xp, x, y: xp.polyadd(xp.polyder(x), xp.polyint(xp.poly(y[:3]))),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(name):
    assert_gradients(DIFFERENTIABLE[name], [sample(24, "float64", i) for i in (0, 1)], QUICK)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_replays_follow_new_values(name):
    function = DIFFERENTIABLE[name]
    captured, runs = counted(lambda x, y: function(ka, x, y))
    for seed in range(4):
        x, y = sample(24, "float64", seed), sample(24, "float64", seed + 9)
        assert_matches(captured(on_device(x), on_device(y)), function(np, x, y), 2048)
    assert len(runs) == 1


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_without_float64(name, monkeypatch):
    monkeypatch.setattr(find_bank(QUICK), "has_float64", False)
    x, y = sample(24, "float32"), sample(24, "float32", 1)
    ours, theirs = (
        DIFFERENTIABLE[name](*a) for a in ((ka, on_device(x), on_device(y)), (np, x, y))
    )
    assert_matches(ours, theirs, 256)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_numpys_own_functions_stay_on_the_device(name):
    x, y = sample(24, "float64"), sample(24, "float64", 1)
    arrays = on_device(x), on_device(y)
    with ka.no_transfers():
        ours = DIFFERENTIABLE[name](np, *arrays)
    assert_matches(ours, DIFFERENTIABLE[name](np, x, y), 2048)


def test_the_routines_load_on_first_use_even_under_capture():
    program = """
import sys, kelparray as ka
assert not {"kelparray._numerics", "kelparray.linalg"} & set(sys.modules)
counts = ka.capture(lambda x: ka.histogram(x, 2)[0])
assert [counts(ka.asarray([0, k, 3])).tolist() for k in (1, 2, 1)] == [[2, 1], [1, 2], [2, 1]]
modules = [m for m in vars(ka._numerics).values() if type(m) is type(sys)]
assert sorted(name for m in modules for name in getattr(m, "__all__", ())) == [*ka._NUMERICS]
assert {*ka._NUMERICS} <= {*ka.__all__}
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


def test_lists_go_to_the_device():
    x = on_device([0.5, 1.5, 1.7])
    assert ka.histogram(x, [0, 1, 2], weights=[1, 2, 3])[0].tolist() == [1, 5]
    assert ka.interp(x, [0, 2], [0, 4]).tolist() == [1, 3, 3.4]
    assert ka.convolve([1, 1], x, "valid").device == x.device
    with pytest.raises(ka.ResidencyError):
        ka.histogram(x, np.arange(3))
