"""What NumPy's two override protocols share: the way out for a call that is not supported."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._array import RealArray, needs_grad
from .._core import tree


class Unsupported(Exception):
    """kelparray has nothing for this call. The text, if any, names the argument at fault."""


def _viewed(value: object) -> object:
    if not tree.found(RealArray, value):
        return value
    return tree.mapped(
        lambda leaf: leaf._host_view() if isinstance(leaf, RealArray) else leaf, value
    )


def leave_to_numpy(
    name: str,
    problem: Unsupported,
    function: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    """NumPy's own result if it can simply view every array; TypeError otherwise."""
    arrays = tree.found(RealArray, (args, kwargs))
    call = f"{name} {problem}".strip()
    for x in arrays:
        if x.is_gpu:
            raise TypeError(
                f"{call} is not supported for arrays on {x.device}, and nothing is downloaded "
                "unasked. Call it on x.numpy() instead."
            )
    if not arrays:
        raise TypeError(f"{call} is not supported for kelparray arrays in this form.")
    if needs_grad(*arrays):
        raise TypeError(f"{call} has no gradient in kelparray. Call it on x.detach() instead.")
    result = function(*map(_viewed, args), **{key: _viewed(value) for key, value in kwargs.items()})
    out = kwargs.get("out")
    if not tree.found(RealArray, out):
        return result
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out
