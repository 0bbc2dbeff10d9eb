"""What the JPEG operations do, by the host's decoder."""

import numpy as np

from ..._core import jpeg
from .._errors import Malformed
from .._formats import Decoder, Edges, upright


class _AsEntry(Decoder):
    """Takes the scale, the box and the size from an entry, and leaves the image as it is stored."""

    def __init__(self, entry: jpeg.Entry, channels: int, crop: bool) -> None:
        super().__init__(None, channels, "crop" if crop else "stretch", exif=False)
        self._entry = entry

    def _target(self, width: int, height: int, orientation: int) -> tuple[int, int]:
        return self._entry.out_width, self._entry.out_height

    def _shrink(self, width: int, height: int, target: tuple[int, int]) -> int:
        return self._entry.shrink

    def _box(self, extent: tuple[float, float], target: tuple[int, int]) -> Edges:
        entry = self._entry
        if self._crop:
            return super()._box(extent, target)
        left, top, shrink = entry.left, entry.top, entry.shrink
        right, bottom = left + entry.box_width, top + entry.box_height
        return left / shrink, top / shrink, right / shrink, bottom / shrink


def decode_entry(entry: jpeg.Entry, data: bytes, channels: int, crop: bool) -> np.ndarray:
    """The CHW result of one image. It raises `Malformed` for a damaged file."""
    decoder = _AsEntry(entry, channels, crop)
    if entry.scan:
        return upright(decoder.decode(data), entry.orientation)
    planes = np.frombuffer(data, np.uint8).reshape(channels, entry.height, entry.width)
    return decoder.resize(planes) if entry.resized else planes


def is_sound(entry: jpeg.Entry, data: bytes) -> bool:
    """Whether a file decodes. All of it is read, but at the smallest scale."""
    try:
        Decoder(1, 1, "stretch", exif=False).decode(data)
    except Malformed:
        return False
    return True
