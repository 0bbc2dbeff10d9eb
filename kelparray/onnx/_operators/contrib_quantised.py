"""The quantised operators of the domain com.microsoft."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import kelparray as ka

from ..._array import RealArray, fused
from ..._core import FLOAT32, UINT8, Symbol, as_axis, functions as fn
from ...nn import functional as F
from .._table import Fixed, Flag, Operand, Setting, operator
from .activations import leaky_relu, softmax
from .contrib import counted
from .contrib_attention import self_attention
from .elementwise import where
from .normalisation import standardised
from .pooling import average_pool, global_average_pool
from .quantised import centred, dequantise, dynamic_quantise, integer_product, quantise, spread
from .recurrent import known_activations, lstm
from .shared import like, part

Bits: TypeAlias = Literal[2, 4, 8]


def _requantised(y: RealArray, scale: Operand, zero: Operand | None, x: RealArray) -> RealArray:
    return quantise(y, scale, x.dtype.type(0) if zero is None else zero)


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(
    a: RealArray,
    b: RealArray,
    a_scale: Setting,
    b_scale: Setting,
    a_zero: Setting | None = None,
    b_zero: Setting | None = None,
    bias: RealArray | None = None,
) -> RealArray:
    """A product of quantised matrices, scaled."""
    total = integer_product(a, b, a_zero, b_zero, FLOAT32)
    scale: Any = spread(total, a_scale, -1)
    total = total * (scale * spread(total, b_scale, -1))
    return like(total if bias is None else total + bias, a_scale)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    a: RealArray,
    b: RealArray,
    b_scale: Setting,
    b_zero: Setting | None = None,
    bias: RealArray | None = None,
) -> RealArray:
    """The same, for a left factor that is quantised first."""
    values, scale, zero = dynamic_quantise(a)
    return matmul_to_float(values, b, scale, b_scale, zero, b_zero, bias)


@operator("com.microsoft.QGemm")
def quantised_gemm(
    a: RealArray,
    a_scale: Setting,
    a_zero: Setting,
    b: RealArray,
    b_scale: Setting,
    b_zero: Setting,
    c: RealArray | None = None,
    y_scale: Setting | None = None,
    y_zero: Setting | None = None,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
) -> RealArray:
    """Gemm of quantised matrices, quantised if there is a scale for that."""
    total = integer_product(a.T if transA else a, b.T if transB else b, a_zero, b_zero, FLOAT32)
    total = total if c is None else total + like(c, total)
    scale: Any = spread(total, a_scale, 0)
    total = total * (scale * spread(total, b_scale, 1) * alpha)
    return total if y_scale is None else _requantised(total, y_scale, y_zero, a)


@operator("com.microsoft.QAttention", gives=2, passes_to=self_attention)
def quantised_attention(
    x: RealArray,
    weight: RealArray,
    bias: RealArray,
    x_scale: Setting,
    weight_scale: Setting,
    mask: RealArray | None = None,
    x_zero: Setting | None = None,
    weight_zero: Setting | None = None,
    past: RealArray | None = None,
    **settings: Any,
) -> tuple[RealArray, ...]:
    """Self-attention with a quantised projection."""
    projected = matmul_to_float(x, weight, x_scale, weight_scale, x_zero, weight_zero, bias)
    return self_attention(projected, mask, past, None, **settings)


@operator("com.microsoft.QEmbedLayerNormalization", gives=2)
def quantised_embeddings(
    ids: RealArray,
    segment_ids: RealArray | None,
    words: RealArray,
    places: RealArray,
    segments: RealArray | None,
    weight: RealArray,
    bias: RealArray,
    mask: RealArray | None,
    *factors: Setting,
    epsilon: float = 1e-12,
) -> tuple[RealArray, ...]:
    """EmbedLayerNormalization. `factors` are the five arrays' scales, then their zero points."""
    kinds = None if segments is None or segment_ids is None else segments[segment_ids]
    given = words[ids], places[: ids.shape[1]], kinds, weight, bias
    *terms, weight, bias = (
        dequantise(x, factors[i], factors[5 + i]) for i, x in enumerate(given) if x is not None
    )
    total = sum(terms[1:], terms[0])
    return standardised(total, weight, bias, axes=[-1], epsilon=epsilon), counted(ids, mask)


@operator("com.microsoft.DynamicQuantizeLSTM", gives=3, passes_to=lstm, check=known_activations)
def quantised_lstm(
    x: RealArray,
    w: RealArray,
    r: RealArray,
    b: RealArray | None,
    lengths: RealArray | None,
    h: RealArray | None,
    c: RealArray | None,
    peepholes: RealArray | None,
    w_scale: Fixed,
    w_zero: Fixed,
    r_scale: Fixed,
    r_zero: Fixed,
    **settings: Any,
) -> tuple[RealArray, ...]:
    """LSTM with quantised weights. Its inputs and states keep their precision."""
    w, r = (
        centred(values, *(y.reshape(len(values), 1, -1) for y in factors), dtype=x.dtype).mT
        for values, *factors in ((w, w_zero, w_scale), (r, r_zero, r_scale))
    )
    return lstm(x, w, r, b, lengths, h, c, peepholes, **settings)


