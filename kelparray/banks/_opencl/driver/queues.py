"""A device's command queues, and the order between them.

Kernels run on one in-order queue. Uploads and downloads have a queue each, so that a read never
stands behind unrelated work, not even an upload that is waiting its turn.
"""

import contextlib
import ctypes
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl

from ...._core import DeviceError, OutOfMemoryError
from ..._buffer import Buffer
from .process import Process, check_process, stop_other_threads
from .waiting import is_done, wait

MOST_QUEUED = 512  # Commands that the host may run ahead by.
STAGING_BYTES = 4 * 2**20
STAGING_SLOTS = 4
SMALL_READ_BYTES = 4096
_WORD = 4
_COPIES_PER_SLOT = 64
_EXIT_SECONDS = 20

_open: "weakref.WeakSet[Queues]" = weakref.WeakSet()


def _pinned(
    context: cl.Context, queue: cl.CommandQueue, nbytes: int
) -> tuple[cl.Buffer, np.ndarray]:
    """Host memory that the device can reach directly, and the buffer that owns it."""
    memory = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    host, mapped = cl.enqueue_map_buffer(
        queue, memory, flags, 0, nbytes, np.uint8, is_blocking=False
    )
    queue.flush()
    wait(mapped, "the mapping of staging memory")
    return memory, host


class _Slot:
    """Pinned host memory that uploads leave from, and the copies that still read it."""

    def __init__(self, context: cl.Context, queue: cl.CommandQueue) -> None:
        self.memory, self.host = _pinned(context, queue, STAGING_BYTES)
        self.used = 0
        # Dropping an unfinished copy's event would block, holding the GIL.
        self.copies: list[Any] = []


