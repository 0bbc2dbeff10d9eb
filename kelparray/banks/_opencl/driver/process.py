"""Keeping away from the driver in a forked child, and while the interpreter ends."""

import os
import sys
import threading
import time
from types import FrameType

from ...._core import DeviceError

_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Process:
    """What has become of this process. `barred` is the quick test of the other two."""

    started = forked = ending = barred = False


def check_process() -> None:
    """Raise if this thread must not call the driver."""
    if Process.forked:  # The driver's threads are gone, and any call could hang.
        raise DeviceError(
            "This process was forked after OpenCL had started, so it cannot use the device. "
            'Start child processes with multiprocessing.get_context("spawn").'
        )
    if Process.ending and threading.current_thread() is not threading.main_thread():
        raise SystemExit  # It ends a thread without a word.


def stop_other_threads(seconds: float) -> None:
    """End daemon threads as they come near the driver: killed inside it, they abort the process."""
    Process.ending = Process.barred = True
    deadline, me = time.monotonic() + seconds, threading.get_ident()
    while time.monotonic() < deadline and any(
        _is_near_driver(frame) for thread, frame in sys._current_frames().items() if thread != me
    ):
        time.sleep(0.002)


def _is_near_driver(frame: FrameType | None) -> bool:
    while frame is not None and not frame.f_code.co_filename.startswith(_FOLDER):
        frame = frame.f_back
    return frame is not None


def _after_fork() -> None:
    Process.forked = Process.barred = Process.started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
