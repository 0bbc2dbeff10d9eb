"""Multi-head attention."""

from __future__ import annotations

import math
from functools import partial

from .. import _ops as xp
from .._array import RealArray
from .._core import DTypeLike, Shape, dense_layout
from .._ops import operand
from ..banks import DeviceLike
from . import init
from ._attention import attend, attention_result, check_mask
from ._dropout import drawn
from ._linear import Linear, linear
from ._module import Module
from ._parameter import MaybeArray, MaybeParameter, new_parameter
from ._shared import Integer, check_matching, check_shape, count_of, optional, probability
from ._tiled_attention import Settings


def _heads(
    count: int, width: int, batch_axis: int, *arrays: RealArray, grad: bool = False
) -> list[RealArray]:
    """Every run of `count * width` features of each array, as (batch, heads, tokens, width)."""
    found = []
    for x in arrays:
        shape, strides = x._layout.shape, x._layout.strides
        layout = x._layout.with_axes(
            (shape[batch_axis], count, shape[1 - batch_axis], width),
            (strides[batch_axis], width * strides[2], strides[1 - batch_axis], strides[2]),
        )
        for feature in range(0, shape[2], count * width):
            offset = x._offset + feature * strides[2]
            found.append(
                x._view(layout, offset)
                if grad
                else RealArray(x._storage, layout.at(offset), offset)
            )
    return found


