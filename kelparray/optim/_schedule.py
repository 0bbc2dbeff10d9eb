"""The base of the learning-rate schedules, and the checks that they share."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from .._core import RealNumber, Touches
from .._runtime import live, self_guarding
from ._optimizer import Optimizer


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`, from `last_epoch` and `base_lrs`.

    `last_epoch` counts the calls to `step`, whether they come after each epoch or each batch.
    """

    _SETS: tuple[str, ...] = ("last_epoch", "_last_lr", "lr")  # Here and in each group.
    _NOT_COPIED: tuple[str, ...] = ("optimizer",)  # To or from a saved state.
    _CALLS_USER = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        check_optimizer(self, optimizer)
        self.optimizer = optimizer
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: last_epoch={last_epoch} resumes a schedule, but the "
                    'optimizer has no "initial_lr". Load its state first.'
                )
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._advance()

    def get_lr(self) -> Sequence[float]:
        """Each group's rate for `last_epoch`. `step` calls it; to log, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr().")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as this schedule last set it."""
        return list(self._last_lr)

    @self_guarding
    def step(self) -> None:
        """Move on by one, and set each group's rate."""
        parts = self._parts()
        tables = [*map(vars, parts), *self.optimizer.param_groups]
        keys = [key for part in parts for key in part._SETS]
        foreign = any(part._CALLS_USER or not is_built_in(type(part)) for part in parts)
        live(self._advance, Touches(self, tables, keys, foreign))

    def _parts(self) -> list[LRScheduler]:
        """This schedule, and those that its step moves on."""
        return [self]

    def _begin(self) -> None:
        """Go to the first step, from the rates in force."""
        self.last_epoch = -1
        self._advance()

    def _advance(self) -> tuple[()]:
        groups = self.optimizer.param_groups
        self.last_epoch += 1
        try:
            rates = [float(rate) for rate in self.get_lr()]
            if len(rates) != len(groups):
                raise ValueError(
                    f"{type(self).__name__} has rates for {len(rates)} parameter groups, and the "
                    f"optimizer has {len(groups)}. Make the schedule after adding the groups."
                )
        except BaseException:
            self.last_epoch -= 1
            raise
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = rates
        return ()

    def _scaled(self, factor: RealNumber) -> list[float]:
        """The present rates times `factor`. Schedules written this way can be combined."""
        if self.last_epoch > 0 and not hasattr(self, "_last_lr"):
            factor = 1  # Made with `last_epoch`: the optimizer's state has this step's rates.
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """The settings and position. The rates in force are part of the optimizer's state."""
        left_out = (*self._NOT_COPIED, "lr_lambdas")
        return {key: copy.deepcopy(v) for key, v in vars(self).items() if key not in left_out}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict()` gave. If it does not fit, nothing changes."""
        if problems := self._mismatches(state_dict):
            raise ValueError(
                f"{type(self).__name__}: the state does not fit, so nothing was loaded:\n  "
                + "\n  ".join(problems)
            )
        kept = {key: value for key, value in state_dict.items() if key not in self._NOT_COPIED}
        vars(self).update(copy.deepcopy(kept))

    def _mismatches(self, state_dict: Mapping[str, Any]) -> list[str]:
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            return [f"missing keys {missing}: is it another schedule's?"]
        saved, own = len(state_dict["_last_lr"]), len(self._last_lr)
        return [] if saved == own else [f"it is for {saved} parameter groups, not {own}"]


def is_built_in(thing: object) -> bool:
    """Whether a class or function is one of this package's."""
    return getattr(thing, "__module__", "").startswith(f"{__package__}.")


def check_optimizer(schedule: LRScheduler, optimizer: object) -> None:
    """Raise unless a schedule was given an optimizer."""
    if not hasattr(optimizer, "param_groups"):
        raise TypeError(f"{type(schedule).__name__} takes an optimizer, not {optimizer!r}.")


def step_count(name: str, value: object, least: int = 1) -> int:
    """A number of steps, checked."""
    if not isinstance(value, numbers.Real) or not float(value).is_integer() or float(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(float(value))


def per_group(name: str, value: object, optimizer: Optimizer) -> list[Any]:
    """One value for all parameter groups, or one for each, as a list."""
    count = len(optimizer.param_groups)
    if not isinstance(value, (list, tuple)):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, for {count} parameter groups.")
    return list(value)
