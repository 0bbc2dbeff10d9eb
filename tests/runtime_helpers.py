"""Holding a device's work back, and running scripts in a process of their own."""

import contextlib
import os
import subprocess
import sys
import textwrap
import threading

from kelparray.banks import register_bank
from kelparray.banks._registry import find_bank

_private = iter(range(10**6))


def private_device(like):
    """A new bank on the same OpenCL device, with empty pools and caches of its own."""
    from kelparray.banks._opencl.bank import OpenCLBank

    model, kind = find_bank(like), f"private{next(_private)}"
    register_bank(kind, lambda: [OpenCLBank(model.cl_device, model.family)])
    return f"{kind}:0"


@contextlib.contextmanager
def gate(device, opens_after=30):
    """Hold back all work queued inside the block, until it ends or the time has passed.

    It gives a function that says whether the gate is still shut.
    """
    import pyopencl as cl

    queues = find_bank(device).queues
    event, shut, lock = cl.UserEvent(queues.context), [True], threading.Lock()
    queues.last = cl.enqueue_barrier(queues.compute, wait_for=[event])

    def release():
        with lock:
            if shut[0]:
                shut[0] = False
                event.set_status(cl.command_execution_status.COMPLETE)

    timer = threading.Timer(opens_after, release)
    timer.start()
    try:
        yield lambda: shut[0]
    finally:
        timer.cancel()
        release()


def script_command(code):
    return [sys.executable, "-c", "import numpy as np, kelparray as ka\n" + textwrap.dedent(code)]


def script_environment(**variables):
    return {**os.environ, "PYTHONPATH": os.path.dirname(__file__), **variables}


def run_script(code, status=0, **variables):
    """Run code that has `np` and `ka`, check its exit status, and return the finished process."""
    done = subprocess.run(
        script_command(code),
        env=script_environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done
