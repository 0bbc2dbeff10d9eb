"""The schedule that follows a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from .._runtime import refuse_replay
from ._optimizer import Optimizer
from ._schedule import LRScheduler, check_optimizer, per_group, step_count


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a metric has failed to improve more than `patience` times.

    To improve is to fall below (`mode="min"`) or rise above ("max") the best so far by `threshold`,
    which is a share of the best ("rel") or an amount ("abs"). After a cut, `cooldown` steps do not
    count. The rate stays at or above `min_lr`, and a cut of `eps` or less is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        check_optimizer(self, optimizer)
        if not 0 <= factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be in [0, 1), not {factor}.")
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                'ReduceLROnPlateau: mode is "min" or "max", and threshold_mode "rel" or "abs", '
                f"not {mode!r} and {threshold_mode!r}."
            )
        self.optimizer, self.factor, self.eps = optimizer, factor, eps
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.patience = step_count("ReduceLROnPlateau: patience", patience, 0)
        self.cooldown = step_count("ReduceLROnPlateau: cooldown", cooldown, 0)
        self.min_lrs = per_group("ReduceLROnPlateau: min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = [float(group["lr"]) for group in optimizer.param_groups]

    @property
    def in_cooldown(self) -> bool:
        """Whether the last cut is too recent for a bad step to count."""
        return self.cooldown_counter > 0

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Take note of the metric, and cut the rates if it is time. A device array is read."""
        refuse_replay(
            "steps a ReduceLROnPlateau, which reads a metric. Step it outside the function"
        )
        value, groups = float(metrics), self.optimizer.param_groups
        if len(groups) != len(self.min_lrs):
            floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = per_group("ReduceLROnPlateau: min_lr", floors, self.optimizer)
        self.last_epoch += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            for group, floor in zip(groups, self.min_lrs, strict=True):
                rate = float(max(group["lr"] * self.factor, floor))
                if group["lr"] - rate > self.eps:
                    group["lr"] = rate
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = [float(group["lr"]) for group in groups]
