"""The layers, activations and losses as functions, under PyTorch's names."""

from ._activations import elu, gelu, leaky_relu, mish, relu, relu6, sigmoid, silu, softplus, tanh
from ._class_losses import cross_entropy, nll_loss
from ._linear import linear
from ._losses import binary_cross_entropy_with_logits, huber_loss, l1_loss, mse_loss, smooth_l1_loss
from ._softmax import log_softmax, softmax

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "elu",
    "gelu",
    "huber_loss",
    "l1_loss",
    "leaky_relu",
    "linear",
    "log_softmax",
    "mish",
    "mse_loss",
    "nll_loss",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]
