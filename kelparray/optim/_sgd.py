"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._array import fused
from .._core import RealNumber, Symbol, functions as fn
from ._fused_optimizer import FusedOptimizer, gradient, present
from ._optimizer import Group


@fused
def _sgd(
    parameter: Symbol,
    grad: Symbol,
    velocity: Symbol | None,
    lr: Symbol,
    momentum: Symbol,
    share: Symbol,
    weight_decay: Symbol,
    *,
    decay: bool,
    maximize: bool,
    nesterov: bool,
) -> tuple[Symbol, ...]:
    change = gradient(parameter, grad, weight_decay, decay, maximize)
    if velocity is not None:
        velocity = momentum * velocity + share * change
        change = change + momentum * velocity if nesterov else velocity
    return present(parameter - lr * change, velocity)


class SGD(FusedOptimizer):
    """Stochastic gradient descent, with plain or Nesterov momentum.

    >>> w = nn.Parameter(ka.asarray([1.0, 2.0]))
    >>> optimizer = optim.SGD([w], lr=0.25)
    >>> (w * w).sum().backward()
    >>> optimizer.step()
    >>> w.tolist()
    [0.5, 1.0]
    """

    _rule = _sgd
    _STATE = ("momentum_buffer",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1e-3,
        momentum: RealNumber = 0,
        dampening: RealNumber = 0,
        weight_decay: RealNumber = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError(
                "SGD: nesterov needs a momentum above 0 and no dampening, but they are "
                f"{group['momentum']} and {group['dampening']}."
            )

    def _in_use(self, group: Group) -> tuple[str, ...]:
        return self._STATE if group["momentum"] else ()

    def _switches(self, group: Group) -> dict[str, bool]:
        return {**super()._switches(group), "nesterov": bool(group["nesterov"])}

    def _numbers(self, group: Group, step: float) -> tuple[float, ...]:
        # The velocity starts as the first gradient, undamped.
        share = 1 if step == 1 else 1 - group["dampening"]
        return group["lr"], group["momentum"], share, group["weight_decay"]

    @staticmethod
    def _at_step(step: Symbol, /, *settled: Symbol) -> tuple[Symbol, ...]:
        lr, momentum, share, weight_decay = settled
        return lr, momentum, fn.where(step == 1, 1, share), weight_decay
