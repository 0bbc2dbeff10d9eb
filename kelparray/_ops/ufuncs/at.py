"""`ufunc.at`: an update in place that counts every repeat of an index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..._array import NUMBER_TYPES, ArrayLike, Key, RealArray, fused, needs_grad, ops
from ..._core import (
    BOOL,
    Symbol,
    as_dtype,
    computed_as,
    functions as fn,
    is_complex,
    is_float,
    kind_of,
)
from ..._runtime import check_writable
from ..creation import arange, dtype_on, operand
from ..indexing import Picking, add_at, flat_index, gather, picks, scatter, size_from
from ..manipulation import broadcast_to, moveaxis
from .calling import kind_for
from .rules import REORDERABLE, Rule, check_steps

# Applying one of these again changes nothing; applying one of those twice changes nothing.
_IDEMPOTENT = {"abs", "fabs", "ceil", "floor", "trunc", "rint", "positive"}
_INVOLUTIONS = {"negative", "bitwise_invert", "conj"}


def at(rule: Rule, x: RealArray, key: Key, operands: Sequence[ArrayLike]) -> None:
    """The body of `ufunc.at`. `operands` has the second operand, if there is one."""
    name = f"{rule.name}.at"
    check_writable([x], name)
    values = [v if type(v) in NUMBER_TYPES else operand(v, x) for v in operands]
    loop = rule.model.resolve_dtypes((x.dtype, *map(kind_for, values), None))
    dtype = dtype_on(x._bank, None, as_dtype(loop[-1]))
    # Otherwise each step's result is cut down to the array's kind, and steps cannot be merged.
    closed = dtype == BOOL or kind_of(dtype).replace("u", "i") == kind_of(x.dtype).replace("u", "i")
    if rule.name == "add" and closed:
        return add_at(x, key, values[0])
    if rule.name == "subtract" and closed:
        # Negated in the target's dtype, where unsigned values wrap round to the right sum.
        return add_at(x, key, -operand(values[0], x).astype(x.dtype, copy=False))
    view, indices, how, repeats = picks(x, key, name)
    if not indices:
        view[...] = rule.function(
            view.copy() if needs_grad(view, *values) else view, *values, out=None
        )
        return None
    shape, rest = how.result_shape(view.shape[len(indices) :]), view.shape[len(indices) :]
    picked = tuple(range(how.first, how.first + len(how.shape)))
    flat = flat_index(indices, view.shape[: len(indices)], how)
    rows = [
        moveaxis(broadcast_to(operand(v, x), shape), picked, tuple(range(len(picked))))
        .astype(dtype_on(x._bank, None, as_dtype(loop[1])), copy=False)
        .reshape(flat.size, *rest)
        for v in values
    ]
    if not flat.size or 0 in rest:
        return None
    indices = [broadcast_to(i, how.shape).reshape(-1) for i in indices]
    how = Picking((flat.size,), check=how.check)
    once = rule.name in _IDEMPOTENT or repeats == 1
    extreme = rule.name in ("maximum", "minimum") and closed and not rest and not is_complex(dtype)
    extreme = extreme and not needs_grad(x, *rows)
    if not once:
        # A scatter keeps the last value that it is given for a place.
        order = ops.argsort(_rank(rows[0], least=rule.name == "minimum") if extreme else flat)
        indices, rows = [i[order] for i in indices], [row[order] for row in rows]
        flat = flat if extreme else flat[order]
    result = gather(view, indices, how, name)
    if once or extreme:
        result = rule.function(result, *rows, out=None)
    elif rule.name in REORDERABLE and closed:
        result = rule.function(result, _running(rule, flat, rows[0], repeats), out=None)
    else:
        result = _in_rounds(rule, name, flat, result, rows, repeats)
    return scatter(view, indices, result.astype(x.dtype, copy=False), how, "set", name)


@fused
def _rank(value: Symbol, *, least: bool) -> Symbol:
    """A key that sorts the winner last. NaN always wins."""
    return (-value if is_float(value.dtype) else ~value) if least else value


@fused
def _merged(
    earlier: Symbol, own: Symbol, a: Symbol, b: Symbol, *, combine: Callable[..., Symbol]
) -> Symbol:
    return fn.where(a == b, combine(fn.where(a == b, earlier, own), own, out=None), own)


def _running(rule: Rule, flat: RealArray, rows: RealArray, most: int | None) -> RealArray:
    """Running totals that start again wherever the sorted `flat` changes."""
    flat, rows = flat.reshape(-1, *(1,) * (rows.ndim - 1)), rows.astype(computed_as(rows.dtype))
    for level in range(((most or len(rows)) - 1).bit_length()):
        n = 2**level
        merged = _merged(rows[:-n], rows[n:], flat[:-n], flat[n:], combine=rule.function)
        rows = ops.concat([rows[:n], merged])
    return rows


def _in_rounds(
    rule: Rule,
    name: str,
    flat: RealArray,
    result: RealArray,
    rows: Sequence[RealArray],
    most: int | None,
) -> RealArray:
    """Apply each place's first value, then its second, and so on. The last row has them all."""
    first = ops.searchsorted(flat, flat)
    earlier = (arange(len(flat), device=flat.device) - first).reshape(-1, *(1,) * (result.ndim - 1))
    options: dict[str, Any] = {"loop": None, "finals": (result.dtype,)}
    if rule.name in _INVOLUTIONS:
        return rule.general(result, earlier & 1 == 0, result, **options)
    rounds = most or size_from(earlier.max()) + 1
    check_steps(name, rounds)
    for step in range(rounds):
        own = [gather(row, [first + step], Picking(first.shape), name) for row in rows]
        result = rule.general(result, *own, earlier >= step, result, **options)
    return result
