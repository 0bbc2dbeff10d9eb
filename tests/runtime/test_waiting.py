"""Operations return at once; reads sleep, and only on their own array."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from runtime_helpers import gate, private_device, run_script, script_command, script_environment

import kelparray as ka
from kelparray.banks._registry import find_bank

cl = pytest.importorskip("pyopencl")


@pytest.fixture
def x(gpu):
    x = ka.asarray(np.arange(64, dtype=np.float32), device=gpu)
    (x + x)[::2].numpy()
    return x


def test_a_read_passes_later_unrelated_work(gpu, x):
    early = x + x
    with gate(gpu) as is_shut:
        late = early + x
        uploaded = ka.asarray(np.ones(64, np.float32), device=gpu)
        assert early[5].shape == () and early.tolist()[5] == 10
        assert early[::2].tolist()[5] == 20
        assert is_shut()
    assert (late + uploaded).tolist()[5] == 16


def test_no_blocking_call_gets_unfinished_work(gpu, x, monkeypatch):
    from kelparray.banks._opencl.driver import queues

    faults, native_wait, native_copy = [], cl.Event.wait, cl.enqueue_copy

    def wait(event):
        faults.extend(["wait"] * (event.command_execution_status > 0))
        return native_wait(event)

    def copy(queue, target, source, **options):
        faults.extend(["blocking copy"] * options.get("is_blocking", True))
        # Some drivers block in any read, so one must come only after its data is ready.
        faults.extend(["early read"] * (isinstance(target, np.ndarray) and is_shut()))
        return native_copy(queue, target, source, **options)

    for kind in (cl.Event, cl.NannyEvent):
        monkeypatch.setattr(kind, "wait", wait)
    monkeypatch.setattr(cl.CommandQueue, "finish", lambda queue: faults.append("finish"))
    monkeypatch.setattr(cl, "wait_for_events", lambda events: faults.append("wait_for_events"))
    monkeypatch.setattr(cl, "enqueue_copy", copy)
    depth = queues.MOST_QUEUED + 32
    for action in (
        lambda y: y.numpy(),
        lambda y: y[::2].numpy(),
        lambda y: y.to_cpu(),
        lambda y: ka.synchronize(),
        lambda y: [ka.add(y, y, out=y) for _ in range(depth)],
    ):
        with gate(gpu, opens_after=0.4) as is_shut, ka.track() as counts:
            action(x + x)
        assert counts.waits and not faults
    monkeypatch.setenv("KELPARRAY_WAIT", "native")
    with gate(gpu, opens_after=0.4) as is_shut:
        (x + x).numpy()
    assert "wait" in faults


def test_the_waiting_thread_sleeps(gpu, x):
    with gate(gpu, opens_after=1):
        started = time.thread_time()
        (x + x).numpy()
        assert time.thread_time() - started < 0.1


def test_an_upload_takes_its_values_at_the_call(gpu, x):
    source = np.ones(64, np.float32)
    with gate(gpu):
        doomed = x + x
        del doomed  # Its block has a write pending, and the upload may get that block.
        y = ka.asarray(source, device=gpu)
        source[:] = 2
    assert y.tolist() == [1] * 64


def test_large_uploads_pass_through_bounded_staging(gpu):
    from kelparray.banks._opencl.driver.queues import STAGING_BYTES, STAGING_SLOTS

    source = np.arange((STAGING_SLOTS + 2) * STAGING_BYTES // 4 + 3, dtype=np.int32)
    np.testing.assert_array_equal(ka.asarray(source, device=gpu).numpy(), source)
    assert len(find_bank(gpu).queues._slots) <= STAGING_SLOTS


class FailedEvent:
    command_execution_status = cl.status_code.OUT_OF_RESOURCES


def test_a_failed_command_names_its_operation(gpu):
    device, kept = private_device(gpu), ka.ones(2, device="cpu")
    x = ka.ones(64, ka.float32, device=device)
    y = x + x
    ka.synchronize(device)
    y._storage.buffer.event = FailedEvent()
    with pytest.raises(ka.DeviceError, match=f"during add on {device}.*OUT_OF_RESOURCES"):
        y.numpy()
    assert (kept + 1).tolist() == [2, 2]
    assert ka.add(x, x, out=y).tolist() == [2] * 64


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_interrupts_a_wait(gpu):
    code = """
        from runtime_helpers import gate
        x = ka.ones(64, ka.float32, device="gpu")
        (x + x).numpy()
        with gate("gpu", opens_after=100) as is_shut:
            y = x + x
            try:
                print("waiting", flush=True)
                y.numpy()
            except KeyboardInterrupt:
                print("interrupted", is_shut())
        print(y.tolist()[0])
    """
    options = {"env": script_environment(), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(script_command(code), **options) as child:
        assert child.stdout.readline() == "waiting\n"
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "interrupted True\n2.0\n"
    assert child.returncode == 0


def test_exit_with_work_in_flight_is_clean(gpu):
    code = """
        x = ka.ones(2**22, ka.float32, device="gpu")
        for _ in range(50):
            x = x + ka.asarray(np.ones(2**22, np.float32), device="gpu")
    """
    assert run_script(code, PYTHONWARNINGS="ignore:No GPU").stderr == ""


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_forked_child_is_told_to_spawn(gpu):
    code = """
        import os, sys
        x = ka.ones(64, ka.float32, device="gpu")
        (x + x).numpy()
        if os.fork() == 0:
            for attempt in (lambda: x + x, x.numpy, lambda: ka.ones(999).to_gpu(), ka.synchronize):
                try:
                    attempt()
                except ka.DeviceError as error:
                    print("spawn" in str(error))
            print(ka.ones(2).sum().item())
            sys.exit(0)
        print(os.wait()[1], (x + x).tolist()[0])
    """
    assert run_script(code).stdout.split() == ["True"] * 4 + ["2.0", "0", "2.0"]
