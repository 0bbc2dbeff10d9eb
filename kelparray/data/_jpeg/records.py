"""An image as a device takes it: its bytes, and the entry that says what to make of them."""

from typing import Any, NamedTuple

import numpy as np

from ..._core import jpeg
from .._crops import Box, Where, plain_where, root_of
from .._errors import Malformed
from .._formats import UPRIGHT, Decoder
from .markers import read_header

INDEX_SHARE = 0.08  # Of a file's size. Less would make segments too long to keep a GPU busy.
_LONGEST_SPAN = 64
_MOST_PIXELS = 2**28  # With these, places in a workspace fit 31 bits.
_MOST_BYTES = 2**29 - 8  # And with these, places in a file's bits fit 32.
_SLACK = 32  # Kernels read a vector past the end of the planes.


class Record(NamedTuple):
    """A JPEG file, or planes of pixels."""

    entry: jpeg.Entry
    data: bytes

    @property
    def nbytes(self) -> int:
        return len(self.data)

    @property
    def sides(self) -> tuple[int, int]:
        """The height and width of its upright result."""
        entry = self.entry
        sides = entry.out_height, entry.out_width
        return sides[::-1] if entry.orientation >= 5 else sides

    @property
    def words(self) -> int:
        """What it takes of a chunk, with its index."""
        indexed = self.entry.segments if self.entry.scan else 0
        return -(-len(self.data) // 4) + jpeg.INDEX_WORDS * indexed


def coded_record(
    data: bytes, decoder: Decoder, crop_size: tuple[int, int] | None = None
) -> Record | None:
    """A file that is to come out as `decoder` would give it, or None if a device cannot do that.

    With `crop_size`, a box is still to be chosen, and is resized to that height and width.
    """
    header = read_header(data)
    if header is None or len(data) > _MOST_BYTES:
        return None
    width, height, sampling = header.width, header.height, header.sampling
    orientation = decoder.vet_jpeg(data, width, height, header.has_metadata)
    if not orientation or width * height > _MOST_PIXELS // 2:
        return None
    if crop_size is None:
        out = decoder._target(width, height, orientation)
        shrink = decoder._shrink(width, height, out)
    else:
        out, shrink = crop_size if orientation >= 5 else (crop_size[1], crop_size[0]), 1
    exact = (out[0] * shrink, out[1] * shrink) == (width, height)
    resized = crop_size is not None or orientation != 1 or not exact

    luma_x, luma_y = sampling >> 12, sampling >> 8 & 15
    across, down = -(-width // (8 * luma_x)), -(-height // (8 * luma_y))
    affordable = int(len(data) * INDEX_SHARE) // (4 * jpeg.INDEX_WORDS * down)
    span = min(-(-across // max(affordable, 1)), _LONGEST_SPAN)
    side = 8 // shrink
    chroma_side = min(2 * side, 8) if sampling == 0x2211 else side
    chroma = (header.components - 1) * (sampling >> 4 & 15) * (sampling & 15) * chroma_side**2
    planes = across * down * (luma_x * luma_y * side**2 + chroma)
    room = _room(planes, -(-width // shrink), -(-height // shrink) * resized)
    (dc0, dc1, ac0, ac1), (steps0, steps1, steps2) = header.huffman, header.steps
    entry = jpeg.Entry(
        length=len(data), scan=header.scan, width=width, height=height,
        components=header.components, sampling=sampling, restart=header.restart,
        dc0=dc0, dc1=dc1, ac0=ac0, ac1=ac1, selectors=header.selectors,
        steps0=steps0, steps1=steps1, steps2=steps2,
        span=span, segments=-(-across // span) * down, orientation=orientation,
        box_width=width, box_height=height, shrink=shrink, out_width=out[0], out_height=out[1],
        resized=resized, room=room, root=root_of(width, height),
    )  # fmt: skip
    return Record(entry, data)


def plain_record(planes: np.ndarray, crop_size: tuple[int, int] | None = None) -> Record:
    """The same for an upright CHW image that the host has decoded."""
    channels, height, width = planes.shape
    if width * height > _MOST_PIXELS:
        raise Malformed(f"it has {width} x {height} pixels; a device takes {_MOST_PIXELS:,}.")
    out_height, out_width = crop_size or (height, width)
    resized = crop_size is not None
    entry = jpeg.Entry(
        length=planes.size, width=width, height=height, components=channels, sampling=0x1111,
        span=1, segments=-(-planes.size // jpeg.PLAIN_SEGMENT_BYTES), box_width=width,
        box_height=height, out_width=out_width, out_height=out_height, resized=resized,
        room=_room(planes.size, width, height * resized), root=root_of(width, height),
    )  # fmt: skip
    return Record(entry, planes.tobytes())


def _room(planes: int, columns: int, rows: int) -> int:
    """The workspace for planes of so many bytes, and for so many pixels that wait to be resized."""
    return -(-(planes + _SLACK) // 16) * 16 + 4 * -(-columns // 16) * 16 * rows


def cropped(entry: Any, box: Box, where: Where) -> dict[str, Any]:
    """The fields that make an entry give a box of its upright image. They are ints or Symbols."""
    left, top, wide, high = box
    turn = entry.orientation
    swapped = turn >= 5
    # Each is a set of orientations, as bits.
    mirrored, upside_down = (
        sum(1 << name for name, steps in UPRIGHT.items() if steps[axis] < 0) for axis in (2, 1)
    )
    left = where(
        mirrored >> turn & 1, where(swapped, entry.height, entry.width) - left - wide, left
    )
    top = where(
        upside_down >> turn & 1, where(swapped, entry.width, entry.height) - top - high, top
    )
    width, height = where(swapped, high, wide), where(swapped, wide, high)
    shrink: Any = 1
    for factor in (2, 4, 8):
        covers = (width >= factor * entry.out_width) & (height >= factor * entry.out_height)
        shrink = where(covers & (entry.scan > 0), factor, shrink)
    return {
        "left": where(swapped, top, left),
        "top": where(swapped, left, top),
        "box_width": width,
        "box_height": height,
        "shrink": shrink,
    }


def with_box(record: Record, box: Box) -> Record:
    """A record that was made with a `crop_size`, once its box is known."""
    return Record(record.entry._replace(**cropped(record.entry, box, plain_where)), record.data)
