"""Matching a call's arguments with a model's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import kelparray as ka

from .._array import RealArray
from .._core import DType, ResidencyError, is_float
from .._ops import is_number_list
from ..banks import Bank
from ._dtypes import HOLDERS
from ._errors import shown
from ._graph import SMALL, Port
from ._table import Value


def in_order(
    ports: Sequence[Port], args: Sequence[object], named: Mapping[str, object]
) -> list[Any]:
    """One argument for each input, from those given by position, by name or as a dictionary."""
    if len(args) == 1 and isinstance(first := args[0], Mapping):
        args, named = (), {**first, **named}
    names = [port.name for port in ports]
    given = dict(zip(names, args, strict=False))
    faults = [f"got {len(args)} inputs by position"] * (len(args) > len(names))
    faults += [f"got {name!r} twice" for name in named if name in given]
    faults += [f"has no input {name!r}" for name in named if name not in names]
    given |= named
    lacking = [x.name for x in ports if given.get(x.name) is None and not x.optional]
    faults += [f"also needs {', '.join(map(shown, lacking))}"] * bool(lacking)
    if faults:
        listing = "".join(f"\n  {port}" for port in ports) or " none."
        raise TypeError(f"The model {', and '.join(faults)}. Its inputs are:{listing}")
    return [given.get(name) for name in names]


def checked(port: Port, given: Any, bank: Bank, floats: DType | None, steers: bool) -> Value:
    """An argument as the model takes it. One that only `steers` may stay on the host."""
    if given is None:
        return None
    if not port.sequence:
        return _tensor(port, given, bank, floats, steers)
    if not isinstance(given, (list, tuple)):
        raise TypeError(f"The input {port} takes a list of arrays, not a {type(given).__name__}.")
    # Exporters declare the shape of a sequence's first item, if any.
    return [ka.asarray(_tensor(port._replace(shape=None), x, bank, floats, False)) for x in given]


def _tensor(
    port: Port, x: Any, bank: Bank, floats: DType | None, steers: bool
) -> RealArray | np.ndarray:
    dtype = HOLDERS.get(port.code)
    anywhere = isinstance(x, (int, float, complex, np.generic)) or is_number_list(x)
    exact = steers and (anywhere or getattr(x, "dtype", None) == dtype)  # Rounding changes shapes.
    if floats is not None and dtype is not None and is_float(dtype) and not exact:
        dtype = floats
    if anywhere:
        kind, x = np.asarray(x), np.asarray(x, dtype)
        if is_float(kind.dtype) and not is_float(x.dtype) and x.size:
            x = kind
    elif not isinstance(x, (RealArray, np.ndarray)):
        raise TypeError(f"The input {port} takes an array, not a {type(x).__name__}.")
    if dtype is not None and x.dtype != dtype:
        raise TypeError(
            f"The input {port} was given {x.dtype}. Convert it with .astype(ka.{dtype})."
        )
    if port.shape is not None and (
        len(port.shape) != x.ndim
        or any(isinstance(n, int) and n != m for n, m in zip(port.shape, x.shape, strict=True))
    ):
        raise ValueError(f"The input {port} was given shape {x.shape}.")
    place = x._bank if isinstance(x, RealArray) else None
    if steers and x.size <= SMALL and (place is None or place.is_host):
        return x.numpy() if isinstance(x, RealArray) else np.array(x)
    if place is bank or (place is None and (anywhere or bank.is_host)):
        return x if isinstance(x, RealArray) else ka.asarray(x, device=bank.device)
    raise ResidencyError(
        f"The input {shown(port.name)} is on {place.device if place else 'cpu'} but the model is "
        f"on {bank.device}. Move one with .to_gpu() or .to_cpu(), or make the input with "
        f'ka.asarray(values, device="{bank.device}").'
    )
