"""Searching, sorting, sets and running totals against NumPy, above the kernels."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp

import kelparray as ka
from kelparray._core.dtypes import SUPPORTED
from kelparray._ops.ranks import _METHODS

NAN = float("nan")


def same(ours, expected):
    if isinstance(expected, tuple):
        for part, expected_part in zip(ours, expected, strict=True):
            same(part, expected_part)
    else:
        np.testing.assert_array_equal(ours.numpy(), expected, strict=True)


def elements(dtype):
    reals = [-2.0, -0.0, 0.0, 1.0, 3.0, NAN, float("inf")]
    if dtype.kind == "c":
        return st.builds(complex, st.sampled_from(reals), st.sampled_from(reals))
    return st.sampled_from(reals if dtype.kind == "f" else np.arange(-2, 3).astype(dtype).tolist())


def arrays(min_dims=1, max_dims=3):
    shapes = hnp.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=0, max_side=5)
    return st.sampled_from(SUPPORTED).flatmap(
        lambda dtype: hnp.arrays(dtype, shapes, elements=elements(dtype), fill=st.nothing())
    )


@settings(max_examples=100)
@given(arrays(), st.sampled_from([0, -1, None]))
def test_sort_and_nonzero(values, axis):
    x = ka.asarray(values)
    same(ka.sort(x, axis), np.sort(values, axis, stable=True))
    same(ka.argsort(x, axis), np.argsort(values, axis, stable=True))
    same(ka.sort(x, axis, descending=True), np.flip(np.sort(values, axis), axis))
    same(ka.nonzero(x), np.nonzero(values))
    same(ka.where(x), np.where(values))
    same(ka.argwhere(x), np.argwhere(values))
    same(ka.flatnonzero(x), np.flatnonzero(values))
    same(ka.count_nonzero(x, axis, keepdims=True), np.count_nonzero(values, axis, keepdims=True))


@settings(max_examples=150)
@given(arrays(0), st.tuples(st.booleans(), st.booleans(), st.booleans()))
def test_unique(values, options):
    same(ka.unique_all(values), tuple(np.unique_all(values)))
    same(ka.unique_counts(values), tuple(np.unique_counts(values)))
    same(ka.unique_inverse(values), tuple(np.unique_inverse(values)))
    same(ka.unique_values(values), np.unique_all(values).values)
    if values.dtype.kind != "c":  # NumPy's choice among complex NaNs is not defined.
        same(ka.unique(values, *options), np.unique(values, *options))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unique_slices(axis):
    values = np.moveaxis(np.random.default_rng(0).integers(0, 2, (30, 2, 2)), 0, axis)
    same(ka.unique(values, True, True, True, axis), np.unique(values, True, True, True, axis))


@settings(max_examples=150)
@given(arrays(1, 1), arrays(0), st.sampled_from(["left", "right"]))
def test_searchsorted_and_isin(table, values, side):
    same(ka.isin(values, table), np.isin(values, table))
    same(ka.isin(values, table, invert=True), np.isin(values, table, invert=True))
    order = np.argsort(table)
    same(ka.searchsorted(table, values, side, order), np.searchsorted(table, values, side, order))


@pytest.mark.parametrize("length", [63, 64, 4095, 4096])
def test_searchsorted_reaches_both_ends(length):
    table, values = np.arange(length), np.arange(-1, length + 1)
    same(ka.searchsorted(table, values, "right"), np.searchsorted(table, values, "right"))


@settings(max_examples=100)
@given(arrays(), st.sampled_from([0, -1]), st.booleans())
def test_running_totals(values, axis, initial):
    with np.errstate(all="ignore"):
        for name in ("cumulative_sum", "cumulative_prod"):
            options = {"axis": axis, "include_initial": initial}
            same(getattr(ka, name)(values, **options), getattr(np, name)(values, **options))
        same(ka.cumsum(values), np.cumsum(values))
        same(ka.cumprod(values, axis), np.cumprod(values, axis))


@settings(max_examples=100)
@given(arrays(), st.sampled_from([0, -1, None]), st.booleans())
def test_median(values, axis, keepdims):
    if values.dtype.kind == "c" or not values.size:
        return
    with warnings.catch_warnings(action="ignore"):
        expected = np.median(values, axis, keepdims=keepdims)
    same(ka.median(values, axis, keepdims=keepdims), expected)


@pytest.mark.parametrize("method", _METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_quantile(method, dtype):
    values = (np.random.default_rng(0).random((4, 5, 2)) * 100).astype(dtype)
    for q in (0.3, [0, 0.125, 0.25, 0.5, 0.625, 0.9, 1]):
        for axis in (None, 0, (2, 1)):
            expected = np.quantile(values, q, axis, method=method, keepdims=True)
            found = ka.quantile(values, q, axis, method=method, keepdims=True).numpy()
            np.testing.assert_allclose(found, expected, rtol=1e-6, strict=True)
    on_arrays = ka.percentile(values, ka.asarray([25.0, 60.0]), 1, method=method).numpy()
    np.testing.assert_allclose(on_arrays, np.percentile(values, [25, 60], 1, method=method), 1e-6)


def test_nan_reaches_order_statistics(bank):
    x = ka.asarray(np.float32([3, NAN, 1, 2]), device=bank)
    same(ka.sort(x), np.float32([1, 2, 3, NAN]))
    assert ka.argsort(x, descending=True).tolist() == [1, 0, 3, 2]
    assert ka.argmax(x).item() == 1
    assert np.isnan(ka.median(x).item()) and np.isnan(ka.quantile(x, 0.1).item())


def test_nothing_is_transferred(gpu):
    values = np.random.default_rng(0).integers(0, 40, 300)
    x = ka.asarray(values, device=gpu)
    calls = [
        lambda xp, x: tuple(xp.unique_all(x)),
        lambda xp, x: xp.bincount(x, minlength=50),
        lambda xp, x: xp.isin(x, x[:5]),
        lambda xp, x: xp.searchsorted(xp.sort(x), 7),
        lambda xp, x: xp.nonzero(x.reshape(30, 10) > 20),
        lambda xp, x: xp.quantile(x, 0.4, method="lower"),
    ]
    with ka.no_transfers():
        results = [call(ka, x) for call in calls]
    for call, result in zip(calls, results, strict=True):
        same(result, call(np, values))


def test_bincount():
    values, weights = np.uint8([3, 0, 3, 255]), np.float32([1, 2, 3, 4])
    same(ka.bincount(values), np.bincount(values))
    same(ka.bincount(values, weights, 300), np.bincount(values, weights, 300))
    same(ka.bincount([], minlength=2), np.zeros(2, np.int64))
    same(ka.bincount([True, False, True]), np.array([1, 2]))


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.cumsum(xp.ones(3), 1),
        lambda xp: xp.cumulative_sum(xp.ones((2, 2))),
        lambda xp: xp.sort(xp.ones(())),
        lambda xp: xp.sort(xp.ones(3), kind="bogus"),
        lambda xp: xp.nonzero(xp.ones(())),
        lambda xp: xp.where(xp.ones(2), 1),
        lambda xp: xp.searchsorted(xp.ones((2, 2)), 1),
        lambda xp: xp.searchsorted(xp.ones(2), 1, "up"),
        lambda xp: xp.bincount(xp.asarray([1, -1])),
        lambda xp: xp.bincount(xp.ones(2)),
        lambda xp: xp.bincount(xp.asarray([1]), xp.ones(2)),
        lambda xp: xp.quantile(xp.ones(2), 1.5),
        lambda xp: xp.percentile(xp.ones(2), NAN),
        lambda xp: xp.take(xp.ones(0), [0]),
        lambda xp: xp.take(xp.ones(0), [0], mode="clip"),
        lambda xp: xp.take(xp.ones(2), xp.ones(1)),
        lambda xp: xp.take_along_axis(xp.ones((2, 2)), xp.asarray([0]), 0),
    ],
)
def test_bad_input_raises_what_numpy_raises(call):
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        call(np)
    with pytest.raises(expected.type):
        call(ka)


@pytest.mark.parametrize(
    ("call", "reference"),
    [
        (lambda x: ka.cumsum(x, 0), lambda x: x.cumsum(0)),
        (lambda x: ka.cumprod(x, 1), lambda x: x.cumprod(1)),
        (
            lambda x: ka.cumulative_prod(x, axis=0, include_initial=True)[1:],
            lambda x: x.cumprod(0),
        ),
        (
            lambda x: ka.sort(x, 0, descending=True),
            lambda x: x.sort(dim=0, descending=True, stable=True)[0],
        ),
        (lambda x: ka.median(x, 0), lambda x: x.quantile(0.5, 0)),
        (lambda x: ka.quantile(x, 0.6, 1), lambda x: x.quantile(0.6, 1)),
        (
            lambda x: ka.bincount(ka.arange(4, device=x.device) // 2, x[0]),
            lambda x: x[0].reshape(2, 2).sum(1),
        ),
    ],
)
def test_gradients_match_pytorch(bank, call, reference):
    torch = pytest.importorskip("torch")
    values = np.float32([[2, 0, 3, -1], [0.5, 4, 1.5, 7], [-3, 1, 0, 0], [5, 6, -2, 2.5]])
    x, t = ka.array(values, device=bank, requires_grad=True), torch.tensor(values).requires_grad_()
    result, expected = call(x), reference(t)
    weights = np.arange(1, result.size + 1, dtype=np.float32).reshape(result.shape)
    result.backward(ka.asarray(weights, device=bank))
    expected.backward(torch.tensor(weights))
    np.testing.assert_allclose(result.numpy(), expected.detach().numpy(), 1e-5)
    np.testing.assert_allclose(x.grad.numpy(), t.grad.numpy(), 1e-5)
