"""The attention operators of the domain com.microsoft."""

from typing import Any, Literal

import kelparray as ka

from ..._array import RealArray
from .._table import Fixed, Flag, operator
from .attention import attend, band, joint_mask, merged_heads, rotated, split_heads
from .products import matmul_add
from .shapes import pieces
from .shared import like, lined_up, wide


def _padding(
    mask: RealArray | None, query: RealArray, keys: int, filler: float
) -> RealArray | None:
    """What a mask adds to the scores. It has lengths, ends and then starts, or a flag for each."""
    if mask is None:
        return None
    batch = len(query)
    if mask.ndim == 1 and len(mask) in (batch, 2 * batch):
        seen = ka.arange(keys) < lined_up(mask[:batch], 0, 4)
        if len(mask) > batch:
            seen = seen & (ka.arange(keys) >= lined_up(mask[batch:], 0, 4))
    elif mask.ndim in (2, 3):
        seen = (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    else:
        raise ValueError(f"A mask of shape {mask.shape} is not supported for a batch of {batch}.")
    return ka.where(seen, 0, wide(query[:0]).dtype.type(filler))


def _attended(
    heads: list[RealArray],
    mask: RealArray | None,
    bias: RealArray | None,
    causal: int,
    filler: float,
    scale: float,
) -> RealArray:
    query, key, value = heads
    queries, keys = query.shape[2], key.shape[2]
    past = band(queries, keys, keys - queries, -1, 0) if causal and queries > 1 else None
    masks = joint_mask(_padding(mask, query, keys, filler), bias, past)
    return merged_heads(attend(query, key, value, masks, scale or None))


def self_attention(
    projected: RealArray,
    mask: RealArray | None,
    past: RealArray | None,
    attention_bias: RealArray | None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: list[int] | None = None,
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
    outputs: int,
) -> tuple[RealArray, ...]:
    """Attention for queries, keys and values that lie side by side, and the last two stacked."""
    sizes = qkv_hidden_sizes or [projected.shape[2] // 3] * 3
    heads = [split_heads(x, num_heads) for x in pieces(projected, 2, sizes)]
    if past is not None:
        heads[1:] = (ka.concat([past[i], heads[1 + i]], axis=2) for i in (0, 1))
    result = _attended(heads, mask, attention_bias, unidirectional, mask_filter_value, scale)
    return (result, ka.stack(heads[1:])) if outputs > 1 else (result,)


@operator("com.microsoft.Attention", gives=2, passes_to=self_attention)
def attention(
    x: RealArray,
    weight: RealArray,
    bias: RealArray | None = None,
    mask: RealArray | None = None,
    past: RealArray | None = None,
    attention_bias: RealArray | None = None,
    **settings: Any,
) -> tuple[RealArray, ...]:
    """Self-attention with its projection."""
    return self_attention(matmul_add(x, weight, bias), mask, past, attention_bias, **settings)


@operator("com.microsoft.MultiHeadAttention", gives=3)
def multi_head_attention(
    query: RealArray,
    key: RealArray | None = None,
    value: RealArray | None = None,
    bias: RealArray | None = None,
    mask: RealArray | None = None,
    attention_bias: RealArray | None = None,
    past_key: RealArray | None = None,
    past_value: RealArray | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> tuple[RealArray, ...]:
    """Attention, and the keys and values so far. Five axes pack several of the three into one."""
    given = [x for x in (query, key, value) if x is not None]
    parts = [y for x in given for y in (ka.unstack(x, axis=3) if x.ndim == 5 else [x])]
    ready = [x.ndim == 4 for x in given for _ in range(x.shape[3] if x.ndim == 5 else 1)]
    heads = [
        x if done else x.swapaxes(1, 2) if x.ndim == 4 else split_heads(x, num_heads)
        for x, done in zip(parts, ready, strict=True)
    ]
    if bias is not None:  # Keys and values that come as heads have had theirs.
        shifts = pieces(bias, 0, [num_heads * x.shape[3] for x in heads])
        heads = [
            x if done else x + shift.reshape(num_heads, 1, -1)
            for x, shift, done in zip(heads, shifts, ready, strict=True)
        ]
    if past_key is not None and past_value is not None:
        heads[1:] = (
            ka.concat(pair, axis=2) for pair in zip((past_key, past_value), heads[1:], strict=True)
        )
    result = _attended(heads, mask, attention_bias, unidirectional, mask_filter_value, scale)
    return result, *heads[1:]


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: RealArray,
    position_ids: RealArray,
    cos: Fixed,
    sin: Fixed,
    *,
    interleaved: Flag = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> RealArray:
    """`x` turned by the angles for its positions, or for those from a single first one."""
    heads = split_heads(x, num_heads or x.shape[-1] // (2 * cos.shape[1]))
    if position_ids.ndim < 2:
        position_ids = position_ids.reshape(1, 1) + ka.arange(heads.shape[2])
    pairs = slice(rotary_embedding_dim // 2 or None)
    result = rotated(heads, cos[:, pairs][position_ids], sin[:, pairs][position_ids], interleaved)
    return merged_heads(result) if x.ndim == 3 else result


def _appended(past: RealArray | None, new: RealArray, start: RealArray, room: int) -> RealArray:
    """A cache of `room` steps: each sample's first `start` past ones, the new ones, and zeros."""
    kept, step = 0 if past is None else past.shape[2], lined_up(ka.arange(room), 2, 4)
    source = new if past is None or not kept else ka.concat([past, new], axis=2)
    place = ka.where(step < start, step, step - start + kept)
    filled = step < start + new.shape[2]
    return ka.where(filled, ka.take_along_axis(source, ka.where(filled, place, 0), 2), 0)


@operator("com.microsoft.GroupQueryAttention", gives=3)
def group_query_attention(
    query: RealArray,
    key: RealArray | None,
    value: RealArray | None,
    past_key: RealArray | None,
    past_value: RealArray | None,
    last: RealArray,
    total: int,
    cos: Fixed | None = None,
    sin: Fixed | None = None,
    position_ids: RealArray | None = None,
    attention_bias: RealArray | None = None,
    *,
    kv_num_heads: int,
    num_heads: int,
    causal: Literal[1] = 1,
    do_rotary: Flag = 0,
    local_window_size: int = -1,
    qk_output: Literal[0] = 0,
    rotary_interleaved: Flag = 0,
    scale: float = 0.0,
    smooth_softmax: Literal[0, -1] = 0,
    softcap: float = 0.0,
) -> tuple[RealArray, ...]:
    """Causal attention with shared keys and a cache. `last` has each sample's last position."""
    if key is None or value is None:
        every = split_heads(query, num_heads + 2 * kv_num_heads)
        q, k, v = pieces(every, 1, [num_heads, kv_num_heads, kv_num_heads])
    else:
        q = split_heads(query, num_heads)
        k, v = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    steps, ends = q.shape[2], lined_up(last, 0, 4) + 1
    start = ends * 0 if steps == total else ends - steps  # A first prompt is padded on the right.
    if do_rotary and cos is not None and sin is not None:
        at = start[:, 0, 0] + ka.arange(steps) if position_ids is None else position_ids
        q, k = (rotated(x, cos[at], sin[at], rotary_interleaved) for x in (q, k))
    room = max(total, 0 if past_key is None else past_key.shape[2])
    k, v = _appended(past_key, k, start, room), _appended(past_value, v, start, room)
    near = band(steps, total, start, local_window_size - 1 if local_window_size > 0 else -1, 0)
    bias = None if attention_bias is None else like(attention_bias[..., :total], q)
    mask = joint_mask(near, ka.arange(total) < ends, bias)
    result = attend(q, k[:, :, :total], v[:, :, :total], mask, scale or None, softcap)
    return merged_heads(result), k, v
