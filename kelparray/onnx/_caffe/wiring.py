"""Following a net's blobs from layer to layer."""

import dataclasses
from collections.abc import Sequence

import onnx

from ..._core import Malformed
from .._errors import shown
from .layers import TRANSLATORS
from .reading import Layer, Net
from .support import SOURCES, is_judge
from .writing import Value, Writer


@dataclasses.dataclass
class _Memory:
    """What a blob holds. A Split's tops share its bottom's, so a write in place reaches all."""

    name: str
    value: Value
    learned: bool  # Whether it depends on weights, as a label does not.


class _Wiring:
    def __init__(self, net: Net) -> None:
        self.writer = Writer([*net.inputs, *(top for layer in net.layers for top in layer.tops)])
        self.inputs: dict[str, Value] = {}
        self.unread: dict[str, _Memory] = {}
        self.scores: list[_Memory] = []
        self.blobs: dict[str, _Memory] = {}
        self._weighted: set[str] = set()
        self._by_name = net.has_prototxt

    def declare(self, name: str, shape: Sequence[int] | None) -> None:
        """Caffe's nets are reshaped at will, so only the rank and the channels are kept."""
        if not name:
            raise Malformed("an input has no name.")
        if name not in self.blobs:
            sizes = [0] * 4 if shape is None else shape
            kept = tuple(n if axis == 1 and n > 0 else None for axis, n in enumerate(sizes))
            self.inputs[name] = Value(name, kept)
            self.blobs[name] = _Memory(name, self.inputs[name], False)

    def add(self, layer: Layer) -> None:
        if layer.kind in SOURCES:
            return self._source(layer)
        for name in layer.bottoms:
            if name not in self.blobs:
                raise Malformed(
                    f"it reads '{shown(name)}', which is not an input or the top of an earlier "
                    "layer of the test phase, other than a loss."
                )
            self.unread.pop(name, None)
        bottoms = [self.blobs[name] for name in layer.bottoms]
        if is_judge(layer):
            self.scores += [x for x in bottoms if x.learned] or bottoms[:1]
        elif layer.kind != "Silence":
            self._compute(layer, bottoms)

    def _source(self, layer: Layer) -> None:
        shapes = [x.dim for x in layer.settings.input_param.shape] if layer.kind == "Input" else []
        if len(shapes) not in (0, 1, len(layer.tops)):
            raise Malformed(f"it has {len(shapes)} shapes for {len(layer.tops)} tops.")
        for position, name in enumerate(layer.tops):
            self.declare(name, shapes[position % len(shapes)] if shapes else None)

    def _compute(self, layer: Layer, bottoms: list[_Memory]) -> None:
        translator, fewest, most = TRANSLATORS[layer.kind]
        if not fewest <= len(bottoms) <= most:
            raise Malformed(f"it cannot take {len(bottoms)} bottoms.")
        if not (layer.tops and all(layer.tops)):
            raise Malformed("it needs a top with a name.")
        self.writer.layer, before = layer, self.writer.reads
        values = translator(self.writer, layer.settings, *(x.value for x in bottoms))
        values = [values] if isinstance(values, Value) else values
        if len(values) != len(layer.tops):
            raise Malformed(f"it has {len(layer.tops)} tops, but gives {len(values)}.")
        weighted = self.writer.reads > before
        if weighted and self._by_name:
            if layer.name in self._weighted:
                raise Malformed("another layer with weights has the same name.")
            self._weighted.add(layer.name)
        learned = weighted or any(x.learned for x in bottoms)
        for position, (name, value) in enumerate(zip(layer.tops, values, strict=True)):
            if layer.bottoms[position : position + 1] == [name]:
                bottoms[position].value, bottoms[position].learned = value, learned
            elif name in self.blobs:
                raise Malformed(f"its top, '{shown(name)}', is also another layer's.")
            elif value is bottoms[0].value and layer.kind != "Dropout":  # That one copies.
                self.blobs[name] = bottoms[0]
            else:
                self.blobs[name] = _Memory(name, value, learned)
            self.unread[name] = self.blobs[name]


def translated(net: Net) -> onnx.ModelProto:
    """The ONNX model for a net that is fully supported."""
    wiring = _Wiring(net)
    for name, shape in net.inputs.items():
        wiring.declare(name, shape)
    tested = {top for x in net.layers if x.tested for top in x.tops if top not in x.bottoms}
    for layer in net.layers:
        # A net that has a data layer for training alone still needs its inputs.
        stands_in = layer.kind in SOURCES and tested.isdisjoint(layer.tops)
        if layer.tested or stands_in or not net.has_prototxt:
            try:
                wiring.add(layer)
            except Malformed as error:
                raise Malformed(f"in {layer}, {error}") from None
    outputs = {x.name: x.value for x in wiring.scores}
    outputs |= {name: x.value for name, x in wiring.unread.items()}
    if not outputs:
        raise Malformed("no layer of its test phase gives an output.")
    order = [name for name in wiring.blobs if name in outputs]
    return wiring.writer.finished(list(wiring.inputs.values()), {x: outputs[x] for x in order})
