"""Many small runs of one operation in few launches, now or when `backward` has gathered them."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from .._core import Batch, Map, Operation, Scalar, Shape, state
from ..banks import Buffer
from .dispatch import Pending, dispatch
from .layer_cache import LayerCache
from .view import View

# Past this many bytes an array's work hides a launch, and has kernels that suit it better.
SMALL_BYTES = 2**20
_MOST_HELD = 8 * 2**20  # Bytes that work which is put off may keep from being reused.
_MOST_RUNS = 1024

Run = tuple[Sequence[View], Sequence[View]]  # Inputs and outputs.


def dispatch_runs(
    op: Operation, runs: Sequence[Run], scalars: Sequence[Scalar], name: str, updates: Shape = ()
) -> None:
    """Queue `op` for each run. They are on one bank, and none touches what another writes."""
    together = []
    on_host = runs[0][1][0]._storage.buffer.bank.is_host
    for run in runs:
        if on_host or not 0 < run[1][0]._layout.nbytes <= SMALL_BYTES:
            dispatch(op, *run, scalars, name)
        else:
            together.append(run)
    for first in range(0, len(together), _MOST_RUNS):
        inputs: list[View] = []
        outputs: list[View] = []
        part = together[first : first + _MOST_RUNS]
        for read, written in part:
            inputs += read
            outputs += written
        whole = op if len(part) == 1 else Batch(cast(Map, op), len(part), 0, updates)
        dispatch(whole, inputs, outputs, scalars, name)


class _Kind(NamedTuple):
    op: Operation
    name: str
    layer_cache: LayerCache | None
    runs: list[Run]


class Later:
    """Work that nothing waits for yet, such as parameters' gradients, kept so that like runs merge.

    Reading one of its outputs, or writing to any of its `buffers`, does all of it first.
    """

    def __init__(self) -> None:
        self.buffers: set[Buffer] = set()
        self._kinds: dict[tuple[Any, ...], _Kind] = {}
        self._held = 0
        self._lock = threading.RLock()  # Another thread may meet a leaf's gradient.
        self._fault: Pending | None = None

    def add(
        self, op: Operation, inputs: Sequence[View], outputs: Sequence[View], name: str
    ) -> bool:
        """Put off a dispatch into new arrays, if it is small. Returns whether it was."""
        key: list[object] = [op, bank := outputs[0]._storage.buffer.bank]
        buffers, held = [], 0
        for view in (*inputs, *outputs):
            buffer = view._storage.buffer
            if buffer.nbytes > SMALL_BYTES or buffer.fault or buffer.bank is not bank:
                return False
            key.append(view._layout)
            buffers.append(buffer)
            held += buffer.nbytes
        if bank.is_host or not outputs[0]._layout.size:
            return False
        with self._lock:
            if self._held + held > _MOST_HELD:
                self.flush()
            if self._fault is None:
                self._fault = Pending("backward stopped before it had computed it")
                self._fault.flush = self.flush
            for buffer in buffers[len(inputs) :]:
                buffer.fault = self._fault
            self.buffers.update(buffers)
            self._held += held
            kind = self._kinds.get(known := tuple(key))
            if kind is None:
                kind = self._kinds[known] = _Kind(op, name, state.layer_cache, [])
            kind.runs.append((inputs, outputs))
        return True

    def flush(self) -> None:
        """Queue all that has been put off."""
        with self._lock:
            kinds, self._kinds, self._fault = self._kinds, {}, None
            self.buffers, self._held = set(), 0
            outer = state.layer_cache
            try:
                for op, name, layer_cache, runs in kinds.values():
                    state.layer_cache = layer_cache if len(runs) == 1 else None
                    _set_faults(runs, None)
                    try:
                        dispatch_runs(op, runs, (), name)
                    except BaseException:
                        _set_faults(runs, f"{name} stopped before it had computed it")
                        raise
            finally:
                state.layer_cache = outer


def _set_faults(runs: Sequence[Run], fault: str | None) -> None:
    for _, outputs in runs:
        for view in outputs:
            view._storage.buffer.fault = fault


def dispatch_later(
    op: Operation,
    inputs: Sequence[View],
    outputs: Sequence[View],
    scalars: Sequence[Scalar] = (),
    name: str = "an operation",
) -> None:
    """`dispatch` into new arrays, which `backward` may put off. It is for a leaf's gradient."""
    later = state.later
    if later is None or scalars or not later.add(op, inputs, outputs, name):
        dispatch(op, inputs, outputs, scalars, name)
