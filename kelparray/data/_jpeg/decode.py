"""Decoding a list of files."""

from __future__ import annotations

import os
from collections.abc import Iterable

import numpy as np

from ..._array import RealArray, gpu_for
from ..._core import UINT8, CaptureError, count, state
from ..._runtime import copy
from ...banks import Bank, DeviceLike, find_bank, size_class
from .._batches import new_rows, recast, uploaded
from .._errors import DataError, Malformed
from .._formats import Decoder
from .._sources import Field
from .device import Decoding, Piece
from .records import Record, coded_record

_PIECE_BYTES = 32 * 2**20  # Of files and results, in one upload.

File = bytes | bytearray | memoryview | np.ndarray


def decode_jpeg(
    files: Iterable[File], device: DeviceLike = None, channels: int = 3, *, exif: bool = True
) -> list[RealArray]:
    """Decode image files on a device, and give a uint8 CHW array for each.

    Only the compressed bytes of a baseline JPEG are uploaded. Any other image, such as a
    progressive JPEG or a PNG, is decoded on the host, and `ka.track()` counts it in
    `host_decodes`. A damaged file raises `DataError`, whose `record` is its place in the list.

    Args:
        files: Each file's content, as bytes or a uint8 NumPy vector.
        device: By default, where `to_gpu()` goes.
        channels: 3 for RGB, 1 for greyscale.
        exif: Turn images upright as their EXIF orientation says, as the image sources do.
    """
    if isinstance(files, (bytes, bytearray, memoryview, str, os.PathLike)):
        raise TypeError(
            f"decode_jpeg takes a list of files' contents, not one {type(files).__name__}. "
            "Write decode_jpeg([Path(name).read_bytes()])."
        )
    if state.listener.recording:
        raise CaptureError(
            f"decode_jpeg reads its files on the host, which a replay of {state.listener.name} "
            "would not. Decode outside the captured function, and pass it the arrays."
        )
    decoder = Decoder(None, channels, "stretch", exif)
    bank = gpu_for((), None) if device is None else find_bank(device)
    decoding, most = Decoding(int(channels), False), min(_PIECE_BYTES, bank.max_buffer_bytes // 2)
    results: dict[int, RealArray] = {}
    waiting: dict[int, Record] = {}
    nbytes = 0
    for number, file in enumerate(files):
        data = _as_bytes(file, number)
        if (record := coded_record(data, decoder)) is None:
            results[number] = _on_host(decoder, data, number, bank)
            continue
        size = record.nbytes + channels * record.entry.width * record.entry.height
        if waiting and nbytes + size > most:
            results |= _on_device(decoding, decoder, waiting, bank)
            waiting, nbytes = {}, 0
        waiting[number] = record
        nbytes += size
    if waiting:
        results |= _on_device(decoding, decoder, waiting, bank)
    return [results[number] for number in range(len(results))]


def _as_bytes(file: object, number: int) -> bytes:
    if isinstance(file, (bytes, bytearray, memoryview)):
        return bytes(file)
    if isinstance(file, np.ndarray) and file.dtype == UINT8 and file.ndim == 1:
        return file.tobytes()
    named = isinstance(file, (str, os.PathLike))
    raise TypeError(
        f"decode_jpeg: files[{number}] must be bytes or a uint8 NumPy vector, not {file!r:.60}."
        + (" Read the file first, with Path(name).read_bytes()." if named else "")
    )


def _on_host(decoder: Decoder, data: bytes, number: int, bank: Bank) -> RealArray:
    try:
        planes = decoder.decode(data)
    except Malformed as error:
        raise DataError(f"decode_jpeg: files[{number}]: {error}", record=number) from error
    if not bank.is_host:
        count("host_decodes")
    return uploaded(bank, planes)


def _on_device(
    decoding: Decoding, decoder: Decoder, waiting: dict[int, Record], bank: Bank
) -> dict[int, RealArray]:
    numbers, records = list(waiting), list(waiting.values())
    piece, first = Piece(decoding, bank, records), 0
    results: dict[int, RealArray] = {}
    for stop in [*piece.refused(), len(records)]:
        if first < stop:
            images = [
                new_rows(bank, Field(x.sides, UINT8), decoder._channels)
                for x in records[first:stop]
            ]
            # They are decoded side by side, and then each gets memory of its own.
            total = sum(image.size for image in images)
            joined = new_rows(
                bank, Field((), UINT8), min(size_class(total), max(total, bank.max_buffer_bytes))
            )
            piece.decode(first, stop, joined)
            done = 0
            for image in images:
                copy(joined[done : done + image.size], recast(image, (image.size,)))
                done += image.size
            results.update(zip(numbers[first:stop], images, strict=True))
        if stop < len(records):
            results[numbers[stop]] = _on_host(decoder, records[stop].data, numbers[stop], bank)
        first = stop + 1
    return results
