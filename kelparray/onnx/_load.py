"""Loading a model, or describing one. Nothing imports the onnx package before these are called."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from .._core import Malformed, PathLike, format_bytes, require
from ..banks import DeviceLike, find_bank
from . import _operators as _operators
from ._errors import UnsupportedError, shown
from ._model import Model

if TYPE_CHECKING:
    import onnx

    from ._reading import Reader


def _called(given: object) -> str:
    return os.fspath(given) if isinstance(given, (str, os.PathLike)) else "the model"


@contextlib.contextmanager
def _read(given: object) -> Iterator[Reader]:
    require("onnx", "onnx")
    from ._file import Source
    from ._reading import Reader

    try:
        with contextlib.ExitStack() as files:
            yield Reader(Source(given, files))
    except Malformed as error:
        raise ValueError(f"Cannot load {_called(given)}: {error}") from None


def _counted(counts: Mapping[str, int]) -> list[str]:
    return [f"{name} ({n} times)" if n > 1 else name for name, n in sorted(counts.items())]


def load(path_or_model: PathLike | onnx.ModelProto | bytes, device: DeviceLike = None) -> Model:
    """A module that runs an ONNX model, with its weights on `device`.

    The model is a path, an `onnx.ModelProto` or a file's bytes. A damaged file raises ValueError.
    A model that needs something missing raises UnsupportedError, which lists all of it.
    """
    bank = find_bank(device)
    with _read(path_or_model) as reader:
        from ._building import build, lacking_on

        if missing := _counted(reader.missing) + lacking_on(bank, reader):
            raise UnsupportedError(
                f"Cannot load {_called(path_or_model)}, because kelparray does not support:\n  "
                + "\n  ".join(missing),
                missing,
            )
        return build(reader, bank)


def report(path_or_model: object) -> tuple[str, bool]:
    """A model's inputs, outputs and operators, and whether all of it is supported."""
    with _read(path_or_model) as reader:
        graph, tensors = reader.graph, reader.initializers.values()
    nbytes = sum(x.size * x.dtype.itemsize for x in tensors)
    sections = {
        "Opsets": [f"{shown(name) or 'ai.onnx'} {n}" for name, n in reader.opsets.items()],
        "Inputs": list(map(str, graph.input_ports)),
        "Outputs": list(map(str, graph.output_ports)),
        "Initializers": [f"{len(tensors):,}, of {format_bytes(nbytes)} in all"],
        "Operators": [f"{n:5} {name}" for name, n in reader.used.most_common()],
        "Unsupported": _counted(reader.missing),
    }
    lines = (
        f"{title}:" + ("".join(f"\n  {line}" for line in items) or " none")
        for title, items in sections.items()
    )
    return "\n".join(lines), not reader.missing
