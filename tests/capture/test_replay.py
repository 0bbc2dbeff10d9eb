"""Captured functions give the eager answer, or a clear error, and never a stale one."""

import dataclasses
import json
import random
import types

import numpy as np
import pytest
from capture_helpers import counted

import kelparray as ka

SCALE = 2.0


@pytest.fixture
def make(gpu):
    return lambda *values: ka.asarray(np.float32(values), device=gpu)


def test_a_chain_is_one_launch_and_outputs_are_fresh(family):
    step, runs = counted(lambda a, b, c: ka.maximum(a * b + c, 0) * 0.5 - a)
    inputs = np.random.default_rng(0).integers(-9, 9, (4, 3, 50)).astype(np.float32)
    results = []
    for arrays in inputs:
        moved = [ka.asarray(array, device=family) for array in arrays]
        with ka.track() as counts:
            results.append(step(*moved))
    assert (len(runs), counts.launches, counts.compiles) == (1, 1, 0)
    for (a, b, c), result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result.numpy(), np.maximum(a * b + c, 0) * 0.5 - a)


def test_dead_work_is_dropped_and_maps_fuse_into_reductions_and_products(gpu, capsys):
    @ka.capture
    def step(a, b):
        ka.exp(a)
        return ((a - b) * a).sum(axis=1), ka.maximum(a @ b + a, 0)

    a, b = np.random.default_rng(0).integers(-3, 3, (2, 20, 20)).astype(np.float32)
    x, y = ka.asarray(a, device=gpu), ka.asarray(b, device=gpu)
    step(x, y)
    with ka.track() as counts:
        total, product = step(x, y)
    assert counts.launches == 2
    np.testing.assert_array_equal(total.numpy(), ((a - b) * a).sum(1))
    np.testing.assert_array_equal(product.numpy(), np.maximum(a @ b + a, 0))
    step.explain()
    text = capsys.readouterr().out
    assert "subtract + multiply + sum" in text and "matmul + add + maximum" in text
    assert "Planned memory" in text and "exp" not in text


def test_slices_of_one_array_share_a_recording(gpu):
    data = ka.arange(64 * 4, dtype=ka.float32, device=gpu)
    step, runs = counted(lambda x: (x + x, x[1:]))
    for start in range(0, 256, 64):
        doubled, tail = step(data[start : start + 64])
        assert doubled.tolist() == list(range(2 * start, 2 * start + 128, 2))
        assert tail.tolist() == list(range(start + 1, start + 64))
    assert len(runs) == 1


def test_shapes_strides_dtypes_and_devices_are_guarded(gpu):
    step, runs = counted(lambda x: x + x)
    base = np.arange(4, dtype=np.float32).reshape(2, 2)
    x = ka.asarray(base, device=gpu)
    for _ in range(2):
        for argument in (x, x, x.T, x.T, x[0], x[0], x.astype(ka.int32)):
            np.testing.assert_array_equal(step(argument).numpy(), 2 * argument.numpy(), strict=True)
    assert len(runs) == 4
    assert step(ka.asarray(base, device="cpu")).device == "cpu"


def test_aliasing_is_guarded(make):
    @ka.capture
    def step(a, b):
        a += a
        return a + b

    for _ in range(2):
        assert step(make(1), make(1)).tolist() == [3]
        x = make(1)
        assert step(x, x).tolist() == [4]


def test_an_argument_that_is_also_closed_over(make):
    weight = make(10)
    step = ka.capture(lambda x: x + weight)
    assert [step(x).item() for x in (weight, weight, make(1), make(2), weight)] == [
        20,
        20,
        11,
        12,
        20,
    ]


def test_a_changed_number_records_again_without_compiling_and_warns(make):
    step, x = ka.capture(lambda x, k: x * k), make(3)
    step(x, 1.0), step(x, 1.0)
    with pytest.warns(RuntimeWarning, match="argument 2.*0-d array"), ka.track() as counts:
        for k in range(2, 48):
            assert step(x, float(k)).item() == 3 * k
    assert counts.compiles == 0
    assert np.signbit([step(x, 0.0).item(), step(x, -0.0).item()]).tolist() == [False, True]


def helper(x):
    return x * SCALE


def test_rebinding_is_noticed(make, monkeypatch):
    offset, table, options = make(1), {"k": 1.0}, types.SimpleNamespace(k=1.0, unused=0)
    step, runs = counted(lambda x: (helper(x) + offset) * table["k"] * options.k)

    def twice():
        first, second = step(make(5)).item(), step(make(5)).item()
        assert first == second
        return first

    assert twice() == 11
    options.unused = 1
    offset[...] = 2
    assert (twice(), len(runs)) == (12, 1)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert twice() == 17
    offset = make(5)
    assert twice() == 20
    table["k"] = 2.0
    assert twice() == 40
    options.k = 0.5
    assert twice() == 20


def test_methods_guard_self(make):
    @dataclasses.dataclass
    class Scaler:
        factor: float

        @ka.capture
        def apply(self, x):
            return x * self.factor

    a, b, x = Scaler(2.0), Scaler(3.0), make(1)
    assert [s.apply(x).item() for s in (a, a, b, b, a)] == [2, 2, 3, 3, 2]
    a.factor = 7.0
    assert a.apply(x).item() == 7


def test_numpy_values_are_guarded(make):
    rows, x = np.array([0, 1]), make(5, 6, 7)
    step = ka.capture(lambda x: x[rows])
    step(x)
    with ka.no_transfers():
        replayed = step(x)
    assert replayed.tolist() == [5, 6]
    rows[1] = 2
    assert step(x).tolist() == [5, 7]


