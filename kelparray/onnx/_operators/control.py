"""Branches, loops, sequences and optional values.

A condition or a count that the host knows costs nothing. One on the device has to be read.
"""

import itertools
from typing import Any

import numpy as np

import kelparray as ka

from ..._array import RealArray
from .._placing import on_device
from .._table import Body, Flag, Value, operator
from .shapes import pieces
from .shared import part

Numbers = list[int] | None


@operator("If", gives=None, impure=True)
def branch(condition: int, *, then_branch: Body, else_branch: Body) -> tuple[Value, ...]:
    """One of two subgraphs."""
    return tuple((then_branch if condition else else_branch)())


def _stacked(body: Body, first: int, steps: list[list[Any]]) -> list[RealArray]:
    """Each of a body's outputs from number `first` on, over all steps."""
    if not steps:
        return body.no_results(first)
    return [
        on_device(np.stack(items))
        if all(isinstance(x, np.ndarray) for x in items)
        else ka.stack(list(map(on_device, items)))
        for items in zip(*steps, strict=True)
    ]


@operator("Loop", gives=None, impure=True)
def loop(
    most: int | None = None, condition: int | None = None, *carried: Value, body: Body
) -> tuple[Value, ...]:
    """A subgraph repeated, while a condition holds and up to a count."""
    values, steps = list(carried), list[list[Value]]()
    going, true = condition is None or bool(condition), np.array(True)
    for turn in itertools.count() if most is None else range(most):
        if not going:
            break
        again, *results = body(np.array(turn, np.int64), true, *values)
        values = results[: len(carried)]
        steps.append(results[len(carried) :])
        going = bool(again)  # Even with no first condition, as in onnxruntime.
    return *values, *_stacked(body, 1 + len(carried), steps)


@operator("Scan", since=9, gives=None, impure=True)
def scan(
    *inputs: RealArray,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Numbers = None,
    scan_input_directions: list[Flag] | None = None,
    scan_output_axes: Numbers = None,
    scan_output_directions: list[Flag] | None = None,
) -> tuple[Value, ...]:
    """A subgraph run for each slice of some arrays, with a state."""
    count = len(inputs) - num_scan_inputs
    state: list[Value] = list(inputs[:count])
    scanned = []
    for i, x in enumerate(inputs[count:]):
        x = ka.moveaxis(x, scan_input_axes[i], 0) if scan_input_axes else x
        scanned.append(x[::-1] if scan_input_directions and scan_input_directions[i] else x)
    if len(set(map(len, scanned))) != 1:
        raise ValueError(f"Scan: the inputs have {list(map(len, scanned))} steps.")
    steps = []
    for t in range(len(scanned[0])):
        results = body(*state, *(part(x, 0, t) for x in scanned))
        state = results[:count]
        steps.append(results[count:])
    stacks = []
    for i, x in enumerate(_stacked(body, count, steps)):
        x = x[::-1] if scan_output_directions and scan_output_directions[i] else x
        stacks.append(ka.moveaxis(x, 0, scan_output_axes[i]) if scan_output_axes else x)
    return *state, *stacks


@operator("SequenceEmpty", impure=True)
def no_items(*, dtype: int = 0) -> list[RealArray]:
    """An empty sequence."""
    return []


@operator("SequenceConstruct", impure=True)
def sequence(*items: RealArray) -> list[RealArray]:
    """A sequence."""
    return list(items)


@operator("SequenceInsert", impure=True)
def inserted(items: list[RealArray], x: RealArray, position: int | None = None) -> list[RealArray]:
    """A sequence with one more item, by default at its end."""
    position = len(items) if position is None else position
    if abs(position) > len(items):
        raise IndexError(f"Position {position} is outside a sequence of {len(items)}.")
    return [*items[:position], x, *items[position:]]


@operator("SequenceErase", impure=True)
def erased(items: list[RealArray], position: int | None = None) -> list[RealArray]:
    """A sequence without one item, by default its last."""
    kept = list(items)
    del kept[-1 if position is None else position]
    return kept


@operator("SequenceAt", impure=True)
def item(items: list[RealArray], position: int) -> RealArray:
    """One item."""
    return items[position]


@operator("SequenceLength", impure=True)
def length(items: list[RealArray]) -> np.ndarray:
    """The number of items, on the host."""
    return np.array(len(items), np.int64)


@operator("SplitToSequence", impure=True)
def split_to_sequence(
    x: RealArray, split: np.ndarray | None = None, *, axis: int = 0, keepdims: Flag = 1
) -> list[RealArray]:
    """`x` in pieces of given lengths, of one length, or in single slices."""
    total = x.shape[axis]
    if split is None:
        return [part(x, axis, slice(i, i + 1) if keepdims else i) for i in range(total)]
    if split.ndim:
        return pieces(x, axis, split.tolist())
    return pieces(x, axis, [min(int(split), total - i) for i in range(0, total, int(split))])


@operator("ConcatFromSequence", impure=True)
def joined(items: list[RealArray], *, axis: int, new_axis: Flag = 0) -> RealArray:
    """A sequence as one array."""
    return ka.stack(items, axis=axis) if new_axis else ka.concat(items, axis=axis)


@operator("SequenceMap", gives=None, impure=True)
def mapped(
    items: list[RealArray], *others: Value, body: Body, outputs: int
) -> tuple[list[RealArray], ...]:
    """A subgraph run for each item."""
    results: list[Any] = [
        body(x, *(y[i] if isinstance(y, list) else y for y in others)) for i, x in enumerate(items)
    ]
    return tuple([on_device(result[k]) for result in results] for k in range(outputs))


@operator("Optional", impure=True)
def optional(x: Value = None, *, type: str = "") -> Value:
    """A value that may be absent is that value, or None."""
    return x


@operator("OptionalHasElement", impure=True)
def has_element(x: Value = None) -> np.ndarray:
    """Whether a value is there, on the host."""
    return np.array(x is not None)


@operator("OptionalGetElement", impure=True)
def element(x: Value) -> Value:
    """A value that must be there."""
    if x is None:
        raise ValueError("An optional value is used, but it is absent.")
    return x
