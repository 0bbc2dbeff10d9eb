"""A ufunc's call with NumPy's options. An element-wise one is still a single kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex, TypeAlias, TypedDict, cast

import numpy as np

from ..._array import ArrayLike, Fused, Out, RealArray, flat_as_vector
from ..._core import (
    DType,
    DTypeLike,
    LiveNumber,
    Order,
    ShapeLike,
    Symbol,
    as_dtype,
    as_ints,
    functions as fn,
)
from ..creation import as_order, asarray, axes_in, dtype_on, operand, operands, placed
from ..data_types import Casting
from ..manipulation import expand_dims, moveaxis
from ..reducing import as_mask, deliver
from .rules import Rule

Outs: TypeAlias = Out | tuple[Out, ...] | EllipsisType
Signature: TypeAlias = str | tuple[DTypeLike, ...] | None


class LoopOptions(TypedDict, total=False):
    """The keywords that every ufunc takes."""

    casting: Casting
    order: Order | None
    dtype: DTypeLike
    subok: bool
    signature: Signature


class Options(LoopOptions, total=False):
    """Those of an element-wise ufunc."""

    where: ArrayLike


class ProductOptions(LoopOptions, total=False):
    """Those of a ufunc that works on vectors and matrices."""

    axes: Sequence[ShapeLike] | None
    keepdims: bool


def targets_of(rule: Rule, out: Outs) -> tuple[Out, ...]:
    """`out` as an array or None for each result."""
    count = rule.model.nout
    if out is None or out is ...:
        return (None,) * count
    targets = tuple(out) if isinstance(out, (tuple, list)) else (out,)
    if len(targets) != count:
        raise ValueError(f"{rule.name}: out needs {count} arrays, not {len(targets)}.")
    for target in targets:
        if target is not None and not isinstance(target, (RealArray, np.ndarray)):
            raise TypeError(f"{rule.name}: out must be an array, not {type(target).__name__}.")
    return targets


def kind_for(value: ArrayLike | Symbol | LiveNumber) -> DType | type:
    """An operand's dtype, or the type of a Python number, which has none yet."""
    value = value.value if isinstance(value, LiveNumber) else value
    if isinstance(value, Symbol):
        return value.weak or value.dtype
    if type(value) in (int, float, complex):
        return type(value)
    return value.dtype if isinstance(value, RealArray) else np.asarray(value).dtype


def _loop(
    rule: Rule,
    inputs: Sequence[ArrayLike],
    targets: Sequence[Out],
    casting: Casting,
    dtype: DTypeLike,
    signature: Signature,
) -> tuple[DType, ...]:
    """The dtypes that NumPy would compute in, after its checks of `casting`."""
    if dtype is not None:
        if signature is not None:
            raise TypeError(f"{rule.name}: give dtype or signature, not both.")
        signature = (None,) * len(inputs) + (as_dtype(dtype),) * len(targets)
    if isinstance(signature, tuple):
        signature = tuple(None if kind is None else as_dtype(kind) for kind in signature)
    kinds = [*map(kind_for, inputs), *(None if x is None else x.dtype for x in targets)]
    given: dict[str, Any] = {} if signature is None else {"signature": signature}
    if casting in ("no", "equiv"):  # A Python number has no dtype to keep.
        free = rule.model.resolve_dtypes(tuple(kinds), **given)
        kinds = [to if type(kind) is type else kind for kind, to in zip(kinds, free, strict=True)]
    loop = rule.model.resolve_dtypes(tuple(kinds), casting=casting, **given)
    home = next((x for x in (*inputs, *targets) if isinstance(x, RealArray)), None)
    if home is not None and dtype is not None:
        dtype_on(home._bank, dtype)
    return loop


def general_kernel(name: str, function: Callable[..., Any], count: int) -> Fused:
    """The kernel that converts `count` operands, applies `function`, and keeps what is masked."""

    def body(
        *args: Any, loop: tuple[DType, ...] | None, finals: tuple[DType | None, ...]
    ) -> Symbol | tuple[Symbol, ...]:
        values, (mask, *olds) = args[:count], args[count:]
        if loop is not None:
            values = tuple(x.astype(dtype) for x, dtype in zip(values, loop, strict=False))
        if mask is not None:  # The stand-in keeps the gradient of what is left out free of NaN.
            values = tuple(x if x.weak else fn.where(mask, x, x.dtype.type(1)) for x in values)
        made = function(*values, out=None)
        results = []
        for i, value in enumerate(made if isinstance(made, tuple) else (made,)):
            value = value if loop is None else value.astype(loop[count + i])
            value = value if finals[i] is None else value.astype(finals[i])
            if mask is not None:
                value = fn.where(mask, value, value.dtype.type(0) if olds[i] is None else olds[i])
            results.append(value)
        return tuple(results) if len(results) > 1 else results[0]

    return Fused(body, name)


