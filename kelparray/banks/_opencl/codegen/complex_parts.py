"""Complex arithmetic as real arithmetic on the parts, which has vector code.

The formulas are those of kernels/complex.cl, with `where` for each branch.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...._core import BOOL, Expr, Symbol, functions as fn, is_complex, symbol, walk

Parts = tuple[Symbol, Symbol]

# A compiler finds the vectors in a loop of these by itself.
_SIMPLE = {
    *("input", "scalar", "constant", "cast", "where", "real", "imag", "make_complex"),
    *("add", "subtract", "negative", "multiply"),
}


def _divide(a: Parts, b: Parts) -> Parts:
    wide = abs(b[0]) >= abs(b[1])
    large, small = fn.where(wide, *b), fn.where(wide, *b[::-1])
    ratio, zero = small / large, (b[0] == 0) & (b[1] == 0)
    real = fn.where(wide, a[0] + a[1] * ratio, a[0] * ratio + a[1])
    imag = fn.where(wide, a[1] - a[0] * ratio, a[1] * ratio - a[0])
    divisor = fn.where(zero, 0, large + small * ratio)
    return fn.where(zero, a[0], real) / divisor, fn.where(zero, a[1], imag) / divisor


def _exp(z: Parts) -> Parts:
    x, y = z
    far = (x > 80) & (y != 0)
    size = fn.exp(fn.where(far, x / 4, x))
    again = fn.where(far, size, 1)
    real, imag = (f(y) * size * again * again * again for f in (fn.cos, fn.sin))
    lost = fn.isinf(x) & ~fn.isfinite(y)
    imag = fn.where(y == 0, y, fn.where(lost & (x < 0), 0, imag))
    return fn.where(lost, fn.where(x < 0, 0, x), real), imag


def _abs(z: Parts) -> Symbol:
    x, y = abs(z[0]), abs(z[1])
    far, shift = (2.0**400, 2.0**700) if x.dtype.itemsize == 8 else (2.0**40, 2.0**90)
    large = fn.where(x > y, x, y)
    scale = fn.where(large > far, 1 / shift, fn.where(large < 1 / far, shift, 1.0))
    back = fn.where(large > far, shift, fn.where(large < 1 / far, 1 / shift, 1.0))
    size = fn.sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) * back
    return fn.where((x == math.inf) | (y == math.inf), math.inf, size)


_RULES: dict[str, Callable[..., Parts | Symbol]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "negative": lambda z: (-z[0], -z[1]),
    "multiply": lambda a, b: (a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]),
    "divide": _divide,
    "exp": _exp,
    "abs": _abs,
    "where": lambda test, a, b: (fn.where(test, a[0], b[0]), fn.where(test, a[1], b[1])),
    "make_complex": lambda real, imag: (real, imag),
    "real": lambda z: z[0],
    "imag": lambda z: z[1],
}


def _cast(node: Expr, value: Parts | Symbol) -> Parts | Symbol:
    parts = value if isinstance(value, tuple) else (value, symbol(0))
    if node.dtype == BOOL:
        return (parts[0] != 0) | (parts[1] != 0)
    part = np.finfo(node.dtype).dtype
    return parts[0].astype(part), parts[1].astype(part)


def in_parts(roots: Sequence[Expr]) -> tuple[Expr, ...] | None:
    """The same values, with complex numbers only taken apart at first and put together at last.

    It is None if that is not possible, or would gain nothing.
    """
    nodes = walk(roots)
    if not any(is_complex(n.dtype) for n in nodes) or all(n.op in _SIMPLE for n in nodes):
        return None
    new: dict[Expr, Parts | Symbol] = {}
    for node in nodes:
        args = [new[arg] for arg in node.args]
        reals = tuple(arg.expr for arg in args if isinstance(arg, Symbol))
        if len(reals) == len(args) and not is_complex(node.dtype):
            new[node] = symbol(Expr(node.op, node.dtype, reals, node.attr))
        elif not args:
            new[node] = fn.real(symbol(node)), fn.imag(symbol(node))
        elif node.op == "cast":
            new[node] = _cast(node, args[0])
        elif node.op in _RULES:
            new[node] = _RULES[node.op](*args)
        else:
            return None
    values = [new[root] for root in roots]
    return tuple((fn.make_complex(*v) if isinstance(v, tuple) else v).expr for v in values)
