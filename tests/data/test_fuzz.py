"""Damaged files either read or raise DataError, in little memory.

KELPARRAY_FUZZ_ROUNDS sets the length of the run.
"""

import contextlib
import gzip
import io
import os
import random
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from source_helpers import MXNET_FILES, encode, idx_bytes, picture, put

from kelparray import data

ROUNDS = int(os.environ.get("KELPARRAY_FUZZ_ROUNDS", "150"))
TOKENS = [b"\xff" * 4, bytes(4), b"\x0a\x23\xd7\xce", b"9" * 12, b"-", b"\n", b"\t", b"nan", b"("]
DENSE = np.arange(48).reshape(4, 3, 4) % 5 == 0


def mutate(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, token = rng.randrange(len(content) + 1), rng.choice(TOKENS)
        match rng.randrange(8):
            case 0:
                del content[at:]
            case 1:
                content[at : at + rng.randrange(4)] = token
            case 2 | 3:
                content[at : at + len(token)] = token
            case _:
                content[at : at + 1] = rng.randbytes(1)
    return content


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def mxnet(name):
    return (MXNET_FILES / name).read_bytes()


def sparse(path):
    return data.SparseNpz(path, cache_dir=path.parent, cache_limit=2**20)


def folder(path):
    return data.ImageFolder(path.parent.parent, 8)


def rotated_jpeg():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(picture(), "JPEG", exif=exif)


def cases():
    magic, multi = MXNET_FILES / "magic.rec", MXNET_FILES / "multi22.rec"
    cells = {"shape": DENSE.shape, "nonzero": DENSE.nonzero()}
    return {
        "rec": (mxnet("magic.rec"), lambda p: data.RecordIO(p, raw=True, label_dtype=int)),
        "indexed rec": (
            mxnet("magic.rec"),
            lambda p: data.RecordIO(p, raw=True, index=MXNET_FILES / "magic.idx"),
        ),
        "index": (mxnet("magic.idx"), lambda p: data.RecordIO(magic, raw=True, index=p)),
        "list": (mxnet("multi22.lst"), lambda p: data.RecordIO(multi, raw=True, labels=p)),
        "idx": (idx_bytes(DENSE.astype(np.uint8)), data.Idx),
        "idx gzip": (gzip.compress(idx_bytes(DENSE.astype(np.uint8)), mtime=0), data.Idx),
        "cifar": (bytes(2 * 3073), data.Cifar),
        "npy": (saved(np.save, DENSE), data.Arrays),
        "npz": (saved(np.savez, DENSE), data.Arrays),
        "npz deflated": (saved(np.savez_compressed, DENSE), data.Arrays),
        "sparse": (saved(np.savez, **cells), sparse),
        "sparse deflated": (saved(np.savez_compressed, **cells), sparse),
        "jpeg": (rotated_jpeg(), folder),
        "png": (encode(picture(8, 8)), folder),
    }


CASES = cases()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_damaged_files(tmp_path, name):
    content, open_source = CASES[name]
    path = put(tmp_path / "class" / "damaged.jpg", content)
    assert len(list(open_source(path))) > 0
    rng = random.Random(name)
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            path.unlink()
            path.write_bytes(mutate(content, rng))
            if open_source is sparse:
                for cache in path.parent.glob("*.cache"):
                    cache.unlink()
            try:
                source = open_source(path)
            except data.DataError as error:
                assert path.name in str(error)
                continue
            for index in range(min(len(source), 20)):
                with contextlib.suppress(data.DataError):
                    source[index]
            if open_source is sparse:  # Checksums leave no room for a wrong answer.
                np.testing.assert_array_equal([sample for (sample,) in source], DENSE)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 32 * 2**20
