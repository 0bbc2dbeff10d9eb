"""The processes of a job, and every call to MPI. Without a launcher there is one, and no MPI.

Every collective starts with `meet`, where the ranks say what they are about to do. So ranks that
have fallen out of step get an error, where MPI would hang or mix up their data.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import math
import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from types import ModuleType, TracebackType
from typing import Any

import numpy as np

from .._core import CaptureError, require, state
from .._runtime import switched

# What launchers set: MPICH and Intel MPI, Open MPI, MVAPICH, and Slurm's srun.
_SIZE_VARIABLES = (
    "PMI_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK")
_JOINED = "_KELPARRAY_JOINED_JOB"
_TIMEOUT_SECONDS = 1800.0
_SHORTEST_NAP, _LONGEST_NAP = 10e-6, 1e-3
_OVERSHOOT = 1 / 8  # A nap is this share of the wait so far, which bounds the time lost.
_TESTS_PER_NAP = 4  # Most MPI libraries move data only inside a call, one piece at a time.
_LARGEST_MESSAGE = 2**30  # Bytes. Before MPI 4, counts are C ints.
_CARD = np.dtype([("activity", "S120"), ("number", np.int64)])
_LEAVING = "leaving, at the end of its program"


class ParallelError(RuntimeError):
    """The ranks of a job disagree, or one of them has failed or does not answer."""

    __module__ = "kelparray.parallel"


class World:
    """A job of one process."""

    rank, size, local_rank = 0, 1, 0

    def meet(self, activity: str, number: int = 0) -> list[int]:
        """Wait for all ranks, which must name the same activity, and give each one's number."""
        return [number]

    def gather_bytes(self, activity: str, data: bytes) -> list[bytes]:
        """Every rank's data."""
        return [data]

    def gather(self, activity: str, value: object) -> list[Any]:
        """Every rank's value, which travels as JSON."""
        return list(map(json.loads, self.gather_bytes(activity, json.dumps(value).encode())))


class MpiWorld(World):
    """A job of several processes. One thread at a time calls MPI."""

    def __init__(self, mpi: ModuleType) -> None:
        self._mpi, self._timeout = mpi, _timeout()
        self._group = mpi.COMM_WORLD.Dup()  # The user's own messages stay apart from ours.
        self.rank, self.size = self._group.rank, self._group.size
        machine = self._group.Split_type(mpi.COMM_TYPE_SHARED, key=self.rank)
        self.local_rank = machine.rank
        machine.Free()
        self._jobs: queue.Queue[Callable[[], None]] = queue.Queue()
        self._worker: threading.Thread | None = None
        if mpi.Query_thread() >= mpi.THREAD_SERIALIZED:
            self._worker = threading.Thread(target=self._work, name="kelparray-mpi", daemon=True)
            self._worker.start()
        self._broken: str | None = None
        self._unfinished: list[Any] = []
        self._process = os.getpid()
        self._report, sys.excepthook = sys.excepthook, self._fail
        atexit.register(self._leave)

    # Collectives

    def meet(self, activity: str, number: int = 0) -> list[int]:
        """Wait for all ranks, which must name the same activity, and give each one's number."""
        if threading.current_thread() is not self._worker:
            self._jobs.join()
        mine, cards = np.array([(activity.encode(), number)], _CARD), np.empty(self.size, _CARD)
        self._run(activity, self._group.Iallgather, mine.view(np.uint8), cards.view(np.uint8))
        if (cards["activity"] != mine["activity"]).any():
            self._broken = _out_of_step([name.decode() for name in cards["activity"]])
            raise ParallelError(self._broken)
        return cards["number"].tolist()

    def gather_bytes(self, activity: str, data: bytes) -> list[bytes]:
        """Every rank's data."""
        lengths = self.meet(activity, len(data))
        joined = np.empty(sum(lengths), np.uint8)
        self._run(activity, self._group.Iallgatherv, data, (joined, lengths))
        return [part.tobytes() for part in np.split(joined, np.cumsum(lengths[:-1]))]

    def add_up(self, activity: str, values: np.ndarray) -> None:
        """Replace a vector by its sum over the ranks. Call `meet` first."""
        for piece in _pieces(values):
            self._run(activity, self._group.Iallreduce, self._mpi.IN_PLACE, piece)

    def broadcast(self, activity: str, values: np.ndarray) -> None:
        """Replace a contiguous array by rank 0's. Call `meet` first."""
        for piece in _pieces(values.reshape(-1).view(np.uint8)):
            self._run(activity, self._group.Ibcast, piece)

    def _run(self, activity: str, start: Callable[..., Any], *buffers: object) -> None:
        """Start a collective, and sleep until it is done. MPI's own waits spin a core."""
        if self._broken:
            raise ParallelError(self._broken)
        timeout = math.inf if activity == _LEAVING else self._timeout
        request, started = start(*buffers), time.perf_counter()
        try:
            while not any(request.Test() for _ in range(_TESTS_PER_NAP)):
                waited = time.perf_counter() - started
                if waited > timeout:
                    raise ParallelError(
                        f"Rank {self.rank} has waited {timeout:g} s for the other ranks while "
                        f"{activity}. One of them hangs, or is busy for longer than that; "
                        "KELPARRAY_MPI_TIMEOUT sets the limit, in seconds."
                    )
                time.sleep(min(_LONGEST_NAP, max(_SHORTEST_NAP, waited * _OVERSHOOT)))
        except BaseException as error:
            self._unfinished.append((request, buffers))  # A collective cannot be cancelled.
            self._broken = f"Rank {self.rank} gave up while {activity}: {error!r}"
            raise

    # The background

    def submit(self, job: Callable[[], None]) -> Future[None]:
        """Run `job` in the background, after those before it, with this thread's counters."""
        done: Future[None] = Future()
        modes = {"trackers": state.trackers, "transfers_allowed": state.transfers_allowed}

        def run() -> None:
            try:
                with switched(**modes):
                    job()
            except Exception as error:
                # The other ranks are now a collective ahead, so nothing more may be sent.
                self._broken = self._broken or f"Rank {self.rank} failed earlier: {error!r}"
                done.set_exception(error)
            else:
                done.set_result(None)

        if self._worker is None:
            run()
        else:
            self._jobs.put(run)
        return done

    def _work(self) -> None:
        while True:
            self._jobs.get()()
            self._jobs.task_done()

    # The end

    def _fail(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        try:
            self._report(kind, error, traceback)
        finally:
            summary = str(error).partition("\n")[0]
            self._abort(f"{kind.__name__}: {summary}" if summary else kind.__name__)

    def _leave(self) -> None:
        if self._process != os.getpid() or self._mpi.Is_finalized():
            return
        try:
            self.meet(_LEAVING)
        except (ParallelError, KeyboardInterrupt) as error:
            self._abort(str(error) or "it was interrupted")

    def _abort(self, reason: str) -> None:
        """End every rank. Left alone, the others would wait for this one."""
        if self._process != os.getpid() or self._mpi.Is_finalized():
            return
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.write(
                f"kelparray: rank {self.rank} of {self.size}, on {socket.gethostname()}, "
                f"is ending the job. {reason}\n"
            )
            sys.stderr.flush()
        time.sleep(0.2)  # Launchers drop the output that they have not yet passed on.
        self._mpi.COMM_WORLD.Abort(1)
        os._exit(1)  # MPICH's call can return before the launcher has acted on it.


def _pieces(values: np.ndarray) -> Iterable[np.ndarray]:
    step = _LARGEST_MESSAGE // values.itemsize
    return (values[start : start + step] for start in range(0, len(values), step))


def named_ranks(ranks: list[int]) -> str:
    """Some ranks, in words."""
    more = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:8]))}{more}"


