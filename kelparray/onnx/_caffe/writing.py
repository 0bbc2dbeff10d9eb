"""Writing an ONNX graph, one Caffe layer at a time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..._core import Malformed
from .reading import Layer, values_of

_OPSET = 19

Sizes: TypeAlias = tuple[int | None, ...]  # None is a length that only the inputs settle.


class Value(NamedTuple):
    """A value of the graph. A BatchNorm's result has that node as its `norm`."""

    name: str
    shape: Sizes
    norm: onnx.NodeProto | None = None


def agree(first: Sizes, second: Sizes) -> bool:
    """Whether two shapes can be the same."""
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b or None in (a, b) for a, b in pairs)


def spelled(shape: Sizes) -> str:
    """A shape for a message."""
    return str(shape).replace("None", "?")


class Writer:
    """A model in the making. `layer` is the one that is being translated."""

    layer: Layer

    def __init__(self, blob_names: Iterable[str]) -> None:
        self._model = onnx.ModelProto(ir_version=9, opset_import=[helper.make_opsetid("", _OPSET)])
        self._nodes: list[onnx.NodeProto] = []
        self._taken = set(blob_names)  # Inputs and outputs keep theirs.
        self._shared: dict[tuple[str, Sizes], str] = {}
        self.reads = 0  # How many layers have had weights.

    def _unique(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def nodes(self, kind: str, inputs: Sequence[str], count: int, **settings: object) -> list[str]:
        """Add a node with several results."""
        results = [self._unique(f"{len(self._nodes)}:{i}") for i in range(count)]
        node = helper.make_node(kind, inputs, results, self.layer.name)
        node.attribute.extend(helper.make_attribute(key, x) for key, x in settings.items())
        self._nodes.append(node)
        return results

    def node(self, kind: str, *inputs: str, **settings: object) -> str:
        """Add a node."""
        return self.nodes(kind, inputs, 1, **settings)[0]

    @property
    def latest(self) -> onnx.NodeProto:
        """The last node to be added."""
        return self._nodes[-1]

    def floats(self, values: float | np.ndarray) -> str:
        """A constant, which is never trained or saved."""
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(values, np.float32)))

    def integers(self, *values: int) -> str:
        """A constant list."""
        return self.node("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def blobs(self, *shapes: Sizes) -> list[np.ndarray]:
        """The layer's stored arrays, which must have these shapes."""
        blobs = self.layer.blobs
        if not shapes:
            return []
        if not blobs:
            raise Malformed("the .caffemodel file has no weights under that name.")
        if len(blobs) != len(shapes):
            raise Malformed(
                f"it takes {len(shapes)} arrays of weights, but {len(blobs)} are stored."
            )
        self.reads += 1
        arrays = []
        for values, shape in zip(map(values_of, blobs), shapes, strict=True):
            spare = values.ndim - len(shape)
            fitted = (1,) * -spare + values.shape[max(spare, 0) :]
            if not agree(fitted, shape) or np.prod(fitted) != values.size or not values.size:
                raise Malformed(
                    f"it takes weights of shape {spelled(shape)}, but those stored have shape "
                    f"{values.shape}."
                )
            arrays.append(values.reshape(fitted))
        return arrays

    def weights(self, roles: Sequence[str], arrays: Sequence[np.ndarray]) -> list[str]:
        """Store the layer's arrays as `name.role`. Layers that share an array get one copy."""
        names = []
        for position, (role, values) in enumerate(zip(roles, arrays, strict=False)):
            key = "".join(self.layer.shared[position : position + 1]), values.shape
            if not key[0] or key not in self._shared:
                self._shared[key] = self._unique(f"{self.layer.name}.{role}")
                tensor = self._model.graph.initializer.add(name=self._shared[key])
                tensor.dims.extend(values.shape)
                tensor.data_type, tensor.raw_data = tensor.FLOAT, values.astype("<f4").tobytes()
            names.append(self._shared[key])
        return names

    def finished(self, inputs: Sequence[Value], outputs: Mapping[str, Value]) -> onnx.ModelProto:
        """The model, without the inputs that no output needs, such as labels."""
        graph, needed = self._model.graph, {x.name for x in outputs.values()}
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
        graph.node.extend(node for node in self._nodes if not needed.isdisjoint(node.output))
        graph.input.extend(_port(x.name, x.shape) for x in inputs if x.name in needed)
        for name, x in outputs.items():
            name = self._unique(name) if name in needed else name  # An input, changed in place.
            graph.node.append(helper.make_node("Identity", [x.name], [name]))
            graph.output.append(_port(name, x.shape))
        return self._model


def _port(name: str, shape: Sizes) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
