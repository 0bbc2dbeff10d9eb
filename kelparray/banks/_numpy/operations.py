"""Each operation in NumPy: a function from the operation to `run(inputs, outputs, scalars)`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import (
    FUNCTIONS,
    AnyConvolution,
    Compact,
    Convolution,
    Convolution3d,
    Map,
    Matmul,
    Reduce,
    Scan,
    Scatter,
    Select,
    Shape,
    Sort,
    Term,
    is_widened,
    result_of,
)
from .convolution import convolve
from .evaluate import Program

Arrays = Sequence[np.ndarray]
Runner = Callable[[Arrays, Arrays, Sequence[Any]], None]

_UFUNCS: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _spread(value: Any, shape: Shape) -> Any:
    return value if value.shape == shape else np.broadcast_to(value, shape)


def _accumulate(term: Term, value: Any, axes: Shape) -> Any:
    if term.kind in _UFUNCS:
        return _UFUNCS[term.kind].reduce(value, axes, term.dtype)
    if len(axes) == 1:
        return getattr(value, term.kind)(axes[0])
    moved = np.moveaxis(value, axes, range(-len(axes), 0))
    return getattr(moved.reshape(*moved.shape[: value.ndim - len(axes)], -1), term.kind)(-1)


def _map(op: Map) -> Runner:
    root = op.outputs[0]
    ufunc = getattr(FUNCTIONS.get(root.op), "host", None)
    in_order = [(arg.op, arg.attr) for arg in root.args] == [
        ("input", i) for i in range(len(root.args))
    ]
    if len(op.outputs) == 1 and isinstance(ufunc, np.ufunc) and in_order:  # Most eager calls.
        return lambda inputs, outputs, scalars: ufunc(*inputs[: ufunc.nin], out=outputs[0])
    return Program(op.outputs).write


def _reduce(op: Reduce) -> Runner:
    kind, value = op.terms[0]
    if kind in _UFUNCS and value.op == "input" and op.outputs == (result_of(0, value.dtype),):

        def plain(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
            x, out = _spread(inputs[value.attr], op.shape), outputs[0]
            _UFUNCS[kind].reduce(x, op.axes, value.dtype, out, out.ndim == x.ndim)

        return plain
    terms, finish = Program([term.value for term in op.terms]), Program(op.outputs)

    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        totals = [
            _accumulate(term, _spread(value, op.shape), op.axes).reshape(outputs[0].shape)
            for term, value in zip(op.terms, terms.evaluate(op.shape, inputs, scalars), strict=True)
        ]
        finish.write((), outputs, scalars, totals)

    return run


def _matmul(op: Matmul) -> Runner:
    finish = Program(op.outputs)
    plain = len(op.outputs) == 1 and op.outputs[0].op == "result"

    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        a, b = inputs[:2]
        if is_widened(a.dtype):
            product = (a.astype(np.float32) @ b.astype(np.float32)).astype(a.dtype)
            finish.write(inputs, outputs, scalars, [product])
        elif plain and outputs[0].flags.c_contiguous:
            np.matmul(a, b, out=outputs[0])
        else:
            finish.write(inputs, outputs, scalars, [a @ b])

    return run


def _convolution(op: AnyConvolution) -> Runner:
    finish = Program(op.outputs)

    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        result = convolve(op, inputs[0], inputs[1], outputs[0].shape)
        finish.write(inputs, outputs, scalars, [result])

    return run


def _scatter(op: Scatter) -> Runner:
    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        (index, values), out = inputs, outputs[0]
        values = _spread(values, index.shape + out.shape[op.rank :])
        kept = (index >= 0) & (index < math.prod(out.shape[: op.rank]))
        if not kept.all():
            index, values = index[kept], values[kept]
        where = np.unravel_index(index, out.shape[: op.rank]) if op.rank > 1 else (index,)
        if op.mode == "set":
            out[where] = values
        elif op.unique:
            out[where] += values
        elif is_widened(out.dtype):  # In its own precision a long sum would stall.
            totals = out.astype(np.float32)
            np.add.at(totals, where, values.astype(np.float32))
            out[where] = totals[where]
        else:
            np.add.at(out, where, values)

    return run


def _scan(op: Scan) -> Runner:
    program = Program([op.term.value])

    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        out = outputs[0]
        value = _spread(program.evaluate(out.shape, inputs, scalars)[0], out.shape)
        _UFUNCS[op.term.kind].accumulate(value, op.axis, op.term.dtype, out)

    return run


def _sort(op: Sort) -> Runner:
    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        # Reversing before and after keeps equal elements in their first order.
        step = -1 if op.descending else 1
        x = inputs[0][..., ::step]
        if op.values:
            outputs[0][..., ::step] = np.sort(x, kind="stable")
        if op.positions:
            order = np.argsort(x, kind="stable")
            outputs[-1][..., ::step] = x.shape[-1] - 1 - order if op.descending else order

    return run


def _select(op: Select) -> Runner:
    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        outputs[0][...] = np.partition(inputs[0], op.ranks)[..., list(op.ranks)]

    return run


def _compact(op: Compact) -> Runner:
    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        outputs[0][...] = np.flatnonzero(inputs[0]) if op.positions else inputs[1][inputs[0]]

    return run


RUNNERS: dict[type, Callable[[Any], Runner]] = {
    Map: _map,
    Reduce: _reduce,
    Matmul: _matmul,
    Convolution: _convolution,
    Convolution3d: _convolution,
    Scatter: _scatter,
    Scan: _scan,
    Sort: _sort,
    Select: _select,
    Compact: _compact,
}
