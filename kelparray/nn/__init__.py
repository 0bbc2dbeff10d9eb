"""Neural-network layers, with PyTorch's names, defaults and `state_dict` keys."""

from . import functional, init, utils
from ._activations import ELU, GELU, LeakyReLU, Mish, ReLU, ReLU6, Sigmoid, SiLU, Softplus, Tanh
from ._class_losses import CrossEntropyLoss, NLLLoss
from ._containers import ModuleDict, ModuleList, Sequential
from ._linear import Flatten, Identity, Linear, Unflatten
from ._losses import BCEWithLogitsLoss, HuberLoss, L1Loss, MSELoss, SmoothL1Loss
from ._module import Module, Parameter
from ._softmax import LogSoftmax, Softmax

__all__ = [
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "ELU",
    "Flatten",
    "GELU",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Tanh",
    "Unflatten",
    "functional",
    "init",
    "utils",
]
