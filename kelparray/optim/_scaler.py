"""Loss scaling, which keeps float16 gradients from underflowing. It reads nothing back."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from .. import _ops as xp
from .._array import RealArray, fused, fused_reduce
from .._core import FLOAT32, INT32, ResidencyError, Symbol, computed_as, functions as fn, tree
from .._runtime import Later, self_guarding, switched
from ._fused_optimizer import FusedOptimizer
from ._optimizer import Optimizer

T = TypeVar("T")


@fused
def _unscale(grad: Symbol, scale: Symbol) -> Symbol:
    return grad.astype(computed_as(grad.dtype)) / scale


@fused_reduce
def _overflowed(grad: Symbol) -> Symbol:
    return fn.over("max", ~fn.isfinite(grad))


@fused
def _rescale(
    scale: Symbol, streak: Symbol, found: Symbol, growth: Symbol, backoff: Symbol, wait: Symbol
) -> tuple[Symbol, Symbol]:
    streak = fn.where(found, 0, streak + 1)
    changed = scale * fn.where(found, backoff, fn.where(streak >= wait, growth, 1.0))
    usable = fn.isfinite(changed) & (changed >= 2.0**-126)  # At zero it could never recover.
    return fn.where(usable, changed, scale), fn.where(streak >= wait, 0, streak)


class GradScaler:
    """Multiplies a loss by a large number, and skips any step whose gradients overflow.

    >>> w = nn.Parameter(ka.asarray([1.0]))
    >>> optimizer, scaler = optim.SGD([w], lr=0.25), optim.GradScaler()
    >>> scaler.scale((w * w).sum()).backward()
    >>> scaler.step(optimizer)
    >>> scaler.update()
    >>> w.tolist()
    [0.5]

    An overflow multiplies the scale by `backoff_factor`, and `growth_interval` steps without one
    multiply it by `growth_factor`. All of that is decided on the device, so a step replays.
    """

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = bool(enabled)
        self._state: tuple[RealArray, RealArray] | None = None  # The scale, and the good steps.
        # These are since the last `update`. As tuples, they end an iteration just as they began it,
        # which lets it replay.
        self._unscaled: tuple[Optimizer, ...] = ()
        self._found: tuple[RealArray, ...] = ()  # For each of those, whether it had an overflow.
        self._stepped: tuple[Optimizer, ...] = ()
        self._configure(init_scale, growth_factor, backoff_factor, growth_interval, 0)

    def _configure(self, scale: float, growth: float, backoff: float, wait: int, done: int) -> None:
        given = scale, growth, backoff, wait
        if not all(isinstance(x, numbers.Real) for x in given) or not (
            0 < scale < 2.0**127 and 1 < growth < math.inf and 0 < backoff < 1 and 1 <= wait < 2**31
        ):
            raise ValueError(
                "GradScaler takes a scale above 0, a growth_factor above 1, a backoff_factor "
                f"between 0 and 1, and a growth_interval of 1 or more, not {given}."
            )
        self._start = float(scale), int(done)
        self._settings = float(growth), float(backoff), int(wait)
        for array, value in zip(self._state or (), self._start, strict=False):
            array[...] = value

    def _beside(self, x: RealArray) -> RealArray:
        """The scale, which goes to the device of the first array that needs it."""
        if self._state is None:
            scale, done = self._start
            place = x.device
            self._state = (
                xp.full((), scale, FLOAT32, device=place),
                xp.full((), done, INT32, device=place),
            )
        elif self._state[0]._bank is not x._bank:
            raise ResidencyError(
                f"GradScaler: the scale is on {self._state[0].device}, and a gradient on "
                f"{x.device}. Use a scaler for each device; load_state_dict() carries one over."
            )
        return self._state[0]

    def scale(self, outputs: T) -> T:
        """A loss, or a list or tuple of losses, times the scale.

        For a loss on another device than the first was, the scale's four bytes are copied there.
        """
        if not self._enabled:
            return outputs
        if isinstance(outputs, RealArray):
            scale = self._beside(outputs) if self._state is None else self._state[0]
            return outputs * scale.to_device(outputs.device)  # type: ignore[return-value]
        if not isinstance(outputs, (list, tuple)):
            raise TypeError(f"GradScaler.scale takes arrays, not {type(outputs).__name__}.")
        return tree.mapped(self.scale, outputs)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, as before clipping them."""
        if not self._enabled:
            return
        if optimizer in self._unscaled:
            raise RuntimeError(
                "GradScaler: this optimizer's gradients have been unscaled since the last update()."
            )
        if self._state is None:
            raise RuntimeError("GradScaler: no loss has been scaled. Use scale(loss).backward().")
        grads = [p.grad for p in optimizer._parameters() if p.grad is not None and p.size]
        for grad in grads:
            self._beside(grad)
        self._found += (_unscaled(grads, self._state[0]),)
        self._unscaled += (optimizer,)

    def step(self, optimizer: Optimizer) -> None:
        """Unscale the gradients if need be, and step unless one of them is infinite or NaN.

        For an optimizer with a `step` of its own, this has to read whether to from the device.
        """
        if not self._enabled:
            return optimizer.step()
        if optimizer in self._stepped:
            raise RuntimeError("GradScaler: this optimizer has stepped since the last update().")
        if optimizer not in self._unscaled:
            self.unscale_(optimizer)
        found = self._found[self._unscaled.index(optimizer)]
        if isinstance(optimizer, FusedOptimizer) and type(optimizer).step is FusedOptimizer.step:
            optimizer._update(found)
        elif not found:
            optimizer.step()
        self._stepped += (optimizer,)
        return None

    def update(self, new_scale: float | None = None) -> None:
        """End an iteration: adjust the scale for the next one, or set it to `new_scale`."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._configure(new_scale, *self._settings, 0)
        elif self._state is None or not self._found:
            raise RuntimeError("GradScaler: call step(optimizer) before update().")
        else:
            found, *others = self._found
            for other in others:
                found = found | other
            _rescale.raw(*self._state, found, *self._settings, out=self._state)
        self._unscaled = self._found = self._stepped = ()

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, read from the device."""
        return self.state_dict()["scale"] if self._enabled else 1.0

    def state_dict(self) -> dict[str, Any]:
        """The scale and the settings, under PyTorch's names. It reads from the device."""
        scale, done = self._start if self._state is None else (x.item() for x in self._state)
        return dict(zip(_KEYS, (scale, *self._settings, done), strict=True))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict()` gave."""
        if missing := [key for key in _KEYS if key not in state_dict]:
            raise ValueError(f"GradScaler: the state lacks {missing}, so nothing was loaded.")
        self._configure(*(state_dict[key] for key in _KEYS))


_KEYS = "scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker"


@self_guarding
def _unscaled(grads: Sequence[RealArray], scale: RealArray) -> RealArray:
    """Divide in place, and give whether any element is then infinite or NaN."""
    for dtype in dict.fromkeys(grad.dtype for grad in grads):
        runs = [(grad, scale) for grad in grads if grad.dtype == dtype]
        _unscale.update_each(runs, runs[0], (0,))
    with switched(later=(later := Later())):  # Small gradients of one shape then share a launch.
        found = [_overflowed.raw(x, axes=tuple(range(x.ndim)), later=True) for x in grads]
        later.flush()
    return xp.stack(found).any() if found else xp.zeros((), bool, device=scale.device)
