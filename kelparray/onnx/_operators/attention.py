"""Attention, and the positions that go into it."""

import math
from typing import Literal

import kelparray as ka

from ..._array import RealArray
from ..._core import is_bool, is_float
from ...nn import functional as F
from .._table import Fixed, Flag, Operand, operator
from .activations import softmax, softmax_axis
from .shared import like, lined_up, padded, positions, wide


def split_heads(x: RealArray, heads: int | None) -> RealArray:
    """(batch, steps, heads * width) as (batch, heads, steps, width), unless it is that already."""
    if x.ndim == 4:
        return x
    if not heads or x.shape[2] % heads:
        raise ValueError(f"An input of shape {x.shape} does not divide into {heads} heads.")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merged_heads(x: RealArray) -> RealArray:
    """The reverse of `split_heads`."""
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], x.shape[1] * x.shape[3])


def joint_mask(*masks: RealArray | None) -> RealArray | None:
    """One mask for several, which are bool where keys may be seen, or are added to the scores."""
    seen = [x for x in masks if x is not None and is_bool(x.dtype)]
    added = [x for x in masks if x is not None and not is_bool(x.dtype)]
    for x in seen[1:]:
        seen[0] = seen[0] & x
    if not added:
        return seen[0] if seen else None
    bias = sum(added[1:], added[0])
    return ka.where(seen[0], bias, -ka.inf) if seen else bias


