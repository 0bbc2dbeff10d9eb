"""A captured model in an ordinary training loop: forward and backward both replay."""

import gc
import weakref

import numpy as np
import pytest
from capture_helpers import QUICK, array, counted

import kelparray as ka
from kelparray import nn, optim
from kelparray._capture.backward import Backward
from kelparray.nn import functional as F


class Applied(nn.Module):
    def __init__(self, function, *layers):
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def attention(x, layer):
    return layer(x, x, x, is_causal=True)[0]


def picked(x, table):
    tokens = (abs(x.detach()) * 2).astype(ka.int64) % 5
    rows = table(tokens)
    return rows[:, tokens[0, 0] % 4].sum() + ka.take_along_axis(rows, tokens[..., None] % 3, -1)


def classified(x, layer):
    logits = layer(x).reshape(-1, 5)
    return F.cross_entropy(logits, (x.reshape(-1, 6).argmax(1) % 5), label_smoothing=0.1)


MODELS = {
    "mlp": lambda: nn.Sequential(nn.Linear(6, 5), nn.GELU(), nn.Dropout(0.3), nn.Linear(5, 2)),
    "cnn": lambda: nn.Sequential(
        *(nn.Unflatten(1, (1, 4)), nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LogSoftmax(1)),
    ),
    "attention": lambda: Applied(attention, nn.MultiheadAttention(6, 2, 0.2, batch_first=True)),
    "lstm": lambda: Applied(lambda x, rnn: rnn(x)[0], nn.LSTM(6, 3, 2, bidirectional=True)),
    "gru": lambda: Applied(lambda x, rnn: rnn(x)[1], nn.GRU(6, 3)),
    "norm": lambda: Applied(lambda x, a, b: a(b(b(x)) + x), nn.LayerNorm(6), nn.Linear(6, 6)),
    "indices": lambda: Applied(picked, nn.Embedding(5, 3)),
    "loss": lambda: Applied(classified, nn.Linear(6, 5)),
    "arrays": lambda: Applied(
        lambda x, f: ka.concat([ka.sort(f(x)).cumsum(1), f(x).max(2, keepdims=True)], 2).std(0),
        nn.Linear(6, 3),
    ),
}


@pytest.fixture
def recorded(monkeypatch):
    """A list that grows whenever a backward is recorded and not replayed."""
    made, record = [], Backward._record
    monkeypatch.setattr(Backward, "_record", lambda *args: made.append(1) or record(*args))
    return made


def train(name, device, wrap):
    ka.manual_seed(0)
    before, inner = nn.Linear(6, 6).to_gpu(device), MODELS[name]().to_gpu(device)
    parameters = [*before.parameters(), *inner.parameters()]
    model, optimizer, losses = wrap(inner), optim.SGD(parameters, 0.05), []
    for _ in range(4):
        optimizer.zero_grad()
        # Two calls before one backward, so that each must keep values of its own.
        first, second = (
            model(before(ka.random.randn(2, 4, 6, dtype="f4", device=device))) for _ in "ab"
        )
        loss = (first * ka.sin(second)).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss)
    return [x.numpy() for x in (*losses, *parameters, *inner.buffers())]


def check_training(name, device, recorded):
    runs = []

    def wrap(model):
        step, own = counted(model)
        runs.append(own)
        return step

    for ours, eager in zip(
        train(name, device, wrap), train(name, device, lambda m: m), strict=True
    ):
        np.testing.assert_allclose(ours, eager, rtol=1e-4, atol=1e-5)
    assert len(runs[0]) == 1 and len(recorded) == 1


@pytest.mark.parametrize("name", MODELS)
def test_training_equals_eager(name, recorded):
    check_training(name, QUICK, recorded)


def test_training_on_kernels(family, recorded):
    check_training("mlp", family, recorded)


def test_a_captured_module_trains_and_explains_both_halves(capsys):
    model = ka.capture(nn.Linear(2, 1, bias=False).to_gpu(QUICK))
    for k in range(3):
        model(array([1.0, k])).sum().backward()
    assert model.weight.grad.tolist() == [[3, 3]]
    assert "Linear backward: " in model.explain()


def gradients(wrap, function, use):
    w, found = array(1, 2, 3, 4).requires_grad_(), []
    step = wrap(lambda x: function(x, w))
    for k in range(4):
        x = array(*range(k, k + 8)).requires_grad_()
        w.grad = None
        use(step, x, k).sum().backward()
        found.append([None if v.grad is None else v.grad.tolist() for v in (x, w)])
    return found


def written(step, x, k):
    whole, half = step(x[:4])
    whole *= 3
    return half


def written_with_a_gradient(step, x, k):
    whole, other, *_ = step(x.detach()[:4] + 0)
    whole += x[4:]
    return whole.sum() + 10 * other.sum()


def in_turn(step, x, k):
    first, second = step(x[:4])
    first.sum().backward()
    return second


def edited(step, x, k):
    used, shown = step(x[:4])
    shown.detach()[...] = 0
    return used


def spoiling(x, w):
    shown = ka.tanh(x)
    shown *= 100
    return x * w, shown