def _of_two(
    function: Callable[..., RealArray],
    a: RealArray,
    a_scale: Setting,
    a_zero: Setting | None,
    b: RealArray,
    b_scale: Setting,
    b_zero: Setting | None,
    y_scale: Setting,
    y_zero: Setting | None = None,
) -> RealArray:
    y = function(dequantise(a, a_scale, a_zero), dequantise(b, b_scale, b_zero))
    return _requantised(y, y_scale, y_zero, a)


operator("com.microsoft.QLinearAdd")(functools.partial(_of_two, ka.add))
operator("com.microsoft.QLinearMul")(functools.partial(_of_two, ka.multiply))


@operator("com.microsoft.QLinearWhere")
def quantised_where(condition: RealArray, *rest: Fixed) -> RealArray:
    """Where, for two arrays that are each followed by a scale and zero point, as the result is."""
    return _of_two(functools.partial(where, condition), *rest)


def _of_one(
    function: Callable[..., RealArray],
    x: RealArray,
    x_scale: Setting,
    x_zero: Setting | None,
    y_scale: Setting,
    y_zero: Setting | None = None,
    *,
    channels_last: Flag = 0,
    **settings: Any,
) -> RealArray:
    y = dequantise(ka.moveaxis(x, -1, 1) if channels_last else x, x_scale, x_zero)
    y = _requantised(function(y, **settings), y_scale, y_zero, x)
    return ka.moveaxis(y, 1, -1) if channels_last else y


def _sigmoid(x: RealArray) -> RealArray:
    return F.sigmoid(x)


def _softmax(x: RealArray, *, opset: int, axis: int = -1) -> RealArray:
    return softmax(x, axis=axis, version=opset)


_WRAPPED: dict[str, Callable[..., RealArray]] = {
    "AveragePool": average_pool,
    "GlobalAveragePool": global_average_pool,
    "LeakyRelu": leaky_relu,
    "Sigmoid": _sigmoid,
    "Softmax": _softmax,
}
for _name, _function in _WRAPPED.items():
    _entered = operator(f"com.microsoft.QLinear{_name}", passes_to=_function)
    _entered(functools.partial(_of_one, _function))


@operator("com.microsoft.QLinearConcat")
def quantised_concat(y_scale: Setting, y_zero: Setting, *triples: Fixed, axis: int) -> RealArray:
    """Quantised arrays, each followed by its scale and zero point, joined."""
    parts = [dequantise(*triples[i : i + 3]) for i in range(0, len(triples), 3)]
    return quantise(ka.concat(parts, axis=axis), y_scale, y_zero)


@fused
def _fields(packed: Symbol, *, bits: int) -> Symbol:
    return (packed >> (fn.position(-1) * bits).astype(UINT8)) & (2**bits - 1)


def _unpacked(x: RealArray, bits: int) -> RealArray:
    """Bytes as the numbers that they hold, the lowest bits first."""
    if bits == 8:
        return x
    shape = (*x.shape, 8 // bits)
    fields = _fields(x[..., None], bits=bits, shape=shape, order=tuple(range(len(shape))))
    return fields.reshape(*x.shape[:-1], x.shape[-1] * shape[-1])


@operator("com.microsoft.MatMulNBits")
def matmul_n_bits(
    a: RealArray,
    b: RealArray,
    scales: Fixed,
    zeros: Fixed | None = None,
    g_idx: None = None,
    bias: RealArray | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Bits = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> RealArray:
    """A product with a weight whose rows are quantised in blocks."""
    blocks = -(-K // block_size)
    zero: Operand = UINT8.type(2 ** (bits - 1))
    if zeros is not None:
        rows = zeros.reshape(N, -1)
        zero = (_unpacked(rows, bits) if rows.dtype == UINT8 else rows)[:, :blocks, None]
    codes = _unpacked(b.reshape(N, blocks, -1), bits)
    weight = centred(codes, zero, scales.reshape(N, blocks, 1), dtype=a.dtype)
    return F.linear(a, weight.reshape(N, -1)[:, :K], bias)


@operator("com.microsoft.GatherBlockQuantized")
def gather_quantised(
    x: Fixed,
    indices: RealArray,
    scales: Fixed,
    zeros: Fixed | None = None,
    *,
    bits: Bits = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    narrow: bool,
) -> RealArray:
    """Slices of an array that is quantised in blocks. Plain bytes hold several numbers each."""
    along, across = as_axis(gather_axis, x.ndim), as_axis(quantize_axis, x.ndim)
    zero: Operand | None
    if along == across:
        blocks = ka.where(indices < 0, indices + x.shape[along], indices) // block_size
        zero = None if zeros is None else ka.take(zeros, blocks, along)
        return centred(
            ka.take(x, indices, along), zero, ka.take(scales, blocks, along), dtype=scales.dtype
        )
    axis = across + (indices.ndim - 1) * (across > along)
    codes, scales = ka.take(x, indices, along), ka.take(scales, indices, along)
    zero = None if zeros is None else ka.take(zeros, indices, along)
    if not narrow:
        codes = _unpacked(codes, bits)
        if isinstance(zero, RealArray):
            zero = part(_unpacked(zero, bits), axis, slice(scales.shape[axis]))
        else:
            zero = UINT8.type(2 ** (bits - 1))
    return dequantise(codes, scales, zero, axis=axis, block_size=block_size)
