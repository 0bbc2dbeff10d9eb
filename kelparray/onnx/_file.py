"""Opening a model, and reading its tensors a piece at a time.

The onnx package parses all but the bytes of the large initializers. Those are stepped over, and
are later read from the file straight to their device, as external data is.
"""

import contextlib
import functools
import io
import math
import os
import stat
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from .._array import RealArray, new_array
from .._core import (
    MAX_RANK,
    START_BYTES,
    Malformed,
    PathLike,
    Shape,
    dense_layout,
    describe,
    reading,
    stand_in,
)
from .._io import fill_from
from .._runtime import transfer
from ..banks import Bank
from ._dtypes import HOLDERS, NARROW
from ._errors import shown

_WAY_TO_BYTES = (7, 5, 9)  # The fields ModelProto.graph, .initializer and .raw_data.
_LEFT_IN_FILE = 2**12  # The bytes of the smallest initializer that is stepped over.
_MOST_FIELDS = 2**21


class Span(NamedTuple):
    """Where a tensor's bytes are."""

    file: Callable[[], IO[bytes]]
    start: int
    length: int

    def stream(self) -> IO[bytes]:
        """The file, at the first of them."""
        file = self.file()
        file.seek(self.start)
        return file


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise DecodeError("a number does not end")


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encoded(value >> 7)


def _outline(file: IO[bytes], end: int, depth: int, spans: list[Span | None]) -> bytes:
    """A message without the large initializers' bytes. `spans` gets an entry for each of all."""
    kept: list[bytes] = []
    while (start := file.tell()) < end:
        field, kind = divmod(_varint(file), 8)
        if not field or kind not in (0, 1, 2, 5) or len(kept) > _MOST_FIELDS:
            raise DecodeError("an unknown kind of field")
        length = {1: 8, 5: 4}.get(kind) or _varint(file) * (kind == 2)
        stop = file.tell() + length
        if stop > end:
            raise DecodeError(f"a part of {length:,} bytes has only {end - file.tell():,} left")
        on_the_way = kind == 2 and field == _WAY_TO_BYTES[depth]
        if on_the_way and depth == 1:
            spans.append(None)
        if on_the_way and depth == 2:
            spans[-1] = Span(lambda: file, file.tell(), length)
        elif on_the_way and length >= _LEFT_IN_FILE:
            inner = _outline(file, stop, depth + 1, spans)
            kept += _encoded(field * 8 + 2), _encoded(len(inner)), inner
        else:
            file.seek(start)
            kept.append(file.read(stop - start))
        file.seek(stop)
    return b"".join(kept)


