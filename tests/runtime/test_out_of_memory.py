"""Running out of memory at every point in turn loses nothing."""

import contextlib
import itertools

import numpy as np
import pytest
from runtime_helpers import private_device

import kelparray as ka
from kelparray import nn
from kelparray.banks import NumpyBank, register_bank
from kelparray.banks._registry import find_bank


class Scarce(NumpyBank):
    """Every array is a new allocation, and those past the allowance fail."""

    allowance = None

    def allocate(self, nbytes):
        if self.allowance is not None:
            if not self.allowance:
                raise MemoryError
            self.allowance -= 1
        return super().allocate(nbytes)


SCARCE = Scarce()
register_bank("scarce", lambda: [SCARCE])


@pytest.fixture(autouse=True)
def no_collection(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # It would be most of these tests' time.


def fail_at_each_allocation(setup):
    """`setup()` gives an action, and a check to make after each failure of it."""
    for allowance in itertools.count():
        action, check = setup()
        SCARCE.allowance = allowance
        try:
            action()
        except ka.OutOfMemoryError as error:
            assert all(word in str(error) for word in ("requested", "in use", "cached", "limit"))
        else:
            assert allowance > 0
            return
        finally:
            SCARCE.allowance = None
        check()


def network():
    ka.manual_seed(0)
    layers = nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    model = nn.Sequential(*layers)
    return model, ka.optim.Adam(model.parameters(), lr=0.1)


def stepper(model, optimizer, wrap=lambda step: step):
    @wrap
    def step(x, labels):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def batch(size, device):
    x = np.random.default_rng(0).normal(size=(size, 1, 6, 6)).astype(np.float32)
    return ka.asarray(x, device=device), ka.asarray(np.arange(size) % 3, device=device)


def weights(model):
    return np.concatenate([p.numpy().ravel() for p in model.parameters()])


@pytest.mark.parametrize(
    "wrap, earlier", [(None, 0), (None, 1), *[(ka.capture, n) for n in range(4)]]
)
def test_a_failed_step_changes_nothing_and_a_smaller_batch_works(wrap, earlier):
    def trained(fail):
        model, optimizer = network()
        step, large = (
            stepper(model.to_gpu("scarce"), optimizer, wrap or (lambda f: f)),
            batch(6, "scarce"),
        )
        for _ in range(earlier):
            step(*large)

        def finish():
            step(*batch(2, "scarce"))
            return weights(model)

        return (
            (
                lambda: step(*large),
                lambda: np.testing.assert_allclose(finish(), expected, atol=1e-6),
            )
            if fail
            else finish()
        )

    expected = trained(fail=False)
    fail_at_each_allocation(lambda: trained(fail=True))


def test_a_failed_move_leaves_everything_behind():
    def setup():
        model, optimizer = network()
        step = stepper(model, optimizer)
        step(*batch(2, "cpu"))

        def check():
            state = [x for values in optimizer.state.values() for x in values.values()]
            arrays = [*model.parameters(), *(p.grad for p in model.parameters()), *state]
            assert {str(x.device) for x in arrays if isinstance(x, ka.RealArray)} == {"cpu"}
            step(*batch(2, "cpu"))

        return lambda: model.to_gpu("scarce"), check

    fail_at_each_allocation(setup)


def test_a_failed_load_changes_nothing(tmp_path):
    model, optimizer = network()
    stepper(model, optimizer)(*batch(2, "cpu"))
    ka.save_checkpoint(tmp_path / "run.safetensors", model, optimizer=optimizer)

    def setup():
        model, optimizer = network()
        before = weights(model.to_gpu("scarce"))

        def check():
            np.testing.assert_array_equal(weights(model), before)
            assert not any(optimizer.state.values())

        return lambda: ka.load_checkpoint(
            tmp_path / "run.safetensors", model, optimizer=optimizer
        ), check

    fail_at_each_allocation(setup)


@pytest.mark.parametrize("how", ["file", "whole", "resident", "streamed"])
def test_data_that_failed_to_load_loads_later(how, tmp_path):
    values = np.arange(24, dtype=np.float32).reshape(6, 4)
    np.savez(tmp_path / "values.npz", first=values[:3], second=values[3:])

    def setup():
        source = ka.data.Arrays(values)
        loader = ka.data.Loader(source, 4, devices=["scarce"], resident=how == "resident")

        def load():
            if how == "file":
                return list(ka.load(tmp_path / "values.npz", device="scarce").values())
            return (
                ka.data.load(source, device="scarce") if how == "whole" else [x for (x,) in loader]
            )

        return load, lambda: np.testing.assert_array_equal(ka.concat(load()).numpy(), values)

    fail_at_each_allocation(setup)


@contextlib.contextmanager
def refusing(monkeypatch, calls, status="MEM_OBJECT_ALLOCATION_FAILURE"):
    """Make the driver refuse the kernel launches whose numbers are in `calls`."""
    import pyopencl as cl
    from driver_helpers import driver_error

    from kelparray.banks._opencl.driver import launch

    numbers, enqueue = itertools.count(), cl.enqueue_nd_range_kernel

    def flaky(*args):
        if next(numbers) in calls:
            raise driver_error(status, "clEnqueueNDRangeKernel")
        return enqueue(*args)

    with monkeypatch.context() as patch:
        patch.setattr(launch, "_enqueue", flaky)
        patch.setattr(cl, "enqueue_nd_range_kernel", flaky)
        yield


def test_a_refused_launch_drops_the_cache_and_is_tried_again(gpu, monkeypatch):
    device = private_device(gpu)
    x = ka.ones(64, ka.float32, device=device)
    ka.empty(10**5, ka.uint8, device=device)
    with refusing(monkeypatch, [0]):
        y = x + x
    assert ka.memory_stats(device).cached == 0
    with refusing(monkeypatch, range(9)), pytest.raises(ka.OutOfMemoryError, match="^add: .*limit"):
        x += x
    with (
        refusing(monkeypatch, [0], "INVALID_COMMAND_QUEUE"),
        pytest.raises(ka.DeviceError, match="^add"),
    ):
        x += x
    assert (x + y).tolist() == [3] * 64


def test_arrays_written_in_part_raise_until_overwritten(gpu, monkeypatch):
    @ka.capture
    def step(a, b):
        a += a
        b += a[::-1]

    a, b, other = (ka.ones(64, ka.float32, device=gpu) for _ in range(3))
    step(a, b), step(a, b)
    with refusing(monkeypatch, [1]):
        step(a, b)
    assert (a.tolist()[0], b.tolist()[0]) == (8, 15)
    with refusing(monkeypatch, range(1, 9)), pytest.raises(ka.OutOfMemoryError, match="^step"):
        step(a, b)
    for use in (
        b.numpy,
        b.to_cpu,
        lambda: b + other,
        lambda: step(other, b),
        lambda: b[1:].fill(0),
    ):
        with pytest.raises(ka.DeviceError, match="step stopped while writing"):
            use()
    b.fill(2)
    assert b.tolist() == [2] * 64


def test_running_out_while_waiting(gpu):
    import pyopencl as cl

    x = ka.ones(64, ka.float32, device=private_device(gpu))
    y = x + x
    find_bank(y.device).drain()
    status = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
    y._storage.buffer.event = type("Failed", (), {"command_execution_status": status})()
    with pytest.raises(ka.OutOfMemoryError, match="add.*in use.*limit"):
        y.numpy()
    with pytest.raises(ka.DeviceError, match="no valid contents"):
        y + x
    assert (x + x).tolist() == [2] * 64
