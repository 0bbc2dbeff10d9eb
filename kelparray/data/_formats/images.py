"""Image files to uint8 CHW arrays.

Pillow reads everything. Ordinary JPEGs go through simplejpeg if it is installed: it holds the
interpreter lock for less time, and it reports damage that Pillow paints over.
"""

from __future__ import annotations

import functools
import io
import operator
from types import ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np

from ..._core import require
from .._errors import Malformed
from .._hints import Size
from .image_depth import check_deep_colour, has_deep_colour, narrowed
from .image_headers import is_lossless, may_have_exif, why_unreadable

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

Edges = tuple[float, float, float, float]  # Left, top, right and bottom.
SIZE_ADVICE = "Pass size=(height, width) to give all images one size."

# Pillow knows more, but some of its other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")
# Even a blank image takes some room: a bit per 8x8 block in JPEG; deflate's limit in PNG.
_MAX_PIXELS_PER_BYTE = {"JPEG": 1024, "PNG": 1032 * 8, "BMP": 1024, "PPM": 8}
_MAX_SIDE = 2**14
_LOST_PIXELS = ("premature end of data segment", "bad Huffman code", "instead of RST")
_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to swap the axes, then the steps along rows and columns.
UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@functools.cache
def _pillow() -> ModuleType:
    module = require("PIL.Image", "images")
    module.init()
    return module


@functools.cache
def _simplejpeg() -> ModuleType | None:
    try:
        import simplejpeg
    except ImportError:
        return None
    return simplejpeg


