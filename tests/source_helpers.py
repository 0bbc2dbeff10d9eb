"""Small dataset files, and bulk reading, for the tests of kelparray.data's sources."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from kelparray.data._sources.source import allocate

#: Files written by MXNet 1.9.1, with what it reads back from them in expected.json.
MXNET_FILES = Path(__file__).parent / "data" / "recordio"


def picture(height=24, width=32, seed=0):
    """A smooth HWC image with no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def encode(image, format="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, format, **options)
    return file.getvalue()


def chw(image):
    return np.asarray(image).transpose(2, 0, 1)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def idx_bytes(array, code=0x08):
    header = struct.pack(f">xxBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def read_batch(source, indices, **options):
    out = allocate(source._fields(), len(indices), packed=options.get("packed", False))
    return out, source._read_into(indices, out, **options)


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
