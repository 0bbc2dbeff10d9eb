"""A GPU ndarray with NumPy's answers and explicit host/device residency."""

import importlib as _importlib
import typing as _typing

from . import _array, _core, _habits as _habits, _interop, _moved, _ops
from ._array import (
    RealArray as RealArray,
    autocast as autocast,
    enable_grad as enable_grad,
    flatiter as flatiter,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from ._capture import capture as capture, fused as fused
from ._capture.vectorizing import vectorize as vectorize
from ._checkpoint import load_checkpoint as load_checkpoint, save_checkpoint as save_checkpoint
from ._core import (
    CaptureError as CaptureError,
    DeviceError as DeviceError,
    OutOfMemoryError as OutOfMemoryError,
    ResidencyError as ResidencyError,
)
from ._habits.arithmetic import *
from ._habits.draws import *
from ._habits.making import *
from ._habits.picking import *
from ._habits.shapes import *
from ._interop.exchange import *
from ._interop.user_kernels import *
from ._io.files import *
from ._io.text import *
from ._ops.constants import *
from ._ops.creation import *
from ._ops.cumulative import *
from ._ops.data_types import *
from ._ops.elementwise.digits import *
from ._ops.elementwise.numpy import *
from ._ops.elementwise.standard import *
from ._ops.indexing.access import *
from ._ops.inspection import *
from ._ops.joining import *
from ._ops.manipulation import *
from ._ops.membership import *
from ._ops.nan_functions import *
from ._ops.products.general import *
from ._ops.products.matrix import *
from ._ops.quantiles import *
from ._ops.repeating import *
from ._ops.searching import *
from ._ops.sets import *
from ._ops.sorting import *
from ._ops.statistical import *
from ._ops.structure.applying import *
from ._ops.structure.arranging import *
from ._ops.structure.bits import *
from ._ops.structure.choosing import *
from ._ops.structure.converting import *
from ._ops.structure.editing import *
from ._ops.structure.error_state import *
from ._ops.structure.grids import *
from ._ops.structure.positions import *
from ._ops.structure.printing import *
from ._ops.structure.queries import *
from ._ops.structure.scalar_types import *
from ._ops.structure.strided import *
from ._ops.structure.writing import *
from ._ops.ufuncs import *
from ._ops.utility import *
from ._runtime import (
    default_device as default_device,
    devices as devices,
    empty_cache as empty_cache,
    memory_stats as memory_stats,
    no_transfers as no_transfers,
    profile as profile,
    set_memory_limit as set_memory_limit,
    synchronize as synchronize,
    track as track,
)
from .banks import Device as Device
from .random import manual_seed as manual_seed

_array.bind(_ops, _interop)
_moved.install()
_interop.join_clients()

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

_LOADED_ON_USE = (
    "autograd",
    "data",
    "distributions",
    "fft",
    "lib",
    "linalg",
    "nn",
    "onnx",
    "optim",
    "parallel",
    "random",
    "sparse",
    "special",
    "testing",
)
_NUMERICS = (
    "bartlett", "blackman", "convolve", "corrcoef", "correlate", "cov", "cross", "digitize",
    "ediff1d", "gradient", "hamming", "hanning", "histogram", "histogram2d", "histogram_bin_edges",
    "histogramdd", "i0", "interp", "kaiser", "piecewise", "poly", "polyadd", "polyder", "polydiv",
    "polyfit", "polyint", "polymul", "polysub", "polyval", "roots", "trapezoid", "unwrap", "vander",
)  # fmt: skip
_ACTIVATIONS = ("log_softmax", "relu", "sigmoid", "softmax")
_OTHERS = ("GradScaler", "bfloat16")
_INSTEAD_OF_PYTORCHS = {
    "amp": "Use autocast and GradScaler.",
    "Tensor": "The class is RealArray, and tensor() makes one.",
    "FloatTensor": "Use tensor(values, dtype=float32).",
    "LongTensor": "Use tensor(values, dtype=int64).",
    "cuda": 'The device is called "gpu", and devices() lists them.',
    "device": 'A device is a string, such as "gpu" or "cpu".',
    "float": "Use float32.",
    "int": "Use int32.",
    "utils": "Datasets and loaders are in kelparray.data.",
}


if _typing.TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any name.
    from ml_dtypes import bfloat16 as bfloat16

    from . import (
        autograd as autograd,
        data as data,
        distributions as distributions,
        fft as fft,
        lib as lib,
        linalg as linalg,
        nn as nn,
        onnx as onnx,
        optim as optim,
        parallel as parallel,
        random as random,
        sparse as sparse,
        special as special,
        testing as testing,
    )
    from ._numerics import *
    from .nn.functional import (
        log_softmax as log_softmax,
        relu as relu,
        sigmoid as sigmoid,
        softmax as softmax,
    )
    from .optim import GradScaler as GradScaler
else:

    def __getattr__(name: str) -> object:
        if name in _LOADED_ON_USE:
            return _importlib.import_module(f"{__name__}.{name}")
        if name == "bfloat16":
            return globals().setdefault(name, _core.bfloat16().type)
        if name == "GradScaler":
            return _importlib.import_module(f"{__name__}.optim").GradScaler
        if name in _NUMERICS:
            return getattr(_importlib.import_module(f"{__name__}._numerics"), name)
        if name in _ACTIVATIONS:
            return getattr(_importlib.import_module(f"{__name__}.nn.functional"), name)
        advice = f". {_INSTEAD_OF_PYTORCHS[name]}" if name in _INSTEAD_OF_PYTORCHS else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{advice}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LOADED_ON_USE, *_NUMERICS, *_ACTIVATIONS, *_OTHERS})


__all__ = [
    name for name in globals() if not name.startswith("_") and name not in ("banks", "random")
]
if not _typing.TYPE_CHECKING:
    __all__ += (*_NUMERICS, *_ACTIVATIONS, *_OTHERS)
