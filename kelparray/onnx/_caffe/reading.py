"""From Caffe's files to the layers of the test phase, each with its weights."""

import collections
import io
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from google.protobuf import text_format, unknown_fields
from google.protobuf.message import DecodeError

from ..._core import START_BYTES, Malformed, describe, reading, stand_in
from .._errors import shown
from .._file import check_shape
from .schema import OLD_TYPES, Message, NetMessage, PackedBlob, chosen

_ORDER = "The weights are the first argument, and the prototxt is the second."
_LAYER_LISTS = ("layer", "layers")
_OLD_AXES = ("num", "channels", "height", "width")

# The fields that the schema lacks, by their layer's position. The net's own are under None.
Unknown = dict[int | None, list[str]]


class Layer(NamedTuple):
    """A layer of either format. `shared` has the names by which others may use its `blobs`."""

    name: str
    kind: str
    bottoms: list[str]
    tops: list[str]
    settings: Message
    blobs: list[Message]
    shared: list[str]
    tested: bool
    unknown: list[str]

    def __str__(self) -> str:
        return f"the {shown(self.kind)} layer '{shown(self.name)}'"


class Net(NamedTuple):
    """All the layers. `inputs` has the shapes of those declared at the top, or None."""

    inputs: dict[str, Sequence[int] | None]
    layers: list[Layer]
    unknown: list[str]
    has_prototxt: bool


def _binary(path: str) -> Message:
    with reading(path) as file:
        start = file.read(START_BYTES)
        if start.startswith(b"\x89HDF"):
            raise Malformed("it is an HDF5 file. Save it with snapshot_format: BINARYPROTO.")
        file.seek(0)
        try:
            net = NetMessage.FromString(file.read())
        except DecodeError:
            net = NetMessage()
    if not (net.layer or net.layers):
        hint = f" {_ORDER}" * path.endswith("txt")
        raise Malformed(f"{path} is not a whole .caffemodel file: {describe(start)}{hint}")
    return net


def _text(path: str) -> tuple[Message, Unknown]:
    with reading(path) as file:
        content = file.read()
    if not content or stand_in(content):
        raise Malformed(f"{path} is not a prototxt: {describe(content)}")
    # Caffe takes any bytes in a comment.
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read().split("\n")
    try:
        net = text_format.ParseLines(lines, NetMessage(), allow_unknown_field=True)
    except (text_format.ParseError, RecursionError, ValueError) as error:
        # The library quotes the whole line, between the position and the cause.
        position, cause = str(error).partition(" : ")[0], str(error).rpartition("': ")[2]
        fault = cause if cause.startswith(position) else f"{position} : {cause}"
        raise Malformed(f"{path} is not a sound prototxt in UTF-8: {shown(fault)}") from None
    if not (net.layer or net.layers):
        raise Malformed(f"{path} has no layers. Pass the net's prototxt, and not the solver's.")
    return net, _unknown_in_text(lines)


def _is_unknown(path: Sequence[str]) -> bool:
    """Whether the last name of a field's path is the first that the schema lacks."""
    message = NetMessage.DESCRIPTOR
    for name in path[:-1]:
        field = message.fields_by_name.get(name)
        if field is None or (message := field.message_type).name == "Skipped":
            return False
    return path[-1] not in message.fields_by_name


def _unknown_in_text(lines: list[str]) -> Unknown:
    """The parser either stops at the first such field or steps over them all without a word."""
    found: Unknown = collections.defaultdict(list)
    tokens, outer = text_format.Tokenizer(lines), list[str]()
    name, previous, position = "", "", -1
    while not tokens.AtEnd():
        token = tokens.token
        if token in (":", "{", "<") and previous not in (":", "[", ","):
            name = previous
            if _is_unknown([*outer, name]):
                in_layer = bool(outer) and outer[0] in _LAYER_LISTS
                found[position if in_layer else None].append(".".join([*outer[in_layer:], name]))
        if token in ("{", "<"):
            position += not outer and name in _LAYER_LISTS
            outer.append(name)
        elif token in ("}", ">"):
            name = outer.pop()
        previous = token
        tokens.NextToken()
    return found


def _unknown_in_binary(message: Message, path: str = "") -> Iterator[str]:
    """A file has only the fields' numbers."""
    for field in unknown_fields.UnknownFieldSet(message):
        yield f"{path}(field {field.field_number})"
    for field, value in message.ListFields():
        inner = field.message_type
        if inner and inner.name != "Skipped" and field.name not in _LAYER_LISTS:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _unknown_in_binary(item, f"{path}{field.name}.")


