"""Arrays and numbers as text. The print options are NumPy's own, which `repr` follows."""

from __future__ import annotations

import sys
from typing import Any, Literal

import numpy as np
from numpy import base_repr, binary_repr, get_printoptions, printoptions, set_printoptions

from ..._array import ArrayLike, RealArray
from ..._core import RealNumber
from ...banks import all_banks
from .converting import asnumpy

__all__ = [
    "array2string", "array_repr", "array_str", "base_repr", "binary_repr",
    "format_float_positional", "format_float_scientific", "get_printoptions", "printoptions",
    "set_printoptions", "show_config",
]  # fmt: skip


def array2string(a: ArrayLike, *args: Any, **options: Any) -> str:
    """`numpy.array2string` of the values, which are all read. It takes the same options."""
    return np.array2string(asnumpy(a), *args, **options)


def array_repr(
    arr: ArrayLike,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """The `repr` that a NumPy array of these values has. They are all read."""
    return np.array_repr(asnumpy(arr), max_line_width, precision, suppress_small)


def array_str(
    a: ArrayLike,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """The `str` that a NumPy array of these values has. They are all read."""
    return np.array_str(asnumpy(a), max_line_width, precision, suppress_small)


def _number(x: RealNumber | RealArray) -> Any:
    return x.numpy()[()] if isinstance(x, RealArray) else x


def format_float_positional(x: RealNumber | RealArray, *args: Any, **options: Any) -> str:
    """A number or 0-d array without an exponent. It takes NumPy's options."""
    return np.format_float_positional(_number(x), *args, **options)


def format_float_scientific(x: RealNumber | RealArray, *args: Any, **options: Any) -> str:
    """A number or 0-d array with an exponent. It takes NumPy's options."""
    return np.format_float_scientific(_number(x), *args, **options)


def show_config(mode: Literal["stdout", "dicts"] = "stdout") -> dict[str, dict[str, str]] | None:
    """Print the versions in use and the devices, or with "dicts" return them."""
    if mode not in ("stdout", "dicts"):
        raise ValueError(f'show_config: the mode is "stdout" or "dicts", not {mode!r}.')
    devices = {bank.name: bank.description for bank in all_banks()}
    loaded = [name for name in ("kelparray", "numpy", "pyopencl") if name in sys.modules]
    versions = {"Python": sys.version.split()[0]}
    versions.update((name, sys.modules[name].__version__) for name in loaded)
    config = {"Versions": versions, "Devices": devices}
    if mode == "dicts":
        return config
    for heading, entries in config.items():
        print(heading, *(f"  {name}: {value}" for name, value in entries.items()), sep="\n")
    return None
