"""Arithmetic on positions in 32 bits, where it cannot overflow. A GPU has no 64-bit adder."""

import math
from collections.abc import Callable, Sequence

from ...._core import INT32, INT64, Expr, Shape, cast, constant, walk

_LIMIT = 2**30
# The largest size of a result, given those of the arguments.
_SIZES: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "floor_divide": lambda a, b: a,
    "remainder": lambda a, b: b,
    "negative": lambda a: a,
    "maximum": max,
    "minimum": max,
    "where": max,
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def with_short_positions(exprs: Sequence[Expr], shape: Shape) -> tuple[Expr, ...]:
    """The same values, for elements of `shape`."""
    new: dict[Expr, Expr] = {}
    short: dict[Expr, Expr] = {}  # The int32 form of each int64 node that has one.
    sizes: dict[Expr, int] = {}
    for node in walk(exprs):
        args = tuple(new[arg] for arg in node.args)
        numbers = node.args[node.op == "where" :]
        size, own = _LIMIT, None
        if node.dtype != INT64:
            pass
        elif node.op == "position":
            size = math.prod(shape) if node.attr is None else shape[node.attr]
            own = Expr("position", INT32, (), node.attr)
        elif node.op == "constant":
            size = abs(int(node.value))
            own = constant(node.value if size < _LIMIT else 0, INT32)
        elif node.op in _SIZES and all(arg in short for arg in numbers):
            size = _SIZES[node.op](*(sizes[arg] for arg in numbers))
            own = Expr(
                node.op, INT32, (*args[: node.op == "where"], *map(short.__getitem__, numbers))
            )
        if own is not None and size < _LIMIT:
            short[node], sizes[node], new[node] = own, size, cast(own, INT64)
        elif node.op == "cast" and node.args[0] in short:
            new[node] = cast(short[node.args[0]], node.dtype)
        else:
            if node.op == "load":
                args = tuple(short.get(old, arg) for old, arg in zip(node.args, args, strict=True))
            elif node.op in _COMPARISONS and _compares_short(node, short):
                args = tuple(short.get(arg) or _clamped(arg) for arg in node.args)
            new[node] = Expr(node.op, node.dtype, args, node.attr)
    return tuple(new[root] for root in exprs)


def _compares_short(node: Expr, short: dict[Expr, Expr]) -> bool:
    others = [arg for arg in node.args if arg not in short]
    return len(others) < 2 and all((x.op, x.dtype) == ("scalar", INT64) for x in others)


def _clamped(number: Expr) -> Expr:
    """An int32 that compares with every short value as `number` does."""
    above = Expr("maximum", INT64, (number, constant(-_LIMIT, INT64)))
    return cast(Expr("minimum", INT64, (above, constant(_LIMIT, INT64))), INT32)
