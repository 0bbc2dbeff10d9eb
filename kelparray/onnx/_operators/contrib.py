"""The fused layers that onnxruntime's optimiser writes, in the domain com.microsoft."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import kelparray as ka

from ..._array import RealArray
from ...nn import functional as F
from .._table import Flag, operator
from . import activations
from .convolution import conv
from .normalisation import group_norm, rms_norm, standardised
from .products import gemm
from .windows import at_most_3d

Finish: TypeAlias = Literal[
    "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip", "HardSwish"
]

_FINISHES: dict[str, Callable[..., RealArray]] = {
    "Relu": lambda x, *_: F.relu(x),
    "Tanh": lambda x, *_: ka.tanh(x),
    "Sigmoid": lambda x, *_: F.sigmoid(x),
    "HardSwish": lambda x, *_: F.hardswish(x),
    "LeakyRelu": lambda x, alpha, *_: F.leaky_relu(x, alpha),
    "HardSigmoid": lambda x, *pair: activations.hard_sigmoid(x, alpha=pair[0], beta=pair[1]),
    "Clip": ka.clip,
}


def _plus(x: RealArray, other: RealArray | None) -> RealArray:
    return x if other is None else x + other


@operator("com.microsoft.BiasGelu")
def bias_gelu(x: RealArray, bias: RealArray) -> RealArray:
    """GELU after a bias."""
    return F.gelu(x + bias)


@operator("com.microsoft.FastGelu")
def fast_gelu(x: RealArray, bias: RealArray | None = None) -> RealArray:
    """The tanh form of GELU after a bias."""
    return F.gelu(_plus(x, bias), "tanh")


@operator("com.microsoft.QuickGelu")
def quick_gelu(x: RealArray, *, alpha: float = 1.702) -> RealArray:
    """The sigmoid form of GELU."""
    return activations.swish(x, alpha=alpha)


@operator("com.microsoft.BiasSplitGelu")
def bias_split_gelu(x: RealArray, bias: RealArray) -> RealArray:
    """The first half of the last axis, gated by the second."""
    value, gate = ka.split(x + bias, 2, axis=-1)
    return value * F.gelu(gate)


@operator("com.microsoft.BiasAdd")
def bias_add(x: RealArray, bias: RealArray, skip: RealArray) -> RealArray:
    """A sum."""
    return x + bias + skip


@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: RealArray,
    b: RealArray,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
    transBatchA: Flag = 0,
    transBatchB: Flag = 0,
) -> RealArray:
    """A scaled product of transposes."""
    a, b = (
        ka.moveaxis(x, 0, -2) if moved else x for x, moved in ((a, transBatchA), (b, transBatchB))
    )
    a, b = (x.mT if turned and x.ndim > 1 else x for x, turned in ((a, transA), (b, transB)))
    return a @ b if alpha == 1 else a @ b * alpha


@operator("com.microsoft.FusedGemm", passes_to=gemm)
def fused_gemm(
    a: RealArray,
    b: RealArray,
    c: RealArray | None = None,
    *,
    activation: Finish,
    activation_alpha: float | None = None,
    activation_beta: float = 0.5,
    **settings: Any,
) -> RealArray:
    """Gemm and an activation."""
    usual = 0.01 if activation == "LeakyRelu" else 0.2
    alpha = usual if activation_alpha is None else activation_alpha
    return _FINISHES[activation](gemm(a, b, c, **settings), alpha, activation_beta)


@operator("com.microsoft.FusedConv", passes_to=conv, check=at_most_3d)
def fused_conv(
    x: RealArray,
    w: RealArray,
    bias: RealArray | None = None,
    skip: RealArray | None = None,
    *,
    activation: Finish | None = None,
    activation_params: list[float] | None = None,
    **settings: Any,
) -> RealArray:
    """A convolution, a sum and an activation."""
    y = _plus(conv(x, w, bias, **settings), skip)
    return _FINISHES[activation](y, *activation_params or ()) if activation else y


def _with_statistics(
    result: RealArray, total: RealArray, epsilon: float, centres: bool, wanted: bool
) -> tuple[RealArray | None, ...]:
    if not wanted:
        return result, None, None, total
    x = total.astype(ka.float32, copy=False)
    mean = x.mean(-1, keepdims=True) * centres
    return result, mean, ka.rsqrt(ka.square(x - mean).mean(-1, keepdims=True) + epsilon), total


@operator("com.microsoft.SkipLayerNormalization", gives=4)
def skip_layer_norm(
    x: RealArray,
    skip: RealArray,
    weight: RealArray,
    shift: RealArray | None = None,
    bias: RealArray | None = None,
    *,
    epsilon: float = 1e-12,
    wanted: list[bool],
) -> tuple[RealArray | None, ...]:
    """The layer norm of a sum; its means and inverse deviations; and the sum."""
    total = _plus(x, bias) + skip
    result = standardised(total, weight, shift, axes=[-1], epsilon=epsilon)
    return _with_statistics(result, total, epsilon, True, any(wanted[1:3]))


@operator("com.microsoft.SkipSimplifiedLayerNormalization", gives=4)
def skip_rms_norm(
    x: RealArray,
    skip: RealArray,
    weight: RealArray,
    bias: RealArray | None = None,
    *,
    epsilon: float = 1e-12,
    wanted: list[bool],
) -> tuple[RealArray | None, ...]:
    """The same without centring."""
    total = _plus(x, bias) + skip
    result = rms_norm(total, weight, epsilon=epsilon)
    return _with_statistics(result, total, epsilon, False, any(wanted[1:3]))


@operator("com.microsoft.EmbedLayerNormalization", gives=3)
def embed_layer_norm(
    ids: RealArray,
    segment_ids: RealArray | None,
    words: RealArray,
    places: RealArray,
    segments: RealArray | None,
    weight: RealArray,
    bias: RealArray,
    mask: RealArray | None = None,
    position_ids: RealArray | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Flag = 1,
) -> tuple[RealArray, ...]:
    """BERT's embeddings, normalised; each sample's number of tokens; and the embeddings."""
    total = words[ids] + (places[: ids.shape[1]] if position_ids is None else places[position_ids])
    if segments is not None and segment_ids is not None:
        total = total + segments[segment_ids]
    return standardised(total, weight, bias, axes=[-1], epsilon=epsilon), counted(ids, mask), total


def counted(ids: RealArray, mask: RealArray | None) -> RealArray:
    """The number of each sample's own tokens."""
    return ka.zeros(len(ids), ka.int32) if mask is None else (mask == 1).sum(1, ka.int32)


@operator("com.microsoft.GroupNorm")
def activated_group_norm(
    x: RealArray,
    weight: RealArray,
    bias: RealArray,
    *,
    activation: Flag,
    groups: int,
    channels_last: Flag = 1,
    epsilon: float = 1e-5,
) -> RealArray:
    """Group norm, and perhaps SiLU."""
    images = ka.moveaxis(x, -1, 1) if channels_last else x
    y = group_norm(images, weight, bias, num_groups=groups, epsilon=epsilon)
    y = F.silu(y) if activation else y
    return ka.moveaxis(y, 1, -1) if channels_last else y
