"""Stochastic gradient descent."""

from collections.abc import Iterable
from typing import Any

from .._array import fused
from ._fused_optimizer import FusedOptimizer, gradient, present
from ._optimizer import Group


@fused
def _sgd(
    parameter: Any,
    grad: Any,
    velocity: Any,
    lr: Any,
    momentum: Any,
    share: Any,
    weight_decay: Any,
    *,
    decay: bool,
    maximize: bool,
    nesterov: bool,
) -> Any:
    change = gradient(parameter, grad, weight_decay, decay, maximize)
    if velocity is not None:
        velocity = momentum * velocity + share * change
        change = change + momentum * velocity if nesterov else velocity
    return present(parameter - lr * change, velocity)


class SGD(FusedOptimizer):
    """Stochastic gradient descent, with plain or Nesterov momentum."""

    _rule = _sgd
    _STATE = ("momentum_buffer",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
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

    def _numbers(self, group: Group, step: int) -> tuple[float, ...]:
        # The velocity starts as the first gradient, undamped.
        share = 1 if step == 1 else 1 - group["dampening"]
        return group["lr"], group["momentum"], share, group["weight_decay"]
