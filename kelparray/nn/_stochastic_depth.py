"""A residual block whose branch is dropped at random."""

from __future__ import annotations

from .._array import RealArray, fused
from .._core import Symbol, functions as fn
from ._dropout import drawn, dropped
from ._module import Module
from ._shared import float_input, probability, wide


@fused
def _stochastic_depth(kept: Symbol, branch: Symbol, *numbers: Symbol, each: bool) -> Symbol:
    draw = fn.position(0) if each else fn.symbol(0)
    return (kept + dropped(wide(branch), *numbers, at=draw)).astype((kept + branch).dtype)


class StochasticDepth(Module):
    """`shortcut(x) + branch(x)`, where training drops the branch with probability `p`.

    A branch that is kept is scaled by `1 / (1 - p)`. With `mode="batch"` there is one draw for a
    call, and with "row" one for each sample. The draw is made on the device, so a dropped branch
    still runs, and its parameters get gradients of zero.

    >>> block = nn.StochasticDepth(nn.Linear(2, 2), p=1.0)
    >>> block(ka.ones((1, 2), ka.float32)).tolist()
    [[1.0, 1.0]]
    """

    _shown = ("p", "mode")

    def __init__(
        self, branch: Module, shortcut: Module | None = None, p: float = 0.5, mode: str = "batch"
    ) -> None:
        if not isinstance(branch, Module) or not isinstance(shortcut, Module | None):
            raise TypeError(
                "StochasticDepth: it takes the branch and the shortcut as modules, not "
                f"{type(branch).__name__} and {type(shortcut).__name__}. "
                "Write StochasticDepth(branch, p=0.1), which also adds the input."
            )
        if mode not in ("batch", "row"):
            raise ValueError(f'StochasticDepth: mode is "batch" or "row", not {mode!r}.')
        self.branch, self.shortcut = branch, shortcut
        self.p, self.mode = probability("StochasticDepth", "p", p), mode

    def forward(self, input: RealArray) -> RealArray:
        name = "StochasticDepth"
        kept = float_input(name, input if self.shortcut is None else self.shortcut(input))
        branch = float_input(name, self.branch(input))
        if kept.shape != branch.shape:
            raise ValueError(
                f"{name}: the branch gives shape {branch.shape}, which cannot be added to "
                f"{kept.shape}. Pass a shortcut that gives the branch's shape."
            )
        if not (self.training and self.p):
            return kept + branch
        numbers = drawn(probability(name, "p", self.p))
        return _stochastic_depth(kept, branch, *numbers, each=self.mode == "row" and kept.ndim > 0)