CASES = {
    "a view of an argument's base": (
        lambda x, w: x[1:] * w[1:],
        lambda f, x, k: f((x * x)[k : k + 4]),
    ),
    "two views of one base": (
        lambda x, w: x[0][1:] * x[1][:3] * w[1:],
        lambda f, x, k: f([(y := x * x)[k % 2 :][:4], y[2 + k % 2 :][:4]]),
    ),
    "a reversed argument": (lambda x, w: x[::2] * w[:2], lambda f, x, k: f((x * x)[::-1][k:][:4])),
    "one of two results": (lambda x, w: (x * w, ka.exp(w)), lambda f, x, k: f(x[:4])[k % 2]),
    "a result twice": (lambda x, w: [x * w] * 2, lambda f, x, k: sum(f(x[:4]))),
    "an argument as it is": (lambda x, w: (x, w, x * w), lambda f, x, k: sum(f(x[:4] + 1))),
    "a view of a weight": (lambda x, w: (w[::-1], x * w), lambda f, x, k: sum(f(x[:4]))),
    "a result fed back": (lambda x, w: x * w, lambda f, x, k: f(f(f(x[4:])))),
    "a write to a result's base": (lambda x, w: ((y := x + w), y[:2]), written),
    "a view of a detached argument": (
        lambda x, w: (x * w, x.detach()[::-1]),
        lambda f, x, k: sum(f(x[:4])),
    ),
    "a detached result": (lambda x, w: ((y := x * 2), y.detach()), written_with_a_gradient),
    "a view of an untracked result": (lambda x, w: ((y := x * 2), y[:2]), written_with_a_gradient),
    "a view of an untracked argument": (lambda x, w: (x, x[:2], x * 2), written_with_a_gradient),
    "views of one leaf, then of two": (
        lambda x, w: x[0][0] * x[1][1] * w,
        lambda f, x, k: f([x[:2], (x.detach().requires_grad_() if k % 2 else x)[2:4]]),
    ),
    "results passed back in turn": (lambda x, w: (ka.exp(x), w * w), in_turn),
    "an unused result that is overwritten": (lambda x, w: ((y := x * w), ka.tanh(y)), edited),
    "an unused result that the function overwrote": (spoiling, lambda f, x, k: f(x[:4])[0]),
    "a frozen argument": (
        lambda x, w: x * w,
        lambda f, x, k: f(x[:4].detach() if k % 2 else x[:4]),
    ),
}


@pytest.mark.parametrize(("function", "use"), CASES.values(), ids=CASES)
def test_graphs_around_a_replay(function, use):
    assert gradients(ka.capture, function, use) == gradients(lambda f: f, function, use)


def test_a_returned_view_of_a_named_array_keeps_its_base():
    kept, p = array(1, 2, 3), array(4, 5).requires_grad_()
    step = ka.capture(lambda x: (kept[:2], x * 2))
    views = [step(array(1))[0] for _ in range(3)]
    views[-1][...] = p * 2
    (kept * kept).sum().backward()
    assert p.grad.tolist() == [32, 40]


def test_a_view_taken_without_gradients_still_refuses_writes():
    def function(x):
        with ka.no_grad():
            return x[:1], x * 2

    step = ka.capture(function)
    for _ in range(3):
        view, _ = step(array(1, 2).requires_grad_() * 2)
        with pytest.raises(RuntimeError, match="taken inside no_grad"):
            view[...] = 0


def test_freezing_between_calls_and_retaining():
    w, b = array(2).requires_grad_(), array(3).requires_grad_()
    step = ka.capture(lambda x: x * w * b)
    for frozen in (False, True, False):
        w.grad = b.grad = None
        w.requires_grad = not frozen
        y = step(array(5))
        y.backward(retain_graph=True)
        y.backward()
        assert b.grad.item() == 20 and (w.grad is None if frozen else w.grad.item() == 30)
        with pytest.raises(RuntimeError, match="freed by an earlier backward"):
            y.backward()


def test_an_overwritten_weight_is_noticed():
    w = array(2).requires_grad_()
    step = ka.capture(lambda x: x * w)
    for _ in range(3):
        y = step(array(5).requires_grad_())
        w.detach()[...] = 1
        with pytest.raises(RuntimeError, match="overwritten"):
            y.backward()


def test_no_calls_values_outlive_its_result():
    w = array(2).requires_grad_()
    step = ka.capture(lambda x: ka.exp(x * w))
    gc.disable()
    try:
        for _ in range(3):
            x = array(1)
            y = step(x)
            buffers = [weakref.ref(v._storage.buffer) for v in (x, y)]
            y.backward()
            del x, y
            assert [buffer() for buffer in buffers] == [None, None]
    finally:
        gc.enable()


def test_a_users_own_backward_runs_eagerly_and_says_so():
    class Doubled(ka.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    step, x = ka.capture(lambda x: Doubled.apply(x)), array(1).requires_grad_()
    with pytest.warns(RuntimeWarning, match="backward of Doubled is Python code"):
        for _ in range(3):
            step(x).backward()
    assert x.grad.item() == 6


def test_a_function_with_a_computed_argument_may_still_read_arrays():
    step, x = ka.capture(lambda y: y * y.item()), array(3).requires_grad_()
    with pytest.warns(RuntimeWarning, match="reads a device array"):
        for _ in range(3):
            step(x + 0).backward()
    assert x.grad.item() == 9
