"""The operations that decode JPEG files, and how an image is described to them.

Images lie in *chunks*, which are uint32 vectors. An image is a baseline JPEG file just as it was
stored, or else plain planes of pixels. Each has an `Entry`, as a row of a contiguous int32 matrix.
Entries are trusted, and files are not.

An MCU is the blocks that cover one piece of the picture in all components. A *segment* is a few
MCUs of one row. The *index* has each segment's bit position and DC predictors, so that all
segments can be decoded at once. Plain pixels are cut into segments too, and need no index.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

INDEX_WORDS = 3  # For each segment.
PLAIN_SEGMENT_BYTES = 512
SEGMENT_GROUP = 64  # In `DecodeJpeg.segments`, each image's are rounded up to a multiple of this.


class Entry(NamedTuple):
    """Where an image is, how it is coded, and what is wanted of it. Sizes are as it is stored."""

    chunk: int = 0
    start: int = 0  # The file's place in the chunk, in words.
    index_start: int = 0  # The same for its index.
    length: int = 0  # In bytes, as are places within the file.
    scan: int = 0  # Where the coded data begins. Zero means plain pixels.
    width: int = 0
    height: int = 0
    components: int = 0
    sampling: int = 0  # Four hexadecimal digits: luma blocks across and down an MCU, then chroma.
    restart: int = 0  # MCUs from one restart marker to the next; zero if there are none.
    dc0: int = 0  # Where the Huffman tables are.
    dc1: int = 0
    ac0: int = 0
    ac1: int = 0
    selectors: int = 0  # Bit 2c chooses component c's DC table, and the next bit its AC table.
    steps0: int = 0  # Where each component's quantisation table is.
    steps1: int = 0
    steps2: int = 0
    span: int = 0  # MCUs in a segment.
    segments: int = 0
    orientation: int = 1  # As in EXIF. It is applied last.
    left: int = 0  # The box that becomes the result.
    top: int = 0
    box_width: int = 0
    box_height: int = 0
    shrink: int = 1  # Blocks are decoded at 1, 1/2, 1/4 or 1/8 of their size.
    out_width: int = 0
    out_height: int = 0
    resized: int = 0  # False if the decoded pixels are the result as they stand.
    room: int = 0  # The workspace that it needs, in bytes.
    root: int = 0  # 256 times the square root of its area, for random crops.


class IndexJpeg(NamedTuple):
    """Write the index of each file that the entries in input 0 describe, and check the file.

    Output 0 is a uint8 for each: 1 if DecodeJpeg can take it, and 0 if it is damaged or odd.
    Output 1 is their chunk, which is changed in place. No file has over `longest` bytes.

    A bank on the host needs no index, and asks `on_host(entry, file)`.
    """

    longest: int
    on_host: Callable[[Entry, bytes], bool]


class DecodeJpeg(NamedTuple):
    """Decode, resize and turn the indexed images of the entries in input 0.

    The other inputs are the chunks. The output is a uint8 vector, which gets each result in turn
    as `channels` planes. With `crop`, a box is cut about its centre to its result's proportions.
    `room` and `segments` are at least the entries' totals, and `resizes` says if any is resized.

    A bank on the host asks `on_host(entry, file, channels, crop)` for each result.
    """

    channels: int
    crop: bool
    room: int
    segments: int
    resizes: bool
    on_host: Callable[[Entry, bytes, int, bool], np.ndarray]
