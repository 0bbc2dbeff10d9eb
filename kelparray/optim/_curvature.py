"""L-BFGS's history on the device, and the direction that it gives.

The rows of S are steps, and those of Y the changes of the gradient. The usual two loops over them
would take four launches for each row. They amount to solving with the triangle R, which has
`S[i] @ Y[j]` wherever pair i is no newer than pair j. Its inverse is kept instead: a new pair adds
a column, and forgetting the oldest clears a row. So the number of launches is fixed, and a pair can
take the place of the oldest without moving the others. Rows not yet in use are zero.
"""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any, TypeAlias

from .. import _ops as xp
from .._array import RealArray, fused, fused_reduce
from .._core import Symbol, functions as fn

State: TypeAlias = MutableMapping[str, Any]

ARRAYS = ("old_stps", "old_dirs", "inverse")  # S, Y and the inverse of R.
_FIRST_ROWS = 16


@fused_reduce
def _lbfgs_product(a: Symbol, b: Symbol) -> Symbol:
    return fn.over("sum", a * b)


@fused
def _lbfgs_pair(d: Symbol, t: Symbol, grad: Symbol, before: Symbol) -> tuple[Symbol, Symbol]:
    return d * t, grad - before


@fused_reduce
def _lbfgs_column(inverse: Symbol, products: Symbol, slot: Symbol) -> Symbol:
    return fn.over("sum", fn.where(fn.position(1) == slot, 0, inverse * products))


@fused
def _lbfgs_inverse(inverse: Symbol, column: Symbol, slot: Symbol, rho: Symbol) -> Symbol:
    in_row, in_column = fn.position(0) == slot, fn.position(1) == slot
    new = fn.where(in_row, rho, -rho * column)
    return fn.where(in_column, new, fn.where(in_row, 0, inverse))


@fused_reduce
def _lbfgs_overlap(changes: Symbol, grad: Symbol, explained: Symbol, scale: Symbol) -> Symbol:
    return fn.over("sum", changes * ((grad - explained) * scale))


@fused_reduce
def _lbfgs_shares(inverse: Symbol, alpha: Symbol, rho: Symbol, overlap: Symbol) -> Symbol:
    return fn.over("sum", inverse * (alpha / fn.where(rho == 0, 1, rho) - overlap))


@fused
def _lbfgs_direction(grad: Symbol, explained: Symbol, scale: Symbol, steps: Symbol) -> Symbol:
    return (explained - grad) * scale - steps


def forget(state: State, size: int) -> None:
    """Start an empty history of at most `size` pairs."""
    for name in ARRAYS:
        state.pop(name, None)
    state.update(pairs=0, history_size=size, H_diag=1.0)


def _make_room(state: State, slot: int, like: RealArray) -> None:
    """The arrays double as they fill, so a short run of a large model takes little memory."""
    rows = len(state["inverse"]) if "inverse" in state else 0
    if slot < rows:
        return
    more = min(max(2 * rows, _FIRST_ROWS), state["history_size"])
    grown = {}
    for name, width in zip(ARRAYS, (like.size, like.size, more), strict=True):
        grown[name] = xp.zeros((more, width), like.dtype, device=like.device)
        if rows:
            grown[name][:rows, : state[name].shape[1]] = state[name]
    state.update(grown)


def remember(
    state: State, d: RealArray, t: float, grad: RealArray, before: RealArray | float, rho: float
) -> None:
    """Add the step `t * d`, over which the gradient went from `before` to `grad`.

    `rho` is one over the product of the two.
    """
    slot = state["pairs"] % state["history_size"]
    _make_room(state, slot, grad)
    steps, changes, inverse = (state[name] for name in ARRAYS)
    _lbfgs_pair(d, t, grad, before, out=(steps[slot], changes[slot]))
    products = _lbfgs_product(steps, changes[slot], axes=(1,))
    column = _lbfgs_column(inverse, products, slot, axes=(1,), keepdims=True)
    _lbfgs_inverse(inverse, column, slot, rho, out=inverse)
    state["pairs"] += 1


def direction(state: State, grad: RealArray) -> RealArray:
    """Minus the gradient, times the inverse Hessian that the history suggests."""
    if not state["pairs"]:
        return -grad
    (steps, changes, inverse), scale = (state[name] for name in ARRAYS), state["H_diag"]
    along = _lbfgs_product(steps, grad, axes=(1,))
    alpha = _lbfgs_product(inverse, along, axes=(1,), keepdims=True)
    explained = _lbfgs_product(changes, alpha, axes=(0,))
    overlap = _lbfgs_overlap(changes, grad, explained, scale, axes=(1,), keepdims=True)
    shares = _lbfgs_shares(inverse, alpha, xp.diagonal(inverse)[:, None], overlap, axes=(0,))
    total = _lbfgs_product(steps, shares[:, None], axes=(0,))
    return _lbfgs_direction(grad, explained, scale, total)
