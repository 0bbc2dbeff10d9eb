"""Reading the weights that Chainer's `save_npz` wrote into a module of the same structure."""

import copy
import functools
import itertools
import os
import re
from typing import Self

import numpy as np

from ..._core import Malformed, PathLike, Shape, npy, reading
from .._batch_norm import _BatchNorm
from .._containers import Sequential
from .._loading import _listed
from .._module import Module, _joined
from .._recurrent import _WEIGHTS, _Gated

_NAMES = {
    "weight": ("W", "gamma"),
    "bias": ("b", "beta"),
    "running_mean": ("avg_mean",),
    "running_var": ("avg_var",),
    "num_batches_tracked": ("N",),
}
_SNAPSHOT_MODEL = re.compile(r"updater/model:[^/]*/")
_GATE_ORDER = [1, 2, 0, 3]  # Chainer's a, i, f, o as i, f, g, o.
_MOST_FAULTS = 20


class _Stored:
    """The arrays of an archive below a prefix, and what has been wrong with those asked for."""

    def __init__(self, archive: npy.Npz, prefix: str | None, model: Module) -> None:
        # Chainer saves a parameter that it never initialised as a pickled None.
        headers, self.unread = archive.survey()
        self.prefix = _prefix(list(headers), model) if prefix is None else prefix
        self.names = {name for name in headers if name.startswith(self.prefix)}
        if not self.names:
            held = _listed(list(headers)) or "nothing"
            raise Malformed(f"no array's name starts with {self.prefix!r}. It holds {held}.")
        self._archive, self._headers, self.is_trial = archive, headers, False
        self.unused, self.missing, self.faults = set(self.names), list[str](), list[str]()

    def trial(self, prefix: str) -> Self:
        """A part of it that keeps its own account of faults, and reads no values."""
        part = copy.copy(self)
        part.prefix, part.names = prefix, {x for x in self.names if x.startswith(prefix)}
        part.unused, part.missing, part.faults, part.is_trial = set(part.names), [], [], True
        return part

    def take(self, name: str, shape: Shape) -> np.ndarray:
        """An array of this shape. If there is none, note why and give zeros."""
        self.unused.discard(name)
        header = self._headers.get(name)
        if name in self.unread:
            self.faults.append(f"{name!r} is not an array, as when a link has never been called")
        elif header is None:
            self.missing.append(name)
        elif not header.holds_numbers:
            self.faults.append(f"{name!r} holds {header.dtype}, not numbers")
        elif (header.shape or (1,)) != (shape or (1,)):  # A PReLU's one slope has no axes.
            self.faults.append(f"{name!r} has shape {header.shape}, but the module takes {shape}")
        elif not self.is_trial:
            with self._archive.open(name) as (stream, _):
                values = header.over(stream.read()).reshape(shape)
            return values.astype(values.dtype.newbyteorder("="), copy=False)
        return np.zeros(shape, np.float32)

    def problems(self) -> list[str]:
        """All that is wrong, once everything has been asked for."""
        lists = {"the file lacks": self.missing, "the module has no place for": sorted(self.unused)}
        listed = [f"{what} {_listed(names)}" for what, names in lists.items() if names]
        return listed + self.faults[:_MOST_FAULTS]


def _prefix(names: list[str], model: Module) -> str:
    """Where the model is in a trainer's snapshot, and inside an `L.Classifier`."""
    models = sorted({found[0] for found in map(_SNAPSHOT_MODEL.match, names) if found})
    if len(models) > 1:
        raise Malformed(f"it holds several models. Choose one with prefix=: {_listed(models)}.")
    prefix = "".join(models)
    wrapped = all(x.startswith(f"{prefix}predictor/") for x in names if x.startswith(prefix))
    return prefix + "predictor/" * (bool(names) and wrapped and not hasattr(model, "predictor"))


def _plain(
    module: Module, name: str, shape: Shape, link: str, stored: _Stored
) -> np.ndarray | None:
    choices = [link + x for x in (*_NAMES.get(name, ()), name)]
    found = next((x for x in reversed(choices) if x in stored.names), None)
    if found is None and name == "num_batches_tracked":
        return None
    is_affine = hasattr(module, "eps") and name in ("weight", "bias")  # Of a normalisation.
    optional = is_affine and isinstance(module, _BatchNorm) and f"{link}avg_mean" in stored.names
    if found is None and optional and choices[1] not in stored.unread:
        return np.full(shape, name == "weight", np.float32)  # use_gamma or use_beta was off.
    return stored.take(found or choices[is_affine], shape)


