"""From a graph that has been read to a module with its weights on a device."""

import collections
from collections.abc import Mapping

import numpy as np

import kelparray as ka

from .._core import NARROWED, DType, Shape, is_float
from .._ops import dtype_on
from ..banks import Bank
from ..nn import Parameter
from ._dtypes import HOLDERS, NARROW, is_huge
from ._file import Tensor
from ._folding import fold, needed_on_device, reaching_outputs, steering
from ._graph import SMALL, Graph, Node
from ._model import Model, Program
from ._patterns import fuse
from ._reading import Reader
from ._scalars import learnt
from ._table import Takes

Uses = Mapping[int, list[tuple[Node, int]]]

_MANY_WEIGHTS = 2**19
_FILTER_INPUTS = {
    **dict.fromkeys(
        ("Conv", "_ConvBatchNorm", "_ConvIntegerAsFloat", "com.microsoft.FusedConv"), 1
    ),
    "QLinearConv": 3,
}


def _dtypes(reader: Reader) -> set[DType]:
    ports = (*reader.graph.input_ports, *reader.graph.output_ports)
    dtypes = {HOLDERS[x.code] for x in ports if x.code in HOLDERS}
    return dtypes | {x.dtype for x in reader.initializers.values() if x.size > SMALL}


def lacking_on(bank: Bank, reader: Reader) -> list[str]:
    """The dtypes of weights, inputs and outputs that a device does not have."""
    lacking = sorted(x.name for x in _dtypes(reader) if x in NARROWED and not bank.has_float64)
    return [f"dtype {name} on {bank.name}" for name in lacking]


def _uses(graph: Graph) -> Uses:
    uses = collections.defaultdict(list)
    for node in graph.walk():
        for position, slot in enumerate(node.inputs):
            if node.takes[position] is not Takes.SHAPE:
                uses[slot].append((node, position))
    return uses


def _is_trained(tensor: Tensor, uses: list[tuple[Node, int]]) -> bool:
    """For a tensor with no axes, `learnt` decides."""
    if not is_float(tensor.dtype) or tensor.code in NARROW or not (tensor.shape and tensor.size):
        return False
    return not uses or not all(node.operator.is_fixed(position) for node, position in uses)


def _is_weight(tensor: Tensor, uses: list[tuple[Node, int]]) -> bool:
    """Whether it belongs in the state dict, where it may change, so that nothing may fold it."""
    fixed = is_float(tensor.dtype) and tensor.size > 1
    return tensor.size > SMALL or fixed or _is_trained(tensor, uses)


def _are_filters(slot: int, uses: Uses) -> bool:
    """Whether a value serves only as a convolution's weight, perhaps after a conversion."""
    return bool(uses[slot]) and all(
        _are_filters(node.outputs[0], uses)
        if node.operator.name in ("Cast", "DequantizeLinear")
        else _FILTER_INPUTS.get(node.operator.name) == position
        for node, position in uses[slot]
    )


def _filter_order(tensor: Tensor) -> Shape:
    """Filters lie in the images' order, and side by side unless they are too many for a cache."""
    taps = range(2, len(tensor.shape))
    return (*taps, 1, 0) if tensor.size < _MANY_WEIGHTS else (0, *taps, 1)


def build(reader: Reader, bank: Bank) -> Model:
    """The module for a model that is fully supported."""
    graph, constants = reader.graph, reader.constants
    graph.prune()
    steers, uses = steering(graph, [*reader.initializers, *constants]), _uses(graph)
    weights = {}
    for slot, tensor in reader.initializers.items():
        if slot not in steers and _is_weight(tensor, uses[slot]):
            weights[slot] = tensor
        else:
            constants[slot] = tensor.numpy()
    scalars = learnt(reader, constants) - steers
    for slot in sorted(scalars):
        weights[slot] = reader.initializers[slot]
        del constants[slot]
    fold(graph, constants)
    shapes = {slot: x.shape for slot, x in weights.items()}
    shapes |= {slot: x.shape for slot, x in constants.items()}
    for inner in graph.graphs():
        fuse(inner, constants, shapes)
    graph.prune()

    read = {*graph.outputs, *(slot for node in graph.nodes for slot in node.reads())}
    program = Program(graph, reader.slots, set(graph.inputs) - reaching_outputs(graph))
    program.floats.update(filter(is_float, _dtypes(reader)))
    model, fused_uses = Model(program, bank), _uses(graph)
    for slot, tensor in weights.items():
        if slot in read:
            filters = len(tensor.shape) > 2 and _are_filters(slot, fused_uses)
            order = _filter_order(tensor) if filters else None
            narrowed = tensor.dtype in NARROWED and not bank.has_float64
            x = _uploaded(tensor.numpy(), bank) if narrowed else tensor.upload(bank, order)
            x = Parameter(x) if slot in scalars or _is_trained(tensor, uses[slot]) else x
            program.members[slot] = model._hold(tensor.name, x, saved=True)
    _add_constants(model, {x: constants[x] for x in sorted(read) if x in constants}, steers, bank)
    return model


def _uploaded(values: np.ndarray, bank: Bank) -> ka.RealArray:
    return ka.array(values, dtype_on(bank, None, values.dtype), device=bank.device, order="C")


def _add_constants(
    model: Model, constants: dict[int, np.ndarray], steers: set[int], bank: Bank
) -> None:
    program = model._program
    held: dict[int, np.ndarray] = {}
    alike: dict[object, np.ndarray] = {}
    for slot, x in constants.items():
        if x.size <= SMALL or slot in steers:
            held[slot] = program.values[slot] = alike.setdefault((x.dtype, x.shape, x.tobytes()), x)
        else:
            program.members[slot] = model._hold(f"_constant_{slot}", _uploaded(x, bank), False)
    distinct = {id(held[slot]): slot for slot in sorted(needed_on_device(program.graph, held))}
    for slot in distinct.values():
        if held[slot].size > SMALL or not is_huge(held[slot]):  # `half()` would make it infinite.
            copy = _uploaded(held[slot], bank)
            program.copies[slot] = model._hold(f"_constant_{slot}", copy, False)
