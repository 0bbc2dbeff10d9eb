"""Copying a state dict into a module: everything is checked before anything is written."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._array import ArrayLike, RealArray
from .._core import kind_of
from .._ops import operand
from .._runtime import check_sound, check_writable, transfer
from ._parameter import adopt

_KEYS_LISTED = 20


class IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _listed(keys: list[str]) -> str:
    more = len(keys) - _KEYS_LISTED
    return ", ".join(map(repr, keys[:_KEYS_LISTED])) + (f" and {more} more" if more > 0 else "")


def _source(key: str, value: ArrayLike, target: RealArray, assign: bool) -> RealArray | str:
    """`value` as an array, or what is wrong with it."""
    try:
        source = operand(value).detach()
    except (TypeError, ValueError, RuntimeError):
        return f"{key!r} is a {type(value).__name__}, not an array of numbers"
    if source.shape != target.shape:
        return f"{key!r} has shape {source.shape}, but the module's is {target.shape}"
    alike = kind_of(source.dtype) == kind_of(target.dtype)
    if not (alike if assign else np.can_cast(source.dtype, target.dtype, "same_kind")):
        return f"{key!r} is {source.dtype}, but the module's is {target.dtype}"
    return source


def load(
    name: str, own: dict[str, RealArray], given: Mapping[str, ArrayLike], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Copy `given` into the arrays of `own`, or with `assign` give them its memory."""
    if not isinstance(given, Mapping):
        raise TypeError(
            f"load_state_dict takes a dict of arrays by name, not a {type(given).__name__}."
        )
    # Older PyTorch files have no batch counter, and PyTorch loads them all the same.
    missing = [k for k in own if k not in given and k.split(".")[-1] != "num_batches_tracked"]
    unexpected = [key for key in given if key not in own]
    found = {
        key: _source(key, given[key], target, assign) for key, target in own.items() if key in given
    }
    problems = [problem for problem in found.values() if isinstance(problem, str)]
    if strict and unexpected:
        problems.insert(0, f"unexpected keys: {_listed(unexpected)}")
    if strict and missing:
        problems.insert(0, f"missing keys: {_listed(missing)}")
    if problems and any(key.endswith("_codes") for key in (*missing, *unexpected)):
        problems.append("Quantised weights load only into a model that nn.quantize has made alike.")
    if problems:
        raise ValueError(
            f"load_state_dict: the values do not fit this {name}, so nothing was loaded:\n  "
            + "\n  ".join(problems)
        )
    sources = {key: source for key, source in found.items() if isinstance(source, RealArray)}
    if assign:
        for source in sources.values():
            check_sound(source._storage.buffer, "load_state_dict")
        for key, source in sources.items():
            adopt(own[key], source)
        return IncompatibleKeys(missing, unexpected)
    written = {target._storage for target in own.values()}
    for key, source in sources.items():
        check_writable([own[key]], "load_state_dict")
        check_sound(source._storage.buffer, "load_state_dict")
        if source._storage in written:  # The module's own arrays, perhaps under other keys.
            sources[key] = source.copy("K")
    for key, source in sources.items():
        target = own[key]
        if source.dtype != target.dtype and not source._bank.has_float64:
            source = source.to_device(target.device)
        transfer.transfer(source.astype(target.dtype, copy=False), target)
    return IncompatibleKeys(missing, unexpected)
