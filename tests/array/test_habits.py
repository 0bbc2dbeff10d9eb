"""What people write out of NumPy and PyTorch habit either works or says what to write."""

import numpy as np
import pytest
from array_helpers import assert_matches

import kelparray as ka


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x, **axis: xp.flip(x, **axis),
        lambda xp, x, **axis: xp.roll(x, 1, **axis),
        lambda xp, x, **axis: x.repeat(2, **axis),
    ],
)
def test_dim_stands_for_axis(call):
    values = np.arange(6).reshape(2, 3)
    assert_matches(call(ka, ka.asarray(values), dim=1), call(np, values, axis=1))


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda: ka.zeros(2, 3), TypeError, "one tuple"),
        (lambda: ka.empty(2, 3), TypeError, "one tuple"),
        (lambda: ka.ones((2, 3)).sum(1, True), TypeError, "keepdims=True"),
        (lambda: ka.ones((2, 3, 4)).transpose(1, 2), ValueError, "swapaxes"),
    ],
)
def test_a_pytorch_call_that_numpy_reads_otherwise_gets_advice(call, error, advice):
    with pytest.raises(error, match=advice):
        call()


def test_full_like_takes_a_list_as_full_does(bank):
    x = ka.zeros((2, 2), ka.float32, device=bank)
    assert ka.full_like(x, [1.5, 2]).tolist() == [[1.5, 2], [1.5, 2]]


def test_the_conj_method_keeps_booleans():
    values = np.array([True, False])
    assert_matches(ka.asarray(values).conj(), values.conj())


def test_an_in_place_matrix_product_has_a_gradient():
    x = ka.asarray([[1.0, 2.0]], requires_grad=True)
    weight = ka.asarray([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    hidden = x * 1
    hidden @= weight
    hidden.sum().backward()
    assert hidden.tolist() == [[7, 10]]
    assert x.grad.tolist() == [[3, 7]] and weight.grad.tolist() == [[1, 1], [2, 2]]
