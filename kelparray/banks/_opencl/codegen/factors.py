"""The C that turns a factor's stored elements into numbers, for kernels/factors.cl."""

from collections.abc import Sequence

from ...._core import Expr, inputs_read, walk
from . import ctext
from .emitter import Emitter


def factor_function(name: str, value: Expr, width: int) -> str:
    """`name(stored)`, or for a Coding's value `name(stored, scale, run)`, for `width` lanes.

    `stored` is input 0, the only thing that differs between lanes.
    """

    def width_of(node: Expr) -> int:
        return width if 0 in inputs_read([node]) else 1

    def argument(node: Expr, args: Sequence[str], width: int) -> str | None:
        if node.op == "input":
            return ctext.from_stored(("stored", "scale")[node.attr], node.dtype, width)
        return "run" if node.op == "position" else None

    nodes, emitter = walk([value]), Emitter(argument)
    lanes = "" if width == 1 else width
    stored, *scale = sorted((n for n in nodes if n.op == "input"), key=lambda n: n.attr)
    parameters = [f"{ctext.stored_type(stored.dtype)}{lanes} stored"]
    parameters += [f"{ctext.stored_type(x.dtype)} scale, int run" for x in scale]
    head = f"{ctext.register_type(value.dtype, width)} {name}({', '.join(parameters)})"
    return f"INLINE {head} {{\n{emitter.define(nodes, width_of)}return {emitter.names[value]}; }}\n"
