"""Waiting for events asleep. Several drivers spin a core in their own blocking calls."""

import math
import os
import threading
import time

import pyopencl as cl

from ...._core import DeviceError, OutOfMemoryError, count
from .process import check_process

# A nap is a share of the wait so far, which bounds the time lost.
_SHORTEST, _LONGEST, _SHARE = 10e-6, 2e-3, 1 / 24
# Each wake-up takes some 20 µs from the work that a background wait is meant to overlap with.
_BACKGROUND_SHORTEST, _BACKGROUND_SHARE = 250e-6, 1 / 6

_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)
LOST_ADVICE = "If it was reset or lost, restart the process; arrays on the host are unharmed."


def is_out_of_memory(error: Exception) -> bool:
    """Whether a pyopencl error means that memory ran out."""
    return isinstance(error, cl.MemoryError) or _code(error) in _OUT_OF_MEMORY


def may_be_out_of_memory(error: Exception) -> bool:
    """Whether freeing memory may help. NVIDIA also gives OUT_OF_RESOURCES for a crash or reset."""
    return is_out_of_memory(error) or _code(error) == cl.status_code.OUT_OF_RESOURCES


def _code(error: Exception) -> int | None:
    return getattr(error, "code", None)  # An error that pyopencl itself raised has none.


def status_of(event: cl.Event) -> int:
    """Above 0 while a command is to come, 0 once its results are visible, below if it failed."""
    status: int = event.command_execution_status
    if status == 0:
        event.wait()  # It returns at once, but a query alone is no synchronisation point.
    return status


def is_done(event: cl.Event | None) -> bool:
    """Whether there is nothing to wait for."""
    return event is None or status_of(event) <= 0


def wait(event: cl.Event, what: str, timeout: float = math.inf) -> None:
    """Sleep until `event` is done. Its queue must have been flushed. Ctrl-C interrupts it."""
    try:
        status = event.command_execution_status
        if status > 0:
            count("waits")
            status = _native(event) if _mode() == "native" else _poll(event, timeout)
        if status == 0:
            event.wait()  # It returns at once, but only this call makes the results visible.
    except cl.Error as error:
        raise DeviceError(f"The device failed during {what}: {error}") from None
    if status > 0:
        raise DeviceError(f"The device did not finish {what} within {timeout} s.")
    if status == cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE:
        raise OutOfMemoryError(f"The driver ran out of memory during {what}. Use a smaller batch.")
    if status < 0:
        reason = cl.status_code.to_string(status, "status %d")
        raise DeviceError(f"The device failed during {what} ({reason}). {LOST_ADVICE}")


def _mode() -> str:
    mode = os.environ.get("KELPARRAY_WAIT") or "sleep"
    if mode not in ("sleep", "native"):
        raise ValueError(f"KELPARRAY_WAIT is {mode!r}, but it must be sleep or native.")
    return mode


def _native(event: cl.Event) -> int:
    try:
        event.wait()
    except cl.Error:
        if event.command_execution_status >= 0:
            raise
    return event.command_execution_status


def _poll(event: cl.Event, timeout: float) -> int:
    started = time.perf_counter()
    background = threading.current_thread() is not threading.main_thread()
    while (status := event.command_execution_status) > 0:
        waited = time.perf_counter() - started
        if waited > timeout:
            break
        if background:
            check_process()
            time.sleep(min(_LONGEST, max(_BACKGROUND_SHORTEST, waited * _BACKGROUND_SHARE)))
        else:
            time.sleep(min(_LONGEST, max(_SHORTEST, waited * _SHARE)))
    return status
