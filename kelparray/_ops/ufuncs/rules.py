"""What is known of each ufunc, and the limit on those that must go one element at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._array import ArrayLike, Fused

# NumPy's names, where the standard has others.
NUMPY_NAMES = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{f"bitwise_{name}": name for name in ("invert", "left_shift", "right_shift")},
    "abs": "absolute",
    "conj": "conjugate",
    "pow": "power",
}
# Their operands may be grouped and ordered in any way, so many can be combined at once.
REORDERABLE = {
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "gcd", "lcm", "hypot"),
    *("logaddexp", "logaddexp2", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("logical_and", "logical_or", "logical_xor"),
}
MOST_STEPS = 4096

Screen = Callable[[ArrayLike, ArrayLike], tuple[ArrayLike, ArrayLike]]


class Rule(NamedTuple):
    """One ufunc. `function` takes arrays or Symbols, and `out`.

    `model` is NumPy's ufunc, which is asked about dtypes and never given data. `general` is the
    kernel for calls with options, and `screen` looks at Python numbers before they reach it.
    """

    name: str
    function: Callable[..., Any]
    model: np.ufunc
    general: Fused
    screen: Screen | None


class TooManySteps(TypeError):
    """A method would need a launch for each of very many elements."""


def check_steps(name: str, steps: int) -> None:
    """Refuse more than `MOST_STEPS` launches that each wait for the one before."""
    if steps > MOST_STEPS:
        raise TooManySteps(
            f"{name} is not supported for {steps} steps: each needs the one before, so each is a "
            f"launch, and the limit is {MOST_STEPS}. Call NumPy's on x.numpy() instead."
        )
