"""Running expressions with NumPy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import functions  # noqa: F401 (fills FUNCTIONS)
from ..._core.expr import Expr, walk
from ..._core.layout import Shape
from ..._core.symbols import FUNCTIONS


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
        self._writes_directly = len(roots) == 1 and isinstance(self._steps[-1][1], np.ufunc)

    def evaluate(
        self,
        shape: Shape,
        inputs: Sequence[Any],
        scalars: Sequence[Any],
        results: Sequence[Any] = (),
        out: np.ndarray | None = None,
    ) -> list[Any]:
        """The roots' values, each broadcastable to `shape`. `out` goes to the last ufunc."""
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
            else:
                value = _special(node, args, shape, inputs)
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
        if self._writes_directly:
            self.evaluate(outputs[0].shape, inputs, scalars, results, outputs[0])
            return
        values = self.evaluate(outputs[0].shape, inputs, scalars, results)
        if len(outputs) > 1:  # A value may be a view of an input that an earlier output overwrites.
            values = [v.copy() if getattr(v, "base", None) is not None else v for v in values]
        for output, value in zip(outputs, values, strict=True):
            output[...] = value


def _special(node: Expr, args: list[Any], shape: Shape, inputs: Sequence[Any]) -> Any:
    if node.op == "constant":
        return node.value
    if node.op == "cast":
        return args[0].astype(node.dtype)
    if node.op == "where":
        return np.where(*args)
    if node.op == "load":
        return _load(inputs[node.attr], args)
    if node.op == "checked":
        if not np.all(args[1]):
            values, valid = np.broadcast_arrays(*args)
            raise IndexError(f"{node.attr} The first such value is {values[~valid][0]}.")
        return args[0]
    if node.attr is None:
        return np.arange(math.prod(shape), dtype=np.int64).reshape(shape)
    trailing = len(shape) - 1 - node.attr % len(shape)
    return np.arange(shape[node.attr], dtype=np.int64).reshape(-1, *[1] * trailing)


def _load(source: np.ndarray, coordinates: list[Any]) -> Any:
    if not source.size:
        return source.dtype.type(0)
    valid: Any = True
    for axis, (coordinate, length) in enumerate(zip(coordinates, source.shape, strict=True)):
        inside = (coordinate >= 0) & (coordinate < length)
        if not inside.all():
            valid = valid & inside
            coordinates[axis] = np.where(inside, coordinate, 0)
    value = source[tuple(coordinates)]
    return value if valid is True else np.where(valid, value, source.dtype.type(0))
