"""Bringing images of more than 8 bits to 8. Pillow would clip their values at 255."""

from typing import TYPE_CHECKING

import numpy as np

from ..._core import warn
from .._errors import Malformed

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_BITS_PER_SAMPLE, _PHOTOMETRIC, _MAX_SAMPLE_VALUE = 258, 262, 281  # TIFF's tags.
_WHITE_IS_ZERO = 0
_DEEP_MODES = (";16B", ";16L", ";16N")
# Some writers give the brightest pixel as the maximum, so only a sensor's full scale counts.
_FULL_SCALES = {2**bits - 1: bits for bits in (10, 12, 14)}
# With 16 bits assumed, 12-bit values all come out below this.
_NEARLY_BLACK = 16


def has_deep_colour(image: "ImageFile") -> bool:
    """Whether Pillow will keep only the top 8 of 16 bits. Ask before the image is loaded."""
    several = len(image.getbands()) > 1
    return several and any(sign in str(tile[3]) for tile in image.tile for sign in _DEEP_MODES)


def check_deep_colour(image: "ImageFile", bits: int | None) -> None:
    """Refuse or warn where the 8 bits that Pillow kept are not the ones in use."""
    if bits not in (None, 16):
        raise Malformed(
            f"bits={bits} needs the low bits of this 16-bit colour image, and Pillow drops them. "
            "Save it with 8 bits, or scale its values up to 16."
        )
    if bits is None and 0 < np.asarray(image.convert("RGB")).max() < _NEARLY_BLACK:
        _warn_of_black("save them with 8 bits")


def narrowed(image: "ImageFile", bits: int | None) -> np.ndarray:
    """A deep greyscale image as uint8: the top 8 of the bits that are in use."""
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    brightest = int(values.max())
    if values.min() < 0 or brightest > 65535:
        raise Malformed("its values go outside 0 to 65535. Save it with 8 or 16 bits.")
    stored = int(np.max(tags.get(_BITS_PER_SAMPLE, 16)))
    full_scale = int(np.max(tags.get(_MAX_SAMPLE_VALUE, 0)))
    if stored < 16:
        bits = stored
    elif bits is None and brightest <= full_scale:
        bits = _FULL_SCALES.get(full_scale)
    if bits is None:
        bits = 16
        if brightest and brightest >> 8 < _NEARLY_BLACK:
            _warn_of_black("pass bits=12, or the number that they have")
    if brightest >> bits:
        raise Malformed(f"it has the value {brightest}, which is too large for bits={bits}.")
    grey = (values >> (bits - 8)).astype(np.uint8)
    return ~grey if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else grey


def _warn_of_black(remedy: str) -> None:
    # The text names no file, so that Python shows it once for a whole dataset.
    warn(
        "A 16-bit image has no value above 4095, and so reads as nearly black. If these images "
        f"use fewer bits, {remedy}. If they are just dark, bits=16 silences this."
    )
