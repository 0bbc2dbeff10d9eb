"""Decoding JPEG files on a device. The host reads only their markers."""

from .decode import decode_jpeg as decode_jpeg
from .device import (
    ENTRY as ENTRY,
    Decoding as Decoding,
    Piece as Piece,
    costs_of as costs_of,
    index_files as index_files,
    laid_out as laid_out,
    needs_resizing as needs_resizing,
    new_chunk as new_chunk,
)
from .host import decode_entry as decode_entry
from .records import (
    INDEX_SHARE as INDEX_SHARE,
    Record as Record,
    coded_record as coded_record,
    cropped as cropped,
    plain_record as plain_record,
    with_box as with_box,
)
