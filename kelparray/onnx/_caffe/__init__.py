"""Caffe's models, translated to ONNX so that there is one executor."""

import os

from ..._core import Malformed, PathLike, require, warn
from ...banks import DeviceLike
from .._errors import UnsupportedError
from .._load import load
from .._model import Model


def load_caffe(
    caffemodel: PathLike, prototxt: PathLike | None = None, device: DeviceLike = None
) -> Model:
    """A module that runs a Caffe model in its test phase, with its weights on `device`.

    The layers are the prototxt's, or else those stored with the weights. Data layers become
    inputs, and the scores that loss layers read become outputs. A damaged file, or weights that do
    not fit, raise ValueError. Layer types and settings that are missing raise UnsupportedError,
    which lists them all.
    """
    paths = [os.fsdecode(caffemodel), *([] if prototxt is None else [os.fsdecode(prototxt)])]
    called = " with ".join(paths)
    require("onnx", "onnx")
    from .reading import read
    from .support import preparation, unsupported
    from .wiring import translated

    try:
        net = read(*paths)
        if missing := unsupported(net):
            raise UnsupportedError(
                f"Cannot load {called}, because kelparray does not support:\n  "
                + "\n  ".join(missing)
                + "\nIf only training needs these, pass the deploy prototxt." * (prototxt is None),
                missing,
            )
        model = translated(net)
    except Malformed as error:
        raise ValueError(f"Cannot load {called}: {error}") from None
    if steps := preparation(net):
        warn(
            f"{called}: the model takes what its data layers gave, so prepare the inputs as they "
            f"did: {'; '.join(steps)}."
        )
    del net  # It holds a copy of the weights.
    return load(model, device)
