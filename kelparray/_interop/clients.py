"""Telling dask and einops about RealArray, once the program imports them."""

import math
import sys
import uuid
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .. import _ops as xp
from .._array import RealArray
from .._core import AxisLike, DTypeLike, as_axes, warn

_PROCESS = uuid.uuid4().hex
_kept: list[type] = []  # einops finds backends as subclasses, which are held weakly.


def _count(
    x: RealArray, axis: AxisLike = None, keepdims: bool = False, dtype: DTypeLike = None
) -> RealArray:
    """How many elements a reduction covers. dask's own would be a NumPy array."""
    axes = as_axes(axis, x.ndim)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    return xp.full(shape, float(math.prod(x.shape[i] for i in axes)), dtype, device=x.device)


def dask_token(x: RealArray) -> object:
    """What tells dask whether two arrays are the same. Pickling, its default, would download."""
    buffer = x._storage.buffer
    if not x.is_gpu:
        return "kelparray", sys.modules["dask.base"].normalize_token(x.data)
    # Writes through `gpu_data` are not counted.
    version = uuid.uuid4().hex if buffer.exported else buffer.version
    return _PROCESS, buffer.serial, version, x._offset, repr(x._layout)


def _join_dask(module: ModuleType) -> None:
    module.register_chunk_type(RealArray)
    module.dispatch.numel_lookup.register(RealArray, _count)


def _join_einops(module: ModuleType) -> None:
    class Backend(module._backends.AbstractBackend):  # type: ignore[name-defined]
        framework_name = "kelparray"
        from_numpy = staticmethod(xp.asarray)
        to_numpy = staticmethod(RealArray.numpy)
        arange = staticmethod(xp.arange)
        stack_on_zeroth_dimension = staticmethod(xp.stack)
        add_axis = staticmethod(xp.expand_dims)
        tile = staticmethod(xp.tile)
        concat = staticmethod(xp.concat)
        einsum = staticmethod(xp.einsum)

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, RealArray)

        def is_float_type(self, x: RealArray) -> bool:
            return xp.isdtype(x.dtype, "real floating")

    _kept.append(Backend)


_CLIENTS: dict[str, Callable[[ModuleType], None]] = {
    "dask.array": _join_dask,
    "einops": _join_einops,
}


def _join(name: str, module: ModuleType) -> None:
    try:
        _CLIENTS[name](module)
    except AttributeError as error:  # Its import must not fail on our account.
        warn(f"This version of {name} could not be told about kelparray's arrays: {error}")


class _ThenJoin:
    """A loader that lets a client's own loader do the work."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _join(self._spec.name, module)


class _Watcher:
    """An import finder that finds nothing itself."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _CLIENTS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _ThenJoin(spec)  # type: ignore[assignment]
                return spec
        return None


def join_clients() -> None:
    """Join those that are imported already, and the others when they are."""
    for name in _CLIENTS.keys() & sys.modules.keys():
        _join(name, sys.modules[name])
    sys.meta_path.insert(0, _Watcher())