class MultiheadAttention(Module):
    """Attention with `num_heads` heads: `output, weights = attention(query, key, value)`.

    Inputs are `(tokens, batch, features)`, or have their batch first if `batch_first`. Here, unlike
    in `scaled_dot_product_attention`, a bool mask is true where a key is hidden.

    >>> x = ka.ones((2, 5, 8), ka.float32)
    >>> output, weights = nn.MultiheadAttention(8, 2, batch_first=True)(x, x, x)
    >>> output.shape, weights.shape
    ((2, 5, 8), (2, 5, 5))
    """

    _shown = ("embed_dim", "num_heads", "dropout", "batch_first")

    def __init__(
        self,
        embed_dim: Integer,
        num_heads: Integer,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: Integer | None = None,
        vdim: Integer | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        name = type(self).__name__
        self.embed_dim = width = count_of(name, "embed_dim", embed_dim)
        self.num_heads = count_of(name, "num_heads", num_heads)
        if embed_dim % num_heads:
            raise ValueError(f"{name}: num_heads={num_heads} must divide embed_dim={embed_dim}.")
        self.head_dim = width // self.num_heads
        self.kdim = width if kdim is None else count_of(name, "kdim", kdim)
        self.vdim = width if vdim is None else count_of(name, "vdim", vdim)
        self.dropout = probability(name, "dropout", dropout)
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first

        def parameter(present: bool, *shape: int) -> MaybeParameter:
            return new_parameter(shape, device, dtype) if present else None

        packed = self.kdim == self.vdim == width
        self.in_proj_weight = parameter(packed, 3 * width, width)
        self.q_proj_weight = parameter(not packed, width, width)
        self.k_proj_weight = parameter(not packed, width, self.kdim)
        self.v_proj_weight = parameter(not packed, width, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * width)
        self.bias_k = parameter(add_bias_kv, 1, 1, width)
        self.bias_v = parameter(add_bias_kv, 1, 1, width)
        self.out_proj = Linear(width, width, bias, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the input projections again, and set the projections' biases to zero."""
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)
            elif name.startswith("bias"):
                init.xavier_normal_(parameter)

    def _check(self, query: RealArray, key: RealArray, value: RealArray) -> None:
        name, widths = type(self).__name__, (self.embed_dim, self.kdim, self.vdim)
        batch = 0 if self.batch_first else 1
        if (
            query.ndim not in (2, 3)
            or not query.ndim == key.ndim == value.ndim
            or tuple(x.shape[-1] for x in (query, key, value)) != widths
            or key.shape[:-1] != value.shape[:-1]
            or (query.ndim == 3 and query.shape[batch] != key.shape[batch])
        ):
            form = "(batch, {}, {})" if self.batch_first else "({}, batch, {})"
            forms = ", ".join(map(form.format, ("queries", "keys", "keys"), widths))
            raise ValueError(
                f"{name}: the query, key and value must have shapes {forms}, or all lack the "
                f"batch axis, not {query.shape}, {key.shape} and {value.shape}."
            )
        for x in (query, key, value):
            check_matching(name, x, self.in_proj_weight, self.q_proj_weight)

    def _projected(self, query: RealArray, key: RealArray, value: RealArray) -> list[RealArray]:
        """The three projections, side by side in one array for self-attention."""
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if query is key is value and self.bias_k is None and not self.add_zero_attn:
            return [linear(query, packed, bias)]
        parts = [slice(i * self.embed_dim, (i + 1) * self.embed_dim) for i in range(3)]
        weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        if packed is not None:
            weights = [packed[part] for part in parts]
        return [
            linear(x, weight, None if bias is None else bias[part])
            for x, weight, part in zip((query, key, value), weights, parts, strict=True)
        ]

    def _extended(self, x: RealArray, learned: RealArray | None, tokens: int) -> RealArray:
        """Keys or values, followed by the learned one and the zero one that the layer adds."""
        shape = tuple(1 if axis == tokens else n for axis, n in enumerate(x.shape))
        extra = [] if learned is None else [xp.broadcast_to(learned.type(x.dtype), shape)]
        if self.add_zero_attn:
            extra.append(xp.zeros(shape, x.dtype, device=x.device))
        return xp.concat([x, *extra], axis=tokens)

    def _masks(
        self,
        pairs: RealArray | None,
        padding: RealArray | None,
        batch: Shape,
        queries: int,
        keys: int,
    ) -> list[RealArray | None]:
        """Both masks, shaped to broadcast to (batch, heads, queries, keys)."""
        name, pairs, padding = type(self).__name__, optional(pairs), optional(padding)
        check_mask(name, "attn_mask", pairs)
        check_mask(name, "key_padding_mask", padding)
        check_shape(name, "key_padding_mask", padding, (*batch, keys))
        samples = math.prod(batch)
        shapes = (queries, keys), (samples * self.num_heads, queries, keys)
        if pairs is not None and pairs.shape not in shapes:
            raise ValueError(
                f"{name}: attn_mask must have shape {shapes[0]} or {shapes[1]}, not {pairs.shape}."
            )
        if pairs is not None and pairs.ndim == 3:
            pairs = pairs.reshape(samples, self.num_heads, queries, keys)
        return [pairs, None if padding is None else padding.reshape(samples, 1, 1, keys)]

    def forward(
        self,
        query: RealArray,
        key: RealArray,
        value: RealArray,
        key_padding_mask: RealArray | None = None,
        need_weights: bool = True,
        attn_mask: RealArray | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[RealArray, MaybeArray]:
        """The output, and the weights unless `need_weights` is false.

        `is_causal` hides later keys, with or without an `attn_mask`. A float mask is added to the
        scores. A query that sees no key has weights of zero.
        """
        query, key, value = operand(query), operand(key), operand(value)
        self._check(query, key, value)
        batched = query.ndim == 3
        tokens = 0 if batched and not self.batch_first else 1
        sources = self._projected(query, key, value)
        if not batched:
            sources = [x[None] for x in sources]
        keys = sources[-1].shape[tokens]
        batch = (query.shape[1 - tokens],) if batched else ()
        masks = self._masks(attn_mask, key_padding_mask, batch, sources[0].shape[tokens], keys)
        if added := (self.bias_k is not None) + bool(self.add_zero_attn):
            sources[1] = self._extended(sources[1], self.bias_k, tokens)
            sources[2] = self._extended(sources[2], self.bias_v, tokens)
            masks = [
                m if m is None else xp.pad(m, [(0, 0)] * (m.ndim - 1) + [(0, added)]) for m in masks
            ]
        shapes = [*(x.shape for x in sources), (*sources[0].shape[:2], self.embed_dim)]
        dropout = float(self.dropout) if self.training else 0.0
        causal = keys if is_causal else None
        given = (
            type(self).__name__,
            sources,
            [dense_layout(sources[0].dtype, shape) for shape in shapes],
            partial(_heads, self.num_heads, self.head_dim, 1 - tokens),
            masks,
            Settings(self.head_dim**-0.5, drawn(dropout) if dropout else (), causal, hides=True),
        )
        merged, weights = attend(*given) if need_weights else (attention_result(*given), None)
        output = self.out_proj(merged if batched else merged.squeeze(0))
        if weights is None:
            return output, None
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights.astype(merged.dtype, copy=False)
        return output, weights if batched else weights.squeeze(0)
