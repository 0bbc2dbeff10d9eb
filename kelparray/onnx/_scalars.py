"""Telling a learnt number, such as a temperature, from a formula's. Both are floats with no axes.

Training a formula's would wreck the model: think of the 1 in `(1 - mask) * -3.4e38`.
"""

import copy
import re
from collections.abc import Mapping

import numpy as np
import onnx

from .._core import is_float
from ._dtypes import NARROW, is_huge
from ._folding import fold, reaching_outputs
from ._patterns import fuse
from ._reading import Reader

# A module's attribute is named so. The numbers that exporters lift out of code are not.
_ATTRIBUTE = re.compile(r"(?!\d+$|val_\d+$|scalar_tensor)[\w.]+")
_QUANTISER = "DynamicQuantizeLinear"  # Its scale is multiplied by that of the weights.


def _declared(graph: onnx.GraphProto) -> set[str] | None:
    """The parameters' names, in a file that lists them as PyTorch's newer exporter does."""
    kinds = {
        value.name: entry.value
        for value in (*graph.input, *graph.value_info)
        for entry in value.metadata_props
        if entry.key == "pkg.torch.export.graph_signature.InputSpec.kind"
    }
    return {name for name, kind in kinds.items() if kind == "PARAMETER"} if kinds else None


def _settings(reader: Reader, constants: dict[int, np.ndarray]) -> set[int]:
    """The values that set up an operator or a pattern, were all of these constant."""
    trial, found = copy.deepcopy(reader.graph), set[int]()
    fold(trial, constants)
    for inner in trial.graphs():
        found |= fuse(inner, constants, {})
    nodes = list(reader.graph.walk())
    scales = {x.outputs[1] for x in nodes if x.operator.name == _QUANTISER and len(x.outputs) > 1}
    for node in reversed(nodes):
        found.update(x for i, x in enumerate(node.inputs) if node.operator.is_fixed(i))
        folded = any(x in found and x in constants for x in node.outputs)
        if folded or scales.intersection(node.inputs):
            found.update(node.inputs)
    return found


def learnt(reader: Reader, constants: Mapping[int, np.ndarray]) -> set[int]:
    """The initializers that are learnt numbers. `constants` has all that have no axes."""
    declared = _declared(reader.source.model.graph)
    likely = {
        slot
        for slot, x in reader.initializers.items()
        if not x.shape and is_float(x.dtype) and x.code not in NARROW
        if (_ATTRIBUTE.fullmatch(x.name) if declared is None else x.name in declared)
        if not is_huge(constants[slot])
    }
    likely &= reaching_outputs(reader.graph)  # The others decide shapes, on the host.
    return likely and likely - _settings(reader, dict(constants))
