"""The one way that work on device arrays is done by NumPy: download, compute, upload."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._array import ArrayLike, RealArray, needs_grad
from .._core import CaptureError, Number, ResidencyError, as_dtype, state, user_line
from .._ops import asarray, dtype_on, operand
from .._runtime import mixed_places


def through_host(
    name: str, function: Callable[..., Any], *values: ArrayLike, **options: object
) -> Any:
    """`function` of these arrays, with the result, or tuple of results, back where they are."""
    arrays = [operand(value) for value in values]
    bank = arrays[0]._bank
    everything = [*arrays, *(x for x in options.values() if isinstance(x, RealArray))]
    if any(x._bank is not bank for x in everything):
        raise mixed_places(name, [str(x.device) for x in everything])
    if needs_grad(*everything):
        raise NotImplementedError(
            f"{name} has no gradient, because NumPy computes it. Use detach() or no_grad()."
        )
    if not bank.is_host and not state.transfers_allowed:
        raise ResidencyError(
            f"{name} runs on the host, so it would download from {bank.name} inside "
            "no_transfers(). Move it out of that block."
        )

    def on_host(x: object) -> Any:
        if not isinstance(x, RealArray):
            return x
        return x._host_view() if bank.is_host else x.numpy()

    if state.listener.recording:  # First, since `capture` reports the first obstacle that it meets.
        state.listener.refuse(
            f"cannot be replayed: {name} is computed on the host. Do it outside the function"
        )
    try:
        inputs = [on_host(x) for x in arrays]
    except CaptureError:
        raise CaptureError(
            f"{name} is computed on the host, which replays cannot do, but {user_line()} uses it "
            f"in the captured function {state.listener.name}. Do it before or after that function."
        ) from None
    try:
        with np.errstate(all="ignore"):
            result = function(*inputs, **{key: on_host(x) for key, x in options.items()})
    except (ValueError, TypeError, IndexError) as error:
        # Each keeps NumPy's type, which callers catch.
        described = " and ".join(f"{x.dtype} of shape {x.shape}" for x in arrays)
        if isinstance(error, np.exceptions.AxisError):
            raise np.exceptions.AxisError(f"{name} of {described}: {error}") from None
        error.args = (f"{name} of {described}: {error}",)
        raise

    def returned(part: np.ndarray | Number) -> RealArray:
        part = np.asarray(part)
        dtype = dtype_on(bank, None, as_dtype(part.dtype))
        shared = any(np.may_share_memory(part, x) for x in inputs)
        return asarray(part, dtype, device=bank.device, copy=shared or None)

    return tuple(map(returned, result)) if isinstance(result, tuple) else returned(result)
