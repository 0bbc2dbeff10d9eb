"""Schedules made of other schedules."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._core import RealNumber
from ._optimizer import Optimizer
from ._plateau import ReduceLROnPlateau
from ._schedule import LRScheduler, check_optimizer, is_built_in, step_count


class _Combined(LRScheduler):
    _NOT_COPIED = ("optimizer", "_schedulers")

    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name, self._schedulers = type(self).__name__, list(schedulers)
        if not self._schedulers:
            raise ValueError(f"{name} needs at least one schedule.")
        for index, part in enumerate(self._schedulers):
            if not isinstance(part, LRScheduler):
                raise TypeError(f"{name}: item {index} must be a schedule, not {part!r}.")
            if isinstance(part, ReduceLROnPlateau):
                raise ValueError(f"{name}: ReduceLROnPlateau needs a metric. Step it separately.")
        self.optimizer = self._schedulers[0].optimizer if optimizer is None else optimizer
        check_optimizer(self, self.optimizer)
        if any(part.optimizer is not self.optimizer for part in self._schedulers):
            raise ValueError(f"{name}: all the schedules must be of the same optimizer.")
        self._note_rates()

    def _note_rates(self) -> None:
        self._last_lr = [float(group["lr"]) for group in self.optimizer.param_groups]

    def _parts(self) -> list[LRScheduler]:
        return [self, *(part for inner in self._schedulers for part in inner._parts())]

    def state_dict(self) -> dict[str, Any]:
        """The position, and the state of each schedule."""
        return {**super().state_dict(), "_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict()` gave. If it does not fit, nothing changes."""
        super().load_state_dict(state_dict)
        for part, saved in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            part.load_state_dict(saved)

    def _mismatches(self, state_dict: Mapping[str, Any]) -> list[str]:
        if problems := super()._mismatches(state_dict):
            return problems
        if ("_milestones" in state_dict) != hasattr(self, "_milestones"):
            return ["unexpected key '_milestones': is it another schedule's?"]
        saved = state_dict["_schedulers"]
        if len(saved) != len(self._schedulers):
            return [f"it is for {len(saved)} schedules, not {len(self._schedulers)}"]
        return [
            f"schedule {index}: {problem}"
            for index, part in enumerate(self._schedulers)
            for problem in part._mismatches(saved[index])
        ]


class SequentialLR(_Combined):
    """Follow each schedule in turn. At each of `milestones` the next one starts from its beginning.

    >>> schedules, optimizer = optim.lr_scheduler, optim.SGD(nn.Linear(4, 2).parameters(), lr=1.0)
    >>> parts = [schedules.LinearLR(optimizer, 0.5, 1, 2), schedules.ExponentialLR(optimizer, 0.5)]
    >>> scheduler = schedules.SequentialLR(optimizer, parts, milestones=[2])
    >>> for epoch in range(4):
    ...     print(scheduler.get_last_lr())
    ...     scheduler.step()
    [0.5]
    [0.75]
    [1.0]
    [0.5]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Iterable[RealNumber],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        steps = [step_count("SequentialLR: each milestone", step, 0) for step in milestones]
        if len(steps) != len(self._schedulers) - 1 or steps != sorted(steps):
            raise ValueError(
                f"SequentialLR: {len(self._schedulers)} schedules need "
                f"{len(self._schedulers) - 1} milestones in rising order, not {steps}."
            )
        self._milestones = steps
        self._reset_rates()  # Each schedule applied its first step when it was made.
        self._begin()
        for _ in range(last_epoch + 1):
            self._advance()

    def _reset_rates(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"]

    def _begin(self) -> None:
        self.last_epoch = 0
        self._schedulers[bisect_right(self._milestones, 0)]._begin()
        self._note_rates()

    def _advance(self) -> tuple[()]:
        step = self.last_epoch + 1
        part = self._schedulers[bisect_right(self._milestones, step)]
        if step not in self._milestones:
            part.step()
        else:
            # As in PyTorch, a user's own rule goes on from the rates in force.
            if is_built_in(type(part).get_lr):
                self._reset_rates()
            part._begin()
        self.last_epoch = step
        self._note_rates()
        return ()


class ChainedScheduler(_Combined):
    """Step all of `schedulers` at every step, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)

    def _begin(self) -> None:
        for part in self._schedulers:
            part._begin()
        self._note_rates()

    def _advance(self) -> tuple[()]:
        for part in self._schedulers:
            part.step()
        self._note_rates()
        return ()