def _grouped(x: RealArray, groups: int) -> RealArray:
    """With the heads that share keys along an axis of their own. A single head is for all."""
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    return (
        x[:, :, None]
        if x.shape[1] == 1
        else ka.reshape(x, (len(x), groups, x.shape[1] // groups, *x.shape[2:]))
    )


def stages(
    query: RealArray,
    key: RealArray,
    mask: RealArray | None,
    scale: float | None,
    softcap: float = 0.0,
) -> list[RealArray]:
    """The scores: as they are, capped, masked, and as weights. A blind query's are zero."""
    scores = _grouped(wide(query), key.shape[1]) @ wide(key)[:, :, None].mT
    scores = scores.reshape(*query.shape[:3], key.shape[2])
    scores = scores * (1 / math.sqrt(query.shape[3]) if scale is None else scale)
    masked = capped = ka.tanh(scores / softcap) * softcap if softcap > 0 else scores
    if mask is not None:
        masked = ka.where(mask, capped, -ka.inf) if is_bool(mask.dtype) else capped + mask
    blind = (masked == -ka.inf).all(-1, keepdims=True)
    return [scores, capped, masked, ka.where(blind, 0, F.softmax(ka.where(blind, 0, masked), -1))]


def weighted(weights: RealArray, value: RealArray) -> RealArray:
    """The values' sums for given attention weights."""
    result = _grouped(weights, value.shape[1]) @ like(value, weights)[:, :, None]
    return result.reshape(*weights.shape[:3], value.shape[3])


def attend(
    query: RealArray,
    key: RealArray,
    value: RealArray,
    mask: RealArray | None,
    scale: float | None,
    softcap: float = 0.0,
) -> RealArray:
    """Attention over (batch, heads, steps, width), where several heads may share their keys."""
    if softcap > 0:
        return like(weighted(stages(query, key, mask, scale, softcap)[3], value), query)
    groups, value = key.shape[1], like(value, query)
    if groups == query.shape[1]:
        return F.scaled_dot_product_attention(query, key, value, mask, scale=scale)
    mask = mask if mask is None else _grouped(mask, groups)
    result = F.scaled_dot_product_attention(
        _grouped(query, groups), key[:, :, None], value[:, :, None], mask, scale=scale
    )
    return result.reshape(*query.shape[:3], value.shape[3])


def band(
    queries: int, keys: int, offset: RealArray | int, behind: int, ahead: int
) -> RealArray | None:
    """Where a key is at most `behind` and `ahead` of a query. A negative bound is none."""
    if behind < 0 and ahead < 0:
        return None
    lead = ka.arange(keys) - (positions(queries, 0, 2) + offset)
    return joint_mask(
        lead >= -behind if behind >= 0 else None, lead <= ahead if ahead >= 0 else None
    )


@operator("Attention", since=23, gives=4)
def attention(
    query: RealArray,
    key: RealArray,
    value: RealArray,
    mask: RealArray | None = None,
    past_key: RealArray | None = None,
    past_value: RealArray | None = None,
    lengths: RealArray | None = None,
    *,
    is_causal: Flag = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    outputs: int,
) -> tuple[RealArray, ...]:
    """Attention; the keys and values so far; and one stage of the scores."""
    q = split_heads(query, q_num_heads)
    k, v = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    offset: RealArray | int = 0
    if past_key is not None and past_value is not None:
        offset = past_key.shape[2]
        k, v = ka.concat([past_key, k], axis=2), ka.concat([past_value, v], axis=2)
    queries, keys, filled = q.shape[2], k.shape[2], None
    if lengths is not None:
        filled = ka.arange(keys) < lined_up(lengths, 0, 4)
        offset = lined_up(lengths, 0, 4) - queries if past_key is None else offset
    if mask is not None:
        mask = mask if is_bool(mask.dtype) or is_float(mask.dtype) else like(mask, q)
        mask = padded(mask, [(0, keys - mask.shape[-1])], False if is_bool(mask.dtype) else -ka.inf)
    near = band(queries, keys, offset, left_window_size, 0 if is_causal else right_window_size)
    mask = joint_mask(mask, filled, near)
    if outputs < 4:
        result, shown = attend(q, k, v, mask, scale, softcap), []
    else:
        found = stages(q, k, mask, scale, softcap)
        result, shown = like(weighted(found[3], v), q), [like(found[qk_matmul_output_mode], q)]
    return merged_heads(result) if query.ndim == 3 else result, k, v, *shown


@operator("_Attention")
def spelled_attention(
    query: RealArray,
    keys: RealArray,
    value: RealArray,
    scale: Operand | None,
    mask: RealArray | None,
    *,
    divides: bool,
    axis: int | None = None,
    version: int,
) -> RealArray:
    """`softmax(query @ keys * scale + mask) @ value`, if it is that, without keeping the scores."""
    if isinstance(scale, RealArray) and not scale.ndim:  # A learnt temperature.
        query, scale = query / scale if divides else query * scale, None
    rank = query.ndim
    if rank == keys.ndim == value.ndim > 1 and softmax_axis(axis, version, rank) == rank - 1:
        square = (
            *ka.broadcast_shapes(query.shape[:-2], keys.shape[:-2]),
            query.shape[-2],
            keys.shape[-1],
        )
        fits = mask is None or ka.broadcast_shapes(square, mask.shape) == square
        if fits and not isinstance(scale, RealArray) and (scale is None or scale.item()):
            factor = 1.0 if scale is None else float(scale.item())
            factor = 1 / factor if divides else factor
            return F.scaled_dot_product_attention(query, keys.mT, value, mask, scale=factor)
    scores = query @ keys
    scores = scores if scale is None else scores / scale if divides else scores * scale
    return softmax(scores if mask is None else scores + mask, axis=axis, version=version) @ value


def rotated(x: RealArray, cos: RealArray, sin: RealArray, interleaved: int) -> RealArray:
    """Heads with their first pairs turned, by angles of shape (batch, steps, pairs)."""
    pairs, cos, sin = cos.shape[-1], wide(cos)[:, None], wide(sin)[:, None]
    turned, rest = wide(x[..., : 2 * pairs]), x[..., 2 * pairs :]
    a, b = (turned[..., ::2], turned[..., 1::2]) if interleaved else ka.split(turned, 2, axis=-1)
    parts = [like(a * cos - b * sin, x), like(a * sin + b * cos, x)]
    if interleaved:
        parts = [ka.stack(parts, axis=-1).reshape(turned.shape)]
    return ka.concat([*parts, rest] if rest.size else parts, axis=-1)


@operator("RotaryEmbedding", since=23)
def rotary_embedding(
    x: RealArray,
    cos: Fixed,
    sin: Fixed,
    position_ids: RealArray | None = None,
    *,
    interleaved: Flag = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> RealArray:
    """`x` turned by the angles for its positions."""
    heads = split_heads(x, num_heads)
    if 2 * cos.shape[-1] != (width := rotary_embedding_dim or heads.shape[3]):
        raise ValueError(f"Angles of shape {cos.shape} do not turn {width} elements of a head.")
    if position_ids is not None:
        cos, sin = cos[position_ids], sin[position_ids]
    result = rotated(heads, cos, sin, interleaved)
    return merged_heads(result) if x.ndim == 3 else result


@operator("LinearAttention", gives=3)
def linear_attention(
    query: RealArray,
    key: RealArray,
    value: RealArray,
    past: RealArray | None = None,
    decay: RealArray | None = None,
    beta: RealArray | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0.0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    v_num_heads: int = 0,
    outputs: int,
) -> tuple[RealArray, ...]:
    """Attention whose memory is a matrix for each head; that matrix; and its history."""
    if (decay is None) == ("gated" in update_rule) or (beta is None) == ("delta" in update_rule):
        raise ValueError(
            f"The rule {update_rule!r} does not fit the decay and beta that are given."
        )
    heads, (batch, steps, _) = v_num_heads or kv_num_heads, query.shape
    q, k = split_heads(wide(query), q_num_heads), split_heads(wide(key), kv_num_heads)
    v = split_heads(wide(value), heads)
    if heads != kv_num_heads:
        q, k = (ka.repeat(x, heads // kv_num_heads, 1) for x in (q, k))
    q = _grouped(q * (scale or 1 / math.sqrt(k.shape[3])), heads)
    fading = None if decay is None else split_heads(ka.exp(wide(decay)), heads)
    state = (
        ka.zeros((batch, heads, k.shape[3], v.shape[3]), q.dtype) if past is None else like(past, q)
    )
    results = [ka.zeros((batch, 0, q.shape[1] * q.shape[2] * v.shape[3]), q.dtype)]
    history = [state[:, None][:, :0]]
    for t in range(steps):
        state = state if fading is None else state * fading[:, :, t, :, None]
        row, news = k[:, :, t, None], v[:, :, t, None]
        news = news if beta is None else (news - row @ state) * beta[:, t, :, None, None]
        state = state + row.mT * news
        results.append((q[:, :, :, t] @ state).reshape(batch, 1, -1))
        history += [state[:, None]] * (outputs > 2)
    states = (like(x, query if past is None else past) for x in (state, ka.concat(history, axis=1)))
    return like(ka.concat(results, axis=1), query), *states
