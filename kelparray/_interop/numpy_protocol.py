"""What NumPy's two override protocols share: the way out for a call that is not supported."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._array import RealArray, needs_grad


class Unsupported(Exception):
    """kelparray has nothing for this call. The text, if any, names the argument at fault."""


def plain(value: Any) -> Any:
    """A 0-d NumPy array as the scalar that it stands for, since scalars go anywhere."""
    return value[()] if type(value) is np.ndarray and not value.ndim else value


def arrays_in(value: Any) -> Iterator[RealArray]:
    """The RealArrays in nested lists and tuples."""
    if isinstance(value, RealArray):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from arrays_in(item)


def _viewed(value: Any) -> Any:
    if isinstance(value, RealArray):
        return value.data
    if isinstance(value, (list, tuple)) and next(arrays_in(value), None) is not None:
        items = [_viewed(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def leave_to_numpy(
    name: str, problem: Unsupported, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """NumPy's own result if it can simply view every array; TypeError otherwise."""
    arrays = list(arrays_in([args, list(kwargs.values())]))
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
    result = function(*_viewed(args), **{key: _viewed(value) for key, value in kwargs.items()})
    out = kwargs.get("out")
    if out is None or next(arrays_in(out), None) is None:
        return result
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out
