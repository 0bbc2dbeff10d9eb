"""`fused`: a function of elements as one kernel, traced again when what it read has changed."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from .._array import Fused, RealArray, needs_grad, ops
from .._core import (
    Expr,
    Listener,
    Symbol,
    as_dtype,
    expr,
    input_of,
    is_complex,
    is_float,
    state,
    symbol,
    tree,
)
from .._runtime import switched
from .python import Guards, Tracer, is_plain

P = ParamSpec("P")
R = TypeVar("R")

_TRACES_KEPT = 256
_MOST_NUMBERS = 32  # Any more stay in the kernel's source.
_RULES = (
    "In a fused function, each array argument stands for one element. Use operators, x.astype(), "
    "and the element-wise functions at kelparray's top level, and pass every array as an argument. "
    "For anything else, use kelparray.capture."
)


class _Trace(NamedTuple):
    kernel: Fused
    numbers: list[object]  # Its arguments after the arrays.
    structure: tree.Structure  # Of the result.
    has_complex: bool
    given: Sequence[object]  # Held, so that the ids in its key stay theirs.
    guards: Guards | None  # None if the function must run again on each call.


class _Busy(Listener):
    """Notices work on real arrays, whose values and random streams no guard watches."""

    noticed = False

    def _notice(self, *details: object) -> None:
        self.noticed = True

    host_read = host_use = refuse = _notice  # type: ignore[assignment]


def fused(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function of elements into one kernel, and its gradient into another.

    It may use operators, `astype` and the element-wise functions. Arrays broadcast together, and
    every result has their common shape. Other arguments reach the function as they are.

    >>> @ka.fused
    ... def softsign(x):
    ...     return x / (1 + ka.abs(x))
    >>> softsign(ka.asarray([1.0, -3.0])).tolist()
    [0.5, -0.75]
    """
    if not callable(function):
        raise TypeError(f"fused takes a function, not {type(function).__name__}.")
    name = getattr(function, "__name__", type(function).__name__)
    traces: dict[object, _Trace] = {}

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        leaves: list[Any] = []
        structure = tree.flatten((args, kwargs), leaves)
        arrays: list[RealArray] = []
        kinds: list[object] = [structure]
        for leaf in leaves:
            if isinstance(leaf, (RealArray, np.ndarray)):
                arrays.append(ops.operand(leaf))
                kinds.append(arrays[-1]._layout.dtype)
            elif isinstance(leaf, Symbol):  # It becomes part of the caller's kernel.
                return function(*args, **kwargs)
            else:
                kinds.append((type(leaf), repr(leaf)) if is_plain(leaf) else id(leaf))
        trace = traces.get(key := tuple(kinds))
        # While `capture` records, it has to see for itself what the function reads.
        if not trace or state.listener.recording or not (trace.guards and trace.guards.hold()):
            if len(traces) >= _TRACES_KEPT:
                traces.clear()
            trace = traces[key] = _traced(function, name, structure, leaves)
        if trace.has_complex and needs_grad(*arrays):
            raise TypeError(f"{name}: gradients do not flow through complex numbers. Use detach().")
        results = trace.kernel(*arrays, *trace.numbers)
        found = iter(results if type(results) is tuple else (results,))
        return tree.unflatten(trace.structure, found)

    return call


def _traced(
    function: Callable[..., object], name: str, structure: tree.Structure, leaves: Sequence[Any]
) -> _Trace:
    numbers = iter(range(len(leaves)))
    given = [
        symbol(input_of(next(numbers), as_dtype(x.dtype)))
        if isinstance(x, (RealArray, np.ndarray))
        else x
        for x in leaves
    ]
    results: list[Any] = []
    try:
        with switched(fusing=True):
            result, guards = _run(function, name, tree.unflatten(structure, iter(given)), given)
        returned = tree.flatten(result, results)
        outputs = [symbol(x).expr for x in results]
    except (TypeError, AttributeError) as error:
        error.add_note(_RULES)
        raise
    if not outputs:
        raise TypeError(f"{name} returned nothing to compute.")
    # Floats become arguments, so that other values need no other kernel.
    nodes = expr.walk(outputs)
    floats = [node for node in nodes if node.op == "constant" and is_float(node.dtype)]
    lifted = {x: Expr("scalar", x.dtype, (), i) for i, x in enumerate(floats[:_MOST_NUMBERS])}
    kernel = _kernel(name, expr.substitute(outputs, lifted))
    has_complex = any(is_complex(node.dtype) for node in nodes)
    return _Trace(kernel, [node.value for node in lifted], returned, has_complex, given, guards)


def _run(
    function: Callable[..., object], name: str, call: tuple[Any, Any], given: Sequence[object]
) -> tuple[object, Guards | None]:
    """The function's result, and guards on all that it read, if that can be watched."""
    if state.listener.recording:
        return function(*call[0], **call[1]), None
    tracer, busy = Tracer(), _Busy()
    reads = tracer.reads
    for value in (function, *(x for x in given if type(x) is not Symbol)):
        reads.reach(value, name)
    with switched(listener=busy):
        result = tracer.run(function, *call)
    unwatched = reads.obstacle or busy.noticed or reads.guards.changed_by_call()
    return result, None if unwatched else reads.guards


@functools.lru_cache(maxsize=1024)
def _kernel(name: str, outputs: tuple[Expr, ...]) -> Fused:
    return Fused(lambda *arguments: outputs, name)
