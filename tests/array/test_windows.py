"""Views whose elements overlap, and `vectorize`."""

import math
import random

import numpy as np
import pytest
from array_helpers import assert_gradients, assert_matches, sample
from capture_helpers import QUICK, counted

import kelparray as ka
from kelparray.lib.stride_tricks import as_strided, sliding_window_view

X = sample((5, 6), "float32")
WINDOWS = np.lib.stride_tricks.sliding_window_view(X, 3, 1)


def test_windows_launch_nothing_and_follow_their_array():
    x = ka.array(X, device=QUICK)
    with ka.track() as counts:
        windows = ka.sliding_window_view(x, 3, 1)
    assert (counts.launches, counts.allocations) == (0, 0)
    x *= 2
    assert_matches(windows, 2 * WINDOWS, 0)
    assert_matches(windows.to_cpu(), 2 * WINDOWS, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("place", ["cpu", QUICK])
def test_no_write_goes_through_windows(place, tracked):
    x = ka.array(X, device=place, requires_grad=tracked)
    for windows in (sliding_window_view(x, 3, 1), as_strided(x, (5, 4, 3), (24, 4, 4))):
        for w in (windows, windows.T, windows[1:], windows[0, 1], windows.detach()[None]):
            for write in (
                lambda w: w.__setitem__(..., 0),
                lambda w: w.__setitem__([0], 0),
                lambda w: w.__iadd__(1),
                lambda w: ka.add_at(w, [0], 1),
                lambda w: ka.put(w, 0, 1),
            ):
                with ka.no_grad(), pytest.raises(ValueError, match="read-only"):
                    write(w)
        assert_matches(windows, WINDOWS, 0)
    assert_matches(x, X, 0)


def test_what_is_made_from_windows_can_be_written():
    windows = sliding_window_view(ka.array(X, device=QUICK), 1, 1)
    for y in (
        windows.copy(),
        windows + 0,
        windows.to_device("cpu"),
        ka.require(windows, None, "W"),
    ):
        y += 1
        y += 1
        assert_matches(y, X[..., None] + 1 + 1, 0)


def test_only_views_without_overlap_are_writeable():
    x = ka.zeros(6, device=QUICK)
    as_strided(x, (2, 2), (24, 8))[...] = 1
    assert x.tolist() == [1, 1, 0, 1, 1, 0]
    with pytest.raises(ValueError, match="race"):
        sliding_window_view(x, 2, writeable=True)
    with pytest.raises(ValueError, match="read-only"):
        as_strided(x, writeable=False)[0] = 1


@pytest.mark.parametrize(
    ("shape", "strides"),
    [((7,), (4,)), ((2,), (-4,)), ((2, 2), (4,)), ((2,), (2,)), ((3, 3), None)],
)
def test_as_strided_stays_inside_its_array(shape, strides):
    with pytest.raises(ValueError, match="as_strided"):
        as_strided(ka.array(X, device=QUICK)[1], shape, strides)


def test_kernels_read_windows_and_sum_their_gradients(family):
    def convolved(xp, x, weights):
        return xp.lib.stride_tricks.sliding_window_view(x, 3, 1) @ weights

    weights = sample((3, 2), "float32")
    ours = convolved(ka, ka.array(X, device=family), ka.array(weights, device=family))
    assert_matches(ours, WINDOWS @ weights)
    assert_gradients(lambda xp, x: xp.lib.stride_tricks.sliding_window_view(x, 3, 1), [X], family)


def test_windows_of_an_array_that_later_needs_a_gradient_lose_none():
    x, leaf = ka.zeros(4, device=QUICK), ka.ones(4, device=QUICK, requires_grad=True)
    windows = sliding_window_view(x, 2)
    x += leaf
    windows.sum().backward()
    assert leaf.grad.tolist() == [1, 2, 2, 1]


def test_windows_as_arguments_and_results_of_a_replay():
    captured, runs = counted(lambda w: sliding_window_view(w.max(-1) * 2, 2, 0))
    for scale in (1, 2, 3):
        result = captured(sliding_window_view(ka.array(X * scale, device=QUICK), 3, 1))
        expected = np.lib.stride_tricks.sliding_window_view((WINDOWS * scale).max(-1) * 2, 2, 0)
        assert_matches(result, expected, 0)
        with pytest.raises(ValueError, match="read-only"):
            result[...] = 0
    assert len(runs) == 1


def test_vectorize_makes_one_kernel_with_a_gradient():
    @ka.vectorize(otypes="f", excluded=["terms"])
    def polynomial(x, terms, shift=0):
        """Horner's rule."""
        total = 0
        for term in terms:
            total = total * x + term
        return total + shift

    x = ka.array(X, device=QUICK, requires_grad=True)
    with ka.track() as counts, ka.no_transfers():
        y = polynomial(x, terms=[1, 2, 3], shift=x[0])
    assert counts.launches == 1 and polynomial.__doc__ == "Horner's rule."
    assert_matches(y, X * X + 2 * X + 3 + X[0])
    y[1:].sum().backward()
    assert_matches(x.grad[1:], 2 * X[1:] + 2)


@pytest.mark.parametrize("function", [lambda x: x if x > 0 else -x, math.sin, np.sin, round])
def test_vectorize_loops_only_on_the_host(function):
    ours, expected = ka.vectorize(function), np.vectorize(function)(X)
    assert_matches(ours(ka.array(X, device="cpu")), expected, 0)
    x = ka.array(X, device=QUICK)
    with ka.track() as counts, pytest.raises(TypeError, match="cannot be one kernel"):
        ours(x)
    assert counts.downloads == 0
    with pytest.raises(TypeError, match="no gradient"):
        ours(ka.array(X, device="cpu", requires_grad=True))


def test_vectorize_does_not_freeze_a_random_number():
    generator = random.Random(0)
    noisy = ka.vectorize(lambda x: x + generator.random())
    assert len(set(noisy(ka.zeros(5, device="cpu")).tolist())) == 5
    with pytest.raises(TypeError, match="different results"):
        noisy(ka.zeros(5, device=QUICK))


def test_vectorize_takes_lists_numbers_and_signatures():
    add = ka.vectorize(lambda a, b: a + b)
    assert add([1, 2], 3).tolist() == [4, 5] and add(1, b=2).item() == 3
    assert ka.vectorize(lambda x: 1)(X).shape == X.shape
    assert_matches(ka.vectorize(np.max, signature="(n)->()")(X), X.max(1), 0)


def series(x):
    total = term = x * 1
    for _ in range(3):
        term *= x
        total += term
    x += 1
    return total / x


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (series, "float64"),
        (lambda x: (x + 100 + 100) // 4, "int8"),
        (lambda x: (x - 9) / 2, "uint8"),
    ],
)
def test_vectorize_keeps_the_meaning_for_numbers(function, dtype):
    x = sample(9, dtype, low=0)
    with np.errstate(over="ignore"):
        expected = np.vectorize(function)(x)
    assert_matches(ka.vectorize(function)(ka.array(x, device=QUICK)), expected)


def test_vectorize_does_not_add_bools_as_arrays_do():
    count = ka.vectorize(lambda x: (x > 0) + (x > 1), [int])
    assert count(ka.arange(3, device="cpu")).tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="adds bools"):
        count(ka.arange(3, device=QUICK))


def test_vectorize_refuses_a_gradient_that_a_kernel_would_get_wrong():
    square = ka.no_grad(lambda x: x * x)
    with pytest.raises(TypeError, match="no_grad"):
        ka.vectorize(lambda x: x * square(x))(ka.ones(2, device=QUICK, requires_grad=True))
