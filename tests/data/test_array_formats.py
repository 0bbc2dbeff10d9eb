import gzip
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from source_helpers import assert_same, idx_bytes, put, read_batch

from kelparray import data
from kelparray.data._sources import stored as _stored

VALUES = np.arange(60).reshape(5, 3, 4)


@pytest.fixture(params=["memory", "disk"])
def inflated_to(request, tmp_path, monkeypatch):
    monkeypatch.setenv("KELPARRAY_CACHE_DIR", str(tmp_path / "cache"))
    if request.param == "disk":
        monkeypatch.setattr(_stored, "MAX_INFLATED_IN_MEMORY", 0)
    return request.param


@pytest.mark.parametrize("store", ["array", "npy", "savez", "savez_compressed"])
@pytest.mark.parametrize(
    "array",
    [
        VALUES.astype(">f4"),
        np.asfortranarray(VALUES),
        VALUES[::-1, :, ::2],
        VALUES % 3 == 0,
        VALUES[:, :0],
        VALUES[:, 0, 0].astype("U2"),
        np.array([(n, n / 2) for n in range(5)], [("a", "i2"), ("b", "f8")]),
    ],
    ids=["big-endian", "fortran", "strided", "bool", "no cells", "text", "structured"],
)
def test_arrays(tmp_path, store, array):
    given = array
    if store == "npy":
        np.save(given := tmp_path / "é.npy", array)
    elif store != "array":
        getattr(np, store)(given := tmp_path / "é.npz", array)
    source = data.Arrays(given, [0, 1, 2, 3, 4])
    native = array.astype(array.dtype.newbyteorder("="))
    assert_same(source[3], (native[3], np.int64(3)))
    assert_same(read_batch(source, [4, 0, 4])[0], (native[[4, 0, 4]], np.int64([4, 0, 4])))


@pytest.mark.parametrize("order", "CF")
def test_a_file_is_neither_read_whole_nor_pickled(tmp_path, order):
    np.save(tmp_path / "a.npy", np.ones((1000, 1000), order=order))
    tracemalloc.start()
    source = data.Arrays(tmp_path / "a.npy")
    (rows,), _ = read_batch(source, [5, 999])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.sum() == 2000 and peak < 2**20 and len(pickle.dumps(source)) < 2000


def test_npz_members_are_fields(tmp_path, inflated_to):
    np.savez_compressed(tmp_path / "a.npz", y=VALUES[:, 0, 0], x=VALUES)
    assert_same(data.Arrays(tmp_path / "a.npz")[2], (VALUES[2, 0, 0], VALUES[2]))
    assert len(list(tmp_path.glob("cache/data/*.cache"))) == (2 if inflated_to == "disk" else 0)


def npy(shape, content=b""):
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + content


def test_header_from_python_2(tmp_path):
    source = data.Arrays(put(tmp_path / "a.npy", npy("(2L, 1L)", b"\5\6")))
    assert source[1][0].tolist() == [6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy((4, 2), bytes(5)), "truncated at record 2"),
        (npy((10**12,)), "truncated"),
        (npy((0, 2**70)), "absurd"),
        (npy((-1,)), "corrupt"),
        (npy("__import__('os').getpid()"), "corrupt"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header claims"),
        (pickle.dumps([1]), "pickle"),
        (b"PK\3\4 and no more", "truncated"),
        (b"", "not a .npy"),
    ],
)
def test_bad_npy(tmp_path, content, message):
    with pytest.raises(data.DataError, match=f"a.npy: .*{message}"):
        data.Arrays(put(tmp_path / "a.npy", content))


def test_bad_arrays(tmp_path):
    np.save(tmp_path / "ragged.npy", np.array([[1], [2, 3]], object))
    with pytest.raises(data.DataError, match="never loaded"):
        data.Arrays(tmp_path / "ragged.npy")
    with pytest.raises(ValueError, match="argument 0 has 5, argument 1 has 4"):
        data.Arrays(VALUES, VALUES[1:])
    with pytest.raises(ValueError, match="single value"):
        data.Arrays(3)


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_idx(tmp_path, inflated_to, wrap):
    images = put(tmp_path / "images", wrap(idx_bytes(VALUES.astype(np.uint8))))
    labels = put(tmp_path / "labels.gz", wrap(idx_bytes(np.uint8([9, 8, 7, 6, 5]))))
    expected = VALUES.astype(np.uint8)[:, None], np.int64([9, 8, 7, 6, 5])
    assert_same(read_batch(data.Idx(images, labels), range(5))[0], expected)
    assert_same(data.Idx(images)[1], [expected[0][1]])
    with pytest.raises(ValueError, match="images first"):
        data.Idx(labels, images)
    with pytest.raises(data.DataError, match="5 images.* 1 labels"):
        data.Idx(images, put(tmp_path / "other", idx_bytes(np.uint8([1]))))


