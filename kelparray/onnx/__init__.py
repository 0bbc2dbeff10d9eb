"""Models in the ONNX format, as modules. It needs the `onnx` extra."""

import importlib as _importlib
import typing as _typing

from ._caffe import load_caffe
from ._errors import UnsupportedError
from ._load import load, report as _report  # noqa: F401
from ._model import Model

__all__ = ["Model", "UnsupportedError", "load", "load_caffe"]

if _typing.TYPE_CHECKING:
    from . import backend as backend
else:

    def __getattr__(name: str) -> object:
        if name == "backend":  # Its classes derive from those of the onnx package.
            return _importlib.import_module(f"{__name__}.backend")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
