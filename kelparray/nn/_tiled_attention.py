"""Attention that keeps no scores, and so needs memory only in proportion to the length."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from .._array import RealArray, copy_before_writes, needs_grad, new_array, record
from .._core import (
    BOOL,
    Attention,
    DType,
    Layout,
    Scalar,
    Symbol,
    computed_as,
    dense_layout,
    functions as fn,
    input_of,
    result_of,
    scalar,
    symbol,
)
from .._runtime import dispatch
from ._dropout import dropped
from ._shared import bare, copied

Heads = Callable[..., Sequence[RealArray]]
ALL_AHEAD = 2**40  # So many later keys are in sight where none is hidden.


class Settings(NamedTuple):
    """All of an attention but its arrays. Keys from number `causal` on are never in the future.

    `dropout` is what `drawn` gave, if anything. A bool mask hides a key where it equals `hides`.
    """

    scale: float
    dropout: tuple[Scalar, ...]
    causal: int | None
    hides: bool


def masked(x: Symbol, masks: Sequence[Symbol | None], hides: bool) -> Symbol:
    """Scores with their masks applied."""
    for mask in masks:
        if mask is not None and mask.dtype == BOOL:
            x = fn.where(mask, -math.inf, x) if hides else fn.where(mask, x, -math.inf)
        elif mask is not None:
            x = x + mask.astype(x.dtype)
    return x


@lru_cache(maxsize=256)
def _operation(
    dtype: DType, masks: tuple[DType, ...], hides: bool, dropout: tuple[type, ...]
) -> Attention:
    wide = computed_as(dtype)
    scaled = symbol(result_of(0, wide)) * symbol(Attention.numbers(wide).scale)
    score = masked(scaled, [symbol(input_of(*mask)) for mask in enumerate(masks)], hides)
    numbers = [scalar(*kind) for kind in enumerate(dropout, 3)]
    kept = dropped(symbol(wide.type(1)), *numbers).expr if dropout else None
    return Attention(False, score.expr, kept)


@lru_cache(maxsize=4096)
def _in_groups(layout: Layout, sharing: int) -> Layout:
    """With its heads in runs of `sharing`, along a new axis. One that has no heads gets both."""
    shape, strides = (1, 1, 1, *layout.shape), (0, 0, 0, *layout.strides)
    rank, sharing = max(layout.ndim, 3), min(sharing, shape[-3])
    return layout.with_axes(
        (*shape[-rank:-3], shape[-3] // sharing, sharing, *shape[-2:]),
        (*strides[-rank:-3], strides[-3] * sharing, *strides[-3:]),
    )


def _grouped(sharing: int, *arrays: RealArray | None) -> list[RealArray]:
    return [bare(x, _in_groups(x._layout, sharing)) for x in arrays if x is not None]


def run_attention(
    name: str,
    heads: Sequence[RealArray],
    masks: Sequence[RealArray | None],
    settings: Settings,
    reach: tuple[Scalar, Scalar],
    outputs: Sequence[RealArray],
    found: Sequence[RealArray] = (),
) -> None:
    """Dispatch an Attention, backward if it is given what forward `found` and the gradient.

    Neighbouring heads of the queries may share one of the keys. `reach` is the length, and how far
    ahead a query sees.
    """
    query, key, value = heads
    sharing = query.shape[-3] // key.shape[-3] if query.ndim > 2 else 1
    kinds: tuple[type, ...] = tuple(type(getattr(x, "value", x)) for x in settings.dropout)
    op = _operation(
        query.dtype, tuple(x.dtype for x in masks if x is not None), settings.hides, kinds
    )
    inputs = *_grouped(sharing, query), *_grouped(1, key, value), *_grouped(sharing, *found, *masks)
    written = [*_grouped(sharing, outputs[0]), *_grouped(1 if found else sharing, *outputs[1:])]
    numbers = settings.scale, *reach, *settings.dropout
    dispatch(op._replace(backward=True) if found else op, inputs, written, numbers, name)


def attend_in_tiles(
    name: str,
    sources: Sequence[RealArray],
    layouts: Sequence[Layout],
    heads: Heads,
    masks: Sequence[RealArray | None],
    settings: Settings,
    plainly: Callable[..., Sequence[RealArray | None]],
) -> RealArray:
    """The result of `attend`. `plainly(grad, masks, sources)` gives differentiable gradients."""
    query, key, _ = parts = heads(*sources)
    bank, reach = query._bank, (key.shape[-2], ALL_AHEAD if settings.causal is None else 0)
    result = new_array(bank, layouts[-1])
    if not needs_grad(*sources):
        run_attention(name, parts, masks, settings, reach, heads(result))
        return result
    notes = new_array(bank, dense_layout(computed_as(query.dtype), (*query.shape[:-1], 2)))
    run_attention(name, parts, masks, settings, reach, [*heads(result), notes])

    def backward(
        grad: RealArray, result: RealArray, notes: RealArray, *saved: RealArray
    ) -> list[RealArray]:
        grads = [new_array(grad._bank, layout) for layout in layouts[:-1]]
        found = *heads(result), notes, *heads(grad)
        given = heads(*saved[2:]), saved[:2], settings, reach
        run_attention(f"{name} backward", *given, heads(*grads), found)
        return grads

    def second(grad: RealArray, *saved: RealArray) -> Sequence[RealArray | None]:
        return plainly(grad, saved[2:4], saved[4:])

    if bank.is_host:  # NumPy can write to a mask unnoticed.
        masks = [x if x is None else copied.raw(x) for x in masks]
    record(name, result, sources, backward, (result, notes, *masks, *sources), second)
    copy_before_writes(
        result, (0, 2, 3)
    )  # The plain form needs none of these, so neither may this.
    return result
