"""Reading the markers before a JPEG's coded data.

Kernels trust what is found here. So it takes only files that are plainly in order, and leaves all
others to the host's decoder, which knows what is damage and what is only odd.
"""

import functools
import struct
from typing import NamedTuple

_SOF0, _SOF1, _DHT, _SOS, _DQT, _DRI, _COM = 0xC0, 0xC1, 0xC4, 0xDA, 0xDB, 0xDD, 0xFE
_APP0, _APP1, _APP14, _APP15 = 0xE0, 0xE1, 0xEE, 0xEF
_MOST_MARKERS = 1024
_MOST_SIDE = 65500  # libjpeg's limit.
_MOST_BLOCKS = 10  # In an MCU.
_FACTORS = (0x11, 0x12, 0x21, 0x22)
_FRAME = struct.Struct(">BHHB")


class Header(NamedTuple):
    """What `Entry` says under the same names, and whether there may be an orientation."""

    scan: int
    width: int
    height: int
    components: int
    sampling: int
    restart: int
    huffman: tuple[int, ...]
    selectors: int
    steps: tuple[int, ...]
    has_metadata: bool


def read_header(data: bytes) -> Header | None:
    """The header of an 8-bit sequential JPEG, grey or YCbCr, in one scan. Otherwise None."""
    if data[:2] != b"\xff\xd8":
        return None
    huffman: dict[int, int] = {}
    steps: dict[int, int] = {}
    frame, restart, at = None, 0, 2
    has_metadata, ycbcr = False, True
    for _ in range(_MOST_MARKERS):
        if at + 4 > len(data) or data[at] != 0xFF:
            return None
        marker = data[at + 1]
        if marker == 0xFF:  # Padding.
            at += 1
            continue
        start, at = at + 4, at + 2 + (data[at + 2] << 8 | data[at + 3])
        if not start <= at <= len(data):
            return None
        if marker == _DHT:
            if not _find_huffman(data, start, at, huffman):
                return None
        elif marker == _DQT:
            if not _find_steps(data, start, at, steps):
                return None
        elif marker in (_SOF0, _SOF1) and frame is None:
            frame = data[start:at]
        elif marker == _DRI and at - start == 2:
            restart = data[start] << 8 | data[start + 1]
        elif marker == _SOS and frame is not None:
            form = _form(frame, data[start:at], huffman, steps)
            if form is None or (form[2] == 3 and not ycbcr):
                return None
            return Header(at, *form[:4], restart, *form[4:], has_metadata)
        elif _APP0 <= marker <= _APP15 or marker == _COM:
            has_metadata |= marker == _APP1
            if marker == _APP14 and data.startswith(b"Adobe", start, at):
                ycbcr &= at - start >= 12 and data[start + 11] == 1
        else:
            return None
    return None


def _find_huffman(data: bytes, at: int, stop: int, found: dict[int, int]) -> bool:
    while at < stop:
        name, counts = data[at], data[at + 1 : at + 17]
        end = at + 17 + sum(counts)
        if name & 0xEC or end > stop or not _is_prefix_code(counts):
            return False
        if name < 0x10 and max(data[at + 17 : end]) > 15:  # A DC symbol is a length in bits.
            return False
        found[name], at = at + 1, end
    return True


@functools.lru_cache(maxsize=64)
def _is_prefix_code(counts: bytes) -> bool:
    """Whether so many codes of each length fit, with none that is all ones."""
    space = sum(count << (15 - shorter) for shorter, count in enumerate(counts))
    return 0 < space < 2**16 and sum(counts) <= 256


def _find_steps(data: bytes, at: int, stop: int, found: dict[int, int]) -> bool:
    while at < stop:
        # Tables of 16 bits are left out too.
        if data[at] > 3 or at + 65 > stop or data.find(0, at + 1, at + 65) >= 0:
            return False
        found[data[at]], at = at + 1, at + 65
    return True


def _form(
    frame: bytes, scan: bytes, huffman: dict[int, int], steps: dict[int, int]
) -> tuple[int, int, int, int, tuple[int, ...], int, tuple[int, ...]] | None:
    """From `Header.width` to `sampling`, and from `huffman` to `steps`."""
    if len(frame) < _FRAME.size:
        return None
    bits, height, width, count = _FRAME.unpack_from(frame)
    names, factors, step_names = frame[6::3], frame[7::3], frame[8::3]
    if not (
        bits == 8
        and 0 < min(width, height) <= max(width, height) <= _MOST_SIDE
        and count in (1, 3)
        and len(frame) == 6 + 3 * count
        and len(set(names)) == count
        and names != b"RGB"
        and len(scan) == 4 + 2 * count
        and scan[0] == count
        and scan[1:-3:2] == names
        and scan[-3:] == b"\0\x3f\0"  # All coefficients, with all their bits.
        and (sampling := _sampling(factors))
    ):
        return None
    dc = [huffman.get(choice >> 4, 0) for choice in scan[2:-3:2]]
    ac = [huffman.get(0x10 | choice & 15, 0) for choice in scan[2:-3:2]]
    own_steps = [steps.get(name, 0) for name in step_names]
    if not all((*dc, *ac, *own_steps)) or len(set(dc)) > 2 or len(set(ac)) > 2:
        return None
    tables = min(dc), max(dc), min(ac), max(ac)
    selectors = sum(
        ((dc[c] != tables[0]) + 2 * (ac[c] != tables[2])) << 2 * c for c in range(count)
    )
    return width, height, count, sampling, tables, selectors, tuple((own_steps * 3)[:3])


def _sampling(factors: bytes) -> int:
    """`Entry.sampling`, or 0 unless chroma has all of luma's samples, or half, along each axis."""
    if not all(factor in _FACTORS for factor in factors):
        return 0
    if len(factors) == 1:
        return 0x1111  # A lone component has one block in an MCU, whatever it says.
    luma, chroma, other = factors
    blocks = sum((factor >> 4) * (factor & 15) for factor in factors)
    if chroma != other or chroma >> 4 > luma >> 4 or chroma & 15 > luma & 15:
        return 0
    return luma << 8 | chroma if blocks <= _MOST_BLOCKS else 0
