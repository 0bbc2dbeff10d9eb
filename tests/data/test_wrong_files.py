"""Every reader, given a file that stands in for the data, or one that changes under it."""

import gzip
import itertools
import os
import pickle
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import safetensors
from source_helpers import MXNET_FILES, assert_same, idx_bytes, put

import kelparray as ka
from kelparray import data, nn
from kelparray._core.npy import Header
from kelparray._io import streaming as _streaming
from kelparray._runtime import transfer
from kelparray.data._sources import stored as _stored

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it replaces an open file")


def with_records(suffix):
    def read(path):
        for own in {".rec", ".idx"} - {suffix}:
            shutil.copy(MXNET_FILES / f"single{own}", path.with_suffix(own))
        return data.RecordIO(path.with_suffix(".rec"), labels=path if suffix == ".lst" else None)

    return read


def from_record(path):
    with data.RecordIOWriter(path.with_name("a.jpg.rec")) as writer:
        writer.write(path.read_bytes())
    return data.RecordIO(path.with_name("a.jpg.rec"))[0]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.npy", ka.load),
        ("a.ckpt", lambda path: ka.load_checkpoint(path, nn.Linear(1, 1))),
        ("a.npz", data.Arrays),
        ("a.npz", data.SparseNpz),
        ("a-ubyte.gz", data.Idx),
        ("data_batch_1.bin", data.Cifar),
        ("batches.meta.txt", lambda path: data.Cifar(put(path.with_name("a.bin"), bytes(3073)))),
        ("a.rec", data.RecordIO),
        *[(f"a{suffix}", with_records(suffix)) for suffix in (".rec", ".idx", ".lst")],
        ("cat/a.jpg", lambda path: data.ImageFolder(path.parents[1])[0]),
        ("a.jpg", from_record),
    ],
)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            b"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\nsize 9\r\n",
            "git lfs pull",
        ),
        (b"/annex/objects/MD5E-s9--0.bin\n", "git annex get"),
        (b"\n\n<!DOCTYPE html>\n<title>Sign in</title>", "web page"),
    ],
    ids=["lfs", "annex", "html"],
)
def test_stand_ins_are_named(tmp_path, name, read, content, cause):
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        read(put(tmp_path / name, content))


def version(number):
    """Arrays that all hold `number`, and whose file has another layout for each."""
    return {name: np.full(40 * number, number, name) for name in ("f4", "u1", "c8")}


def once_before(monkeypatch, owner, name, action):
    """Do `action` just before the first call of a function."""
    real = getattr(owner, name)

    def interrupted(*args, **kwargs):
        monkeypatch.setattr(owner, name, real)
        action()
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, interrupted)


@posix_only
@pytest.mark.parametrize(
    ("suffix", "moment"),
    [
        (".safetensors", (safetensors, "safe_open")),
        (".safetensors", (_streaming, "fill_from")),
        (".npz", (Header, "check_size")),
    ],
)
def test_load_finishes_the_version_that_it_began(tmp_path, monkeypatch, suffix, moment):
    ka.save(path := tmp_path / f"a{suffix}", version(9))
    once_before(monkeypatch, *moment, lambda: ka.save(path, version(1)))
    for number in (9, 1):
        loaded = ka.load(path)
        assert_same([loaded[name].numpy() for name in version(1)], version(number).values())


@posix_only
@pytest.mark.parametrize("moment", [(safetensors, "safe_open"), (_streaming, "fill_from")])
def test_a_checkpoint_is_of_one_version(tmp_path, monkeypatch, moment):
    path, (first, second, loaded) = tmp_path / "run", (nn.Linear(2, 2) for _ in range(3))
    ka.save_checkpoint(path, first, extra=1)
    once_before(monkeypatch, *moment, lambda: ka.save_checkpoint(path, second, extra=2))
    for number, model in enumerate((first, second), 1):
        assert ka.load_checkpoint(path, loaded) == number
        assert loaded.weight.tolist() == model.weight.tolist()


def write_over(path, content):
    """As np.save and cp do it: in place."""
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))  # Clocks tick coarsely.


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
def test_writing_over_a_file_during_a_load_is_an_error(tmp_path, monkeypatch, suffix):
    path, newer = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    for number, target in enumerate((path, newer)):
        x = np.full(9000, number)
        ka.save(target, x if suffix == ".npy" else {"x": x})
    once_before(monkeypatch, transfer, "write", lambda: write_over(path, newer.read_bytes()))
    monkeypatch.setattr(_streaming, "CHUNK_BYTES", 2**14)
    with pytest.raises(ValueError, match=f"a{suffix}.*overwritten"):
        ka.load(path)


@posix_only
@pytest.mark.parametrize(
    "load", [partial(data.load, device="cpu"), partial(data.Loader, devices="cpu", resident=True)]
)
def test_writing_over_a_dataset_during_a_load_is_an_error(tmp_path, load):
    np.save(path := tmp_path / "a.npy", np.zeros(4))
    reads = itertools.count()

    def meddle(x):
        if next(reads) == 2:
            write_over(path, path.read_bytes()[:-32] + np.ones(4).tobytes())
        return x

    with pytest.raises(data.DataError, match="a.npy.*overwritten"):
        load(data.Arrays(path).map(meddle))


def npy_bytes(values, path):
    (np.save if path.suffix == ".npy" else np.savez)(path, values)
    return path.read_bytes()


@posix_only
@pytest.mark.parametrize(
    ("name", "read", "encode"),
    [
        ("a.npy", data.Arrays, npy_bytes),
        ("a.npz", data.Arrays, npy_bytes),
        ("a", data.Idx, lambda values, path: idx_bytes(values)),
        ("a.gz", data.Idx, lambda values, path: gzip.compress(idx_bytes(values))),
        ("a.bin", data.Cifar, lambda values, path: values.tobytes()),
    ],
)
def test_a_source_keeps_the_version_that_it_opened(tmp_path, monkeypatch, name, read, encode):
    monkeypatch.setenv("KELPARRAY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(_stored, "MAX_INFLATED_IN_MEMORY", 0)
    path, newer = tmp_path / name, tmp_path / f"new-{name}"
    for number, target in enumerate((path, newer), 1):
        put(target, encode(np.full((2, 3073), number, np.uint8), target))
    once_before(monkeypatch, Header, "__post_init__", lambda: os.replace(newer, path))
    for number in (1, 2):
        assert np.unique(data.load(read(path), "cpu")[0].numpy()).tolist() == [number]


@posix_only
@pytest.mark.parametrize(
    ("newer", "cause"), [(np.ones(9000, "i8"), "has changed"), (np.ones(2), "has shrunk")]
)
def test_a_source_refuses_another_layout_under_its_header(tmp_path, newer, cause):
    np.save(path := tmp_path / "a.npy", np.ones(9000))
    source = data.Arrays(path)
    pickled = pickle.dumps(source)
    np.save(path, newer)
    for stale in (source, pickle.loads(pickled)):
        with pytest.raises(data.DataError, match=cause):
            stale[-1]
        with pytest.raises(data.DataError, match=cause):
            data.load(stale, "cpu")
