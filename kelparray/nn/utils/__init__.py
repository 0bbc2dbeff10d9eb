"""Gradient clipping, and weights that are computed from other parameters."""

from . import parametrizations, parametrize
from ._chainer import load_chainer
from ._clipping import clip_grad_norm_, clip_grad_value_
from ._normalised import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm
from ._skipping import skip_init

__all__ = [
    "skip_init",
    "clip_grad_norm_",
    "clip_grad_value_",
    "load_chainer",
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "spectral_norm",
    "weight_norm",
]
