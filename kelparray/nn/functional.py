"""The layers, activations and losses as functions, under PyTorch's names."""

from ._activations import elu, gelu, leaky_relu, mish, relu, relu6, sigmoid, silu, softplus, tanh
from ._attention import scaled_dot_product_attention
from ._batch_norm import batch_norm
from ._class_losses import cross_entropy, nll_loss
from ._convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from ._distances import cosine_similarity, normalize, pairwise_distance
from ._dropout import dropout, dropout1d, dropout2d, dropout3d
from ._embedding import embedding, one_hot
from ._group_norm import group_norm, instance_norm
from ._linear import linear
from ._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from ._normalisation import layer_norm, local_response_norm, rms_norm
from ._padding import pad
from ._patches import fold, pixel_shuffle, pixel_unshuffle, unfold
from ._piecewise_activations import (
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    prelu,
    rrelu,
    softshrink,
    threshold,
)
from ._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from ._pooling_3d import adaptive_avg_pool3d, avg_pool3d, max_pool3d
from ._pooling_adaptive_max import adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d
from ._resizing import interpolate
from ._smooth_activations import celu, glu, logsigmoid, selu, softmin, softsign, tanhshrink
from ._softmax import log_softmax, softmax
from ._warping import affine_grid, grid_sample

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "celu",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "elu",
    "embedding",
    "fold",
    "gelu",
    "glu",
    "grid_sample",
    "group_norm",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "local_response_norm",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "pixel_shuffle",
    "pixel_unshuffle",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "rrelu",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "unfold",
]
