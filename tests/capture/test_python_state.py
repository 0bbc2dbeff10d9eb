"""Programs whose Python state could make a replay stale. Each must match its eager run."""

# Closures over loop variables are among the programs.
# ruff: noqa: B023

import collections
import copy
import itertools
import queue
import random
import re
import sys
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from random import random as draw

import numpy as np
import pytest
from capture_helpers import array

import kelparray as ka
from kelparray import data, nn, optim
from kelparray._capture.recording import Recording
from kelparray._runtime.live import self_guarding

PROGRAMS = []


def program(function, reason=None):
    """`function(capture)` yields the values to compare. It must replay, and give no warning."""
    PROGRAMS.append(pytest.param(function, reason, id=function.__name__))
    return function


def falls_back(reason):
    """A program that must warn once for each function, in words that match `reason`."""
    return lambda function: program(function, reason)


def around(change, step):
    """Three calls on each side of a change."""
    yield from (step() for _ in range(3))
    change()
    yield from (step() for _ in range(3))


@falls_back("uses [uv], and the call keeps a new array")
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


@falls_back("how an argument gets its gradient")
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


@falls_back("random numbers on the host|takes items from an iterator .numbers")
def host_randomness_and_iterators(capture):
    x, numbers, generator = array(1), itertools.count(), np.random.default_rng(0)
    for function in (
        lambda: x * draw(),
        lambda: x * float(np.random.rand()),
        lambda: x * float(generator.normal()),
        lambda: x * random.gauss(0, 1),
        lambda: x * sum(itertools.islice(numbers, 2)),
    ):
        step = capture(function)
        yield from (step() for _ in range(3))


@program
def numpy_arguments(capture):
    step, values = capture(lambda n: ka.asarray(n).to_device("quick") * 1), np.ones(1, "f")
    yield step(values)
    values[0] = 7
    yield from (step(np.ones(1, "f")) for _ in range(2))


@falls_back("collects gradients")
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


def descend(capture, weight, optimizer, after=lambda: 1.0):
    @capture
    def step():
        optimizer.zero_grad()
        (weight * weight).sum().backward()
        optimizer.step()
        return weight.detach() * after()

    return step


def trained():
    weight = array(1).requires_grad_()
    return weight, optim.Adam([weight], 0.1)


@falls_back(r"test_python_state.py:\d+ uses .*, and the call changes it")
def a_subclass_of_an_optimizer_that_counts(capture):
    class Warm(optim.SGD):
        steps = 0

        def step(self):
            self.steps += 1
            self.param_groups[0]["lr"] = 0.01 * self.steps
            super().step()

    weight = array(1).requires_grad_()
    step = descend(capture, weight, Warm([weight]))
    yield from (step() for _ in range(6))


@program
def an_optimizer_of_ones_own(capture):
    class Sign(optim.Optimizer):
        @ka.no_grad()
        def step(self):
            for group in self.param_groups:
                for parameter in group["params"]:
                    parameter -= group["lr"] * ka.sign(parameter.grad)

    weight = array(9).requires_grad_()
    optimizer = Sign([weight], {"lr": 0.5})
    step = descend(capture, weight, optimizer)
    yield from around(lambda: optimizer.param_groups[0].update(lr=0.25), step)


@program
def clipping_by_group_under_a_schedule(capture):
    weight, optimizer = trained()
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 20)

    def after():
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                nn.utils.clip_grad_norm_([parameter], 1.0)
        schedule.step()
        return 1.0

    step = descend(capture, weight, optimizer, after)
    yield from (step() for _ in range(12))


@falls_back(r"which (Adam|StepLR).step.. changes in the same call")
def reading_what_a_step_has_just_changed(capture):
    for read in (
        lambda: optimizer.state[weight]["step"],
        lambda: schedule.last_epoch,
        lambda: schedule.get_last_lr()[0],
        lambda: optimizer.param_groups[0]["lr"],
        lambda: schedule.state_dict()["last_epoch"],
    ):
        weight, optimizer = trained()
        schedule = optim.lr_scheduler.StepLR(optimizer, 5)
        step = descend(capture, weight, optimizer, lambda: (schedule.step(), read())[1])
        yield from (step() for _ in range(7))


@falls_back(r"What changes is schedule.last_epoch, which .*test_python_state.py:\d+ uses\.$")
def annealing_by_a_schedule(capture):
    schedule = optim.lr_scheduler.StepLR(trained()[1], 100)
    step = capture(lambda x: x * min(1.0, schedule.last_epoch / 8))
    for _ in range(9):
        yield step(array(1))
        schedule.step()


