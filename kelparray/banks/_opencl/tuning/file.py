"""The tuner's winners on disk: one JSON file for each kind of device."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...._core import cache_dir, replacing, warn
from .settings import Tile, Tuning, Winner, default_tuning

# Raise this when a kernel changes so much that old timings say nothing about it.
KERNELS_VERSION = 2
_LARGEST_FILE = 2**20
_POWERS_OF_TWO = [2**n for n in range(11)]
# What a file may set, and to what. These values become kernel source, so nothing else gets in.
_CHOICES: dict[str, Sequence[Any]] = {
    "clblast": [False, True],
    "winograd": [False, True],
    "radix_elements": range(2**62 + 1),
    "map_group": _POWERS_OF_TWO,
    "reduce_group": _POWERS_OF_TWO,
    "groups_per_unit": range(1, 2**16 + 1),
    "reduce_groups_per_unit": range(1, 2**16 + 1),
    "tasks_per_unit": range(1, 257),
    "task_vectors": _POWERS_OF_TWO[4:],
    "streaming_bytes": range(2**20, 2**62),
    "block_depth": range(64, 2049, 16),
}


def path_for(device: Any, family: str) -> Path:
    """Where a device's winners are kept. Equal cards share a file."""
    identity = repr((device.platform.name, device.name, device.max_compute_units, family))
    return cache_dir() / "tuning" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"


def _stamp(device: Any) -> dict[str, Any]:
    return {"device": device.name, "driver": device.driver_version, "kernels": KERNELS_VERSION}


def save_tuning(
    device: Any, family: str, settings: Mapping[str, Any], winners: Sequence[Winner]
) -> Path:
    """Replace the device's file, all at once."""
    path = path_for(device, family)
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = {**_stamp(device), "settings": settings, "winners": [w._asdict() for w in winners]}
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(stored, indent=1), encoding="utf-8")
    return path


def load_tuning(device: Any, family: str) -> Tuning:
    """The device's defaults, amended by its file. A file that cannot be trusted is ignored."""
    tuning, path = default_tuning(device, family), path_for(device, family)
    try:
        with open(path, "rb") as file:
            stored = json.loads(file.read(_LARGEST_FILE))
        stale = [key for key, value in _stamp(device).items() if stored[key] != value]
        if not stale:
            winners = tuple(_winner(**entry) for entry in stored["winners"])
            return tuning._replace(winners=winners, **_settings(stored["settings"]))
        problem = f"is stale, as the {' and '.join(stale)} changed"
    except (FileNotFoundError, NotADirectoryError):
        return tuning
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        problem = f"is corrupt ({type(error).__name__}: {error})"
    warn(
        f"The tuning file {path} {problem}, so {device.name.strip()} uses its defaults. "
        "`python -m kelparray tune` writes a new one, and `tune --reset` removes it."
    )
    return tuning


def _whole_numbers(values: Any, count: int) -> tuple[int, ...]:
    if len(values) != count or not all(type(n) is int and n > 0 for n in values):
        raise ValueError(f"{values} is not {count} positive integers")
    return tuple(values)


def _winner(kind: str, counts: Any, settings: Any) -> Winner:
    return Winner(kind, _whole_numbers(counts, 4), _settings(settings))


def _settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in stored.items():
        if name == "tile":
            value = tile = Tile(*_whole_numbers(value, 5))
            valid = all(n in _POWERS_OF_TWO[2:9] for n in tile) and tile.depth <= 32
            valid = valid and tile.item_rows <= tile.rows and tile.item_cols <= tile.cols
        elif name == "direct_block":
            value = _whole_numbers(value, 2)
            valid = value[0] <= 16 and value[1] in (4, 8)
        elif name == "register_blocks":
            value = tuple(_whole_numbers(block, 2) for block in value)
            valid = bool(value) and all(2 <= rows <= 16 and wide <= 4 for rows, wide in value)
        else:
            valid = isinstance(value, int) and value in _CHOICES[name]
        if not valid:
            raise ValueError(f"{name} cannot be {value}")
        settings[name] = value
    return settings