def _out_of_step(activities: list[str]) -> str:
    groups: dict[str, list[int]] = {}
    for number, activity in enumerate(activities):
        groups.setdefault(activity, []).append(number)
    found = "; ".join(
        f"{named_ranks(ranks)} {'are' if len(ranks) > 1 else 'is'} {activity}"
        for activity, ranks in groups.items()
    )
    return (
        f"The ranks are out of step: {found}. All must make the same calls in the same order. "
        "If their numbers of batches differ, loop over model.in_step(batches)."
    )


def _timeout() -> float:
    text = os.environ.get("KELPARRAY_MPI_TIMEOUT") or _TIMEOUT_SECONDS
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ValueError(f"KELPARRAY_MPI_TIMEOUT is {text!r}, but it must be seconds above 0, or inf.")


def _launch() -> tuple[bool, int, str]:
    """Whether a launcher may have started others too, how many in all, and what says so."""
    sizes = [(name, os.environ.get(name, "")) for name in _SIZE_VARIABLES]
    source, size = next(((name, int(n)) for name, n in sizes if n.isdecimal()), ("", 0))
    return size > 1 or (not size and any(map(os.environ.get, _RANK_VARIABLES))), size, source


def join_job() -> None:
    """Start MPI now, under a launcher. If a rank ended before that, the rest would hang."""
    if _launch()[0] and _JOINED not in os.environ:
        os.environ[_JOINED] = "1"  # A rank's children inherit its variables, but are not ranks.
        # Whoever needs the job gets the error then. DataParallel does not.
        with contextlib.suppress(ImportError, ParallelError):
            world()


@functools.cache
def world() -> World:
    """This process's job. The first call starts MPI, if a launcher started the process."""
    launched, promised, source = _launch()
    if not launched and "mpi4py.MPI" not in sys.modules:
        return World()
    try:
        mpi = require("mpi4py.MPI", "mpi")
    except RuntimeError as error:
        raise ImportError(
            f"mpi4py found no MPI library ({error}). Load your cluster's, or: pip install mpich"
        ) from error
    if not mpi.Is_initialized():
        if not launched:
            return World()
        mpi.Init_thread(mpi.THREAD_MULTIPLE)
    if mpi.COMM_WORLD.size > 1:
        return MpiWorld(mpi)
    if promised > 1:
        library = " ".join(mpi.Get_library_version().partition("\n")[0].split())
        raise ParallelError(
            f"The launcher started {promised} processes ({source}), but MPI sees this one alone, "
            "so each would train by itself. Use the mpiexec that belongs to mpi4py's library "
            f"({library}), or give srun the --mpi option for it."
        )
    return World()


def rank() -> int:
    """This process's number in the job, from 0."""
    return world().rank


def world_size() -> int:
    """The number of processes in the job: 1 unless a launcher such as mpiexec started several."""
    return world().size


def local_rank() -> int:
    """This process's number among the job's processes on this machine."""
    return world().local_rank


def barrier() -> None:
    """Sleep until every rank has called it."""
    refuse_in_capture("barrier")
    world().meet("at a barrier")


def refuse_in_capture(name: str) -> None:
    """Raise inside a captured function, whose replays would leave a collective out."""
    if state.listener.recording:
        raise CaptureError(
            f"{name} cannot run inside the captured function {state.listener.name}, because "
            "replays would leave it out. Call it afterwards."
        )