@falls_back("lr'., and the call changes it")
def a_rate_that_is_set_and_put_back(capture):
    weight = array(1).requires_grad_()
    weight.grad, optimizer = array(1), optim.SGD([weight], 1.0)

    @capture
    def step():
        optimizer.param_groups[0]["lr"] = 0.25
        optimizer.step()
        optimizer.param_groups[0]["lr"] = 1.0
        return weight.detach() + 0

    yield from (step() for _ in range(4))


@falls_back("made during the call")
def an_optimizer_made_inside(capture):
    weight = array(1).requires_grad_()
    weight.grad = array(1)

    @capture
    def step():
        optimizer = optim.SGD([weight], 1.0)
        schedule = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        schedule.step()
        optimizer.step()
        return weight.detach() + 0

    yield from (step() for _ in range(4))


@program
def an_argument_that_the_optimizer_holds(capture):
    for held in (lambda: optimizer.state[weight]["momentum_buffer"], lambda: weight.grad):
        weight = array(1).requires_grad_()
        weight.grad, optimizer = array(3), optim.SGD([weight], 0.1, 0.9)
        optimizer.step()
        step, other = capture(lambda a: (optimizer.step(), a * 1)[1]), array(1)
        yield from (step(held()), step(held()), step(other), step(other), other, weight.detach())


@falls_back("state of a random generator")
def a_generator_that_is_put_back(capture):
    generator = ka.random.default_rng(0, device="quick")

    @capture
    def step():
        saved = generator.state
        first = generator.random(2)
        generator.state = saved
        return first + generator.random(2)

    yield from (step() for _ in range(4))


@program
def a_generator_made_inside(capture):
    step = capture(lambda: ka.random.default_rng(3, device="quick").random(2))
    yield from (step() for _ in range(3))


@program
def a_seeded_host_generator_made_inside(capture):
    for make in (random.Random, np.random.default_rng, np.random.RandomState):
        step = capture(lambda: array(1) * (generator := make(3)).random() * generator.random())
        yield from (step() for _ in range(3))


@falls_back(r"test_python_state.py:\d+ ")
def a_loader_inside(capture):
    for resident in (True, False):
        source = data.Arrays(np.arange(8, dtype="f"))
        loader = data.Loader(source, 2, shuffle=True, seed=1, devices="quick", resident=resident)
        step = capture(lambda: ka.concat([x for (x,) in loader]))
        yield from (step() for _ in range(5))


@falls_back(r"uses (kept|counts..n..|counts|seen), and the call changes it")
def containers_that_the_function_fills(capture):
    kept, counts, seen = [], collections.defaultdict(int), collections.deque()

    def count(x):
        counts["n"] += 1
        return x * counts["n"]

    for function in (lambda x: (kept.append(x), x * 2)[1], count, lambda x: seen.append(0) or -x):
        step = capture(function)
        yield from (step(array(i)) for i in range(5))
    yield array(len(kept), len(seen))


@falls_back("other threads")
def other_threads(capture):
    waiting, lock = queue.Queue(), threading.Lock()
    for value in range(5):
        waiting.put(array(value))

    def pooled(x):
        with ThreadPoolExecutor(2) as pool:
            a, b = pool.map(lambda k: x * k, (2, 3))
        return a + b

    def locked(x):
        with lock:
            return x * 2

    for function in (pooled, locked, lambda x: x + waiting.get()):
        step = capture(function)
        yield from (step(array(i)) for i in range(5))


@falls_back("the clock|random numbers on the host|a file")
def the_world_outside(capture):
    def read(x):
        with open(__file__) as file:
            return x * len(file.readline())

    for function in (
        lambda x: x * (time.time() > 0),
        lambda x: x * (np.random.default_rng().random() < 2),
        lambda x: x * (random.Random().random() < 2),
        read,
    ):
        step = capture(function)
        yield from (step(array(i)) for i in range(3))


@falls_back("takes items from an iterator .Net.steps")
def an_iterator_in_a_module(capture):
    class Net(nn.Module):
        def forward(self, x):
            return x * next(self.steps)

    net = Net()
    net.steps = (i for i in range(9))
    step = capture(net)
    yield from (step(array(1)) for _ in range(3))


@program
def code_that_is_replaced(capture):
    class Net(nn.Module):
        def forward(self, x):
            return x * 2

    class Twice:
        def __call__(self, x):
            return x * 2

    def helper(x, k=1.0):
        return x + k

    net, twice = Net(), Twice()
    step = capture(lambda: helper(twice(net(array(1)))))
    yield from around(lambda: setattr(Net, "forward", lambda self, x: x * 3), step)
    yield from around(lambda: setattr(Twice, "__call__", lambda self, x: x * 5), step)
    yield from around(lambda: setattr(helper, "__defaults__", (7.0,)), step)
    yield from around(lambda: setattr(helper, "__code__", (lambda x, k: x - k).__code__), step)