def _recurrent(module: _Gated, name: str, shape: Shape, link: str, stored: _Stored) -> np.ndarray:
    """One of `weight_ih_l0` and the like."""
    kind, side, *place = name.split("_")
    gates, size = module._cell.gates, module.hidden_size
    layer = int(place[0][1:]) if place else 0
    run = layer * (1 + getattr(module, "bidirectional", False)) + ("reverse" in place)
    if gates == 4 and not run and f"{link}0/w0" not in stored.names:  # L.LSTM
        if (kind, side) == ("bias", "hh"):
            return np.zeros(shape, np.float32)
        part = ("upward/" if side == "ih" else "lateral/") + ("W" if kind == "weight" else "b")
        by_unit = stored.take(link + part, shape).reshape(size, 4, -1)
        return by_unit.swapaxes(0, 1)[_GATE_ORDER].reshape(shape)
    # The NStep links keep each gate apart, in our order, and the input's before the state's.
    first = gates * (side == "hh")
    parts = (f"{link}{run}/{kind[0]}{first + gate}" for gate in range(gates))
    return np.concatenate([stored.take(part, (size, *shape[1:])) for part in parts])


def _numbers(module: Sequential, link: str, stored: _Stored) -> dict[str, str]:
    """The file's number for each layer that has weights.

    Chainer numbers links, and not functions. A ChainList numbers them in order. A Sequential does
    so up to some link, usually its first, and backwards after it. Only shapes show which it was.
    """
    layers = [(name, layer) for name, layer in module._own(Module) if layer.state_dict()]
    found = {x[len(link) :].partition("/")[0] for x in stored.names if x.startswith(link)}
    names = [name for name, _ in layers]
    if not found or len(found) != len(layers) or not all(map(str.isdecimal, [*found, *names])):
        return {}

    @functools.cache
    def fits(position: int, number: str) -> bool:
        trial = stored.trial(f"{link}{number}/")
        _state(layers[position][1], "", trial.prefix, trial)
        return not trial.problems()

    numbers = sorted(found, key=int)
    orders = [numbers[:n] + numbers[n:][::-1] for n in range(1, max(len(numbers), 2))]
    fitting = (order for order in orders if all(itertools.starmap(fits, enumerate(order))))
    first, second = next(fitting, None), next(fitting, None)
    if first and second and not stored.is_trial:
        stored.faults.append(
            f"the links of {link or 'the model'} fit the Sequential in more than one order. A "
            f"chainer.Sequential that starts with a link saved them as {', '.join(orders[0])}, "
            "and a ChainList in rising order. Load each layer on its own, with "
            f"prefix='{link}{numbers[0]}' and so on, or hold a ChainList's in an nn.ModuleList"
        )
    # If none fits, the nearest gives the clearest faults.
    chosen = first or max(orders, key=lambda order: sum(itertools.starmap(fits, enumerate(order))))
    return dict(zip(names, chosen, strict=True))


def _state(module: Module, key: str, link: str, stored: _Stored) -> dict[str, np.ndarray]:
    """The state dict of the module called `key`, from the names that start with `link`."""
    state = {}
    if isinstance(module, _Gated) and f"{link}U_r/W" in stored.names:
        stored.faults.append(
            f"{link or 'it'} is an L.GRU, which resets the state before its product, where "
            "nn.GRU and L.NStepGRU do so after. Write the cell with six nn.Linear layers"
        )
    for name, target in module._saved():
        if isinstance(module, _Gated) and name.startswith(_WEIGHTS):
            state[_joined(key, name)] = _recurrent(module, name, target.shape, link, stored)
        elif (values := _plain(module, name, target.shape, link, stored)) is not None:
            state[_joined(key, name)] = values
    numbers = _numbers(module, link, stored) if isinstance(module, Sequential) else {}
    for name, child in module._own(Module):
        state |= _state(child, _joined(key, name), f"{link}{numbers.get(name, name)}/", stored)
    return state


def load_chainer(model: Module, npz: PathLike, *, prefix: str | None = None) -> None:
    """Copy in the weights of a Chainer model or trainer snapshot that `save_npz` wrote.

    The model's layers have the names of Chainer's links. `prefix` is the start of the names to
    read, such as "updater/model:gen/"; a snapshot's only model and an `L.Classifier`'s predictor
    are found without it. Whatever does not fit is listed in a ValueError, and then nothing has
    changed. The file holds no settings: Chainer's batch norm has `eps=2e-5`, and its max pooling
    rounds up.
    """
    if not isinstance(model, Module):
        raise TypeError(
            f"load_chainer takes a module and then a path, not a {type(model).__name__}."
        )
    path = os.fsdecode(npz)
    if prefix and not prefix.endswith("/"):
        prefix += "/"
    try:
        with reading(path) as file:
            stored = _Stored(npy.Npz(file), prefix, model)
            state = _state(model, "", stored.prefix, stored)
    except Malformed as error:
        raise ValueError(f"Cannot load {path}: {error}") from None
    except npy.STREAM_ERRORS as error:
        raise ValueError(f"Cannot load {path}: it is truncated or corrupt ({error!r}).") from error
    if problems := stored.problems():
        raise ValueError(
            f"load_chainer: {path} does not fit this {type(model).__name__}, so nothing was "
            "loaded:\n  " + "\n  ".join(problems)
        )
    model.load_state_dict(state)
