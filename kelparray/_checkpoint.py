"""Checkpoints: all that a training run needs to go on, in one safetensors file.

docs/training.md defines the format. A change that an older reader would misread needs a new
version, and every older version must still load.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._array import RealArray
from ._core import PathLike, kind_of
from ._io import files
from .banks import find_bank
from .random import default_stream

VERSION = 1
_VERSION_KEY = "kelparray.checkpoint"
_STATE_KEY = "kelparray.state"
_PROBLEMS_LISTED = 40


class Stateful(Protocol):
    """A model, an optimizer or a schedule: what a checkpoint saves and loads."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> object: ...


class Saved(NamedTuple):
    """A whole checkpoint on the host, and the checksum of what was read."""

    path: str
    content: dict[str, Any]
    checksum: str


def save_checkpoint(
    path: PathLike,
    model: Stateful,
    optimizer: Stateful | None = None,
    scheduler: Stateful | None = None,
    extra: object = None,
) -> None:
    """Write a model, its optimizer and schedule, and the state that `manual_seed` seeds.

    `extra` is data of your own: arrays, numbers, strings and None, in dicts, lists and tuples.
    The file is replaced at once or not at all, so a crash or a full disk leaves the old one whole.

    >>> model = nn.Linear(2, 1)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.1)
    >>> ka.save_checkpoint("run.safetensors", model, optimizer, extra={"epoch": 3})
    >>> ka.load_checkpoint("run.safetensors", model, optimizer)
    {'epoch': 3}
    """
    parts = named_parts("save_checkpoint", path, model, optimizer, scheduler)
    content: dict[str, object] = {name: part.state_dict() for name, part in parts.items()}
    seed, counter = default_stream().state
    content["random"], content["extra"] = {"seed": seed, "counter": counter}, extra
    arrays: dict[str, Any] = {}
    tree = {name: _encode(value, name, arrays) for name, value in content.items()}
    metadata = {_VERSION_KEY: str(VERSION), _STATE_KEY: json.dumps(tree, separators=(",", ":"))}
    files.save_safetensors(path, arrays, {**metadata, files.CHECKSUM_KEY: ""})


def load_checkpoint(
    path: PathLike,
    model: Stateful,
    optimizer: Stateful | None = None,
    scheduler: Stateful | None = None,
    *,
    random_state: bool = True,
) -> Any:
    """Restore what `save_checkpoint` wrote, in place and on any device, and return its `extra`.

    Damage, or whatever does not fit, is a ValueError, and then nothing has changed. The arrays of
    `extra` are on the host. `random_state=False` leaves the random stream alone.
    """
    parts = named_parts("load_checkpoint", path, model, optimizer, scheduler)
    return restore(read(path), parts, random_state)


def restore(saved: Saved, parts: Mapping[str, Stateful], random_state: bool) -> Any:
    """Load a checkpoint into all of `named_parts`, or into none, and return its `extra`."""
    content, problems = saved.content, []
    for name, part in parts.items():
        if name not in content:
            problems.append(f"{name}: none was saved")
            continue
        try:
            problems += [f"{name}: {problem}" for problem in _mismatches(part, content[name])]
        except (AttributeError, KeyError, TypeError) as error:
            problems.append(f"{name}: the saved state is not laid out as expected ({error!r})")
    if problems:
        if (more := len(problems) - _PROBLEMS_LISTED) > 0:
            problems[_PROBLEMS_LISTED:] = [f"and {more} more"]
        raise ValueError(
            f"{saved.path}: the checkpoint does not fit, so nothing was loaded:\n  "
            + "\n  ".join(problems)
        )
    # The optimizer goes first: it alone may need new memory, which it takes before it writes.
    for name in ("optimizer", "scheduler", "model"):
        if name in parts:
            parts[name].load_state_dict(content[name])
    if random_state:
        default_stream().state = content["random"]["seed"], content["random"]["counter"]
    return content["extra"]


