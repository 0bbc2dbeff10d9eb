"""Gradients as values, gradients of gradients, and differentiable functions of your own."""

from . import functional
from ._checkpoint import checkpoint, checkpoint_sequential
from ._checks import GradcheckError, gradcheck, gradgradcheck
from ._function import Function, FunctionCtx, once_differentiable
from ._gradients import backward, grad

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "backward",
    "checkpoint",
    "checkpoint_sequential",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "once_differentiable",
]