def call(
    rule: Rule,
    inputs: Sequence[Any],
    out: Outs = None,
    *,
    where: ArrayLike = True,
    casting: Casting = "same_kind",
    order: Order | None = "K",
    dtype: DTypeLike = None,
    subok: bool = True,
    signature: Signature = None,
) -> Any:
    """An element-wise ufunc's results. Without `out`, what `where` leaves out is zero."""
    targets, inputs = targets_of(rule, out), [*map(flat_as_vector, inputs)]
    given = tuple(target for target in targets if target is not None)
    chosen = dtype is not None or signature is not None
    usual = not chosen and where is True and (casting, order) == ("same_kind", "K")
    if usual and len(given) in (0, len(targets)):
        return rule.function(*inputs, out=given or None)
    home = next((x for x in (*inputs, where, *given) if isinstance(x, RealArray)), None)
    inputs = [
        operand(x) if isinstance(x, np.ndarray) else x
        for x in placed(inputs, None if home is None else home._bank)
    ]
    inputs = inputs if rule.screen is None or chosen else rule.screen(*inputs)
    loop = _loop(rule, inputs, targets, casting, dtype, signature)
    mask: object = None if where is True else where
    inlined = any(isinstance(x, Symbol) for x in (*inputs, where))
    if mask is not None and not inlined:
        mask = as_mask(where, home, rule.name)
    olds = [None if mask is None else target for target in targets]
    finals = tuple(None if target is None else as_dtype(target.dtype) for target in targets)
    options: dict[str, Any] = {"loop": loop if chosen else None, "finals": finals}
    if len(given) == len(targets):
        return rule.general(*inputs, mask, *olds, out=given, **options)
    layouts = [x._layout for x in (*inputs, mask) if isinstance(x, RealArray)]
    letter = as_order(order, rule.name, "K", *layouts)
    if given:
        options["shape"] = given[0].shape
    elif letter != "K" and layouts:
        options["order"] = axes_in(letter, max(layout.ndim for layout in layouts))
    results = rule.general(*inputs, mask, *olds, **options)
    if not given:
        return results
    return tuple(deliver(x, to, rule.name) for x, to in zip(results, targets, strict=True))


def call_product(
    rule: Rule,
    inputs: Sequence[ArrayLike],
    out: Outs = None,
    *,
    axes: Sequence[ShapeLike] | None = None,
    axis: SupportsIndex | None = None,
    keepdims: bool = False,
    casting: Casting = "same_kind",
    order: Order | None = "K",
    dtype: DTypeLike = None,
    subok: bool = True,
    signature: Signature = None,
) -> RealArray:
    """A product of vectors and matrices, which lie along `axes` or else along the last ones."""
    name, arrays, (target,) = rule.name, operands(*inputs), targets_of(rule, out)
    if name != "vecdot" and (axis is not None or keepdims):
        raise TypeError(f"{name} takes axes=, and not axis= or keepdims=.")
    if axis is not None and axes is not None:
        raise TypeError(f"{name}: give axis or axes, not both.")
    loop = _loop(rule, arrays, (target,), casting, dtype, signature)
    letter = as_order(order, name, "K", *(x._layout for x in arrays))
    if dtype is not None or signature is not None:
        arrays = [x.astype(kind, copy=False) for x, kind in zip(arrays, loop, strict=False)]
    axes = axes if axis is None else [axis] * (2 + keepdims)
    if axes is not None:
        if len(axes) != 3 and (len(axes), name) != (2, "vecdot"):
            raise ValueError(f"{name}: axes has an entry for each operand and the result.")
        ranks = {"vecdot": (1, 1), "matvec": (2, 1), "vecmat": (1, 2)}.get(name, (2, 2))
        arrays = [
            moveaxis(x, own, tuple(range(-min(rank, x.ndim), 0)))
            for x, own, rank in zip(arrays, axes, ranks, strict=False)
        ]
    result = rule.function(*arrays, out=None)
    result = expand_dims(result, -1) if keepdims else result
    if axes is not None and len(axes) == 3:
        result = moveaxis(result, tuple(range(-len(as_ints(axes[2])), 0)), axes[2])
    if target is None:
        return asarray(result, order=cast(Order, letter))
    return deliver(result.astype(target.dtype, copy=False), target, name)
