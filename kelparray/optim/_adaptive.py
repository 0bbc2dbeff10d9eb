"""Adagrad, Adadelta and RMSprop, which divide each step by the size of past gradients."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._array import fused
from .._core import RealNumber, Symbol, functions as fn
from ._fused_optimizer import FusedOptimizer, gradient, present
from ._optimizer import Group


@fused
def _adagrad(
    parameter: Symbol,
    grad: Symbol,
    total: Symbol,
    lr: Symbol,
    eps: Symbol,
    weight_decay: Symbol,
    *,
    decay: bool,
    maximize: bool,
) -> tuple[Symbol, ...]:
    grad = gradient(parameter, grad, weight_decay, decay, maximize)
    total = total + grad * grad
    return parameter - lr * (grad / (fn.sqrt(total) + eps)), total


class Adagrad(FusedOptimizer):
    """Adagrad (Duchi, Hazan and Singer, 2011), which sums the squares of all gradients."""

    _rule = _adagrad
    _STATE = ("sum",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1e-2,
        lr_decay: RealNumber = 0,
        weight_decay: RealNumber = 0,
        initial_accumulator_value: RealNumber = 0,
        eps: RealNumber = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _start_value(self, group: Group) -> float:
        return float(group["initial_accumulator_value"])

    def _numbers(self, group: Group, step: float) -> tuple[float, ...]:
        lr = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        return lr, group["eps"], group["weight_decay"]

    def _settled(self, group: Group) -> tuple[float, ...]:
        return group["lr_decay"], *self._numbers(group, 1)

    @staticmethod
    def _at_step(step: Symbol, /, *settled: Symbol) -> tuple[Symbol, ...]:
        lr_decay, lr, *rest = settled
        return lr / (1 + (step - 1) * lr_decay), *rest


@fused
def _adadelta(
    parameter: Symbol,
    grad: Symbol,
    square: Symbol,
    travel: Symbol,
    lr: Symbol,
    rho: Symbol,
    share: Symbol,
    eps: Symbol,
    weight_decay: Symbol,
    *,
    decay: bool,
    maximize: bool,
) -> tuple[Symbol, ...]:
    grad = gradient(parameter, grad, weight_decay, decay, maximize)
    square = rho * square + share * grad * grad
    change = fn.sqrt(travel + eps) / fn.sqrt(square + eps) * grad
    return parameter - lr * change, square, rho * travel + share * change * change


class Adadelta(FusedOptimizer):
    """Adadelta (Zeiler, 2012), which scales each step by the size of recent steps."""

    _rule = _adadelta
    _STATE = ("square_avg", "acc_delta")

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1.0,
        rho: RealNumber = 0.9,
        eps: RealNumber = 1e-6,
        weight_decay: RealNumber = 0,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _numbers(self, group: Group, step: float) -> tuple[float, ...]:
        return group["lr"], group["rho"], 1 - group["rho"], group["eps"], group["weight_decay"]


@fused
def _rmsprop(
    parameter: Symbol,
    grad: Symbol,
    square: Symbol,
    velocity: Symbol | None,
    mean: Symbol | None,
    lr: Symbol,
    alpha: Symbol,
    share: Symbol,
    eps: Symbol,
    momentum: Symbol,
    weight_decay: Symbol,
    *,
    decay: bool,
    maximize: bool,
) -> tuple[Symbol, ...]:
    grad = gradient(parameter, grad, weight_decay, decay, maximize)
    spread = square = alpha * square + share * grad * grad
    if mean is not None:
        mean = mean + share * (grad - mean)
        # Under a steady gradient, rounding can take this variance below zero.
        spread = fn.maximum(square - mean * mean, 0)
    change = grad / (fn.sqrt(spread) + eps)
    if velocity is not None:
        change = velocity = momentum * velocity + change
    return present(parameter - lr * change, square, velocity, mean)


class RMSprop(FusedOptimizer):
    """RMSprop. `centered` divides by the gradient's running deviation, not by its size."""

    _rule = _rmsprop
    _STATE = ("square_avg", "momentum_buffer", "grad_avg")

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1e-2,
        alpha: RealNumber = 0.99,
        eps: RealNumber = 1e-8,
        weight_decay: RealNumber = 0,
        momentum: RealNumber = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _in_use(self, group: Group) -> tuple[str, ...]:
        wanted = True, group["momentum"], group["centered"]
        return tuple(name for name, on in zip(self._STATE, wanted, strict=True) if on)

    def _numbers(self, group: Group, step: float) -> tuple[float, ...]:
        lr, alpha = group["lr"], group["alpha"]
        return lr, alpha, 1 - alpha, group["eps"], group["momentum"], group["weight_decay"]
