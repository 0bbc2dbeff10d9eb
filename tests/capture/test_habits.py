"""Things that real training scripts do inside a step. Each replays, with the eager answer."""

import dataclasses
import functools
import warnings

import numpy as np
import pytest
from capture_helpers import array, counted

import kelparray as ka
from kelparray import nn, optim


def same_as_eager(program, calls=8, recordings=3):
    """`program()` gives a step and a function from the call's number to its arguments."""
    results = []
    for wrap in (lambda step: (step, None), counted):
        ka.manual_seed(0)
        step, arguments = program()
        step, runs = wrap(step)
        results.append([step(*arguments(i)).tolist() for i in range(calls)])
    np.testing.assert_allclose(results[1], results[0], rtol=1e-5)
    assert len(runs) <= recordings


def rows(i):
    return (array([i, 1.0], [2.0, -i]),)


def test_evaluating_in_the_middle_of_a_step():
    def program():
        model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5), nn.BatchNorm1d(2)).to_gpu("quick")

        def step(x):
            model.eval()
            target = model(x).detach()
            model.train()
            return (model(x).detach() - target).sum()

        return step, rows

    same_as_eager(program)


def test_freezing_and_thawing_a_critic():
    def program():
        maker, critic = nn.Linear(2, 2).to_gpu("quick"), nn.Linear(2, 1).to_gpu("quick")
        optimizer = optim.SGD(maker.parameters(), 0.1)

        def step(x):
            critic.requires_grad_(False)
            optimizer.zero_grad()
            loss = critic(maker(x)).square().sum()
            loss.backward()
            optimizer.step()
            critic.requires_grad_(True)
            return loss

        return step, rows

    same_as_eager(program)


@pytest.mark.parametrize("key", [lambda x: x, id], ids=["itself", "id"])
def test_an_argument_as_a_key(key):
    def program():
        arrays = [array(1.0), array(1.0)]
        scales = {key(x): 2.0 + i for i, x in enumerate(arrays)}
        return lambda x: x * scales[key(x)], lambda i: (arrays[i % 2],)

    same_as_eager(program)


def test_attributes_of_an_argument_of_the_users_class():
    class Scaled(nn.Parameter):
        pass

    def program():
        given = [Scaled(array(1.0)), Scaled(array(1.0))]
        given[0].scale, given[1].scale = 2.0, 3.0
        return lambda w: w.detach() * w.scale, lambda i: (given[i % 2],)

    same_as_eager(program)


def test_gradients_switched_on_inside_no_grad():
    def program():
        def step(x):
            with ka.enable_grad():
                w = x.detach().requires_grad_()
                (w * w).sum().backward()
            return w.grad

        return step, rows

    with ka.no_grad():
        same_as_eager(program)


def test_a_result_that_shares_a_weights_memory_keeps_sharing_it():
    w = array(1.0)
    step, runs = counted(lambda x: (x + 1, w.detach()))
    results = [step(array(0.0))[1] for _ in range(4)]
    w[...] = 5
    assert [x.item() for x in results] == [5] * 4 and len(runs) == 1


@pytest.mark.parametrize("size", [None, 4])
def test_a_cached_table(size):
    def program():
        table = functools.lru_cache(size)(lambda n: ka.arange(n, device="quick"))
        return lambda x: x * table(len(x)), rows

    same_as_eager(program)


@pytest.mark.parametrize("size", [None, 4])
def test_a_cleared_cache_is_noticed(size):
    settings = {"k": 2}
    scale = functools.lru_cache(size)(lambda: settings["k"])
    step = ka.capture(lambda x: x * scale())
    assert [step(array(1.0)).item() for _ in range(4)] == [2] * 4
    settings["k"] = 3
    scale.cache_clear()
    assert [step(array(1.0)).item() for _ in range(4)] == [3] * 4


def test_replay_begins_once_a_warm_up_is_over():
    state = {"left": 5}

    def function(x):
        if state["left"]:
            state["left"] -= 1
        return x * (1 + state["left"])

    step, runs = counted(function)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert [step(array(1.0)).item() for _ in range(40)] == [5, 4, 3, 2] + [1] * 36
    assert len(runs) < 15


def test_a_new_dataclass_of_arrays_on_each_call():
    @dataclasses.dataclass
    class Batch:
        x: ka.RealArray
        scale: float = 2.0

    same_as_eager(lambda: (lambda batch: batch.x * batch.scale, lambda i: (Batch(*rows(i)),)))


def test_a_captured_layer_has_its_class_and_its_slots():
    class Slotted(nn.Module):
        __slots__ = ("scale",)

        def forward(self, x):
            return x * self.scale

    layer = Slotted()
    layer.scale = 2.0
    twin = ka.capture(layer)
    assert [twin(array(1.0)).item() for _ in range(3)] == [2] * 3
    twin.scale = 3.0
    assert (layer.scale, twin(array(1.0)).item()) == (3, 3)
    assert type(twin) in {Slotted} and twin.__class__ is Slotted


def test_memory_that_is_named_by_its_address_runs_eagerly():
    class Exported:
        pass

    values, holder = np.ones(1, np.float32), Exported()
    holder.__array_interface__ = values.__array_interface__
    step = ka.capture(lambda x: x * float(np.asarray(holder)[0]))
    with pytest.warns(RuntimeWarning, match="runs without replay"):
        for k in range(4):
            values[0] = k
            assert step(array(1.0)).item() == k


@pytest.mark.parametrize("use", ["key", "is", "id"])
def test_a_dataclass_that_is_told_from_an_equal_one(use):
    @dataclasses.dataclass(eq=False)
    class Head:
        size: int = 4

    def program():
        a, b = Head(), Head()
        table, numbers = {a: 1.0, b: 5.0}, {id(a): 1.0, id(b): 5.0}
        steps = {
            "key": lambda head, x: x * table[head],
            "is": lambda head, x: x * (1.0 if head is a else 5.0),
            "id": lambda head, x: x * numbers[id(head)],
        }
        return steps[use], lambda i: ((a, b)[i % 2], array(1.0))

    same_as_eager(program)


def test_a_result_that_holds_itself_runs_eagerly():
    def step(x):
        result = [x * 2]
        result.append(result)
        return result

    with pytest.warns(RuntimeWarning, match="holds itself"):
        assert ka.capture(step)(array(1.0))[0].item() == 2


def test_the_base_of_an_argument_is_each_calls_own():
    step = ka.capture(lambda x: x.base * 1)
    with pytest.warns(match="base or owndata"):
        for values in ([1, 2, 3, 4], [5, 6, 7], [8, 9, 1, 2, 3], [4, 5, 6]):
            assert step(array(*values)[:2]).tolist() == values


@pytest.mark.filterwarnings("ignore:.*base or owndata")
def test_a_function_that_copies_views_leaves_them_alone():
    @ka.capture
    def step(x):
        x = x if x.flags.owndata else x.copy()
        x += 1

    step(array(0, 0)), step(array(0, 0))
    whole = array(0, 0, 0)
    step(whole[:2])
    assert whole.tolist() == [0, 0, 0]


def test_a_replay_does_not_write_to_read_only_memory():
    step = ka.capture(lambda x: ka.add(x, 1, out=x))
    for _ in range(2):
        step(ka.zeros(2))
    with pytest.raises(ValueError, match="read-only"):
        step(ka.asarray(np.frombuffer(bytes(16))))