def _meets(state: Message, rule: Message) -> bool:
    return (
        chosen(rule, "phase") == "TEST"
        and not (rule.HasField("min_level") and state.level < rule.min_level)
        and not (rule.HasField("max_level") and state.level > rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )


def _layers(net: Message, unknown: Unknown) -> Iterator[Layer]:
    if net.layer and net.layers:
        raise Malformed("it mixes `layer` with the old format's `layers`.")
    old = bool(net.layers)
    for position, given in enumerate(net.layers or net.layer):
        if old and given.HasField("layer"):
            raise Malformed(
                "its layers are in the format of before 2014 (V0). Convert it with Caffe's "
                "upgrade_net_proto_binary and upgrade_net_proto_text."
            )
        included = not given.include or any(_meets(net.state, rule) for rule in given.include)
        layer = Layer(
            name=str(given.name),
            kind=OLD_TYPES[chosen(given, "type")] if old else str(given.type),
            bottoms=list(map(str, given.bottom)),
            tops=list(map(str, given.top)),
            settings=given,
            blobs=list(given.blobs),
            shared=[str(param if old else param.name) for param in given.param],
            tested=included and not any(_meets(net.state, rule) for rule in given.exclude),
            unknown=unknown.get(position, []),
        )
        if given.include and given.exclude:
            raise Malformed(f"{layer} has both include and exclude rules.")
        yield layer


def _inputs(net: Message) -> dict[str, Sequence[int] | None]:
    dims, count = list(net.input_dim), len(net.input)
    shapes = [x.dim for x in net.input_shape] + [dims[i : i + 4] for i in range(0, len(dims), 4)]
    if len(dims) % 4 or len(shapes) not in (0, count):
        raise Malformed(
            f"it has {count} input, {len(net.input_shape)} input_shape and {len(dims)} input_dim "
            "lines, but each input takes one input_shape or four input_dim."
        )
    return dict(zip(map(str, net.input), shapes or [None] * count, strict=True))


def _with_weights(layers: list[Layer], stored: list[Layer]) -> Iterator[Layer]:
    """Layers get the weights stored under their names, or else those that they share."""
    by_name: dict[str, Layer] = {}
    wanted = {layer.name for layer in layers if layer.tested}
    for layer in stored:
        if (
            layer.blobs
            and layer.name in wanted
            and layer is not by_name.setdefault(layer.name, layer)
        ):
            raise Malformed(f"two layers with weights are called '{shown(layer.name)}'.")
    found = [(by_name.get(x.name, x) if x.tested else x) for x in layers]
    pairs = list(zip(layers, found, strict=True))
    shared = {
        name: blob
        for layer, source in pairs
        for name, blob in zip(layer.shared, source.blobs, strict=False)
        if name and layer.tested
    }
    for layer, source in pairs:
        blobs = dict(enumerate(source.blobs))
        blobs |= {i: shared[name] for i, name in enumerate(layer.shared) if name in shared}
        strange = [x for blob in source.blobs for x in _unknown_in_binary(blob, "blobs.")]
        yield layer._replace(
            blobs=[blobs[i] for i in sorted(blobs)], unknown=layer.unknown + strange
        )


def read(caffemodel: str, prototxt: str | None = None) -> Net:
    """The net of a prototxt, or else the one that is stored with the weights."""
    stored = _binary(caffemodel)
    if prototxt is None:
        lists = map(list, map(_unknown_in_binary, stored.layers or stored.layer))
        layers = list(_layers(stored, dict(enumerate(lists))))
        return Net(_inputs(stored), layers, list(_unknown_in_binary(stored)), False)
    net, unknown = _text(prototxt)
    layers = list(_with_weights(list(_layers(net, unknown)), list(_layers(stored, {}))))
    return Net(_inputs(net), layers, unknown[None], True)


def values_of(blob: Message) -> np.ndarray:
    """A blob in float32. One in the old format has four axes, of which the first are spare."""
    old = any(map(blob.HasField, _OLD_AXES))
    shape = tuple(getattr(blob, axis) for axis in _OLD_AXES) if old else tuple(blob.shape.dim)
    check_shape("of its weights", shape)
    packed = PackedBlob.FromString(blob.SerializeToString())  # No Python float for each weight.
    doubles = packed.double_data
    values = np.frombuffer(doubles or packed.data, "<f8" if doubles else "<f4")
    if values.size != math.prod(shape):
        raise Malformed(f"weights of shape {shape} are stored as {values.size:,} numbers.")
    return values.astype("<f4", copy=False).reshape(shape)
