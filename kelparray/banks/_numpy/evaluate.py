"""Running expressions with NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import (
    FUNCTIONS,
    Expr,
    Failure,
    Shape,
    failed_check,
    functions,  # noqa: F401 (fills FUNCTIONS)
    walk,
)

_BLOCK = 2**15  # Elements. A long expression's intermediates then stay in cache.


class Program:
    """Expressions in evaluation order. Each intermediate is dropped after its last use."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        nodes = walk(roots)
        slot = {node: i for i, node in enumerate(nodes)}
        last_use = {arg: node for node in nodes for arg in node.args if arg not in roots}
        self._roots = [slot[root] for root in roots]
        self._steps = [
            (
                node,
                FUNCTIONS[node.op].host if node.op in FUNCTIONS else None,
                [slot[arg] for arg in node.args],
                [slot[arg] for arg in node.args if last_use.get(arg) is node],
            )
            for node in nodes
        ]
        self._is_long = sum(bool(node.args) for node in nodes) > 2
        self._writes_directly = len(roots) == 1 and isinstance(self._steps[-1][1], np.ufunc)

    def evaluate(
        self,
        shape: Shape,
        inputs: Sequence[Any],
        scalars: Sequence[Any],
        results: Sequence[Any] = (),
        out: np.ndarray | None = None,
        window: tuple[int, slice] | None = None,
    ) -> list[Any]:
        """The roots' values, each broadcastable to `shape`. `out` goes to the last ufunc.

        A `window` restricts the work to a slice of one axis, which counts from the end.
        """
        values: list[Any] = []
        last = self._steps[-1][0]
        for node, function, slots, finished in self._steps:
            args = [values[i] for i in slots]
            if function is not None:
                value = (
                    function(*args, out=out)
                    if node is last and out is not None
                    else function(*args)
                )
            elif node.op == "input":
                value = inputs[node.attr]
            elif node.op == "scalar":
                value = node.dtype.type(scalars[node.attr])
            elif node.op == "result":
                value = results[node.attr]
            elif node.op == "position":
                value = _position(node.attr, shape, window)
            else:
                value = _special(node, args, inputs)
            if window is not None and node.op in ("input", "result"):
                value = _part(value, window)
            values.append(value)
            for i in finished:
                values[i] = None
        return [values[i] for i in self._roots]

    def write(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[np.ndarray],
        scalars: Sequence[Any],
        results: Sequence[Any] = (),
    ) -> None:
        """Evaluate into the outputs."""
        first = outputs[0]
        if not self._is_long or first.size < 2 * _BLOCK:
            return self._write(first.shape, inputs, outputs, scalars, results, None)
        axis = max(
            range(-first.ndim, 0), key=lambda a: abs(first.strides[a]) * (first.shape[a] > 1)
        )
        step = max(1, _BLOCK * first.shape[axis] // first.size)
        for start in range(0, first.shape[axis], step):
            window = axis, slice(start, start + step)
            self._write(
                first.shape, inputs, [_part(x, window) for x in outputs], scalars, results, window
            )
        return None

    def _write(
        self,
        shape: Shape,
        inputs: Sequence[Any],
        outputs: Sequence[np.ndarray],
        scalars: Sequence[Any],
        results: Sequence[Any],
        window: tuple[int, slice] | None,
    ) -> None:
        if self._writes_directly:
            self.evaluate(shape, inputs, scalars, results, outputs[0], window)
            return
        values = self.evaluate(shape, inputs, scalars, results, None, window)
        if len(outputs) > 1:  # A value may be a view of an input that an earlier output overwrites.
            values = [v.copy() if getattr(v, "base", None) is not None else v for v in values]
        for output, value in zip(outputs, values, strict=True):
            output[...] = value


def _part(array: Any, window: tuple[int, slice]) -> Any:
    axis, chosen = window
    if array.ndim < -axis or array.shape[axis] == 1:
        return array
    return array[(..., chosen, *[slice(None)] * (-1 - axis))]


def _position(along: int | None, shape: Shape, window: tuple[int, slice] | None) -> Any:
    """The coordinate along one axis, or with None the flat position."""
    total: Any = np.int64(0)
    for axis in range(-len(shape), 0) if along is None else [along % len(shape) - len(shape)]:
        span = range(shape[axis])[window[1] if window and window[0] == axis else slice(None)]
        steps = np.arange(span.start, span.stop, dtype=np.int64).reshape(-1, *[1] * (-1 - axis))
        total = steps if total.ndim == 0 else total * shape[axis] + steps
    return total


def _special(node: Expr, args: list[Any], inputs: Sequence[Any]) -> Any:
    if node.op == "constant":
        return node.value
    if node.op == "source":
        raise NotImplementedError("OpenCL C runs only on an OpenCL device.")
    if node.op == "cast":
        return args[0].astype(node.dtype)
    if node.op == "where":
        return np.where(*args)
    if node.op == "load":
        return _load(inputs[node.attr], args)
    if not np.all(args[1]):  # What is left is "checked".
        if isinstance(node.attr, Failure):
            raise failed_check(node.attr)
        values, valid = np.broadcast_arrays(*args)
        raise IndexError(f"{node.attr} The first such value is {values[~valid][0]}.")
    return args[0]


def _counts_through(coordinates: list[Any], shape: Shape, back: int) -> bool:
    """Whether coordinate `-back` is 0, 1, 2... along axis `-back`, where no earlier one varies."""
    own = coordinates[-back]
    return (
        own.shape == (shape[-back], *[1] * (back - 1))
        and all(c.ndim < back or c.shape[-back] == 1 for c in coordinates[:-back])
        and np.array_equal(own.ravel(), np.arange(shape[-back]))
    )


def _load(source: np.ndarray, coordinates: list[Any]) -> Any:
    if not source.size:
        return source.dtype.type(0)
    # Trailing coordinates that simply count through their axes select whole rows at once.
    whole = 0
    while whole < source.ndim - 1 and _counts_through(coordinates, source.shape, whole + 1):
        whole += 1
    del coordinates[source.ndim - whole :]
    valid: Any = True
    for axis, (coordinate, length) in enumerate(zip(coordinates, source.shape, strict=False)):
        inside = (coordinate >= 0) & (coordinate < length)
        if not inside.all():
            valid = valid & inside
            coordinates[axis] = np.where(inside, coordinate, 0)
    value = source[tuple(c.reshape(c.shape[: max(c.ndim - whole, 0)]) for c in coordinates)]
    return value if valid is True else np.where(valid, value, source.dtype.type(0))