class Decoder:
    """Decodes images with one set of options. It keeps no state, so threads can share it."""

    _bits: int | None = None

    def __init__(
        self, size: Size | None, channels: int, fit: str, exif: bool, bits: int | None = None
    ) -> None:
        if bits is not None and bits not in range(8, 17):
            raise ValueError(f"bits must be an integer from 8 to 16, not {bits!r}.")
        if channels not in (1, 3):
            raise ValueError(f"channels must be 1 (greyscale) or 3 (RGB), not {channels!r}.")
        if fit not in ("stretch", "crop"):
            raise ValueError(f'fit must be "stretch" or "crop", not {fit!r}.')
        self._size = None if size is None else _as_size(size)
        self._channels = int(channels)
        self._mode = "RGB" if channels == 3 else "L"
        self._crop = fit == "crop"
        self._exif = exif
        self._bits = None if bits is None else int(bits)
        _pillow()

    def decode(self, data: bytes, out: np.ndarray | None = None) -> np.ndarray:
        """The image in `data`: written to `out` if that has its shape, else to a new array."""
        try:
            decoded = self._with_simplejpeg(data) if data[:2] == b"\xff\xd8" else None
            planes, orientation = decoded or self._with_pillow(data)
        except (Malformed, MemoryError):
            raise
        except Exception as error:  # Pillow's readers raise many types on damaged input.
            cause = why_unreadable(data, recognised=True)
            raise Malformed(cause or f"the image is truncated or corrupt ({error}).") from error
        planes = upright(planes, orientation)
        if out is None or out.shape != planes.shape or out.dtype != np.uint8:
            out = np.empty(planes.shape, np.uint8)
        np.copyto(out, planes, casting="unsafe")
        return out

    def vet_jpeg(self, data: bytes, width: int, height: int, has_metadata: bool) -> int:
        """The orientation that `decode` would apply to a JPEG, or 0 if it would refuse it."""
        try:
            _check_claim("JPEG", width, height, len(data))
            return _orientation(_open(data)) if self._exif and has_metadata else 1
        except Exception:  # `decode` says what is wrong.
            return 0

    def resize(self, planes: np.ndarray) -> np.ndarray:
        """A decoded CHW image at the size that is wanted."""
        pillow, (_, height, width) = _pillow(), planes.shape
        image = pillow.merge(self._mode, [pillow.fromarray(plane) for plane in planes])
        return self._planes(image, (width, height), self._target(width, height, 1))

    def _with_simplejpeg(self, data: bytes) -> tuple[np.ndarray, int] | None:
        """The planes as stored and the orientation, or None to leave this JPEG to Pillow."""
        library = _simplejpeg()
        if library is None:
            return None
        try:
            height, width, colours, _ = library.decode_jpeg_header(data)
        except (ValueError, KeyError):
            return None
        if colours not in ("YCbCr", "Gray") or is_lossless(data):
            return None
        _check_claim("JPEG", width, height, len(data))
        orientation = _orientation(_open(data)) if self._exif and may_have_exif(data) else 1
        target = self._target(width, height, orientation)
        factor = self._shrink(width, height, target)
        rows, columns = -(-height // factor), -(-width // factor)
        # The library takes the largest number of eighths that gives so many rows and columns.
        more = 8 // factor + 1
        if factor > 1 and (-(-height * more // 8), -(-width * more // 8)) == (rows, columns):
            return None
        depth, layout = (4, "RGBX") if self._channels == 3 else (1, "GRAY")
        buffer = np.empty(rows * columns * depth + 4, np.uint8)
        try:
            pixels = library.decode_jpeg(
                data, layout, min_height=rows, min_width=columns, buffer=buffer
            )
        except ValueError as error:
            if any(sign in str(error) for sign in _LOST_PIXELS):
                raise
            return None  # Perhaps only an oddity, such as stray bytes between segments.
        if pixels.shape[:2] != (rows, columns):
            return None
        if (width, height) != target or self._box(target, target) != (0, 0, *target):
            mode = "RGBX" if depth == 4 else "L"
            image = _pillow().frombuffer(mode, (columns, rows), buffer, "raw", mode, 0, 1)
            return self._planes(image, (width / factor, height / factor), target), orientation
        if depth == 1:
            return pixels.reshape(1, rows, columns), orientation
        # Each plane as overlapping words whose low byte is the channel. NumPy vectorises the
        # narrowing cast, which makes it over twice as fast as a strided copy of bytes.
        return np.ndarray((3, rows, columns), "<u4", buffer, 0, (1, 4 * columns, 4)), orientation

    def _with_pillow(self, data: bytes) -> tuple[np.ndarray, int]:
        image = _open(data)
        width, height = image.size
        _check_claim(image.format, width, height, len(data))
        is_jpeg = image.format in ("JPEG", "MPO")
        if not is_jpeg:
            deep_colour = has_deep_colour(image)
            image.load()  # Before the orientation is read: Pillow turns a TIFF upright itself.
            width, height = image.size
            if deep_colour:
                check_deep_colour(image, self._bits)
        orientation = _orientation(image) if self._exif else 1
        target = self._target(width, height, orientation)
        extent: tuple[float, float] = (width, height)
        if is_jpeg and not is_lossless(data):
            factor = self._shrink(width, height, target)
            if drafted := image.draft(self._mode, (width // factor, height // factor)):
                extent = drafted[1][2:]
        return self._planes(_converted(image, self._mode, self._bits), extent, target), orientation

    def _target(self, width: int, height: int, orientation: int) -> tuple[int, int]:
        """The width and height to resize to, before the image is turned upright."""
        if self._size is None:
            return width, height
        return self._size if orientation >= 5 else (self._size[1], self._size[0])

    def _shrink(self, width: int, height: int, target: tuple[int, int]) -> int:
        """How much smaller a JPEG can be decoded while still covering the target."""
        room = min(width // target[0], height // target[1])
        return next((factor for factor in (8, 4, 2) if factor <= room), 1)

    def _box(self, extent: tuple[float, float], target: tuple[int, int]) -> Edges:
        """The part that is resized."""
        width, height = extent
        left = top = 0.0
        if self._crop:
            scale = min(width / target[0], height / target[1])
            left = max(0.0, (width - scale * target[0]) / 2)
            top = max(0.0, (height - scale * target[1]) / 2)
        return left, top, width - left, height - top

    def _planes(
        self, image: Image, extent: tuple[float, float], target: tuple[int, int]
    ) -> np.ndarray:
        """Resize and separate the channels. `extent` leaves out a shrunk JPEG's padding."""
        box = self._box(extent, target)
        if image.size != target or box != (0, 0, *target):
            image = image.resize(target, _pillow().Resampling.BILINEAR, box)
        planes = b"".join([image.tobytes("raw", band) for band in self._mode])
        return np.frombuffer(planes, np.uint8).reshape(self._channels, target[1], target[0])


def _as_size(size: Size) -> tuple[int, int]:
    given = cast(np.ndarray, size)
    try:
        height, width = map(operator.index, given if np.ndim(given) else (given, given))
    except (TypeError, ValueError):
        height = width = 0
    if not (0 < height <= _MAX_SIDE and 0 < width <= _MAX_SIDE):
        raise ValueError(
            f"size must be (height, width) or one integer, from 1 to {_MAX_SIDE}, not {size!r}."
        )
    return height, width


def _open(data: bytes) -> ImageFile:
    pillow = _pillow()
    if not data:
        raise Malformed("it is empty, where an image was expected.")
    try:
        return pillow.open(io.BytesIO(data), formats=[f for f in _FORMATS if f in pillow.OPEN])
    except pillow.UnidentifiedImageError:
        raise Malformed(
            why_unreadable(data, recognised=False)
            or f"not an image in a known format, or its header is corrupt: it starts {data[:12]!r}."
        ) from None
    except pillow.DecompressionBombError as error:
        raise Malformed(f"the image claims too many pixels. {error}") from None


def _check_claim(format: str | None, width: int, height: int, nbytes: int) -> None:
    claim = f"the image claims {width} x {height} pixels"
    density = _MAX_PIXELS_PER_BYTE.get(format or "")
    if density is not None and width * height > max(density * nbytes, 2**20):
        raise Malformed(f"{claim}, which {nbytes:,} bytes cannot hold. It is truncated or corrupt.")
    limit = _pillow().MAX_IMAGE_PIXELS
    if limit is not None and width * height > limit:
        raise Malformed(f"{claim}, over the limit of {limit:,} in PIL.Image.MAX_IMAGE_PIXELS.")


def _orientation(image: Image) -> int:
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # Broken metadata is common, and the pixels are still good.
        return 1
    return int(orientation) if orientation in UPRIGHT else 1


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """A view of a CHW image, turned as its EXIF orientation says."""
    if orientation not in UPRIGHT:
        return planes
    swap, row_step, column_step = UPRIGHT[orientation]
    return (planes.swapaxes(1, 2) if swap else planes)[:, ::row_step, ::column_step]


def _converted(stored: ImageFile, mode: str, bits: int | None) -> Image:
    image: Image = stored
    if image.mode.startswith("I"):
        image = _pillow().fromarray(narrowed(stored, bits))
    elif image.mode == "F":
        raise Malformed("its pixels are floats, of unknown range. Save it with 8 or 16 bits.")
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)
