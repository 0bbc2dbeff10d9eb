"""`ka.fused` gives what the plain function gives, in one kernel."""

import operator
import types

import numpy as np
import pytest
from capture_helpers import array, counted, run_counter

import kelparray as ka

BODIES = {
    "softsign": lambda x, y: x / (1 + ka.abs(y)),
    "powers": lambda x, y: x**2 + y**3 + (x * x + 1) ** 0.5 + ka.pow(y, 2) + 2**x,
    "choices": lambda x, y: ka.where((x > 0) & (y < 1), ka.clip(x, None, 0.5), ka.maximum(+y, 0)),
    "numpy's names": lambda x, y: ka.arctan2(x, y) + ka.sinc(x) * ka.deg2rad(y) + ka.round(y, 1),
    "conversion": lambda x, y: (x > y).astype(x.dtype) * ka.exp(-x) + np.float32(2) * y,
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_values_and_gradients_are_the_plain_functions(bank, body):
    values = [np.random.default_rng(0).normal(size=s).astype("f4") for s in ((3, 5), (3, 1))]
    outcomes = []
    for function in (body, ka.fused(body)):
        x, y = (ka.asarray(v, device=bank, requires_grad=True) for v in values)
        with ka.track() as counts:
            result = function(x, y)
        result.sum().backward()
        outcomes.append([result.numpy(), x.grad.numpy(), y.grad.numpy()])
    assert counts.launches <= 1
    for plain, fused in zip(*outcomes, strict=True):
        np.testing.assert_allclose(fused, plain, rtol=1e-4, atol=1e-5, strict=True)


def test_other_arguments_are_pythons_own(gpu):
    runs, note = run_counter()

    @ka.fused
    def step(x, *, shape, order=1):
        note()
        for _ in range(order):
            x = x * (shape - 1.7e9) if shape > 0 else x
        return {"value": x, "sign": (x > 0,)}

    x = ka.ones(1, ka.float32, device=gpu)
    assert [step(x, shape=1.7e9 + 2)["value"].item() for _ in range(3)] == [2] * 3
    assert len(runs) == 1
    with ka.track() as counts:
        assert step(x, shape=1.7e9 + 5)["value"].item() == 5
    assert counts.compiles == 0
    result = step(x, shape=1.7e9 + 2, order=3)
    assert (result["value"].item(), result["sign"][0].item()) == (8, True)


def test_dtypes_and_updates_in_place_are_the_plain_functions():
    def body(x, y):
        z = alias = x * 2
        z += y
        return alias, ka.where(x > 0, 1.0, 0.0) * x

    x, y = array(1, -1), ka.ones(2, ka.float64, device="quick")
    described = [[(v.dtype, v.tolist()) for v in f(x, y)] for f in (body, ka.fused(body))]
    assert described[0] == described[1]


def test_random_numbers_are_drawn_on_every_call():
    scaled = ka.fused(lambda x: x * ka.random.rand().item())
    assert len({scaled(array(1)).item() for _ in range(4)}) == 4


def test_no_gradient_is_dropped_at_a_complex_number():
    with pytest.raises(TypeError, match="complex"):
        ka.fused(lambda x: ka.abs(x + 1j) + x)(array(1).requires_grad_())


class Reversed(ka.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, grad: -grad)


@pytest.mark.parametrize("captured", [False, True])
def test_what_it_reads_from_outside_is_never_stale(captured):
    settings = types.SimpleNamespace(k=2.0)
    scaled = ka.fused(lambda x: x * settings.k)
    assert scaled(array(1)).item() == 2
    step, runs = counted(scaled) if captured else (scaled, [0, 0])
    for settings.k in (2.0, 3.0):
        assert [step(array(1)).item() for _ in range(3)] == [settings.k] * 3
    assert len(runs) == 2


def test_what_cannot_be_watched_is_read_on_every_call():
    numbers, weight = iter(range(9)), array(1)
    counting, weighted = (ka.fused(lambda x, f=f: x * f()) for f in (numbers.__next__, weight.item))
    for weight[0] in range(3):
        assert counting(array(1)).item() == weighted(array(1)).item() == weight.item()


def test_a_method_and_a_nested_call():
    class Layer:
        k = 2

        @ka.fused
        def apply(self, x):
            return double(x) * self.k

    double, layer = ka.fused(lambda x: x + x), Layer()
    assert layer.apply(array(1)).item() == 4
    layer.k = 3
    assert layer.apply(array(1)).item() == 6


@pytest.mark.parametrize(
    "body",
    [
        ka.sum,
        lambda x: x.mean(),
        lambda x: x[0],
        lambda x: x if x > 0 else -x,
        lambda x: x * array(1),
        lambda x: ka.add(x, array(1)),
        lambda x: ka.exp(x, out=x),
        lambda x: None,
        np.exp,
        Reversed.apply,
        ka.no_grad(lambda x: x * x),
        lambda x: operator.isub(x, 1),
    ],
)
def test_anything_but_elements_is_refused_with_the_rule(body):
    with pytest.raises((TypeError, AttributeError), match="stands for one element"):
        ka.fused(body)(array(1))


def test_the_released_private_path_still_works():
    from kelparray._array._fused import fused
    from kelparray._core import functions as fn

    assert fused(lambda x: x / (1 + fn.abs(x)))(array(1)).item() == 0.5
