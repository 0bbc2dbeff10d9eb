"""Stand-ins for photographs, and the workloads that decode them."""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import _ops as xp, data
from .._core import require

_BATCH = 128


def photographs(count: int) -> list[bytes]:
    """256x256 JPEGs at quality 90, of about 22 kB, as photographs of that size are."""
    pillow, generator, files = require("PIL.Image", "images"), np.random.default_rng(0), []
    for _ in range(count):
        coarse = pillow.fromarray(generator.integers(0, 256, (16, 16, 3), np.uint8))
        pixels = np.asarray(coarse.resize((256, 256), pillow.Resampling.BICUBIC))
        pixels = np.clip(pixels + generator.normal(0, 6, pixels.shape), 0, 255).astype(np.uint8)
        file = io.BytesIO()
        pillow.fromarray(pixels).save(file, "JPEG", quality=90)
        files.append(file.getvalue())
    return files


def jpeg_epoch(resident: bool, crop: int | None = None) -> Callable[[], object]:
    """An epoch of one batch, which the default device decodes."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with data.RecordIOWriter(path := Path(folder.name, "photographs.rec")) as writer:
        for file in photographs(_BATCH):
            writer.write(file)
    loader = data.Loader(
        data.RecordIO(path), _BATCH, devices=xp.empty(0).device, seed=0, resident=resident,
        transform=data.transforms.RandomResizedCrop(crop) if crop else None, progress=False,
        decode="device",
    )  # fmt: skip
    return lambda: (list(loader), folder)  # The folder lasts as long as the call does.