def test_a_counter_in_the_function_is_never_stale(make):
    count = 0.0

    @ka.capture
    def step(x):
        nonlocal count
        count += 1
        return x * count

    with pytest.warns(RuntimeWarning, match="count"):
        assert [step(make(1)).item() for _ in range(6)] == [1, 2, 3, 4, 5, 6]


def test_host_random_numbers_are_never_stale(make):
    generator, expected = random.Random(0), random.Random(0)
    step = ka.capture(lambda x: x * generator.random())
    with pytest.warns(RuntimeWarning, match="random numbers on the host"):
        for _ in range(3):
            assert step(make(1)).item() == np.float32(expected.random())


@pytest.mark.parametrize("how", ["pop", "next"])
def test_consuming_a_queue_is_never_stale(make, how):
    queue = [make(3), make(2), make(1)]
    items = reversed(list(queue))
    step = ka.capture((lambda: queue.pop() * 2) if how == "pop" else (lambda: next(items) * 2))
    with pytest.warns(RuntimeWarning, match="queue|items"):
        assert [step().item() for _ in range(3)] == [2, 4, 6]


def test_device_random_numbers_advance(gpu):
    def draws(wrap):
        generator = ka.random.default_rng(0, device=gpu)
        step = wrap(lambda: generator.random(8, dtype=ka.float32))
        return [step().tolist() for _ in range(3)]

    assert draws(ka.capture) == draws(lambda function: function)


def test_state_kept_by_rebinding_runs_eagerly(make):
    holder = types.SimpleNamespace(total=make(0))

    @ka.capture
    def step(x):
        holder.total = holder.total + x
        return holder.total

    with pytest.warns(RuntimeWarning, match="holder.total, and the call keeps a new array"):
        assert [step(make(1)).item() for _ in range(6)] == [1, 2, 3, 4, 5, 6]


def test_changing_a_container_argument_runs_eagerly(make):
    @ka.capture
    def step(state):
        state["x"] = state["x"] + state["x"]

    state = {"x": make(1)}
    with pytest.warns(RuntimeWarning, match="list or dictionary"):
        for _ in range(3):
            step(state)
    assert state["x"].item() == 8


@pytest.mark.parametrize(
    "read", [lambda x: x.item(), lambda x: bool(x), lambda x: repr(x), lambda x: x[x > 0]]
)
def test_host_reads_raise_and_name_the_line(make, read):
    with pytest.raises(ka.CaptureError, match=rf"test_replay.py:{read.__code__.co_firstlineno}"):
        ka.capture(read)(make(1))
    assert (make(1) + make(1)).item() == 2


def test_bad_indices_raise_on_replay(make, gpu):
    step, x = ka.capture(lambda x, i: x[i]), make(5, 6)
    assert step(x, ka.asarray([1, 0], device=gpu)).tolist() == [6, 5]
    with pytest.raises(IndexError):
        step(x, ka.asarray([1, 2], device=gpu)).tolist()


def test_on_the_host_it_simply_runs():
    step, runs = counted(lambda x: x.sum().item())
    assert [step(ka.full(2, value, device="cpu")) for value in (1, 2, 3)] == [2, 4, 6]
    assert len(runs) == 3


def test_it_can_be_switched_off(make, monkeypatch):
    monkeypatch.setenv("KELPARRAY_CAPTURE", "0")
    assert ka.capture(lambda x: x.item())(make(4)) == 4


def test_captures_nest(make):
    inner = ka.capture(lambda x: x + x)
    outer, runs = counted(lambda x: inner(inner(x)))
    assert [outer(make(value)).item() for value in (1, 2)] + [inner(make(3)).item()] == [4, 8, 6]
    assert len(runs) == 1


def test_differentiating_through_a_spent_graph_says_that_it_cannot(make):
    @ka.capture
    def step(x):
        loss = (x * x).sum()
        loss.backward()
        return loss

    for _ in range(3):
        with pytest.raises(ka.CaptureError, match="own backward"):
            step(make(1).requires_grad_()).backward()


def test_gradients_of_arguments_accumulate(make):
    step, runs = counted(lambda x: (x * x).sum().backward())
    for value in (1, 2, 3):
        x = make(value).requires_grad_()
        for calls in (1, 2, 3):
            step(x)
            assert x.grad.item() == 2 * value * calls
    assert len(runs) == 2


def test_moves_between_calls_are_noticed(make, gpu):
    weight = make(2)
    step = ka.capture(lambda: weight + weight)
    assert [step().item(), step().item()] == [4, 4]
    weight.to_cpu()[...] = 3
    assert (step().item(), step().device) == (6, "cpu")
    weight.to_gpu(gpu)
    assert [step().item(), step().item(), step().device] == [6, 6, gpu]


def test_transfers_inside_are_replayed(make):
    step, runs = counted(lambda x: (x + x).to_device("cpu") + 1)
    assert [step(make(value)).item() for value in (1, 2, 3)] == [3, 5, 7]
    assert len(runs) == 1


def test_profile_times_kernels_and_layers(gpu, tmp_path):
    layer = ka.nn.Linear(20, 20).to_gpu(gpu)
    x = ka.ones((20, 20), ka.float32, device=gpu)
    step = ka.no_grad()(ka.capture(layer))
    step(x)
    with ka.profile() as profile:
        step(x), layer(x), x + x
    assert [(k.operation, k.layer) for k in profile.kernels] == [
        *[("matmul", "Linear 1")] * 2,
        ("add", "(no layer)"),
    ]
    assert sum(profile.by_layer().values()) == pytest.approx(sum(profile.by_kernel().values()))
    assert all(k.seconds >= 0 for k in profile.kernels) and "Linear 1" in str(profile)
    profile.export_chrome_trace(tmp_path / "trace.json")
    assert len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) == 3
