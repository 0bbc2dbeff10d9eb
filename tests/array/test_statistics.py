"""Reductions: accuracy, NaN, ties, `out=`, and properties against NumPy."""

import numpy as np
import pytest
from array_helpers import assert_gradients, assert_like_numpy, assert_matches, sample
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

import kelparray as ka

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAN_FUNCTIONS = ["nansum", "nanprod", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin"]


def test_small_integers_widen(device):
    assert_matches(ka.full(4, 200, "uint8", device=device).sum(), np.uint64(800))


def test_a_long_float32_sum_is_accurate(device):
    total = (ka.ones(10**6, "float32", device=device) / 255).sum()
    assert total.item() == pytest.approx(3921.57, abs=0.01)


def test_float16_accumulates_in_float32(bank):
    x = ka.full(70_000, 1, "float16", device=bank)
    assert_matches(x.mean(), np.float16(1))
    assert x[:4096].sum().item() == 4096


@pytest.mark.parametrize("axis", [0, 1, None])
def test_std_is_accurate_far_from_zero(axis, device):
    values = (1e5 + sample((700, 600), "float64")).astype("float32")
    result = ka.asarray(values, device=device).std(axis)
    np.testing.assert_allclose(result.numpy(), values.astype("float64").std(axis), rtol=1e-5)


def test_equal_values_have_no_spread_and_no_gradient(bank):
    x = ka.full(1000, 0.1, "float32", device=bank, requires_grad=True)
    spread = x.std()
    spread.backward()
    assert spread.item() == 0
    assert not x.grad.any()


@pytest.mark.parametrize("values", [[1e30, -1e30], [np.inf, 1], [np.nan, 1], [1], []])
@pytest.mark.parametrize("ddof", [0, 1, 3])
def test_variance_at_the_edges(values, ddof):
    assert_like_numpy(lambda xp, x: xp.var(x, ddof=ddof), [np.array(values, "float32")], "cpu")


@pytest.mark.parametrize("values", [[2, 3, 4], [2, 0, 4], [0, 3, 0]])
def test_product_gradient_with_zeros(values, bank):
    assert_gradients(lambda xp, x: xp.prod(x), [np.array(values, "float32")], bank)


def test_ties_share_the_gradient(bank):
    x = ka.asarray([1, 3, 3], "float32", device=bank, requires_grad=True)
    x.max().backward()
    assert x.grad.tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize("name", ["max", "min", "all", "any", *NAN_FUNCTIONS])
def test_rows_with_some_or_only_nan(name, bank):
    values = np.array([[1, np.nan, 3], [np.nan] * 3, [-np.inf, np.nan, -np.inf], [0, 2, 5]], "f4")
    assert_like_numpy(lambda xp, x: getattr(xp, name)(x, axis=1), [values], bank)


@pytest.mark.parametrize("name", NAN_FUNCTIONS)
def test_nan_gets_no_gradient(name):
    values = np.array([[1, np.nan, 3, 4], [0.5, 2, 5, np.nan]])
    assert_gradients(lambda xp, x: getattr(xp, name)(x, axis=1), [values], "cpu")


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "std", "max", "ptp", *NAN_FUNCTIONS])
@pytest.mark.parametrize("tracked", [False, True])
def test_out_and_pytorch_spellings(name, tracked):
    values = sample((3, 4), "float32")
    x, out = ka.array(values, requires_grad=tracked), ka.empty((3, 1), "float64")
    assert getattr(ka, name)(x, dim=1, keepdim=True, out=out) is out
    np.testing.assert_allclose(out.numpy(), getattr(np, name)(values, 1, keepdims=True), 1e-5)
    assert out.requires_grad == tracked
    with pytest.raises(ValueError, match=r"out has shape \(3, 1\)"):
        getattr(ka, name)(x, axis=0, out=out)


@settings(max_examples=200)
@given(
    st.data(),
    st.sampled_from(["sum", "prod", "mean", "var", "max", "min", "all", "any", *NAN_FUNCTIONS]),
    arrays.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=3),
    st.sampled_from(["bool", "int16", "uint8", "float32", "complex128"]),
    st.booleans(),
)
def test_any_axes_of_any_arrangement(data, name, shape, dtype, keepdims):
    axes = data.draw(st.none() | arrays.valid_tuple_axes(len(shape)))
    order = data.draw(st.permutations(range(len(shape))))

    def function(xp, x):
        return getattr(xp, name)(x.transpose(order), axis=axes, keepdims=keepdims)

    assert_like_numpy(function, [sample(shape, dtype)], "cpu")


def test_average_along_several_axes_returns_its_weights():
    def function(xp, x, weights):
        return xp.average(x, (2, 0), weights, returned=True)

    bases = [sample((2, 3, 4), "float32"), sample((4, 2), "float32", low=1)]
    assert_like_numpy(function, bases, "cpu")


def test_whole_array_comparisons(bank):
    x = ka.asarray([1, np.nan, np.inf], "float32", device=bank)
    assert ka.allclose(x, x * (1 + 1e-6), equal_nan=True) is True
    assert ka.allclose(x, x * (1 + 1e-4), equal_nan=True) is False
    assert not ka.allclose(x, x)
    assert ka.allclose(x[:1], 1) and ka.allclose(x[:0], 5)
    assert ka.array_equal(x, x, equal_nan=True)
    assert not ka.array_equal(x, x) and not ka.array_equal(x[:1], x[:1, None])


def test_bad_arguments():
    x = ka.ones((2, 0))
    with pytest.raises(ValueError, match="not both"):
        x.var(ddof=1, correction=1)
    with pytest.raises(ValueError, match=r"\(2, 0\) has no elements"):
        x.max()
    with pytest.raises(np.exceptions.AxisError):
        x.sum(2)
    with pytest.raises(TypeError, match="not both"):
        x.sum(axis=0, dim=0)
