"""Scaled dot-product attention, as a single node of the graph.

Here is the plain form, which keeps every weight: scaling, masking, softmax and dropout are one
kernel between the two products. Both it and the tiled form read and write the heads where they lie,
so splitting and merging heads copies nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from .._array import ArrayLike, RealArray, fused_rows, needs_grad, new_array, record, rederived
from .._core import (
    FLOAT32,
    Layout,
    Shape,
    Symbol,
    broadcast_shape,
    dense_layout,
    functions as fn,
    is_widened,
    kind_of,
    layout_like,
)
from .._ops import autocast_dtype, broadcast_to, where
from ._dropout import drawn, dropped
from ._linear import product_into
from ._shared import bare_permuted, float_input, memory_order, optional, probability, wide
from ._softmax import plain_backward
from ._tiled_attention import Heads, Settings, attend_in_tiles, masked

# With so few keys, the weights take no more room than the queries, and most of a tile is empty.
_MOST_PLAIN_KEYS = 64


@fused_rows
def _attention_softmax(
    scores: Symbol,
    first: Symbol | None,
    second: Symbol | None,
    scale: Symbol,
    causal: Symbol | None,
    *dropout: Symbol,
    hides: bool,
) -> tuple[Symbol, ...]:
    """`hides` is the value of a bool mask that hides a key. `causal` counts the keys in order."""
    x = masked(wide(scores) * scale, (first, second), hides)
    if causal is not None:
        key = fn.position(-1)
        x = fn.where((key > fn.position(-2)) & (key < causal), -math.inf, x)
    top = fn.over("max", x)
    # A query that sees no key gets zeros, and not NaN.
    blind = top == -math.inf
    power = fn.exp(x - fn.where(blind, 0, top))
    weights = power * fn.where(blind, 0, 1 / fn.over("sum", power))
    results = (weights, dropped(weights, *dropout)) if dropout else (weights,)
    return tuple(result.astype(scores.dtype) for result in results)


@fused_rows
def _attention_softmax_backward(
    grad: Symbol, weights: Symbol, used: Symbol | None, scale: Symbol
) -> Symbol:
    # `used` is the weights times dropout's factors, so the mask need not be drawn again.
    pull = wide(grad) * (weights if used is None else used)
    return ((pull - weights * fn.over("sum", pull)) * scale).astype(grad.dtype)


def _flipped(x: RealArray) -> RealArray:
    return bare_permuted(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def attend(
    name: str,
    sources: Sequence[RealArray],
    layouts: Sequence[Layout],
    heads: Heads,
    masks: Sequence[RealArray | None],
    settings: Settings,
) -> tuple[RealArray, RealArray]:
    """The result, and the attention weights in float32 or more.

    `heads(*sources)` gives the queries, keys and values, and `heads(result)` the one result, as
    stacks of matrices: views, which are in the graph with `grad=True`. `layouts` are those of the
    sources' gradients, and then the result's.
    """
    if is_widened(dtype := sources[0].dtype):  # Scores would lose the digits that softmax needs.
        wider = [x.astype(FLOAT32) for x in sources]
        layouts = [layout_like(layout, FLOAT32) for layout in layouts]
        result, used = attend(name, wider, layouts, heads, masks, settings)
        return result.astype(dtype), used
    query, key, value = heads(*sources)
    result = new_array(query._bank, layouts[-1])
    (merged,) = heads(result)
    square = dense_layout(query.dtype, (*query.shape[:-1], key.shape[-2]))
    scores = product_into(new_array(query._bank, square), query, _flipped(key), None, name)
    weights = used = scores
    if square.size:
        numbers = settings.scale, settings.causal, *settings.dropout
        found = _attention_softmax.raw(scores, *masks, *numbers, hides=settings.hides)
        weights, used = found if settings.dropout else (found, found)
    del scores
    product_into(merged, used, value, None, name)
    if needs := needs_grad(*masks, *sources):

        def backward(
            grad: RealArray | None,
            of_used: RealArray | None,
            weights: RealArray,
            used: RealArray | None,
            first_mask: RealArray | None,
            second_mask: RealArray | None,
            *sources: RealArray,
        ) -> list[RealArray | None]:
            label, bank = f"{name} backward", weights._bank
            grads = [new_array(bank, layout) for layout in layouts[:-1]]
            (query, key, value), (of_query, of_key, of_value) = heads(*sources), heads(*grads)
            if grad is None:
                of_value[...] = 0
            else:
                (grad,) = heads(grad)
                product_into(
                    of_value, _flipped(weights if used is None else used), grad, None, label
                )
                of_used = product_into(
                    new_array(bank, square), grad, _flipped(value), of_used, label
                )
            slopes = _attention_softmax_backward.raw(of_used, weights, used, settings.scale)
            product_into(of_query, slopes, key, None, label)
            product_into(of_key, _flipped(slopes), query, None, label)
            of_mask = None
            if any(needs[:2]):
                of_mask = _attention_softmax_backward.raw(of_used, weights, used, 1.0)
            return [of_mask, of_mask, *grads]

        def second(
            grad: RealArray | None, of_used: RealArray | None, *saved: RealArray
        ) -> list[RealArray | None]:
            plain = partial(_plainly, heads, layouts[-1], settings.scale, *saved[:2])
            return rederived(plain, saved[2:], grad, of_used)

        trained = [mask if need else None for mask, need in zip(masks, needs, strict=False)]
        saved = (weights, None if used is weights else used, *trained, *sources)
        record(name, (result, used), (*masks, *sources), backward, saved, second)
    return result, used


def _plainly(
    heads: Heads,
    layout: Layout,
    scale: float,
    weights: RealArray,
    used: RealArray | None,
    *inputs: RealArray,
) -> tuple[RealArray, RealArray]:
    """`attend` in differentiable steps. The saved weights already show its masks and dropout."""
    query, key, value = heads(*inputs[2:], grad=True)
    weights = weights.detach()
    kept = None if used is None else where(weights == 0, 0, used.detach() / weights)
    scores = query @ key.mT * scale, *inputs[:2]
    if needs_grad(*scores):

        def backward(grad: RealArray, weights: RealArray) -> tuple[RealArray, ...]:
            return plain_backward(-1, False, grad, weights) * 3  # The product, and each mask.

        record("softmax", weights, scores, backward, (weights,), True)
    used = weights if kept is None else weights * kept
    result = new_array(query._bank, layout)
    heads(result, grad=True)[0][...] = used @ value
    return result, used


def check_mask(name: str, label: str, mask: RealArray | None) -> None:
    """Raise unless the mask is None, bool or float."""
    if mask is not None and kind_of(mask.dtype) not in "bf":
        raise TypeError(
            f"{name}: {label} must be bool or float, not {mask.dtype}. "
            "Convert it with .astype(ka.bool)."
        )


def laid_out_like(x: RealArray, shape: Shape) -> Layout:
    """A layout with the axes in the order that they have in `x`, such as heads within tokens."""
    order = memory_order(x._layout)
    return dense_layout(x.dtype, shape, order if order[-1] == x.ndim - 1 else None)


def check_fitting_mask(name: str, mask: RealArray | None, square: Shape) -> None:
    """Raise unless `attn_mask` is None, or can be applied to scores of this shape."""
    check_mask(name, "attn_mask", mask)
    if mask is not None and broadcast_shape([square, mask.shape], name) != square:
        raise ValueError(f"{name}: a mask of shape {mask.shape} does not fit scores of {square}.")


def scale_of(scale: float | None, query: RealArray) -> float:
    """The factor of the scores."""
    return 1 / math.sqrt(query.shape[-1] or 1) if scale is None else float(scale)


def attention_result(
    name: str,
    sources: Sequence[RealArray],
    layouts: Sequence[Layout],
    heads: Heads,
    masks: Sequence[RealArray | None],
    settings: Settings,
) -> RealArray:
    """The result of `attend`, by the form that suits. Heads of the queries may share the keys'."""
    query, key, value = heads(*sources)
    keys, empty = key.shape[-2], not (query.size and value.size)
    sharing = query.shape[-3] // key.shape[-3] if query.shape[:-2] != key.shape[:-2] else 1

    def plain(masks: Sequence[RealArray | None], *sources: RealArray) -> RealArray:
        forms = list(layouts)
        if sharing != 1:
            sources = sources[0], *(x.repeat(sharing, axis=-3) for x in sources[1:])
            forms[1:3] = (dense_layout(x.dtype, x.shape) for x in sources[1:])
        return attend(name, sources, forms, heads, masks, settings)[0]

    def gradients(
        grad: RealArray, masks: Sequence[RealArray | None], sources: Sequence[RealArray]
    ) -> Sequence[RealArray | None]:
        return rederived(partial(plain, masks), sources, grad)

    # In 16 bits the plain form would keep float32 copies.
    small = keys <= _MOST_PLAIN_KEYS and not is_widened(query.dtype)
    if small or empty or needs_grad(*masks) or settings.causal not in (None, keys):
        return plain(masks, *sources)
    return attend_in_tiles(name, sources, layouts, heads, masks, settings, gradients)


