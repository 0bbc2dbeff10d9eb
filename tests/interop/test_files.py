"""ka.save and ka.load, against NumPy's and safetensors' own readers and writers."""

import json
import os
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp

import kelparray as ka
from kelparray._core.dtypes import SUPPORTED
from kelparray._io import streaming as _streaming
from kelparray._io.files import load_metadata
from kelparray.banks._registry import find_bank

SUFFIXES = [".npy", ".npz", ".safetensors"]


@pytest.fixture(params=["whole", "chunked"])
def chunks(request, monkeypatch):
    if request.param == "chunked":
        monkeypatch.setattr(_streaming, "CHUNK_BYTES", 40)


def save_one(path, x):
    ka.save(path, x if path.suffix == ".npy" else {"x": x})


def load_one(path, device=None):
    loaded = ka.load(path, device=device)
    return loaded if path.suffix == ".npy" else loaded["x"]


def peer_save(path, values):
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".npz":
        np.savez_compressed(path, x=values)
    else:
        safetensors.numpy.save_file({"x": values}, path)


def peer_load(path):
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)["x"]
    return np.load(path) if path.suffix == ".npy" else dict(np.load(path))["x"]


def write_safetensors(path, header, data):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (3, 4, 5)])
def test_peers_agree_on_every_dtype(bank, chunks, tmp_path, suffix, shape):
    path = tmp_path / f"a{suffix}"
    for dtype in SUPPORTED:
        if dtype.name in ("float64", "complex128") and not find_bank(bank).has_float64:
            continue
        if dtype.kind == "c" and suffix == ".safetensors":
            continue
        values = np.asarray(np.random.default_rng(0).integers(0, 100, shape)).astype(dtype)
        peer_save(path, values)
        x = load_one(path, bank)
        assert x.device == bank
        np.testing.assert_array_equal(x.numpy(), values, strict=True)
        save_one(path, x)
        np.testing.assert_array_equal(peer_load(path), values, strict=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_views_are_saved_by_value(bank, chunks, tmp_path, suffix):
    values = np.arange(120, dtype=np.float32).reshape(4, 30)
    x, path = ka.asarray(values, device=bank, requires_grad=True), tmp_path / f"a{suffix}"
    for view in (lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[2]):
        save_one(path, view(x))
        np.testing.assert_array_equal(peer_load(path), view(values))


@given(
    hnp.arrays(st.sampled_from(SUPPORTED[:-1]), hnp.array_shapes(min_dims=0, min_side=0)),
    st.sampled_from(SUFFIXES),
)
def test_round_trip_keeps_every_bit(tmp_path, values, suffix):
    path = tmp_path / f"a{suffix}"
    save_one(path, values.T)
    loaded = load_one(path, "cpu").numpy()
    assert (loaded.dtype, loaded.shape) == (values.dtype, values.T.shape)
    assert loaded.tobytes() == values.T.tobytes()


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_big_endian_fortran_file(bank, chunks, tmp_path, suffix):
    values = np.asfortranarray(np.arange(60).reshape(3, 4, 5), ">f4")
    path = tmp_path / f"a{suffix}"
    peer_save(path, values)
    x = load_one(path, bank)
    assert x.dtype == np.float32 and x.strides == values.strides
    np.testing.assert_array_equal(x.numpy(), values)


def test_bfloat16_reads_as_float32(bank, chunks, tmp_path):
    values = np.array([1.5, -2, np.inf, 2.0**100] * 6, np.float32)
    header = {
        "odd": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "w": {"dtype": "BF16", "shape": [6, 4], "data_offsets": [1, 49]},
    }
    data = b"\7" + (values.view("u4") >> 16).astype("<u2").tobytes()
    write_safetensors(tmp_path / "model.bin", header, data)
    loaded = ka.load(tmp_path / "model.bin", device=bank)
    np.testing.assert_array_equal(loaded["w"].numpy(), values.reshape(6, 4), strict=True)
    assert loaded["odd"].tolist() == [7]


def test_metadata_and_names(chunks, tmp_path):
    path = tmp_path / "a.safetensors"
    ka.save(path, {"层/0.w": np.ones(20), "step": 3}, {"epoch": "7"})
    assert load_metadata(path) == {"epoch": "7"}
    assert {name: x.shape for name, x in ka.load(path).items()} == {"层/0.w": (20,), "step": ()}
    for empty in (path, tmp_path / "a.npz"):
        ka.save(empty, {})
        assert ka.load(empty) == {}
    assert load_metadata(path) == {}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_host_memory_stays_small(gpu, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(_streaming, "CHUNK_BYTES", 2**18)
    x, path = ka.asarray(np.ones((2, 2**20), np.float32), device=gpu), tmp_path / f"a{suffix}"
    save_one(path, x[:, :0])
    tracemalloc.start()
    try:
        with ka.track() as counts:
            save_one(path, x)
            load_one(path, gpu)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert counts.upload_bytes == counts.download_bytes == x.nbytes
    assert counts.uploads == counts.downloads == 32
    assert peak < x.nbytes / 3


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_truncation_names_the_file(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    peer_save(path, np.arange(6, dtype=np.int16))
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=path.name):
            ka.load(path)


def test_checksum_of_npz_is_verified(tmp_path):
    path = tmp_path / "a.npz"
    ka.save(path, np.full(9000, 7, np.uint8))
    path.write_bytes(path.read_bytes().replace(b"\7" * 9000, b"\7" * 8999 + b"\6"))
    with pytest.raises(ValueError, match="a.npz.*corrupt"):
        ka.load(path)


def test_files_of_other_kinds_name_the_cause(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([[1], [2, 3]], object))
    with pytest.raises(ValueError, match="a.npy.*Python objects"):
        ka.load(path)
    np.savez(tmp_path / "b.npz", names=np.array(["cat"]))
    with pytest.raises(TypeError, match="b.npz.*names.*U3"):
        ka.load(tmp_path / "b.npz")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", b"")
    with pytest.raises(ValueError, match="torch.save"):
        ka.load(path)
    for data, cause in [(pickle.dumps([1]), "pickle"), (b"version https://git-lfs", "LFS")]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=cause):
            ka.load(path)
    entry = {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1]}
    write_safetensors(path, {"w": entry}, b"\0")
    with pytest.raises(TypeError, match="'w'.*F8_E4M3"):
        ka.load(path)
    entry = json.dumps({**entry, "dtype": "U8"})
    write_safetensors(path, f'{{"w": {entry}, "w": {entry}}}', b"\0")
    with pytest.raises(ValueError, match="a.npy"):
        ka.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        ka.load(tmp_path / "absent.npy")


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("a.txt", ([1],), ValueError),
        ("a.npy", ({"x": [1]},), TypeError),
        ("a.npy", ([1], {"k": "v"}), ValueError),
        ("a.npz", ({1: [1]},), TypeError),
        ("a.npz", ({"x": {"y": [1]}},), TypeError),
        ("a.npz", ({"x": None},), TypeError),
        ("a.safetensors", ([1],), TypeError),
        ("a.safetensors", ({"x": [1j]},), TypeError),
        ("a.safetensors", ({"x": [1]}, {"epoch": 3}), TypeError),
        ("a.safetensors", ({"__metadata__": [1]},), ValueError),
    ],
)
def test_refused_save_keeps_the_old_file(tmp_path, name, arguments, error):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(error, match=name):
        ka.save(tmp_path / name, *arguments)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_bytes() == b"old"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_save_that_fails_midway_keeps_the_old_file(gpu, chunks, tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    save_one(path, [1, 2])
    x = ka.asarray(np.arange(50), device=gpu)
    with ka.no_transfers(), pytest.raises(ka.ResidencyError):
        save_one(path, x)
    assert os.listdir(tmp_path) == [path.name] and peer_load(path).tolist() == [1, 2]


def test_float64_is_not_narrowed(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.ones(2))
    monkeypatch.setattr(find_bank("cpu"), "has_float64", False)
    with pytest.raises(TypeError, match="a.npy.*float64.*astype"):
        ka.load(tmp_path / "a.npy", device="cpu")
