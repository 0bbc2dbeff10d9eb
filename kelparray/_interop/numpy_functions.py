"""`__array_function__`: NumPy's functions, as calls to ours of the same name.

Arguments are matched through the two signatures, so a function that is added to the namespace
is found without an entry here. Those whose meaning differs are in their module's `_NUMPY_FORMS`.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _ops as xp
from .._array import RealArray
from .._ops import deliver
from .numpy_protocol import Unsupported, leave_to_numpy

_MODULES = {
    "numpy": "kelparray",
    "numpy.linalg": "kelparray.linalg",
    "numpy.fft": "kelparray.fft",
    "numpy.lib.stride_tricks": "kelparray.lib.stride_tricks",
}
# Our names for NumPy's parameters, where we lack NumPy's.
_SYNONYMS = {"newshape": "shape"}
_NOT_THE_SAME = {"save", "load"}
# Their keywords are the caller's own names, such as `out` for an array to save.
_FREE_KEYWORDS = {np.savez, np.savez_compressed, np.apply_along_axis}
_KIND = inspect.Parameter


def array_function(
    self: RealArray,
    function: Callable[..., object],
    types: Collection[type],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> Any:
    """The body of `RealArray.__array_function__`."""
    if not all(issubclass(kind, (RealArray, np.ndarray)) for kind in types):
        return NotImplemented
    try:
        if any(issubclass(kind, np.ma.MaskedArray) for kind in types):
            raise Unsupported("with a masked array")
        ours = _counterpart(function)
        if ours is None:
            raise Unsupported
        return _call(function, ours, args, kwargs, self)
    except Unsupported as problem:
        name = f"{function.__module__}.{function.__name__}"
        return leave_to_numpy(name, problem, function, args, kwargs)


@functools.cache
def _counterpart(function: Callable[..., object]) -> Callable[..., Any] | None:
    home = function.__module__
    if home not in _MODULES or function.__name__ in _NOT_THE_SAME:
        return None
    module = importlib.import_module(_MODULES[home])
    own_forms = getattr(module, "_NUMPY_FORMS", {})
    found = own_forms.get(function) or getattr(module, function.__name__, None)
    return found if inspect.isfunction(found) or isinstance(found, xp.ufunc) else None


@functools.cache
def _signature(function: Callable[..., object]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # Older NumPy gives none for functions written in C.
        return None


def _call(
    function: Callable[..., object],
    ours: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    like: RealArray,
) -> object:
    if function in _FREE_KEYWORDS:
        return ours(*args, **kwargs)
    positional, keywords = _as_given(function, args, kwargs)
    own = _signature(ours)
    assert own is not None
    names = list(own.parameters)
    theirs = _signature(function)
    if "device" in names and (theirs is None or "like" in theirs.parameters):
        keywords.setdefault("device", like.device)
    out = None if "out" in names else keywords.pop("out", None)
    keywords.pop("subok", None)  # NumPy's subclasses mean nothing here.
    keywords = {k if k in names else _SYNONYMS.get(k, k): v for k, v in keywords.items()}
    for parameter in list(own.parameters.values())[len(positional) :]:
        if parameter.kind is not _KIND.POSITIONAL_ONLY or parameter.name not in keywords:
            break
        positional.append(keywords.pop(parameter.name))
    if keywords or len(positional) > 1:
        try:
            own.bind(*positional, **keywords)
        except TypeError:
            unknown = [f"{name}=" for name in keywords if name not in names]
            raise Unsupported(f"with {', '.join(unknown) or 'these arguments'}") from None
    result = ours(*positional, **keywords)
    return result if out is None else deliver(result, out, function.__name__)


def _as_given(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[list[Any], dict[str, Any]]:
    """The required arguments in order, and by name the others that are not at their defaults."""
    signature = _signature(function)
    if signature is None:
        return list(args), dict(kwargs)
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    if function is np.arange:  # Its first argument changes meaning with their number.
        return list(args), dict(kwargs)
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind is _KIND.VAR_POSITIONAL:
            positional += value
        elif parameter.kind is _KIND.VAR_KEYWORD:
            keywords.update(value)
        elif parameter.default is _KIND.empty or parameter.kind is _KIND.POSITIONAL_ONLY:
            positional.append(value)
        elif not _is_default(value, parameter.default):
            keywords[name] = value
    return positional, keywords


def _is_default(value: object, default: object) -> bool:
    return value is default or (isinstance(value, str) and value == default)
