"""Adam and its relatives, which keep running means of the gradient and of its square."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._array import fused
from .._core import RealNumber, Symbol, functions as fn
from ._fused_optimizer import FusedOptimizer, gradient, present
from ._optimizer import Group

_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")


def _moments(
    grad: Symbol, mean: Symbol, square: Symbol, peak: Symbol | None, *rates: Symbol
) -> tuple[Symbol, Symbol, Symbol | None]:
    mean_share, beta2, square_share = rates
    square = beta2 * square + square_share * grad * grad
    peak = None if peak is None else fn.maximum(peak, square)
    return mean + mean_share * (grad - mean), square, peak


def _rates(group: Group) -> tuple[float, float, float]:
    """The last arguments of `_moments`. In float32, 1 - 0.999 would keep only four digits."""
    beta1, beta2 = group["betas"]
    return 1 - beta1, beta2, 1 - beta2


def _corrections(step: Symbol, *rates: Symbol) -> list[Symbol]:
    """`1 - beta**step` for both betas, from `_rates`."""
    return [-fn.expm1(step * fn.log1p(-share)) for share in (rates[0], rates[2])]


@fused
def _adam(
    parameter: Symbol,
    grad: Symbol,
    mean: Symbol,
    square: Symbol,
    peak: Symbol | None,
    step_size: Symbol,
    unbias: Symbol,
    eps: Symbol,
    weight_decay: Symbol,
    kept: Symbol,
    *rates: Symbol,
    decay: bool,
    decoupled: bool,
    maximize: bool,
) -> tuple[Symbol, ...]:
    grad = gradient(parameter, grad, weight_decay, decay and not decoupled, maximize)
    mean, square, peak = _moments(grad, mean, square, peak, *rates)
    if decay and decoupled:
        parameter = parameter.astype(grad.dtype) * kept
    scale = fn.sqrt(square if peak is None else peak) * unbias + eps
    return present(parameter - step_size * (mean / scale), mean, square, peak)


class Adam(FusedOptimizer):
    """Adam (Kingma and Ba, 2014). `amsgrad` divides by the largest second moment so far.

    >>> w = nn.Parameter(ka.asarray(1.0))
    >>> optimizer = optim.Adam([w], lr=0.1)
    >>> (w * w).backward()
    >>> optimizer.step()
    >>> round(w.item(), 3)
    0.9
    """

    _rule = _adam
    _STATE = _MOMENTS

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1e-3,
        betas: Sequence[RealNumber] | np.ndarray = (0.9, 0.999),
        eps: RealNumber = 1e-8,
        weight_decay: RealNumber = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _in_use(self, group: Group) -> tuple[str, ...]:
        return _MOMENTS if group["amsgrad"] else _MOMENTS[:2]

    def _switches(self, group: Group) -> dict[str, bool]:
        decoupled = bool(group["decoupled_weight_decay"])
        return {**super()._switches(group), "decoupled": decoupled}

    def _numbers(self, group: Group, step: float) -> tuple[float, ...]:
        lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
        step_size, unbias = lr / (1 - beta1**step), (1 - beta2**step) ** -0.5
        return step_size, unbias, group["eps"], decay, 1 - lr * decay, *_rates(group)

    @staticmethod
    def _at_step(step: Symbol, /, *settled: Symbol) -> tuple[Symbol, ...]:
        first, second = _corrections(step, *settled[-3:])
        return settled[0] / first, 1 / fn.sqrt(second), *settled[2:]


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly (Loshchilov and Hutter, 2017).

    >>> layer = nn.Linear(4, 2)
    >>> groups = [{"params": [layer.weight]}, {"params": [layer.bias], "weight_decay": 0}]
    >>> [group["weight_decay"] for group in optim.AdamW(groups).param_groups]
    [0.01, 0]
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1e-3,
        betas: Sequence[RealNumber] | np.ndarray = (0.9, 0.999),
        eps: RealNumber = 1e-8,
        weight_decay: RealNumber = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = lr, betas, eps, weight_decay, amsgrad
        super().__init__(params, *settings, maximize=maximize, decoupled_weight_decay=True)

    def _switches(self, group: Group) -> dict[str, bool]:
        # Also after loading the settings of a plain Adam.
        return {**super()._switches(group), "decoupled": True}


@fused
def _adabound(
    parameter: Symbol,
    grad: Symbol,
    mean: Symbol,
    square: Symbol,
    peak: Symbol | None,
    step_size: Symbol,
    lowest: Symbol,
    highest: Symbol,
    eps: Symbol,
    weight_decay: Symbol,
    *rates: Symbol,
    decay: bool,
    maximize: bool,
) -> tuple[Symbol, ...]:
    grad = gradient(parameter, grad, weight_decay, decay, maximize)
    mean, square, peak = _moments(grad, mean, square, peak, *rates)
    rate = step_size / (fn.sqrt(square if peak is None else peak) + eps)
    rate = fn.minimum(fn.maximum(rate, lowest), highest)
    return present(parameter - rate * mean, mean, square, peak)


class AdaBound(FusedOptimizer):
    """Adam whose rates are clipped to bounds that close in on `final_lr` (Luo and others, 2019).

    `gamma` is how fast they close. A schedule scales `final_lr` as it scales `lr`. `amsbound`
    is the counterpart of Adam's `amsgrad`.
    """

    _rule = _adabound
    _STATE = _MOMENTS

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1e-3,
        betas: Sequence[RealNumber] | np.ndarray = (0.9, 0.999),
        final_lr: RealNumber = 0.1,
        gamma: RealNumber = 1e-3,
        eps: RealNumber = 1e-8,
        weight_decay: RealNumber = 0,
        amsbound: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "final_lr": final_lr,
            "gamma": gamma,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsbound": amsbound,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Add `param_group["params"]`, with settings that take the place of the defaults."""
        super().add_param_group(param_group)
        self.param_groups[-1].setdefault("base_lr", self.param_groups[-1]["lr"])

    def _in_use(self, group: Group) -> tuple[str, ...]:
        return _MOMENTS if group["amsbound"] else _MOMENTS[:2]

    def _numbers(self, group: Group, step: float) -> tuple[float, ...]:
        lr, (beta1, beta2) = group["lr"], group["betas"]
        # A group that began at a rate of zero takes its first other rate as the base.
        base = group["base_lr"] = group.get("base_lr") or lr
        final = group["final_lr"] * lr / base if base else 0
        progress = group["gamma"] * step
        lowest = final * (1 - 1 / (progress + 1))
        highest = final * (1 + 1 / progress) if progress else math.inf
        step_size = lr * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        return step_size, lowest, highest, group["eps"], group["weight_decay"], *_rates(group)

    def _settled(self, group: Group) -> tuple[float, ...]:
        lr, _, _, *rest = self._numbers(group, math.inf)
        final = group["final_lr"] * lr / group["base_lr"] if group["base_lr"] else 0
        return lr, final, group["gamma"], *rest

    @staticmethod
    def _at_step(step: Symbol, /, *settled: Symbol) -> tuple[Symbol, ...]:
        (lr, final, gamma, *rest), (first, second) = settled, _corrections(step, *settled[-3:])
        progress = gamma * step
        highest = fn.where(progress == 0, math.inf, final * (1 + 1 / progress))
        return lr * fn.sqrt(second) / first, final * progress / (progress + 1), highest, *rest
