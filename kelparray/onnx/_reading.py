"""From the onnx package's messages to a graph, noting everything that is not supported."""

import collections
import graphlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from .._core import Malformed
from ._dtypes import HOLDERS, NARROW, name_of
from ._errors import shown
from ._file import Source, Tensor, check_shape
from ._graph import ABSENT, Graph, Node, Port
from ._table import NEWEST_OPSET, SUPPLIED, TABLE, find

Scope = collections.ChainMap[str, int]

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "precision")
_MOST_DENSIFIED = 2**28  # Elements of a sparse tensor, which is held in full.
_LISTED = {"value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}
# Narrow types are held in wider dtypes, so only operators that mind no more than values get them.
_CONVERTERS = {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "GatherBlockQuantized"}
_MOVERS = {
    *("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Gather", "Slice", "Concat"),
    *("Split", "Expand", "Tile", "Pad"),
}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else str(name)


class Reader:
    """A model's `graph`, with its `initializers` and `constants` by slot.

    `used` counts the operators, and `missing` whatever is not supported. The graph is whole only
    if nothing is missing.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.opsets = {_domain(x.domain): x.version for x in source.model.opset_import}
        self.initializers: dict[int, Tensor] = {}
        self.constants: dict[int, np.ndarray] = {}
        self.used: collections.Counter[str] = collections.Counter()
        self.missing: collections.Counter[str] = collections.Counter()
        self.slots = ABSENT + 1
        self._narrow: dict[int, int] = {}  # The element types that a slot's dtype does not show.
        self.graph = self._graph(source.model.graph, Scope())

    def _define(self, name: str, scope: Scope, code: int = 0, slot: int | None = None) -> int:
        if not name:
            return ABSENT
        if name in scope.maps[0]:
            raise Malformed(f"two values are called {shown(name)}.")
        if slot is None:
            slot, self.slots = self.slots, self.slots + 1
        if code in NARROW:
            self._narrow[slot] = code
        scope[name] = slot
        return slot

    def _has(self, code: int) -> bool:
        if code not in HOLDERS:
            self.missing[f"dtype {name_of(code)}"] += 1
        return code in HOLDERS

    def _port(self, value: onnx.ValueInfoProto) -> Port:
        kind, optional = value.type, value.type.HasField("optional_type")
        kind = kind.optional_type.elem_type if optional else kind
        sequence = kind.HasField("sequence_type")
        kind = kind.sequence_type.elem_type if sequence else kind
        if (which := kind.WhichOneof("value")) not in (None, "tensor_type"):
            self.missing[f"inputs or outputs of {which.replace('_', ' ')}"] += 1
        tensor, shape = kind.tensor_type, None
        if tensor.elem_type:
            self._has(tensor.elem_type)
        if tensor.HasField("shape"):
            shape = tuple(
                n.dim_value if n.HasField("dim_value") and n.dim_value >= 0 else n.dim_param or None
                for n in tensor.shape.dim
            )
        return Port(str(value.name), tensor.elem_type, shape, sequence, optional)

    def _graph(self, proto: onnx.GraphProto, outer: Scope) -> Graph:
        scope, spans = outer.new_child(), self.source.spans if len(outer.maps) == 1 else {}
        for tensor in proto.initializer:
            slot = self._define(tensor.name, scope, tensor.data_type)
            if self._has(tensor.data_type) and slot:
                self.initializers[slot] = Tensor(tensor, self.source, spans.get(tensor.name))
        for sparse in proto.sparse_initializer:
            self._constant(sparse.values.name, scope, self._dense(sparse), sparse.values.data_type)
        given = [x for x in proto.input if x.name not in scope.maps[0]]  # Old models list both.
        ports = list(map(self._port, given))
        inputs = [self._define(x.name, scope, p.code) for x, p in zip(given, ports, strict=True)]
        nodes = [made for node in _in_order(proto.node) if (made := self._node(node, scope))]
        graph = Graph(inputs, nodes, [_slot(x.name, scope, "an output") for x in proto.output])
        graph.input_ports, graph.output_ports = ports, list(map(self._port, proto.output))
        if len(outer.maps) > 1 and any(slot in self._narrow for slot in graph.outputs):
            self.missing["subgraphs with outputs of eight bits or fewer"] += 1
        return graph

    def _values(self, tensor: onnx.TensorProto) -> np.ndarray:
        return Tensor(tensor, self.source).numpy() if self._has(tensor.data_type) else np.zeros(0)

    def _dense(self, sparse: onnx.SparseTensorProto) -> np.ndarray:
        name, shape = sparse.values.name, tuple(sparse.dims)
        check_shape(name, shape)
        values, places = self._values(sparse.values), self._values(sparse.indices)
        if np.prod(shape) > _MOST_DENSIFIED:
            self.missing[f"sparse tensors of over {_MOST_DENSIFIED:,} elements"] += 1
        if self.missing:
            return values
        result = np.zeros(shape, values.dtype)
        try:
            (result if places.ndim > 1 else result.reshape(-1))[(*np.atleast_2d(places.T),)] = (
                values
            )
        except (IndexError, ValueError):
            raise Malformed(f"the indices of {shown(name)} do not fit its shape.") from None
        return result

    def _constant(self, name: str, scope: Scope, values: np.ndarray, code: int) -> None:
        if slot := self._define(name, scope, code):
            self.constants[slot] = values

    def _attribute(self, attribute: onnx.AttributeProto, scope: Scope) -> Any:
        try:
            value = onnx.helper.get_attribute_value(attribute)
        except ValueError:
            raise Malformed(f"the attribute {shown(attribute.name)} has no value.") from None
        if attribute.type == attribute.GRAPH:
            return self._graph(value, scope)
        if attribute.type in (attribute.TENSOR, attribute.SPARSE_TENSOR):
            return self._values(value) if attribute.type == attribute.TENSOR else self._dense(value)
        if attribute.type == attribute.STRINGS:
            return [text.decode(errors="replace") for text in value]
        if attribute.type == attribute.TYPE_PROTO:
            return str(value)
        if attribute.name in _TYPE_ATTRIBUTES and value and isinstance(value, int):
            self._has(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _node(self, proto: onnx.NodeProto, scope: Scope) -> Node | None:
        domain, kind = _domain(proto.domain), str(proto.op_type)
        name = f"{domain}.{kind}" if domain else kind
        version = self.opsets.get(domain, 1 if domain else 0)  # Optimisers forget to list theirs.
        self.used[shown(name)] += 1
        inputs = [_slot(x, scope, f"an input of {shown(name)}") for x in _trimmed(proto.input)]
        attributes = {str(x.name): self._attribute(x, scope) for x in proto.attribute}
        outputs = _trimmed(proto.output) if kind != "Split" else list(proto.output)
        if name == "Identity" and len(inputs) == len(outputs) == 1:
            self._define(outputs[0], scope, slot=inputs[0])
            return None
        if name == "Constant" and len(attributes) == len(outputs) == 1:
            ((key, value),) = attributes.items()
            if key in _LISTED and np.asarray(value).dtype.kind in "if":
                value = np.asarray(value, _LISTED[key])
            if not isinstance(value, np.ndarray):
                self.missing["dtype string"] += 1
            self._constant(outputs[0], scope, np.asarray(value), proto.attribute[0].t.data_type)
            return None
        name, inputs, code = self._with_narrow_types(name, inputs, attributes)
        slots = [self._define(x, scope, code) for x in outputs]
        # Names that start with an underscore are the loader's own.
        operator = None if kind.startswith("_") else find(name, version)
        if operator is None or (not domain and _is_too_new(kind, version)):
            known = name in TABLE and not kind.startswith("_")
            self.missing[f"operator {shown(name)}" + f" of opset {version}" * known] += 1
            return None
        for objection in operator.objections(list(map(bool, inputs)), attributes, len(slots)):
            self.missing[f"operator {name} {shown(objection)}"] += 1
        facts = len(slots), list(map(bool, slots)), version, bool(self._narrow.keys() & inputs[:1])
        supplied = dict(zip(SUPPLIED, facts, strict=True))
        attributes |= {key: x for key, x in supplied.items() if key in operator.parameters}
        return Node(operator, inputs, slots, attributes, str(proto.name or next(iter(outputs), "")))

    def _with_narrow_types(
        self, name: str, inputs: list[int], attributes: dict[str, Any]
    ) -> tuple[str, list[int], int]:
        """Make a narrow result's type an attribute. Gives the operator, inputs and that type."""
        kind, codes = name.rpartition(".")[2], [self._narrow.get(slot, 0) for slot in inputs]
        if kind == "CastLike" and any(codes[1:]):
            name, inputs, attributes["to"] = "Cast", inputs[:1], codes[1]
        elif kind == "QuantizeLinear" and any(codes[2:]):
            attributes["output_dtype"] = codes[2]
        asked = [attributes.get(key) for key in _TYPE_ATTRIBUTES]
        made = next((code for code in asked if isinstance(code, int) and code in NARROW), 0)
        if kind in _MOVERS and codes:
            return name, inputs, codes[0]
        if kind not in (*_CONVERTERS, "Shape", "Size"):
            for code in {*codes, made} - {0}:
                self.missing[f"operator {shown(name)} of dtype {name_of(code)}"] += 1
        return name, inputs, made


def _is_too_new(kind: str, version: int) -> bool:
    """Whether an operator may have changed since the table was written."""
    if version <= NEWEST_OPSET:
        return False
    if version > onnx.defs.onnx_opset_version() or not onnx.defs.has(kind):
        return True
    return onnx.defs.get_schema(kind, version).since_version > NEWEST_OPSET


def _slot(name: str, scope: Scope, role: str) -> int:
    if name and name not in scope:
        raise Malformed(f"{shown(name)} is {role}, but nothing computes it.")
    return scope[name] if name else ABSENT


def _trimmed(names: Sequence[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (x.g for x in node.attribute if x.type == x.GRAPH):
        own = {x.name for x in (*graph.input, *graph.initializer)}
        own |= {name for inner in graph.node for name in inner.output}
        read = [name for inner in graph.node for name in _names_read(inner)]
        yield from {*read, *(x.name for x in graph.output)} - own


def _in_order(nodes: Sequence[onnx.NodeProto]) -> Sequence[onnx.NodeProto]:
    """The standard wants nodes sorted, but some graph editors leave that to the runtime."""
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = {i: {makers[x] for x in _names_read(n) if x in makers} for i, n in enumerate(nodes)}
    if all(j < i for i, earlier in needs.items() for j in earlier):
        return nodes
    try:
        return [nodes[i] for i in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:
        raise Malformed("its nodes depend on each other in a circle.") from None
