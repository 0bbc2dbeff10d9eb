"""ONNX's standard backend interface, with NumPy's arrays in and out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import kelparray as ka

from .._core import PathLike, require
from ..banks import DeviceLike, find_bank
from ._dtypes import HOLDERS, NARROW
from ._graph import SMALL, Port
from ._inputs import in_order
from ._load import load, report
from ._model import Model
from ._table import NEWEST_OPSET

require("onnx", "onnx")

import onnx  # noqa: E402
from onnx.backend import base  # noqa: E402

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _device(name: DeviceLike) -> ka.Device:
    """The standard spells the host "CPU". Its "CUDA" is no device of ours."""
    return find_bank(name.lower() if isinstance(name, str) else name).device


class BackendRep(base.BackendRep):
    """A model that is ready to run. `model` is its module."""

    def __init__(self, model: Model, device: ka.Device) -> None:
        self.model, self._device = model, device
        self._outputs: Callable[..., tuple[Any, ...]] = base.namedtupledict(
            "Outputs", model.output_names
        )

    def _uploaded(self, port: Port, x: Any, steers: bool) -> object:
        if port.sequence and isinstance(x, (list, tuple)):
            return [self._uploaded(port._replace(sequence=False), item, False) for item in x]
        x = onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x
        if not isinstance(x, (np.ndarray, np.generic)):
            return x
        if port.code in NARROW and x.dtype == onnx.helper.tensor_dtype_to_np_dtype(port.code):
            x = x.astype(HOLDERS[port.code])
        return np.asarray(x) if steers and x.size <= SMALL else ka.asarray(x, device=self._device)

    def _downloaded(self, port: Port, x: Any) -> object:
        if x is None or isinstance(x, list):
            return x and [self._downloaded(port, item) for item in x]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.code) if port.code in NARROW else x.dtype
        return np.asarray(x.numpy(), dtype, order="C")

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or name, for a list or dictionary of inputs, or the only one."""
        program = self.model._program
        graph = program.graph
        given = in_order(
            graph.input_ports, inputs if isinstance(inputs, (list, tuple)) else [inputs], {}
        )
        arrays = [
            self._uploaded(port, x, slot in program.steering_inputs)
            for port, x, slot in zip(graph.input_ports, given, graph.inputs, strict=True)
        ]
        with ka.no_grad():
            results = self.model(*arrays)
        results = results if isinstance(results, tuple) else (results,)
        return self._outputs(*map(self._downloaded, graph.output_ports, results))


class Backend(base.Backend):
    """The interface as a class. This module has its methods as functions too."""

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device exists, and everything in the model is supported."""
        return cls.supports_device(device) and report(model)[1]

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | PathLike, device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        """Load a model on "cpu", "gpu" or "gpu:N", in either case."""
        return BackendRep(load(model, _device(device)), _device(device))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the newest opset or in `opset_version`."""
        helper, names = onnx.helper, [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        ports = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.asarray(x).dtype), np.shape(x)
            )
            for name, x in given.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", NEWEST_OPSET))
        graph = helper.make_graph([node], "node", ports, results)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(given)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether this machine has the device."""
        try:
            _device(device)
        except (ValueError, ka.DeviceError):
            return False
        return True


is_compatible, supports_device = Backend.is_compatible, Backend.supports_device
prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
