"""Reverse-mode differentiation of expressions, so a fused kernel gets its backward kernel.

The gradient of a complex number is that of its real part plus i times that of its imaginary part,
as in PyTorch.
"""

from collections.abc import Sequence
from typing import Any

from .dtypes import is_complex, is_inexact
from .expr import Expr, walk
from .functions import conjugate, make_complex, sign
from .symbols import FUNCTIONS, Symbol, symbol, where

_OWN_CONVENTION = {"add", "subtract", "negative", make_complex.name, sign.name}


def gradients(outputs: Sequence[Expr], upstream: Sequence[Expr]) -> dict[Expr, Expr]:
    """The gradient of every leaf that the outputs depend on, given theirs."""
    totals: dict[Expr, Symbol] = {}

    def add(node: Expr, grad: Any) -> None:
        if grad is not None and is_inexact(node.dtype):
            grad = symbol(grad).astype(node.dtype)
            totals[node] = totals[node] + grad if node in totals else grad

    for output, grad in zip(outputs, upstream, strict=True):
        add(output, grad)
    for node in reversed(walk(outputs)):
        if node in totals and node.args and node.op != "load":
            for arg, part in zip(node.args, _through(node, totals.pop(node)), strict=False):
                add(arg, part)
    return {leaf: grad.expr for leaf, grad in totals.items()}


def _through(node: Expr, grad: Symbol) -> tuple[Any, ...]:
    if node.op in ("cast", "checked") or (node.op, node.attr) == ("over", "sum"):
        return (grad,)
    if node.op == "where":
        return None, where(node.args[0], grad, 0), where(node.args[0], 0, grad)
    if node.op == "over":
        raise NotImplementedError(f"A {node.attr} inside an expression has no automatic gradient.")
    rule = FUNCTIONS[node.op].gradient
    if rule is None:
        return ()
    # Such a rule multiplies by the derivative, and a gradient needs the derivative's conjugate.
    analytic = is_complex(node.dtype) and node.op not in _OWN_CONVENTION
    parts = rule(conjugate(grad) if analytic else grad, symbol(node), *map(symbol, node.args))
    parts = parts if isinstance(parts, tuple) else (parts,)
    return tuple(conjugate(x) if analytic and x is not None else x for x in parts)
