"""Capture's own work grows no faster than the program's."""

import sys

import pytest
from capture_helpers import QUICK, array, counted

import kelparray as ka
from kelparray import nn, optim
from kelparray._capture import recorder


def python_calls(function):
    calls = [0]

    def note(frame, event, argument):
        calls[0] += event == "call"

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls[0]


def recurrence(a):
    for j in range(1, len(a)):
        a[j] += a[j - 1]
        a[j] /= 9


def rows(a):
    return ka.stack([row * 2 + 1 for row in a])


def chain(a):
    total = a[0]
    for row in a:
        total = ka.tanh(total @ total[:, None] + row)
    return total


@pytest.mark.parametrize("function", [recurrence, rows, chain])
def test_building_a_replay_is_linear(function):
    def cost(length):
        step, a = ka.capture(function), ka.ones((length, 4), ka.float32, device=QUICK)
        return python_calls(lambda: [step(a) for _ in range(2)])

    cost(20)
    assert cost(1400) < 2.2 * cost(700)


def test_past_the_bound_it_runs_eagerly(monkeypatch):
    monkeypatch.setattr(recorder, "MOST_OPERATIONS", 10)
    step, a, expected = ka.capture(recurrence), array(*[[1.0]] * 9), array(*[[1.0]] * 9)
    with pytest.warns(RuntimeWarning, match="more than 10 operations"):
        for _ in range(3):
            step(a), recurrence(expected)
    assert a.tolist() == expected.tolist()


def test_training_on_forty_lengths_replays():
    model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9)).to_gpu(QUICK)
    optimizer = optim.AdamW(model.parameters())

    def train(text):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(text[:-1]), text[1:]).backward()
        optimizer.step()

    step, runs = counted(train)
    for length in [*range(2, 42)] * 4:
        step(ka.arange(length, device=QUICK) % 9)
    assert len(runs) == 41  # The very first call made the optimizer's state.


@pytest.mark.parametrize("kind", [list, tuple, lambda items: dict(enumerate(items))])
def test_guards_do_not_grow_with_a_container_that_is_indexed(kind):
    def guards(length):
        table = kind([array(2.0)] + [[float(i)] for i in range(length)])
        step = ka.capture(lambda x, i: x * table[0] * table[i][0] * table[i + 1][0] / len(table))
        for _ in range(2):
            step(array(1), 2)
        # Now and then a call also prunes finished events.
        calls = min(python_calls(lambda: step(array(1), 2)) for _ in range(20))
        return calls, len(step._recordings.latest[1].guards.numbers)

    guards(10)  # Caches fill.
    assert guards(1000) == guards(10**5)


@pytest.mark.parametrize("kind", [list, tuple, lambda items: dict(enumerate(items))])
def test_nor_with_one_that_is_an_argument(kind):
    def calls(length):
        table, step = kind([2.0] * length), ka.capture(lambda x, table: x * table[3])
        count = min(python_calls(lambda: step(array(1), table)) for _ in range(20))
        if kind is not tuple:
            table[3] = 5.0
        assert step(array(1), table).item() == table[3]
        return count

    assert calls(1000) == calls(10**4)


def test_a_mask_is_told_the_form_that_replays():
    def function(x):
        x[x > 0] = ka.sqrt(x[x > 0])

    with pytest.raises(ka.CaptureError, match=r"x\[\.\.\.\] = where\(mask, f\(x\), x\)"):
        ka.capture(function)(array(4, -4))
