"""`fused`: a function of elements as one kernel, traced again when what it read has changed."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from .._array import Fused, RealArray, ops
from .._core import Symbol, as_dtype, input_of, scalar, state, symbol, tree
from .python import Guards, Tracer

P = ParamSpec("P")
R = TypeVar("R")

_TRACES_KEPT = 256
_NUMBERS = (float, complex, np.inexact)
_RULES = (
    "In a fused function, each array or float argument stands for one element. Use operators, "
    "astype(), where() and kelparray's other element-wise functions, and pass every array as an "
    "argument. For anything else, use kelparray.capture."
)


class _Trace(NamedTuple):
    kernel: Fused
    structure: tree.Structure  # Of the result.
    guards: Guards | None  # None if the function must run again on each call.


def fused(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function of elements into one kernel, and its gradient into another.

    It may use operators, `astype` and the element-wise functions. Arrays broadcast together, and
    every result has their common shape. Arrays and floats stand for elements; other arguments reach
    the function as they are, and select a kernel.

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
        elements: list[object] = []
        kinds: list[_Kind] = []
        for leaf in leaves:
            if isinstance(leaf, (RealArray, np.ndarray)):
                elements.append(ops.operand(leaf))
                kinds.append((RealArray, leaf.dtype))
            elif isinstance(leaf, _NUMBERS):
                elements.append(leaf)
                kinds.append((float, _number_type(leaf)))
            elif isinstance(leaf, Symbol):  # It becomes part of the caller's kernel.
                return function(*args, **kwargs)
            else:
                kinds.append((type(leaf), leaf))
        key = structure, *kinds
        try:
            trace = traces.get(key)
        except TypeError as error:
            raise TypeError(f"{name}: an argument cannot select a kernel ({error}).") from None
        # While `capture` records, it has to see for itself what the function reads.
        if not trace or state.listener.recording or not (trace.guards and trace.guards.hold()):
            if len(traces) >= _TRACES_KEPT:
                traces.clear()
            trace = traces[key] = _traced(function, name, structure, kinds)
        results = trace.kernel(*elements)
        return tree.unflatten(
            trace.structure, iter(results if type(results) is tuple else (results,))
        )

    return call


# (RealArray, its dtype), (float, the number's type), or any other argument's type and itself.
_Kind = tuple[type, Any]


def _number_type(number: object) -> type:
    if isinstance(number, np.generic):
        return type(number)
    return float if isinstance(number, float) else complex


def _stand_ins(kinds: Sequence[_Kind]) -> list[object]:
    """What the function is given. Arrays and numbers are counted as `Fused` counts them."""
    arrays, numbers = iter(range(len(kinds))), iter(range(len(kinds)))
    return [
        symbol(input_of(next(arrays), as_dtype(detail)))
        if kind is RealArray
        else scalar(next(numbers), detail)
        if kind is float
        else detail
        for kind, detail in kinds
    ]


def _traced(
    function: Callable[..., object], name: str, structure: tree.Structure, kinds: Sequence[_Kind]
) -> _Trace:
    given = _stand_ins(kinds)
    args, kwargs = tree.unflatten(structure, iter(given))
    guards, results = None, list[Any]()
    try:
        if state.listener.recording:
            result = function(*args, **kwargs)
        else:
            tracer = Tracer()
            for value in (function, *(x for x in given if type(x) is not Symbol)):
                tracer.reads.reach(value, name)
            result = tracer.run(function, args, kwargs)
            reads = tracer.reads
            # An array's values may have been read, and no guard watches those.
            if not (reads.obstacle or reads.arrays or reads.guards.changed_by_call()):
                guards = reads.guards
        returned = tree.flatten(result, results)
        outputs = tuple(map(symbol, results))
    except (TypeError, AttributeError) as error:
        error.add_note(_RULES)
        raise
    if not outputs:
        raise TypeError(f"{name} returned nothing to compute.")
    return _Trace(Fused(lambda *elements: outputs, name), returned, guards)
