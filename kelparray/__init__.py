"""A GPU ndarray with NumPy's answers and explicit host/device residency."""

import importlib as _importlib
import typing as _typing

from ._array import RealArray as RealArray
from ._array._modes import enable_grad as enable_grad
from ._array._modes import no_grad as no_grad
from ._array.constants import *
from ._array.creation import *
from ._array.cumulative import *
from ._array.data_types import *
from ._array.elementwise import *
from ._array.exchange import *
from ._array.files import *
from ._array.indexing import *
from ._array.inspection import *
from ._array.joining import *
from ._array.linear_algebra import *
from ._array.manipulation import *
from ._array.nan_functions import *
from ._array.numpy_elementwise import *
from ._array.products import *
from ._array.repeating import *
from ._array.searching import *
from ._array.sets import *
from ._array.sorting import *
from ._array.statistical import *
from ._array.user_kernels import *
from ._array.utility import *
from ._capture import capture as capture
from ._checkpoint import load_checkpoint as load_checkpoint
from ._checkpoint import save_checkpoint as save_checkpoint
from ._core.errors import CaptureError as CaptureError
from ._core.errors import DeviceError as DeviceError
from ._core.errors import OutOfMemoryError as OutOfMemoryError
from ._core.errors import ResidencyError as ResidencyError
from ._runtime.control import default_device as default_device
from ._runtime.control import devices as devices
from ._runtime.control import empty_cache as empty_cache
from ._runtime.control import memory_stats as memory_stats
from ._runtime.control import no_transfers as no_transfers
from ._runtime.control import set_memory_limit as set_memory_limit
from ._runtime.control import synchronize as synchronize
from ._runtime.control import track as track
from ._runtime.profile import profile as profile
from .banks._bank import Device as Device
from .random._stream import manual_seed as manual_seed

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

_LOADED_ON_USE = (
    "autograd",
    "data",
    "fft",
    "linalg",
    "nn",
    "optim",
    "parallel",
    "random",
    "special",
)


def __getattr__(name: str) -> _typing.Any:
    if name in _LOADED_ON_USE:
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LOADED_ON_USE})


__all__ = [
    name for name in globals() if not name.startswith("_") and name not in ("banks", "random")
]
