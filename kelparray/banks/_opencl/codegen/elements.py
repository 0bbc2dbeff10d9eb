"""The C types and functions that scans, scatters and sorts handle their elements with."""

from collections.abc import Sequence

import numpy as np

from ...._core import (
    FUNCTIONS,
    DType,
    Expr,
    constant,
    functions as fn,
    input_of,
    is_complex,
    is_float,
    is_inexact,
    result_of,
    symbol,
    walk,
)
from ..._plan import Operand
from ..driver import Builder
from . import ctext
from .accumulator import identity
from .emitter import Emitter

_BITS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "ulong2"}
_COMBINE = {"sum": fn.add, "prod": fn.multiply, "max": fn.maximum, "min": fn.minimum}


def bits_type(nbytes: int) -> str:
    """A C type that moves an element of this size unchanged."""
    return _BITS[nbytes]


def contiguous(plan: Builder, x: Operand) -> Operand:
    """`x`, or a copy of it, in C order."""
    if x.layout.contiguous:
        return x
    return plan.copy(x, plan.temporary(x.layout.dtype, x.layout.shape))


def number_types(dtype: DType, width: int) -> tuple[str, dict[str, object]]:
    """The prelude and the macros for kernels/values.cl, with `width` lanes of `dtype`."""
    # Integers wrap round, which C promises only of unsigned ones.
    real = np.finfo(dtype).dtype if is_inexact(dtype) else np.dtype(f"u{dtype.itemsize}")
    defines = {"REAL": ctext.register_type(real), "COMPLEX": is_complex(dtype), "WIDTH": width}
    return ctext.prelude([], [real], "cpu", width), defines


def is_plain(value: Expr) -> bool:
    """Whether `arithmetic` can compute this: it uses input 0 and nothing else from outside."""
    nodes = walk([value])
    inner = all(n.op in FUNCTIONS or n.op in ("input", "cast", "where", "constant") for n in nodes)
    return inner and [n.attr for n in nodes if n.op == "input"] == [0]


def _function(head: str, root: Expr, result: DType | None = None) -> str:
    """C that computes `root` from a stored `input` named a, or from `result` 0 and 1, a and b."""

    def argument(node: Expr, args: Sequence[str], width: int) -> str | None:
        if node.op == "input":
            return ctext.from_stored("a", node.dtype, 1)
        return "ab"[node.attr] if node.op == "result" else None

    emitter = Emitter(argument)
    code, value = emitter.define(walk([root])), emitter.names[root]
    value = value if result is None else ctext.to_stored(value, result, 1)
    return f"INLINE {head} {{\n{code}return {value}; }}"


def arithmetic(kind: str, value: Expr, source: DType, result: DType) -> str:
    """Source, Total and Result, with total_of, combine, result_of and IDENTITY.

    `value` makes a Total from input 0, and `kind` is a Term's.
    """
    dtype = value.dtype
    a, b = (symbol(result_of(i, dtype)) for i in range(2))
    combined, converted = _COMBINE[kind](a, b).expr, a.astype(result).expr
    nothing = identity(kind, dtype)
    if kind == "sum" and is_inexact(dtype):  # Adding +0 would change -0.
        nothing = constant(-0.0 if is_float(dtype) else complex(-0.0, -0.0), dtype)
    nodes = walk([input_of(0, source), value, combined, converted])
    parts = [
        ctext.prelude(nodes, [source, result], "", 1),
        f"typedef {ctext.stored_type(source)} Source;",
        f"typedef {ctext.register_type(dtype)} Total;",
        f"typedef {ctext.stored_type(result)} Result;",
        f"#define IDENTITY ({ctext.literal(nothing.value, dtype)})",
        _function("Total total_of(Source a)", value),
        _function("Total combine(Total a, Total b)", combined),
        _function("Result result_of(Total a)", converted, result),
    ]
    return "\n".join(parts)
