"""The transformer of Vaswani et al., 2017, and its parts."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from .. import _ops as xp
from .._array import RealArray
from .._core import FLOAT32, DTypeLike
from ..banks import DeviceLike
from . import init
from ._activations import gelu, relu
from ._containers import ModuleList
from ._dropout import Dropout
from ._linear import Linear
from ._module import Module
from ._multihead import MultiheadAttention
from ._normalisation import LayerNorm
from ._shared import Integer, count_of

Transform: TypeAlias = Callable[[RealArray], RealArray]
Mask: TypeAlias = RealArray | None

_ACTIVATIONS: dict[str, Transform] = {"relu": relu, "gelu": gelu}


def _attended(
    attention: Module,
    memory: RealArray | None,
    mask: Mask,
    padding: Mask,
    causal: bool | None,
    x: RealArray,
) -> RealArray:
    keys = x if memory is None else memory
    return attention(
        x,
        keys,
        keys,
        key_padding_mask=padding,
        need_weights=False,
        attn_mask=mask,
        is_causal=bool(causal),
    )[0]


class _Layer(Module):
    """Residual blocks: one for each name in `_attentions`, and then a perceptron."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: Integer,
        nhead: Integer,
        dim_feedforward: Integer = 2048,
        dropout: float = 0.1,
        activation: str | Transform = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        if not callable(activation) and activation not in _ACTIVATIONS:
            raise ValueError(
                f'{type(self).__name__}: activation is "relu", "gelu" or a function, '
                f"not {activation!r}."
            )
        for name in self._attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
            )
            self.add_module(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        self.norm_first = norm_first
        blocks = range(1, len(self._attentions) + 2)
        for k in blocks:
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            self.add_module(f"norm{k}", norm)
        for k in blocks:
            self.add_module(f"dropout{k}", Dropout(dropout))
        self.activation = activation if callable(activation) else _ACTIVATIONS[activation]

    def _perceptron(self, x: RealArray) -> RealArray:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def _residual(self, x: RealArray, block: Transform, norm: Module, drop: Module) -> RealArray:
        return x + drop(block(norm(x))) if self.norm_first else norm(x + drop(block(x)))


class TransformerEncoderLayer(_Layer):
    """Self-attention and then a perceptron, each added to its input and normalised.

    Shapes and masks are those of MultiheadAttention.

    >>> layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    >>> layer(ka.ones((3, 5, 8), ka.float32), is_causal=True).shape
    (3, 5, 8)
    """

    _attentions = ("self_attn",)

    def forward(
        self,
        src: RealArray,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> RealArray:
        own = partial(_attended, self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        x = self._residual(src, own, self.norm1, self.dropout1)
        return self._residual(x, self._perceptron, self.norm2, self.dropout2)


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to `memory`, after its self-attention."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: RealArray,
        memory: RealArray,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> RealArray:
        own = None, tgt_mask, tgt_key_padding_mask, tgt_is_causal
        other = xp.operand(memory), memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(tgt, partial(_attended, self.self_attn, *own), self.norm1, self.dropout1)
        recall = partial(_attended, self.multihead_attn, *other)
        x = self._residual(x, recall, self.norm2, self.dropout2)
        return self._residual(x, self._perceptron, self.norm3, self.dropout3)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: Integer, norm: Module | None) -> None:
        self.num_layers = count_of(type(self).__name__, "num_layers", num_layers, 0)
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(self.num_layers))
        self.norm = norm


class TransformerEncoder(_Stack):
    """`num_layers` copies of a layer, which start with the same weights, and then any `norm`.

    `enable_nested_tensor` and `mask_check` are accepted, and change nothing.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: Integer,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: RealArray,
        mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = None,
    ) -> RealArray:
        x, causal = src, bool(is_causal)
        for layer in self.layers:
            x = layer(x, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=causal)
        return x if self.norm is None else self.norm(x)


class TransformerDecoder(_Stack):
    """`num_layers` copies of a layer, which all attend to `memory`, and then any `norm`."""

    def __init__(
        self, decoder_layer: Module, num_layers: Integer, norm: Module | None = None
    ) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: RealArray,
        memory: RealArray,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> RealArray:
        x = tgt
        for layer in self.layers:
            x = layer(
                x,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return x if self.norm is None else self.norm(x)


class Transformer(Module):
    """An encoder of `src`, and a decoder of `tgt` that attends to it. Both come as features."""

    def __init__(
        self,
        d_model: Integer = 512,
        nhead: Integer = 8,
        num_encoder_layers: Integer = 6,
        num_decoder_layers: Integer = 6,
        dim_feedforward: Integer = 2048,
        dropout: float = 0.1,
        activation: str | Transform = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        first = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
        options = (*first, batch_first, norm_first, bias, device, dtype)
        norm = partial(LayerNorm, d_model, layer_norm_eps, True, bias, device, dtype)
        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*options)
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, norm())
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*options)
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, norm())
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: RealArray,
        tgt: RealArray,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> RealArray:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: Integer, device: DeviceLike = None, dtype: DTypeLike = None
    ) -> RealArray:
        """A float mask that hides later tokens. `is_causal=True` does so without an array.

        >>> nn.Transformer.generate_square_subsequent_mask(2).tolist()
        [[0.0, -inf], [0.0, 0.0]]
        """
        dtype = FLOAT32 if dtype is None else dtype
        return xp.triu(xp.full((sz, sz), -math.inf, dtype, device=device), k=1)
