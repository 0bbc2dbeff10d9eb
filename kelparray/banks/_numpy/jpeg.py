"""The JPEG operations on the host, through the decoder that they carry."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import jpeg
from .operations import Arrays, Runner


def _file(entry: jpeg.Entry, chunk: np.ndarray) -> bytes:
    return chunk[entry.start :].view(np.uint8)[: entry.length].tobytes()


def _index(op: jpeg.IndexJpeg) -> Runner:
    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        sound, chunk = outputs
        entries = map(jpeg.Entry._make, inputs[0].tolist())
        sound[:] = [not entry.scan or op.on_host(entry, _file(entry, chunk)) for entry in entries]

    return run


def _decode(op: jpeg.DecodeJpeg) -> Runner:
    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        done = 0
        for entry in map(jpeg.Entry._make, inputs[0].tolist()):
            planes = op.on_host(entry, _file(entry, inputs[1 + entry.chunk]), op.channels, op.crop)
            outputs[0][done : done + planes.size] = planes.reshape(-1)
            done += planes.size

    return run


RUNNERS: dict[type, Callable[[Any], Runner]] = {jpeg.IndexJpeg: _index, jpeg.DecodeJpeg: _decode}
