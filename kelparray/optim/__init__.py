"""Optimizers and learning-rate schedules, with PyTorch's names and defaults."""

from . import lr_scheduler
from ._adam import AdaBound, Adam, AdamW
from ._adaptive import Adadelta, Adagrad, RMSprop
from ._lbfgs import LBFGS
from ._optimizer import Optimizer
from ._scaler import GradScaler
from ._sgd import SGD

__all__ = [
    "GradScaler",
    "LBFGS",
    "SGD",
    "AdaBound",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "lr_scheduler",
]
