"""A failed command reaches the next read, is named truthfully, and spoils what came from it."""

import time

import numpy as np
import pytest
from runtime_helpers import private_device

import kelparray as ka
from kelparray.banks._registry import find_bank

cl = pytest.importorskip("pyopencl")

from driver_helpers import driver_error  # noqa: E402

from kelparray.banks._opencl.driver import launch, programs, waiting  # noqa: E402


@pytest.fixture
def x(gpu):
    return ka.ones(64, ka.float32, device=private_device(gpu))


def failing_once(monkeypatch, x, skipped=0):
    """One launch does nothing and gets a failed event. Later ones run, as a driver may let them."""
    enqueue, calls = cl.enqueue_nd_range_kernel, []

    def enqueue_or_fail(*arguments):
        calls.append(None)
        if len(calls) != skipped + 1:
            return enqueue(*arguments)
        event = cl.UserEvent(x._bank.queues.context)
        event.set_status(cl.status_code.OUT_OF_RESOURCES)
        return event

    monkeypatch.setattr(launch, "_enqueue", enqueue_or_fail)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", enqueue_or_fail)


@pytest.mark.parametrize("later", [1, 700])
@pytest.mark.parametrize("notice", [lambda z: z.numpy(), lambda z: ka.synchronize(z.device)])
def test_a_failure_upstream_is_raised_and_stays_with_its_results(x, monkeypatch, notice, later):
    failing_once(monkeypatch, x)
    y = x * x
    with pytest.raises(ka.DeviceError, match="multiply"):
        z = y
        for _ in range(later):
            z = z + x
        notice(z)
    for spoiled in (y, z):
        with pytest.raises(ka.DeviceError, match="no valid contents.*failed on the device"):
            spoiled.numpy()
        with pytest.raises(ka.DeviceError, match="no valid contents"):
            spoiled.gpu_data.get()
    assert (x + x).tolist() == [2] * 64


def test_a_failure_inside_a_replay_is_raised(x, monkeypatch):
    step = ka.capture(lambda x: ka.cumsum(x - x.sum()))
    expected = [step(x).tolist() for _ in range(2)][1]
    failing_once(monkeypatch, x)
    with pytest.raises(ka.DeviceError, match="OUT_OF_RESOURCES"):
        step(x).numpy()
    assert step(x).tolist() == expected


@pytest.mark.parametrize("wrap", [lambda function: function, ka.capture], ids=["eager", "captured"])
def test_out_of_resources_from_a_launch_is_no_advice_about_batches(x, monkeypatch, wrap):
    def refuse(*arguments):
        raise driver_error("OUT_OF_RESOURCES", "clEnqueueNDRangeKernel")

    step = wrap(lambda x: x + x)
    step(x), step(x)
    monkeypatch.setattr(launch, "_enqueue", refuse)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", refuse)
    with pytest.raises(ka.DeviceError, match="OUT_OF_RESOURCES.*reset or lost") as raised:
        step(x)
    assert "batch" not in str(raised.value) and not isinstance(raised.value, MemoryError)


@pytest.mark.parametrize("wrap", [lambda function: function, ka.capture], ids=["eager", "captured"])
def test_work_starts_without_a_read(x, wrap):
    """PoCL starts anything at once. Oclgrind and rusticl wait for a flush."""
    step = wrap(lambda x: x + x)
    for _ in range(3):
        event, deadline = step(x)._storage.buffer.event, time.monotonic() + 20
        while event.command_execution_status > 0 and time.monotonic() < deadline:
            time.sleep(0.001)
        assert event.command_execution_status == 0


def test_every_launch_is_flushed(x, monkeypatch):
    x + x
    flushes, flush = [], cl.CommandQueue.flush
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda queue: flushes.append(flush(queue)))
    x + x
    assert len(flushes) == 1


def test_a_finished_event_is_waited_for_before_it_is_trusted(x, monkeypatch):
    event, waits = (x + x)._storage.buffer.event, []
    ka.synchronize(x.device)
    monkeypatch.setattr(cl.Event, "wait", lambda event: waits.append(event))
    assert waiting.is_done(event) and waits == [event]


def test_a_kernel_that_cannot_be_made_is_tried_in_smaller_groups(family, monkeypatch):
    bank, make = find_bank(private_device(family)), launch.new_kernel

    def refuse_large(program, name):
        if int(program.source.split("#define GROUP ")[1].split()[0]) > 16:
            raise driver_error("INVALID_KERNEL", "clCreateKernel")
        return make(program, name)

    bank.programs.on_disk = False
    monkeypatch.setattr(launch, "new_kernel", refuse_large)
    values = np.arange(300, dtype=np.float32)
    assert ka.asarray(values, device=bank.device).sum().item() == values.sum()


def test_a_binary_is_stored_after_its_kernel_is_made(x, monkeypatch, tmp_path):
    order = []

    def noting(name):
        function = getattr(programs, name)
        monkeypatch.setattr(programs, name, lambda *a, **k: order.append(name) or function(*a, **k))

    noting("new_kernel"), noting("replacing")
    monkeypatch.setattr(programs, "cache_dir", lambda: tmp_path)
    x._bank.programs.on_disk = True
    x._bank.programs.get("kernel void one(global int *p) { *p = 1; }")
    assert order == ["new_kernel", "replacing"] and len(list(tmp_path.glob("kernels/*.bin"))) == 1


def test_event_times_in_ticks_become_nanoseconds(x):
    bank = x._bank
    with ka.profile() as profile:
        event = (x + x)._storage.buffer.event
        bank.nanoseconds_per_tick = 125 / 3
    ticks = event.profile.end - event.profile.start
    assert profile.kernels[0].seconds == pytest.approx(ticks * 125 / 3e9, abs=2e-9)


def test_float64_launches_are_shorter_on_a_card(gpu):
    bank = find_bank(private_device(gpu))
    bank.on_cpu, bank.family = False, "gpu"
    bank.tuning = bank.tuning._replace(launch_elements=2**14 // bank.units)
    launches = {}
    for dtype in (np.int64, np.float64)[: 1 + bank.has_float64]:
        values = ka.asarray(np.ones(1000, dtype), device=bank.device)
        with ka.track() as counts:
            assert (values + values).tolist() == [2] * 1000
        launches[dtype] = counts.launches
    assert launches[np.int64] == 1 and launches.get(np.float64, 2) > 1