class Queues:
    """The context and queues of one device. Hold `lock` to set a kernel's arguments and enqueue."""

    def __init__(self, device: cl.Device) -> None:
        check_process()
        Process.started = True
        self.context = cl.Context([device])
        self.compute, self.uploads, self.downloads = (cl.CommandQueue(self.context) for _ in "123")
        self.untimed = self.compute
        self.lock = threading.RLock()
        self.last: Any = None
        # Every command that is not yet known to have succeeded, oldest first. A driver need not
        # fail the commands that come after a failed one, so the last event does not tell.
        self.pending: deque[Any] = deque()
        self.shared = False  # Whether a user has the compute queue, and may have added to it.
        self._slots: deque[_Slot] = deque()
        self._staging_lock, self._pending_lock = threading.Lock(), threading.Lock()
        self._mailbox_lock = threading.Lock()
        self._abandoned: list[Any] = []
        _open.add(self)

    @cached_property
    def timed(self) -> Any:
        """The queue that stands in as `compute` while kernels are being timed."""
        return cl.CommandQueue(
            self.context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )

    def first_failure(self) -> Any:
        """Forget the oldest commands that have succeeded, and give the next if it has failed."""
        check_process()
        with self._pending_lock:
            pending = self.pending
            while pending and (status := pending[0].command_execution_status) <= 0:
                if status < 0:
                    return pending[0]
                pending.popleft()
        return None

    def give_up_pending(self) -> list[Any]:
        """The pending commands, which are not looked at again."""
        with self._pending_lock:
            events = [self.pending.popleft() for _ in range(len(self.pending))]
            self._abandoned += [event for event in events if not is_done(event)]
        return events

    def mark_written(self, buffers: Sequence[Buffer]) -> None:
        """After a Ctrl-C, which may have come between queuing work and noting its event."""
        with self.lock:
            event = self.last = cl.enqueue_marker(self.compute)
            self.pending.append(event)
        for buffer in buffers:
            buffer.event = event

    def wait_for(self, event: cl.Event | None, what: str) -> None:
        """Sleep until an event of any queue is done."""
        check_process()
        if event is not None:
            if not is_done(event):
                self.compute.flush()
            wait(event, what)

    def everything(self) -> Any:
        """An event that is done when all work queued so far is."""
        check_process()
        return cl.enqueue_marker(self.compute) if self.shared else self.last

    def upload(
        self, memory: cl.Buffer, start: int, source: np.ndarray, after: cl.Event | None
    ) -> Any:
        """Queue a copy that starts once `after` is done, and that later kernels wait for."""
        check_process()
        before = None if is_done(after) else [after]
        if before:
            self.compute.flush()
        copies: list[Any] = []
        try:
            for done in range(0, len(source), STAGING_BYTES):
                piece = source[done : done + STAGING_BYTES]
                with self._staging_lock:
                    slot = self._slot_for(len(piece))
                    staged = slot.host[slot.used : slot.used + len(piece)]
                    staged[:] = piece
                    slot.used += -(-len(piece) // 64) * 64
                    copy = cl.enqueue_copy(
                        self.uploads, memory, staged, dst_offset=start + done,
                        wait_for=before, is_blocking=False,
                    )  # fmt: skip
                    slot.copies.append(copy)
                    copies.append(copy)
                self.uploads.flush()
        finally:
            # Even if cut short: the block may be recycled while a piece is still on its way.
            if copies:
                with self.lock:
                    self.last = cl.enqueue_barrier(self.compute, wait_for=copies[-1:])
                    self.pending += copies
                self.compute.flush()
        return copies[-1] if copies else None

    def _slot_for(self, nbytes: int) -> _Slot:
        slots = self._slots
        has_room = slots and slots[-1].used + nbytes <= STAGING_BYTES
        if has_room and len(slots[-1].copies) < _COPIES_PER_SLOT:
            return slots[-1]
        busy = slots and slots[0].copies and not is_done(slots[0].copies[-1])
        if not slots or (busy and len(slots) < STAGING_SLOTS):
            slots.append(_Slot(self.context, self.downloads))
            return slots[-1]
        slot = slots[0]
        # A failed copy is reported by whoever reads the array that it was for.
        with contextlib.suppress(DeviceError, OutOfMemoryError):
            self.wait_for(slot.copies[-1] if slot.copies else None, "an upload")
        slot.copies.clear()
        slot.used = 0
        slots.rotate(-1)
        return slot

    @cached_property
    def _mailbox(self) -> tuple[cl.Buffer, cl.Buffer, np.ndarray]:
        """Device memory where a small read is gathered, and the pinned memory that it goes to."""
        nbytes = SMALL_READ_BYTES + _WORD
        gathered = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)
        return gathered, *_pinned(self.context, self.downloads, nbytes)

    def download_small(
        self, memory: cl.Buffer, start: int, out: np.ndarray, status: cl.Buffer | None
    ) -> int:
        """`download` through pinned memory. The same read gives the int in `status`, or else 0."""
        count, queue = len(out), self.downloads
        with self._mailbox_lock:
            gathered, _, host = self._mailbox
            if status is None:
                self.download(memory, start, host[_WORD : _WORD + count])
            else:
                copies = [
                    cl.enqueue_copy(queue, gathered, status, byte_count=_WORD),
                    cl.enqueue_copy(
                        queue,
                        gathered,
                        memory,
                        byte_count=count,
                        src_offset=start,
                        dst_offset=_WORD,
                    ),
                ]
                self.download(gathered, 0, host[: _WORD + count])
                for copy in copies:
                    wait(copy, "a download")
            out[:] = host[_WORD : _WORD + count]
            return 0 if status is None else int(host[:_WORD].view(np.int32)[0])

    def download(self, memory: cl.Buffer, start: int, out: np.ndarray) -> None:
        """Copy from memory whose writes are known to be done."""
        copy = cl.enqueue_copy(self.downloads, out, memory, src_offset=start, is_blocking=False)
        try:
            self.downloads.flush()
            wait(copy, "a download")
        except (KeyboardInterrupt, SystemExit):
            self._abandoned = [*(e for e in self._abandoned if not is_done(e)), copy]
            raise


def _leak(*objects: object) -> None:
    """Keep objects past the interpreter's end: releasing them would wait on the device."""
    for item in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))


def close_all() -> None:
    """Make the interpreter's end safe."""
    for queues in list(_open):
        _leak(queues)
    if Process.forked:
        return
    with contextlib.suppress(DeviceError, OutOfMemoryError, cl.Error, KeyboardInterrupt):
        stop_other_threads(_EXIT_SECONDS)
        for queues in list(_open):
            with contextlib.suppress(DeviceError, OutOfMemoryError, cl.Error):
                if queues.last is not None:
                    queues.compute.flush()
                    wait(queues.last, "queued work", _EXIT_SECONDS)
