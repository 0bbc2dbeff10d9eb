"""What each type of layer is for, and what a net needs that is not supported."""

import collections
from collections.abc import Iterator

from google.protobuf import text_format

from .._errors import shown
from .layers import TRANSLATORS, may_have_empty_windows
from .reading import Layer, Net
from .schema import chosen

SOURCES = ("Input", "Data", "DummyData", "HDF5Data", "ImageData", "MemoryData", "WindowData")
_PREPARING = ("transform_param", "data_param", "image_data_param", "window_data_param")
_MOST_NAMED = 3


def is_judge(layer: Layer) -> bool:
    """Whether a layer only scores or records the net's results."""
    return layer.kind.endswith("Loss") or layer.kind in ("Accuracy", "HDF5Output")


def _settings(layer: Layer, net: Net) -> Iterator[str]:
    """A layer's settings that the translators have no answer for."""
    kind, given = layer.kind, layer.settings
    yield from layer.unknown
    if kind == "Convolution" and given.convolution_param.axis != 1:
        yield f"axis: {given.convolution_param.axis}"
    if kind == "BatchNorm" and not given.batch_norm_param.use_global_stats:
        yield "use_global_stats: false"
    # A snapshot notes the phase in every layer, but in a prototxt it is a choice.
    if kind in ("BatchNorm", "Dropout") and net.has_prototxt and hasattr(given, "phase"):
        settled = kind == "BatchNorm" and given.batch_norm_param.HasField("use_global_stats")
        yield from ["phase: TRAIN"] * (chosen(given, "phase") == "TRAIN" and not settled)
    if kind == "Pooling":
        method = chosen(given.pooling_param, "pool")
        yield from ["pool: STOCHASTIC"] * (method == "STOCHASTIC")
        yield from ["a second top, for the mask"] * (len(layer.tops) == 2)
        if method == "AVE" and may_have_empty_windows(given.pooling_param):
            yield "pool: AVE and a stride above kernel_size"


def _needs(layer: Layer, net: Net) -> list[str]:
    kind = shown(layer.kind) or "none"
    aside = layer.kind in (*SOURCES[1:], "Silence") or is_judge(layer)
    if aside or (net.has_prototxt and not layer.tested):
        rules = [x for x in layer.unknown if x.startswith(("include.", "exclude."))]
        return [f"{kind} with {shown(x)}" for x in rules]
    if layer.kind not in (*TRANSLATORS, "Input"):
        return [f"layer type {kind}"]
    if not layer.tested and layer.kind not in ("Dropout", "Input"):
        # A snapshot holds only the layers that ran, so the test phase's counterpart is lost.
        return [f"{kind} with a rule that leaves it out of the test phase"]
    return [f"{kind} with {shown(x)}" for x in _settings(layer, net)]


def unsupported(net: Net) -> list[str]:
    """Each layer type and setting that is missing, with some of the layers that need it."""
    users = collections.defaultdict(list)
    for layer in net.layers:
        for need in dict.fromkeys(_needs(layer, net)):
            users[need].append(f"'{shown(layer.name)}'")
    missing = [f"the net's setting {shown(x)}" for x in dict.fromkeys(net.unknown)]
    for need, names in users.items():
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        missing.append(f"{need} (in {', '.join(names[:_MOST_NAMED])}{more})")
    return missing


def preparation(net: Net) -> list[str]:
    """What the data layers did to their images, in the prototxt's words."""
    sources = [layer for layer in net.layers if layer.kind in SOURCES[1:]]
    steps = (
        text_format.MessageToString(getattr(layer.settings, field), as_one_line=True)
        for layer in [x for x in sources if x.tested] or sources
        for field in _PREPARING
    )
    return list(dict.fromkeys(filter(None, steps)))
