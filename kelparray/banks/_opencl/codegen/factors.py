"""The C that turns a factor's stored elements into numbers, for kernels/factors.cl."""

from collections.abc import Sequence

from ...._core import Expr, inputs_read, walk
from . import ctext
from .emitter import Emitter


def factor_function(name: str, value: Expr, width: int) -> str:
    """`name(stored, run)` for `width` lanes of input 0. `run` is the position that a Coding has."""

    def argument(node: Expr, args: Sequence[str], width: int) -> str | None:
        if node.op == "input":
            return ctext.from_stored("stored", node.dtype, width)
        return "run" if node.op == "position" else None

    nodes, emitter = walk([value]), Emitter(argument)
    code = emitter.define(nodes, lambda node: width if inputs_read([node]) else 1)
    (stored,) = (ctext.stored_type(node.dtype) for node in nodes if node.op == "input")
    kind, lanes = ctext.register_type(value.dtype, width), "" if width == 1 else width
    head = f"{kind} {name}({stored}{lanes} stored, int run)"
    return f"INLINE {head} {{\n{code}return {emitter.names[value]}; }}\n"
