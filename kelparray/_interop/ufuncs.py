"""`__array_ufunc__`: NumPy's ufuncs and their methods, as calls to ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _ops as xp
from .._array import RealArray
from .._core import tree
from .._ops import NUMPY_NAMES, TooManySteps, plain
from .numpy_protocol import Unsupported, leave_to_numpy

_RENAMED = {theirs: ours for ours, theirs in NUMPY_NAMES.items()}


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], kwargs: dict[str, Any]
) -> Any:
    """The body of `RealArray.__array_ufunc__`."""
    if any(map(_has_own_override, (*inputs, *kwargs.get("out", ())))):
        return NotImplemented
    name = ufunc.__name__
    ours = getattr(xp, _RENAMED.get(name, name), None)
    # Another library's ufunc may have the name of one of NumPy's and another meaning.
    if getattr(np, name, None) is ufunc and isinstance(ours, xp.ufunc):
        # The first argument of `at` is written to.
        args = [x if (i, method) == (0, "at") else plain(x) for i, x in enumerate(inputs)]
        try:
            return getattr(ours, method)(*args, **kwargs)
        except TooManySteps:
            if any(x.is_gpu for x in tree.found(RealArray, (inputs, kwargs))):
                raise
    name = f"The ufunc {name}" + ("" if method == "__call__" else f".{method}")
    return leave_to_numpy(name, Unsupported(), getattr(ufunc, method), inputs, kwargs)


def _has_own_override(value: object) -> bool:
    if isinstance(value, np.ma.MaskedArray):
        return True  # Its mask would be dropped.
    return hasattr(value, "__array_ufunc__") and not isinstance(value, (RealArray, np.ndarray))