def _check_shapes(name: str, query: RealArray, key: RealArray, value: RealArray) -> None:
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise ValueError(
            f"{name}: the shapes must be (..., queries, width), (..., keys, width) and "
            f"(..., keys, any width), not {query.shape}, {key.shape} and {value.shape}."
        )
    if not query.dtype == key.dtype == value.dtype:
        raise TypeError(
            f"{name}: the query, key and value are {query.dtype}, {key.dtype} and {value.dtype}. "
            "Give them one dtype with astype()."
        )


def _shared_heads(name: str, query: RealArray, *others: RealArray) -> list[RealArray]:
    """The keys and values with one number of heads, which divides the queries'."""
    counts = [x.shape[-3] if x.ndim > 2 else 0 for x in (query, *others)]
    if 0 in counts or any(counts[0] % count for count in counts):
        raise ValueError(
            f"{name}: with enable_gqa, the shapes are (..., heads, tokens, width), and the key's "
            f"and value's heads divide the query's, not {query.shape}, {others[0].shape} and "
            f"{others[1].shape}."
        )
    common = math.lcm(*counts[1:])
    return [
        x if x.shape[-3] == common else x.repeat(common // x.shape[-3], axis=-3) for x in others
    ]


def _as_they_are(*arrays: RealArray, grad: bool = False) -> Sequence[RealArray]:
    return arrays


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> RealArray:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, over the last two axes.

    A bool mask is true where a query may see a key, and `is_causal` hides later keys. A query
    that sees none gets zeros. `scale` defaults to 1 / sqrt(width). With `enable_gqa`, neighbouring
    heads of the query, on axis -3, share one of the key and value.

    Its memory is linear in the length, unless the mask needs a gradient.
    """
    name = "scaled_dot_product_attention"
    arrays, mask = [float_input(name, x) for x in (query, key, value)], optional(attn_mask)
    if (dtype := autocast_dtype(*arrays)) is not None:
        arrays = [x.astype(dtype, copy=False) for x in arrays]
    _check_shapes(name, *arrays)
    own = 3 if enable_gqa else 2  # The axes that do not broadcast.
    if enable_gqa:
        arrays[1:] = _shared_heads(name, *arrays)
    batch = broadcast_shape([x.shape[:-own] for x in arrays], name)
    query, key, value = arrays = [
        x if x.shape[:-own] == batch else broadcast_to(x, (*batch, *x.shape[-own:])) for x in arrays
    ]
    check_fitting_mask(name, mask, (*query.shape[:-1], key.shape[-2]))
    dropout = drawn(float(dropout_p)) if probability(name, "dropout_p", dropout_p) else ()
    settings = Settings(
        scale_of(scale, query), dropout, key.shape[-2] if is_causal else None, False
    )
    layouts = [laid_out_like(x, x.shape) for x in arrays]
    layouts.append(laid_out_like(query, (*query.shape[:-1], value.shape[-1])))
    return attention_result(name, arrays, layouts, _as_they_are, (mask, None), settings)