@pytest.mark.parametrize(
    ("code", "dtype"), [(9, "i1"), (11, "i2"), (12, "i4"), (13, "f4"), (14, "f8")]
)
def test_idx_types(tmp_path, code, dtype):
    values = (VALUES[0] - 5).astype(dtype)
    assert_same(data.Idx(put(tmp_path / "a", idx_bytes(values, code)))[1], [values[1]])


WHOLE_IDX = idx_bytes(VALUES.astype(np.uint8))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE_IDX[:-13], "truncated at record 3"),
        (gzip.compress(WHOLE_IDX[:-13]), "truncated at record 3"),
        (gzip.compress(WHOLE_IDX)[:-4], "truncated"),
        (gzip.compress(WHOLE_IDX)[:-8] + bytes(8), "CRC"),
        (gzip.compress(WHOLE_IDX + b"x"), "more data"),
        (gzip.compress(b"\0\0\x08\x01\xff\xff\xff\xff"), "cannot hold"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "absurd"),
        (WHOLE_IDX[:9], "header"),
        (b"0\t0\n", "RecordIO"),
    ],
    ids=range(9),
)
def test_bad_idx(tmp_path, inflated_to, content, message):
    with pytest.raises(data.DataError, match=f"digits: .*{message}"):
        data.Idx(put(tmp_path / "digits", content))


def cifar_file(path, *label_columns):
    pixels = np.random.default_rng(label_columns[0]).integers(0, 256, (len(label_columns[0]), 3072))
    put(path, np.column_stack([*label_columns, pixels]).astype(np.uint8).tobytes())
    return pixels.astype(np.uint8).reshape(-1, 3, 32, 32)


def test_cifar_10(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    files = [folder / f"data_batch_{n + 1}.bin" for n in range(5)]
    images = np.concatenate([cifar_file(file, [2 * n, 2 * n + 1]) for n, file in enumerate(files)])
    test_images = cifar_file(folder / "test_batch.bin", [7])
    put(folder / "batches.meta.txt", b"airplane\r\nautomobile\r\n\r\n")
    source, order = data.Cifar(tmp_path), np.int64([9, 0, 4, 5, 1, 9])
    assert source.classes == ["airplane", "automobile"]
    assert_same(read_batch(source, order)[0], (images[order], order))
    assert_same(data.Cifar(folder, train=False)[0], (test_images[0], np.int64(7)))
    assert_same(data.Cifar(files[1:3])[3], (images[5], np.int64(5)))
    files[2].unlink()
    with pytest.raises(FileNotFoundError, match="data_batch_3"):
        data.Cifar(folder)


def test_cifar_100(tmp_path):
    images = cifar_file(tmp_path / "train.bin", [19, 3], [99, 50])
    assert_same(data.Cifar(tmp_path)[0], (images[0], np.int64(99)))
    assert_same(data.Cifar(tmp_path, labels="coarse")[1], (images[1], np.int64(3)))


def test_bad_cifar(tmp_path):
    path = tmp_path / "test_batch.bin"
    cifar_file(path, [1, 200, 3])
    assert list(read_batch(data.Cifar(path), [1, 2], skip=True)[1]) == [0]
    for read in (lambda: data.Cifar(path)[1], lambda: read_batch(data.Cifar(path), [0, 1])):
        with pytest.raises(data.DataError, match="test_batch.bin, record 1: label 200"):
            read()
    with pytest.raises(data.DataError, match="record 2: .*truncated"):
        data.Cifar(put(path, path.read_bytes()[:-1]))
    pickled = put(tmp_path / "python" / "data_batch_1", pickle.dumps({}, 2))
    for given in (pickled, pickled.parent):
        with pytest.raises(data.DataError, match="binary version"):
            data.Cifar(given)