@program
def an_import_inside(capture):
    module = sys.modules["settings_of_a_test"] = types.ModuleType("settings_of_a_test")
    module.a = module.b = 1.0

    @capture
    def step():
        import settings_of_a_test
        from settings_of_a_test import b

        return array(1) * settings_of_a_test.a + b

    yield from around(lambda: setattr(module, "a", 5.0), step)
    yield from around(lambda: setattr(module, "b", 7.0), step)
    del sys.modules["settings_of_a_test"]


@program
def code_in_site_packages(capture):
    scope = {"__name__": "installed"}
    text = "class Loss:\n    beta = 1.0\n    def __call__(self, x): return x * self.beta"
    exec(compile(text, np.__file__.replace("numpy", "installed"), "exec"), scope)
    loss = scope["Loss"]()
    yield from around(lambda: setattr(loss, "beta", 0.5), capture(lambda: loss(array(1))))


@program
def a_frozen_layer_that_is_converted(capture):
    layer = nn.Embedding(1, 1).to("quick").requires_grad_(False)
    index = ka.arange(1, device="quick")

    def change():
        layer.astype(ka.float16).load_state_dict({"weight": np.ones((1, 1), "f2")})

    yield from around(change, capture(lambda: layer(index)))


@program
def settings_behind_decorators_and_callbacks(capture):
    settings = types.SimpleNamespace(forward=2.0, backward=3.0, wrapped=1.0)

    class Scale(ka.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * settings.forward

        @staticmethod
        def backward(ctx, grad):
            return grad * settings.backward

    class Shift(nn.Module):
        by = 1.0

        def forward(self, x):
            return x + self.by + settings.wrapped

    shift, weight = Shift(), array(1).requires_grad_()
    quiet = ka.no_grad()(shift)

    @capture
    def step():
        weight.grad = None
        (y := Scale.apply(weight)).sum().backward()
        return quiet(y) + weight.grad

    for name in vars(settings):
        yield from around(lambda: setattr(settings, name, 9.0), step)
    yield from around(lambda: setattr(shift, "by", 4.0), step)


@falls_back("gradients may flow through hidden")
def a_graph_from_before_the_call(capture):
    weight = array(2).requires_grad_()
    hidden = weight * weight
    step = capture(lambda: (hidden * 3).sum().backward(retain_graph=True))
    for _ in range(3):
        step()
        yield weight.grad.copy()


@falls_back("returns parts itself")
def a_returned_list_from_outside(capture):
    parts = [array(1)]
    step = capture(lambda: (parts[0] * 2, parts))
    yield from (array(step()[1] is parts) for _ in range(3))


@pytest.mark.parametrize(("function", "reason"), PROGRAMS)
def test_captured_equals_eager(function, reason, monkeypatch):
    outcomes, replays, wrapped, replay = [], [], [], Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda *given: replays.append(0) or replay(*given))
    for capture in (lambda step: step, lambda step: wrapped.append(0) or ka.capture(step)):
        ka.manual_seed(0), random.seed(0), np.random.seed(0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            outcomes.append([value.tolist() for value in function(capture)])
    for captured, eager in zip(outcomes[1], outcomes[0], strict=True):
        assert captured == pytest.approx(eager) if np.ndim(eager) < 2 else captured == eager
    messages = [str(warning.message) for warning in caught]
    if reason is None:
        assert replays and not messages
    else:
        assert len(messages) == len(wrapped), messages
        assert all(re.search(reason, message) for message in messages), messages


def test_a_schedule_that_changes_what_the_step_reads_is_an_error():
    weight, optimizer = trained()
    settings = types.SimpleNamespace(scale=1.0)

    def factor(step):
        settings.scale = 1.0 if step < 5 else 2.0
        return 1.0

    schedule = optim.lr_scheduler.LambdaLR(optimizer, factor)
    step = descend(ka.capture, weight, optimizer, lambda: (schedule.step(), settings.scale)[1])
    for _ in range(4):
        step()
    with pytest.raises(ka.CaptureError, match="settings.scale, which a schedule changes"):
        step()


def test_an_array_from_another_thread_is_never_taken_for_a_temporary():
    @self_guarding  # Unseen, as a compiled extension's threads would be.
    def elsewhere(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x * 2).result()

    step = ka.capture(lambda x: elsewhere(x) + 1)
    with pytest.warns(RuntimeWarning, match="another thread computed"):
        assert [step(array(i)).item() for i in range(3)] == [1, 3, 5]
