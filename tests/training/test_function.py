"""autograd.Function and gradcheck."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kelparray as ka
from kelparray import nn
from kelparray.autograd import Function, GradcheckError, gradcheck


def var(values, device="cpu", dtype=np.float32):
    return ka.array(values, dtype, device=device, requires_grad=True)


def function(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Mine", (Function,), members).apply


class ScaledExp(Function):
    @staticmethod
    def forward(ctx, x, weight, factor):
        result = ka.exp(x) * factor
        ctx.save_for_backward(result, weight, None)
        return result * weight

    @staticmethod
    def backward(ctx, grad):
        result, weight, _ = ctx.saved_tensors
        return grad * result * weight, grad * result if ctx.needs_input_grad[1] else None, None


def test_values_and_gradients_with_broadcasting(bank):
    values = np.float32([[0, 1, -1], [0.5, 0.2, 0.1]])
    x, weight = var(values, bank), var([1, 2, 3], bank)
    with ka.no_transfers():
        ScaledExp.apply(x, weight, 2.0).sum().backward()
    assert_allclose(x.grad.numpy(), 2 * np.exp(values) * [1, 2, 3], rtol=1e-5)
    assert_allclose(weight.grad.numpy(), 2 * np.exp(values).sum(0), rtol=1e-5)
    assert gradcheck(ScaledExp.apply, (x, weight, 2.0))
    with ka.no_grad():
        assert not ScaledExp.apply(x, weight, 2.0).requires_grad


def test_setup_context():
    class Square(Function):
        @staticmethod
        def forward(x):
            return x * x

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

    assert gradcheck(Square.apply, var([1, 2], dtype=np.float64))


@pytest.mark.parametrize("materialize", [True, False])
def test_several_results(materialize):
    seen = []

    def forward(ctx, x):
        constant = x + 1
        ctx.mark_non_differentiable(constant)
        ctx.set_materialize_grads(materialize)
        return "text", constant, x * 2, x * 3, x > 0

    def backward(ctx, *grads):
        seen.extend(grad if grad is None else grad.tolist() for grad in grads)
        return grads[3] * 3

    x = var([1])
    text, *arrays = function(forward, backward)(x)
    assert text == "text"
    assert [y.requires_grad for y in arrays] == [False, True, True, False]
    arrays[2].backward()
    zero = [0] if materialize else None
    assert seen == [None, zero, zero, [1], zero]
    assert x.grad.tolist() == [3]


@pytest.mark.parametrize("result", [lambda x: x, lambda x: x[::-1][::-1]])
def test_returning_the_argument_leaves_it_a_leaf(result):
    x = var([1, 2])
    y = function(lambda ctx, x: result(x), lambda ctx, grad: -grad)(x)
    y *= 2
    y.sum().backward()
    assert x.is_leaf
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [-2, -2])


def test_writing_in_place_must_be_declared():
    def forward(ctx, x, declare):
        x *= 3
        if declare:
            ctx.mark_dirty(x)
        return x

    triple, x = function(forward, lambda ctx, grad: (3 * grad, None)), var([1, 2])
    h = x * 1
    part = h[1:]
    assert triple(part, True) is part
    h.sum().backward()
    assert (h.tolist(), x.grad.tolist()) == ([1, 6], [1, 3])
    with pytest.raises(RuntimeError, match="mark_dirty"):
        triple(x * 1, False)


def test_saved_arrays_are_guarded_and_freed():
    x, weight = var([1]), ka.ones(1, np.float32, device="cpu")
    y = ScaledExp.apply(x, weight, 1)
    y.backward(retain_graph=True)
    weight += 1
    with pytest.raises(RuntimeError, match="ScaledExp saved"):
        y.backward()

    def forward(ctx, x):
        ctx.save_for_backward(result := ka.exp(x))
        return result

    gc.disable()
    try:
        y = function(forward, lambda ctx, grad: grad)(x)
        memory = weakref.ref(y._storage.buffer)
        del y
        assert memory() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, g: g, RuntimeError, "returned 1 gradients, but forward took 2"),
        (lambda ctx, g: (g[:2], None), RuntimeError, r"shape \(2,\).*shape \(3,\)"),
        (lambda ctx, g: (g.numpy(), None), TypeError, "ndarray"),
    ],
)
def test_wrong_gradients_are_named(backward, error, message):
    y = function(lambda ctx, x, k: x * k, backward)(var([1, 2, 3]), 2)
    with pytest.raises(error, match=f"Mine.backward.*{message}"):
        y.sum().backward()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradcheck_finds_the_wrong_element(dtype):
    x = var([1, 2], dtype=dtype)
    wrong = function(lambda ctx, x: x * 2, lambda ctx, g: g * ka.asarray([2, 2.1], device="cpu"))
    with pytest.raises(GradcheckError, match=r"input 0 at \[1\], backward gives 2.1 .* 1 of 4"):
        gradcheck(wrong, x)
    assert not gradcheck(wrong, x, raise_exception=False)
    assert not gradcheck(lambda x: x.detach() * 2, x, raise_exception=False)
    assert not gradcheck(lambda x: x * np.nan, x, raise_exception=False)
    with pytest.raises(GradcheckError, match="random"):
        gradcheck(lambda x: x * ka.random.rand(2, device="cpu"), x)
    with pytest.raises(ValueError, match="requires_grad"):
        gradcheck(ka.exp, x.detach())


def test_gradcheck_leaves_values_and_gradients_alone():
    layer, x = nn.Linear(3, 2, device="cpu", dtype=np.float64), var([[1, 2, 3]], dtype=np.float64)
    layer.weight.grad = kept = ka.ones_like(layer.weight)
    before = layer.weight.tolist()
    assert gradcheck(lambda x, weight: ka.tanh(layer(x)), (x * 0.5, layer.weight))
    assert layer.weight.tolist() == before
    assert layer.weight.grad is kept
    assert (kept.numpy() == 1).all()
    assert x.grad is layer.bias.grad is None
