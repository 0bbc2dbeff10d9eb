"""Programs whose Python state could make a replay stale. Each must match its eager run."""

import collections
import copy
import itertools
import random
import types
from random import random as draw

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn
from kelparray.banks import NumpyBank, register_bank

register_bank("quick", lambda: [NumpyBank(recycle=True)])
pytestmark = pytest.mark.filterwarnings("ignore:.*(recorded again|without replay)")

PROGRAMS = []


def program(function):
    """`function(capture)` yields the values to compare."""
    PROGRAMS.append(function)
    return function


def array(*values):
    return ka.asarray(values, ka.float32, device="quick")


def around(change, step):
    """Three calls on each side of a change."""
    yield from (step() for _ in range(3))
    change()
    yield from (step() for _ in range(3))


@program
def swapping_buffers(capture):
    u, v = array(1), array(0)

    @capture
    def step():
        nonlocal u, v
        v[...] = u * 2
        u, v = v, u
        return u + 0

    yield from (step() for _ in range(6))


@program
def a_flag_that_returns(capture):
    epoch, total = types.SimpleNamespace(first=True), array(0)

    @capture
    def step():
        if epoch.first:
            total[...] = 0
            epoch.first = False
        total[...] += 1
        return total + 0

    for _ in range(2):
        yield from around(lambda: setattr(epoch, "first", True), step)


@program
def modules_that_are_never_called(capture):
    layers, dropout = nn.ModuleList([nn.Tanh()]), nn.Dropout(0.5)

    @capture
    def step():
        x = array(1, 2, 3, 4)
        for layer in layers:
            x = layer(x)
        return dropout.forward(x)

    yield from around(lambda: layers.append(nn.Sigmoid()), step)
    yield from around(dropout.eval, step)


@program
def a_tracked_write_to_an_argument(capture):
    weight = array(2).requires_grad_()
    step = capture(lambda h: h.__iadd__(weight * 3))
    for _ in range(3):
        h = array(1)
        step(h)
        (h * weight).sum().backward()
        yield weight.grad.copy()


@program
def a_learning_rate_set_inside(capture):
    weight = array(1).requires_grad_()
    weight.grad, optimizer = array(1), ka.optim.SGD([weight], lr=1.0)

    @capture
    def step(rate):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        return weight.detach() + 0

    yield from map(step, [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 1.0, 1.0])


@program
def a_parameter_that_is_also_an_argument(capture):
    weight = array(1).requires_grad_()
    weight.grad, optimizer = array(1), ka.optim.SGD([weight], lr=1.0)
    step = capture(lambda x: (optimizer.step(), x.detach() + 0)[1])
    yield from map(step, [weight, weight, array(7).requires_grad_(), weight])


@program
def values_behind_super_and_special_methods(capture):
    class Settings:
        def __getitem__(self, key):
            return self.scale

    class Base(nn.Module):
        def forward(self, x):
            return x * settings["scale"]

    class Derived(Base):
        def forward(self, x):
            return super().forward(x) + 1

    settings, layer, x = Settings(), Derived(), array(1)
    settings.scale = 2.0
    yield from around(lambda: setattr(settings, "scale", 3.0), capture(lambda: layer(x)))


@program
def a_deque_argument(capture):
    frames, step = collections.deque([array(0)], 2), capture(lambda frames: frames[-1] * 2)
    for value in range(4):
        frames.append(array(value))
        yield step(frames)


@program
def host_randomness_and_iterators(capture):
    x, numbers = array(1), itertools.count()
    for function in (
        lambda: x * draw(),
        lambda: x * float(np.random.rand()),
        lambda: x * sum(itertools.islice(numbers, 2)),
    ):
        step = capture(function)
        yield from (step() for _ in range(3))


@program
def numpy_arguments(capture):
    step, values = capture(lambda n: ka.asarray(n).to_device("quick") * 1), np.ones(1, "f")
    yield step(values)
    values[0] = 7
    yield step(np.ones(1, "f"))


@program
def a_returned_leaf(capture):
    @capture
    def step(x):
        z = x.detach().requires_grad_()
        (z * z).sum().backward()
        return z

    yield from (step(array(value)).grad for value in range(3))


@program
def a_copied_model_that_holds_a_capture(capture):
    model = nn.Sequential(nn.LeakyReLU(0.5))
    holder = types.SimpleNamespace(model=model, run=capture(model))
    yield from (holder.run(array(-2)) for _ in range(2))
    twin = copy.deepcopy(holder)
    twin.model[0].negative_slope = 0.25
    yield from (twin.run(array(-2)), holder.run(array(-2)), array(len(list(twin.run.modules()))))


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_captured_equals_eager(function):
    outcomes = []
    for capture in (lambda step: step, ka.capture):
        ka.manual_seed(0), random.seed(0), np.random.seed(0)
        outcomes.append([value.tolist() for value in function(capture)])
    assert outcomes[1] == outcomes[0]
