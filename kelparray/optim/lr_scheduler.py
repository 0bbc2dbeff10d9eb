"""Learning-rate schedules. Call `scheduler.step()` after `optimizer.step()`.

They change only numbers on the host, so they queue no work and `capture` replays them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from .._core import RealNumber
from ._combined_schedules import ChainedScheduler, SequentialLR
from ._optimizer import Optimizer
from ._plateau import ReduceLROnPlateau
from ._schedule import LRScheduler, check_optimizer, per_group, step_count

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` after every `step_size` steps.

    >>> optimizer = optim.SGD(nn.Linear(4, 2).parameters(), lr=1.0)
    >>> scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    >>> for epoch in range(4):
    ...     optimizer.step()
    ...     scheduler.step()
    >>> scheduler.get_last_lr()
    [0.25]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        step_size: RealNumber,
        gamma: RealNumber = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.step_size, self.gamma = step_count("StepLR: step_size", step_size), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if due else 1)


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the steps in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[RealNumber],
        gamma: RealNumber = 0.1,
        last_epoch: int = -1,
    ) -> None:
        steps = (step_count("MultiStepLR: each milestone", step, 0) for step in milestones)
        self.milestones, self.gamma = dict(Counter(steps)), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.get(self.last_epoch, 0))


class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: RealNumber, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch > 0 else 1)

    def _mismatches(self, state_dict: Mapping[str, Any]) -> list[str]:
        # The states of the two other schedules with a `gamma` have all of this one's keys.
        if others := sorted({"step_size", "milestones"} & state_dict.keys() - vars(self).keys()):
            return [f"unexpected keys {others}: is it another schedule's?"]
        return super()._mismatches(state_dict)


class ConstantLR(LRScheduler):
    """Scale the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: RealNumber = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"ConstantLR: factor must be from 0 to 1, not {factor}.")
        self.factor = factor
        self.total_iters = step_count("ConstantLR: total_iters", total_iters, 0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, end = self.last_epoch, self.total_iters
        if step == end > 0:
            return self._scaled(1 / self.factor) if self.factor else list(self.base_lrs)
        return self._scaled(self.factor if step == 0 < end else 1)


class LinearLR(LRScheduler):
    """Scale the rate by a factor that goes from `start_factor` to `end_factor`, then stays."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: RealNumber = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                "LinearLR: start_factor must be in (0, 1] and end_factor in [0, 1], "
                f"not {start_factor} and {end_factor}."
            )
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = step_count("LinearLR: total_iters", total_iters)
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        done = step / self.total_iters
        return self.start_factor * (1 - done) + self.end_factor * done if step >= 0 else 1

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        ended = step > self.total_iters
        return self._scaled(1 if ended else self._factor(step) / self._factor(step - 1))


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine of `T_max` steps. Then it rises again."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_max: RealNumber,
        eta_min: RealNumber = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self.T_max = step_count("CosineAnnealingLR: T_max", T_max)
        self.eta_min = cast(float, eta_min)
        super().__init__(optimizer, last_epoch)

    def _height(self, step: int) -> float:
        return (1 + math.cos(math.pi * step / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        step, floor = self.last_epoch, self.eta_min
        rates, height = self._scaled(1), self._height(step)
        if step == 0 or not hasattr(self, "_last_lr"):
            return rates
        # A ratio to the last rate is of no use on rising from the floor.
        if (step - 1) % (2 * self.T_max) == self.T_max:
            return [floor + (base - floor) * height for base in self.base_lrs]
        return [floor + (rate - floor) * height / self._height(step - 1) for rate in rates]


class LambdaLR(LRScheduler):
    """Set the rate to its first value times `lr_lambda(step)`. A list gives each group its own.

    >>> optimizer = optim.SGD(nn.Linear(4, 2).parameters(), lr=1.0)
    >>> warm_up = optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
    >>> warm_up.get_last_lr()
    [0.25]
    """

    _CALLS_USER = True

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], RealNumber] | Sequence[Callable[[int], RealNumber]],
        last_epoch: int = -1,
    ) -> None:
        check_optimizer(self, optimizer)
        self.lr_lambdas = per_group("LambdaLR: lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr` and then lower it far, stepping after every batch.

    The length is `total_steps`, or `epochs * steps_per_epoch`. The rate starts at
    `max_lr / div_factor`, peaks after the share `pct_start` of the steps, and ends at its start
    over `final_div_factor`. Momentum (Adam's first beta) falls as the rate rises.
    """

    _SETS = (*LRScheduler._SETS, "momentum", "betas")

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: RealNumber | Sequence[RealNumber],
        total_steps: RealNumber | None = None,
        epochs: RealNumber | None = None,
        steps_per_epoch: RealNumber | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: RealNumber | Sequence[RealNumber] = 0.85,
        max_momentum: RealNumber | Sequence[RealNumber] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        check_optimizer(self, optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch.")
            total_steps = step_count("OneCycleLR: epochs", epochs)
            total_steps *= step_count("OneCycleLR: steps_per_epoch", steps_per_epoch)
        if not 0 <= pct_start <= (0.5 if three_phase else 1):
            raise ValueError(
                f"OneCycleLR: pct_start is from 0 to 1 (0.5 with three_phase), not {pct_start}."
            )
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f'OneCycleLR: anneal_strategy is "cos" or "linear", not {anneal_strategy!r}.'
            )
        if cycle_momentum and not {"momentum", "betas"} & optimizer.param_groups[0].keys():
            raise ValueError(
                f"OneCycleLR: {type(optimizer).__name__} has no momentum. "
                "Pass cycle_momentum=False."
            )
        self.total_steps = step_count("OneCycleLR: total_steps", total_steps)
        self.pct_start, self.three_phase = pct_start, three_phase
        self.anneal_strategy, self.cycle_momentum = anneal_strategy, cycle_momentum
        if last_epoch == -1:
            peaks = per_group("OneCycleLR: max_lr", max_lr, optimizer)
            lows = per_group("OneCycleLR: base_momentum", base_momentum, optimizer)
            highs = per_group("OneCycleLR: max_momentum", max_momentum, optimizer)
            for group, peak, low, high in zip(
                optimizer.param_groups, peaks, lows, highs, strict=True
            ):
                start = peak / div_factor
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
                if cycle_momentum:
                    group.update(base_momentum=low, max_momentum=high)
        super().__init__(optimizer, last_epoch)

    def _between(self, first: float, turn: float, last: float) -> float:
        """Where this step lies on a path that goes from `first` through `turn` to `last`."""
        rise = self.pct_start * self.total_steps - 1
        knots = [(0.0, first), (rise, turn), *[(2 * rise, first)] * self.three_phase]
        knots.append((self.total_steps - 1, last))
        phase = next((i for i, (end, _) in enumerate(knots[1:]) if self.last_epoch <= end), -2)
        (begin, start), (end, stop) = knots[phase], knots[phase + 1]
        done = (self.last_epoch - begin) / (end - begin) if end != begin else 1
        if self.anneal_strategy == "cos":
            return stop + (start - stop) * (1 + math.cos(math.pi * done)) / 2
        # The step after the last one must not take the rate below its final value.
        return start + (stop - start) * min(done, 1)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR: this is step {self.last_epoch} of a schedule of {self.total_steps}. "
                "Make total_steps the number of batches in the whole run."
            )
        groups = [group for group in self.optimizer.param_groups if "max_lr" in group]
        for group in groups if self.cycle_momentum else ():
            high = group["max_momentum"]
            momentum = self._between(high, group["base_momentum"], high)
            if "betas" in group:
                group["betas"] = (momentum, group["betas"][1])
            else:
                group["momentum"] = momentum
        return [self._between(g["initial_lr"], g["max_lr"], g["min_lr"]) for g in groups]