class Source:
    """A model, and the open files that its tensors are in."""

    def __init__(self, given: object, files: contextlib.ExitStack) -> None:
        self._path, self._data_files = None, files.enter_context(contextlib.ExitStack())
        self._opened: dict[str, IO[bytes]] = {}
        self.spans: dict[str, Span] = {}  # Of the main graph's initializers.
        if isinstance(given, onnx.ModelProto):
            self.model = given
        elif isinstance(given, (bytes, bytearray, memoryview)):
            self.model = self._parsed(io.BytesIO(given))
        elif isinstance(given, (str, os.PathLike)):
            self._path = Path(given)
            self.model = self._parsed(self._open(given, files))
        else:
            raise TypeError(
                f"A model is a path, an onnx.ModelProto or bytes, not a {type(given).__name__}."
            )
        if not self.model.graph.output or not self.model.opset_import:
            lacks = "opset" if self.model.graph.output else "graph with outputs"
            raise Malformed(f"it has no {lacks}, so it is truncated or is not an ONNX model.")
        if self.model.functions:
            try:
                self.model = onnx.inliner.inline_local_functions(self.model)
            except (RuntimeError, onnx.checker.ValidationError) as error:
                raise Malformed(f"its functions cannot be expanded: {shown(str(error))}") from None

    def _open(self, path: PathLike, files: contextlib.ExitStack) -> IO[bytes]:
        if not stat.S_ISREG(os.stat(path).st_mode):  # Opening a pipe would wait for ever.
            raise Malformed(f"{shown(os.fspath(path))} is not a file.")
        return files.enter_context(reading(path))

    def _parsed(self, file: IO[bytes]) -> onnx.ModelProto:
        start, size = file.read(START_BYTES), file.seek(0, os.SEEK_END)
        if not size or stand_in(start):
            raise Malformed(describe(start))
        spans: list[Span | None] = []
        file.seek(0)
        try:
            model = onnx.load_model_from_string(_outline(file, size, 0, spans))
        except DecodeError as error:
            if start[0] == 8:  # Every writer begins with the format's version.
                raise Malformed(f"it is truncated or damaged: {error}.") from None
            raise Malformed(f"it is not an ONNX model: {describe(start)}") from None
        pairs = zip(model.graph.initializer, spans, strict=False)
        self.spans = {tensor.name: span for tensor, span in pairs if span}
        return model

    def _beside(self, location: str) -> IO[bytes]:
        """A file of external data. Only one stays open, as each tensor may have its own."""
        if location in self._opened:
            return self._opened[location]
        if self._path is None:
            raise Malformed(
                f"its weights are in {shown(location)}, but only a path says which folder that is "
                "in. Pass the model's path, or read it with onnx.load() and its external data."
            )
        folder, spelled = self._path.parent, PureWindowsPath(location)
        plain = location and "\0" not in location and not (spelled.anchor or ".." in spelled.parts)
        # In a download cache, the model and its data are both links into one other folder.
        homes = os.path.realpath(folder), os.path.dirname(os.path.realpath(self._path))
        path = Path(os.path.realpath(folder / location)) if plain else None
        if path is None or not any(map(path.is_relative_to, homes)):
            raise Malformed(f"its external data, {shown(location)}, is outside the model's folder.")
        if not os.path.exists(path):
            raise Malformed(f"its external data, {shown(location)}, is missing from {folder}.")
        self._data_files.close()
        file = self._open(path, self._data_files)
        self._opened = {location: file}
        if excuse := stand_in(file.read(START_BYTES)):
            raise Malformed(f"its external data is {shown(location)}, and {excuse}")
        return file

    def external(self, tensor: onnx.TensorProto, needed: int) -> Span:
        """Where the bytes of a tensor with external data are."""
        entries = {entry.key: str(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        file, numbers = self._beside(location), (entries.get("offset", "0"), entries.get("length"))
        if not all(text is None or (text.isdecimal() and len(text) < 20) for text in numbers):
            raise Malformed(f"the offset and length of {shown(tensor.name)} are not byte counts.")
        start, length = int(numbers[0]), int(numbers[1] or 0) or needed
        if start + length > (size := file.seek(0, os.SEEK_END)):
            raise Malformed(
                f"{shown(tensor.name)} ends at byte {start + length:,} of {shown(location)}, "
                f"which has only {size:,}. That file may be truncated."
            )
        return Span(functools.partial(self._beside, location), start, length)


class Tensor:
    """A stored tensor whose size has been checked, but which has not been read yet."""

    def __init__(self, proto: onnx.TensorProto, source: Source, span: Span | None = None) -> None:
        self.name, self.code, self.shape = str(proto.name), proto.data_type, tuple(proto.dims)
        self.dtype, self._proto, self._span = HOLDERS[self.code], proto, span
        check_shape(self.name, self.shape)
        self.size = math.prod(self.shape)
        bits = NARROW[self.code].bits if self.code in NARROW else 8 * self.dtype.itemsize
        needed = -(-self.size * bits // 8)
        if proto.data_location == proto.EXTERNAL:
            self._span = source.external(proto, needed)
        if self._span is not None:
            held = self._span.length
        elif proto.HasField("raw_data"):
            held = len(proto.raw_data)
        else:
            count = len(getattr(proto, onnx.helper.tensor_dtype_to_field(self.code)))
            each = needed if bits < 6 else self.size * (1 + (self.dtype.kind == "c"))
            held = needed if count == each else min(count * -(-bits // 8), needed - 1)
        if held != needed:
            raise Malformed(
                f"the tensor {shown(self.name)} has shape {self.shape}, which takes {needed:,} "
                f"bytes, but the file holds {held:,} for it."
            )

    def numpy(self) -> np.ndarray:
        """Its values on the host."""
        proto = self._proto
        if self._span is not None:
            file, length = self._span.stream(), self._span.length
            if self.code not in NARROW and self.dtype != bool:
                return np.frombuffer(file.read(length), self.dtype).reshape(self.shape)
            proto = onnx.TensorProto(dims=self.shape, data_type=self.code)
            proto.raw_data = file.read(length)
        values = onnx.numpy_helper.to_array(proto)
        if self.dtype == bool:  # Kernels count on 0 and 1.
            return np.asarray(values.view(np.uint8) != 0)
        return values.astype(self.dtype, copy=False)

    def upload(self, bank: Bank, order: Shape | None = None) -> RealArray:
        """Its values on a bank, with the axes lying in `order`."""
        result = new_array(bank, dense_layout(self.dtype, self.shape, order))
        if self._span is None or order is not None or self.code in NARROW:
            transfer.write(result, self.numpy())
        else:
            fill_from(self._span.stream(), result, self.dtype)
        return result


def check_shape(name: str, shape: Shape) -> None:
    """Raise unless an array can have this shape."""
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >> 56:
        raise Malformed(f"the tensor {shown(name)} has the impossible shape {shown(str(shape))}.")
