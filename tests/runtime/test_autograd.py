"""The graph: views, writes in place, ownership of gradients, and its lifetime."""

import gc
import random

import numpy as np
import pytest
from hypothesis import given, strategies as st

import kelparray as ka


def var(values, device="cpu"):
    return ka.asarray(values, ka.float32, device=device, requires_grad=True)


def test_gradients_get_separate_memory(bank):
    a, b, upstream = var([3], bank), var([3], bank), ka.ones(1, ka.float32, device=bank)
    (a + b).backward(upstream)
    (a + b).sum().backward()
    a.grad[...] = 7
    assert (b.grad.item(), upstream.item()) == (2, 1)


def test_an_overwritten_saved_value_raises(bank):
    y = ka.exp(var([0, 1], bank))
    y += 1
    with pytest.raises(RuntimeError, match="exp saved.*overwritten"):
        y.sum().backward()


def test_a_leaf_is_written_only_without_grad():
    x = var([1, 2])
    for write in (lambda: x.__iadd__(1), lambda: x[1:].fill(0)):
        with pytest.raises(RuntimeError, match="no_grad"):
            write()
    with ka.no_grad():
        x += 1
        assert not (x * x).requires_grad and not x[1:].requires_grad
    assert x.tolist() == [2, 3] and x.is_leaf and not x.detach().requires_grad


def test_a_second_backward_needs_retain_graph():
    x = var(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_misuse_is_explained():
    with pytest.raises(RuntimeError, match=r"shape is \(2,\)"):
        var([1, 2]).backward()
    with pytest.raises(RuntimeError, match="requires_grad"):
        ka.ones(1).backward()
    with pytest.raises(TypeError, match="int64"):
        ka.arange(2).requires_grad_()
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        var([1, 2]).grad = ka.ones(3, ka.float32)


VIEWS = [np.s_[...], np.s_[::-1], np.s_[:, ::-1]]
PAIRS = [
    (np.s_[1:], np.s_[:-1]),
    (np.s_[0], np.s_[:, 1]),
    (np.s_[::2, 1:], np.s_[2, :2]),
    (..., ...),
]


def mutate(xp, x, seed):
    """Writes through views, which older views must see."""
    choose = random.Random(seed)
    arrays = [x * 1, xp.zeros((3, 3))]
    for _ in range(5):
        arrays.append(choose.choice(arrays)[choose.choice(VIEWS)].T)
        (to, source), a, b = (
            choose.choice(PAIRS),
            choose.choice(arrays),
            choose.choice([x, *arrays]),
        )
        action = choose.randrange(3)
        if action == 0:
            a[to] = b[source].copy() * 2
        elif action == 1:
            a[to] += b[source].copy()
        else:
            view = a[to]
            view *= b[source].copy()
    return sum((xp.sin(array) * (i + 1)).sum() for i, array in enumerate(arrays))


@given(st.integers(0, 10**6))
def test_writes_through_views_against_finite_differences(seed):
    values = np.random.default_rng(seed).uniform(-1, 1, (3, 3))
    x = ka.asarray(values, requires_grad=True)
    total = mutate(ka, x, seed)
    total.backward()
    steps = np.eye(9).reshape(9, 3, 3) * 1e-6
    expected = [(mutate(np, values + h, seed) - mutate(np, values - h, seed)) / 2e-6 for h in steps]
    assert total.item() == pytest.approx(mutate(np, values, seed))
    np.testing.assert_allclose(x.grad.numpy().ravel(), expected, rtol=1e-5, atol=1e-5)


def test_a_deep_graph_runs_and_is_freed_without_the_collector():
    gc.collect()
    gc.disable()
    try:
        before = ka.memory_stats("cpu").in_use
        x = y = var(1)
        for _ in range(100_000):
            y = y + x
        y.backward()
        assert x.grad.item() == 100_001
        y = ka.tanh(ka.exp(x))
        del x, y
        assert ka.memory_stats("cpu").in_use == before
    finally:
        gc.enable()


def test_a_view_taken_without_grad_is_not_written_with_it():
    h = var([1, 2]) * 1
    with ka.no_grad():
        view = h[:1]
    for write in (lambda: view.__imul__(5), lambda: view[:].fill(0)):
        with pytest.raises(RuntimeError, match="taken inside no_grad"):
            write()
    assert (view + 1).tolist() == [2] and not view.requires_grad


def test_no_grad_decorates_functions_and_generators():
    x, mode = var(1), ka.no_grad()

    @ka.no_grad
    def results():
        yield x + 1
        yield x + 2

    assert [(y.requires_grad, (x + 1).requires_grad) for y in results()] == [(False, True)] * 2
    with mode, mode:
        assert ka.enable_grad()(lambda: x + 1)().requires_grad
    assert (x + 1).requires_grad


def test_a_gradient_is_not_lost_into_a_numpy_array():
    total = np.ones(2, np.float32)
    with pytest.raises(TypeError, match="detach"):
        total += var([1, 2])
    assert total.tolist() == [1, 1]