def named_parts(
    caller: str,
    path: PathLike,
    model: Stateful,
    optimizer: Stateful | None,
    scheduler: Stateful | None,
) -> dict[str, Stateful]:
    """The objects that a call saves or loads, under their names in the file."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"{caller}: the first argument is a path, not {type(path).__name__}.")
    if optimizer is None:  # It holds the rates that the schedule has set.
        optimizer = getattr(scheduler, "optimizer", None)
    given = {"optimizer": optimizer, "scheduler": scheduler}
    parts = {"model": model} | {name: part for name, part in given.items() if part is not None}
    for name, part in parts.items():
        if not hasattr(part, "load_state_dict"):
            raise TypeError(
                f"{caller}: pass the {name} itself, not a {type(part).__name__}. "
                "For a dict of arrays, use ka.save and ka.load."
            )
    return parts


def _mismatches(part: Stateful, saved: Mapping[str, Any]) -> list[str]:
    if hasattr(part, "_mismatches"):
        return part._mismatches(saved)
    own = part.state_dict()
    problems = [f"missing key {key!r}" for key in own if key not in saved]
    problems += [f"unexpected key {key!r}" for key in saved if key not in own]
    for key, target in own.items():
        if key in saved and isinstance(target, RealArray):
            source = saved[key]
            if source.shape != target.shape:
                problems.append(f"{key!r} was saved with shape {source.shape}, not {target.shape}")
            elif not np.can_cast(source.dtype, target.dtype, "same_kind"):
                problems.append(f"{key!r} was saved as {source.dtype}, not {target.dtype}")
    return problems


def _encode(value: object, name: str, arrays: dict[str, Any]) -> object:
    """`value` as JSON. Its arrays go into `arrays`, named after their place."""
    if isinstance(value, (RealArray, np.ndarray)):
        while name in arrays:  # {"a.b": x} and {"a": {"b": y}} have one place.
            name += "_"
        arrays[name] = value
        return {"array" if isinstance(value, RealArray) else "numpy": name}
    if isinstance(value, np.generic) and kind_of(value.dtype) in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (list, tuple)):
        items = [_encode(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {
            "dict": [
                [_encode(key, name, arrays), _encode(item, f"{name}.{key}", arrays)]
                for key, item in value.items()
            ]
        }
    raise TypeError(
        f"save_checkpoint: {name} is a {type(value).__name__}, and nothing is pickled. "
        "Convert it to arrays, numbers, strings, lists, tuples and dicts."
    )


def _decode(node: object, arrays: Mapping[str, RealArray]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, value),) = node.items()
    if kind == "dict":
        return {_decode(key, arrays): _decode(item, arrays) for key, item in value}
    if kind == "tuple":
        return tuple(_decode(value, arrays))
    if kind == "float":
        return float(value)
    if kind in ("array", "numpy"):
        return arrays[value] if kind == "array" else arrays[value].data
    raise ValueError(f"unknown kind {kind!r}")


def _check_version(metadata: Mapping[str, str]) -> None:
    version = metadata.get(_VERSION_KEY)
    if version is None:
        raise ValueError(
            "this file holds arrays, but is not a checkpoint. "
            "If they are weights, use model.load_state_dict(ka.load(path))."
        )
    if version not in map(str, range(1, VERSION + 1)):
        raise ValueError(
            f"this checkpoint has format version {version}, and this kelparray reads "
            f"up to version {VERSION}. Upgrade kelparray to load it."
        )


def read(path: PathLike) -> Saved:
    """Read and verify a checkpoint. A run that saves meanwhile does not disturb it."""
    path = os.fsdecode(path)
    with files.open_safetensors(path) as file:
        metadata = file.metadata
        _check_version(metadata)
        checksum = file.checksum()
        if (stored := metadata.get(files.CHECKSUM_KEY, checksum)) != checksum:
            raise ValueError(
                f"the checkpoint is corrupt: its checksum is {checksum}, but {stored} was saved. "
                "Copy or download it again, or use an earlier one."
            )
        arrays = file.read(find_bank("cpu"))
    try:
        tree = json.loads(metadata[_STATE_KEY])
        content = {name: _decode(node, arrays) for name, node in tree.items()}
        numbers = [content["random"][key] for key in ("seed", "counter")]
        if "extra" not in content or not all(type(n) is int and 0 <= n < 2**64 for n in numbers):
            raise ValueError("a part is missing or out of range")
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{path}: the checkpoint's description is corrupt ({error!r}).") from error
    return Saved(path, content, checksum)
