"""What capture says when it cannot help, how slow that is allowed to be, and the check mode."""

import types
import warnings

import numpy as np
import pytest
from capture_helpers import array, counted

import kelparray as ka
from kelparray import nn
from kelparray._capture.recordings import RECORDINGS_KEPT


def warning_of(function, values):
    step = ka.capture(function)
    with pytest.warns(RuntimeWarning, match="recorded again") as caught:
        for value in values:
            step(ka.ones((9, 9), ka.float32, device="quick"), value)
    (warning,) = caught
    return str(warning.message)


@pytest.mark.parametrize("function", [lambda x, k: x * k, lambda x, k: k + ka.exp(x) / k])
def test_an_array_is_advised_where_one_works(function):
    assert "0-d array" in warning_of(function, [0.1, 0.2, 0.3, 0.4, 0.5])
    step, runs = counted(function)
    for value in (1, 2, 3):
        got = step(array(1), array(value).reshape(()))
        assert got.item() == pytest.approx(function(array(1), value).item())
    assert len(runs) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x[:k] * k,
        lambda x, k: x * k if k > 0 else x,
        lambda x, k: x * min(k, 9),
        lambda x, k: sum(x for _ in range(k)),
        lambda x, k: x.repeat(k, 0),
        lambda x, k: nn.functional.dropout(x, k / 10),
    ],
)
def test_no_array_is_advised_where_one_would_raise(function):
    assert "0-d" not in warning_of(function, range(1, 7))


@pytest.mark.parametrize("counts", [2, [1, 2], np.array([0, 3])])
def test_repeat_replays(counts):
    step, runs = counted(lambda x: x.repeat(counts, axis=0))
    for value in range(3):
        assert step(array(value, 5)).tolist() == np.repeat([value, 5], counts).tolist()
    assert len(runs) == 1


def test_many_shapes_all_replay():
    step, runs = counted(lambda x: x * 2)
    for length in [*range(1, 41)] * 3:
        assert step(array(*range(length))).tolist() == list(range(0, 2 * length, 2))
    assert len(runs) == 40


@pytest.mark.parametrize("varying", ["shape", "value"])
def test_recordings_stay_rare_however_calls_vary(monkeypatch, varying):
    from kelparray._capture.python.tracer import Tracer

    recorded, run, settings = [], Tracer.run, types.SimpleNamespace(k=0)
    monkeypatch.setattr(Tracer, "run", lambda *given: recorded.append(0) or run(*given))
    step, x = ka.capture(lambda x: x * settings.k), array(*range(300))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in range(4000):
            settings.k = call // 2 if varying == "value" else 0  # Each is replayed just once.
            step(x[: 1 + call * 7 % 300] if varying == "shape" else x)
    assert len(recorded) < (RECORDINGS_KEPT if varying == "shape" else 16) + 4000 / 64
    assert varying == "value" or "shape of argument 1" in str(caught[0].message)


def test_useless_recordings_become_rare_and_replay_comes_back(monkeypatch):
    from kelparray._capture.python.tracer import Tracer

    recorded, run, settings = [], Tracer.run, types.SimpleNamespace(k=0)
    monkeypatch.setattr(Tracer, "run", lambda *given: recorded.append(0) or run(*given))
    step, runs = counted(lambda x: x * settings.k)
    with pytest.warns(RuntimeWarning, match="settings.k.*0-d array"):
        for settings.k in range(2000):
            assert step(array(1)).item() == settings.k
    assert len(recorded) < 40 and sum(map(len, step._recordings.kept.values())) <= RECORDINGS_KEPT
    for _ in range(600):
        step(array(1))
    assert len(runs) < 2300


@pytest.fixture
def checking(monkeypatch):
    monkeypatch.setenv("KELPARRAY_CAPTURE", "check")


def test_check_runs_the_python_and_accepts_a_sound_step(checking):
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5), nn.BatchNorm1d(2)).to("quick")
    optimizer = ka.optim.AdamW(model.parameters())

    def train(x):
        optimizer.zero_grad()
        (loss := (model(x)[[0, 1]] * array(1, 2)).sum()).backward()
        optimizer.step()
        return loss, "done"

    step, runs = counted(train)
    for value in range(6):
        step(array(value, 1, 2, 3, 4, 5).reshape(3, 2))
    assert len(runs) == 6


def unseen():
    """State that lives in compiled code."""
    return np.get_printoptions()["precision"]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x * unseen(), "gives multiply other numbers"),
        (lambda x: x + array(unseen()), "other numbers or arrays"),
        (lambda x: x + x if unseen() > 4 else x * x, "runs multiply, where a replay would run add"),
        (lambda x: -x if unseen() > 4 else -(-x), "runs negative in only one"),  # noqa: B002
        (lambda x: (-x, unseen()), "returns something other"),
    ],
)
def test_check_raises_where_a_replay_would_differ(checking, function, words):
    step = ka.capture(function)
    step(array(1)), step(array(2))
    with np.printoptions(precision=3), pytest.raises(ka.CaptureError, match=words) as raised:
        step(array(1))
    assert "returns" in words or "test_warnings_and_checks.py:" in str(raised.value)
