"""What holds for every source."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from source_helpers import (
    MXNET_FILES,
    assert_same,
    chw,
    encode,
    idx_bytes,
    picture,
    put,
    read_batch,
)

from kelparray import data
from kelparray.data._sources.source import allocate


def threshold(image, label):
    return image > 100, label + 1


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    pixels = np.random.default_rng(0).integers(0, 10, (6, 3073), np.uint8)
    for n in range(6):
        put(root / "images" / f"{n % 2}" / f"{n}.jpg", encode(picture(seed=n), "JPEG"))
    np.save(root / "a.npy", pixels)
    np.savez(root / "a.npz", shape=pixels.shape, nonzero=(pixels > 7).nonzero())
    records = data.RecordIO(MXNET_FILES / "single.rec", (9, 7))
    return {
        "recordio": records,
        "folder": data.ImageFolder(root / "images"),
        "sparse": data.SparseNpz(root / "a.npz", cache_dir=root),
        "idx": data.Idx(put(root / "idx", idx_bytes(pixels))),
        "cifar": data.Cifar(put(root / "cifar.bin", pixels.tobytes())),
        "arrays": data.Arrays(root / "a.npy", pixels > 4, pixels[:, 0] > 4),
        "subset": records[::-1][[5, 4, 3, 2, 9, 0]],
        "mapped": records.map(threshold),
        "adapted": data.as_source([([n, n], n > 2, n / 2) for n in range(6)]),
    }


KINDS = ["recordio", "folder", "sparse", "idx", "cifar", "arrays", "subset", "mapped", "adapted"]


@pytest.fixture(params=KINDS)
def source(request, sources):
    return sources[request.param]


def test_bulk_reads_agree_with_indexing(source):
    order = [5, 0, -2, 0]
    expected = [np.stack(values) for values in zip(*(source[i] for i in order), strict=True)]
    assert_same(read_batch(source, order)[0], expected)
    packed = [
        np.packbits(array.reshape(4, -1), 1, "little") if array.dtype == bool else array
        for array in expected
    ]
    assert_same(read_batch(source, order, packed=True)[0], packed)

    # Every other row of longer arrays: nothing else is touched.
    longer = [np.zeros_like(array) for array in allocate(source._fields(), 10)]
    assert source._read_into(order, [array[::2] for array in longer]) == {}
    assert_same([array[:8:2] for array in longer], expected)
    assert not any(array[8:].any() or array[1::2].any() for array in longer)


def test_indices_and_batch_arrays_are_checked(source):
    for index in (len(source), -len(source) - 1, [0, len(source)], [0.5], [True]):
        with pytest.raises(IndexError):
            source[index]
    with pytest.raises(IndexError):
        read_batch(source, [len(source)])
    with pytest.raises(ValueError, match="do not fit"):
        source._read_into([0, 1], allocate(source._fields(), 1))


def test_samples_belong_to_the_caller(source):
    before = pickle.loads(pickle.dumps(source[1]))
    assert source[1][0].flags.c_contiguous
    source[1][0].fill(1)
    assert_same(source[np.int32(1)], before)


def test_a_map_over_any_source_loads_its_samples(source):
    (got,) = data.load(source[::-1].map(lambda *sample: sample[-1]), "cpu")
    assert got.tolist() == [sample[-1].tolist() for sample in source][::-1]


def test_pickled_copy_read_from_threads(source):
    copy, order = pickle.loads(pickle.dumps(source)), list(range(6)) * 10
    with ThreadPoolExecutor(4) as pool:
        for index, sample in zip(order, pool.map(copy.__getitem__, order), strict=True):
            assert_same(sample, source[index])


def test_relative_paths_survive_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(MXNET_FILES)
    source = data.RecordIO("single.rec")
    monkeypatch.chdir(tmp_path)
    assert_same(pickle.loads(pickle.dumps(source))[3], source[3])


def test_sources_import_neither_opencl_nor_pillow():
    code = (
        "import sys; sys.modules['pyopencl'] = sys.modules['PIL'] = None\n"
        "from kelparray import data\n"
        "print(len(data.RecordIO(sys.argv[1], raw=True)))\n"
        "data.RecordIO(sys.argv[1])"
    )
    command = [sys.executable, "-c", code, MXNET_FILES / "single.rec"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=MXNET_FILES.parents[2])
    assert result.stdout.strip() == "10" and 'pip install ".[images]"' in result.stderr


def test_error_survives_a_process_boundary():
    error = pickle.loads(pickle.dumps(data.DataError("bad", path="a.rec", record=3)))
    assert (str(error), error.path, error.record) == ("bad", "a.rec", 3)


def test_slices_and_masks(sources):
    numbers = data.Arrays(np.arange(6))
    assert list(numbers[4:0:-2]) == [(4,), (2,)]
    assert list(numbers[np.arange(6) > 3]) == [(4,), (5,)]
    assert list(numbers[[]]) == []
    assert sources["folder"][:2].map(threshold).classes == ["0", "1"]


@pytest.mark.parametrize(
    ("lengths", "counts"),
    [([7, 0, 3], [7, 0, 3]), ([0.8, 0.2], [8, 2]), ([1 / 3] * 3, [4, 3, 3]), ([0.7, 0.3], [7, 3])],
)
def test_random_split_is_disjoint_and_whole(lengths, counts):
    parts = data.random_split(range(10), lengths)
    assert [len(part) for part in parts] == counts
    assert sorted(value for part in parts for (value,) in part) == list(range(10))


def test_random_split_is_fixed():
    assert data.random_split(range(10), [5, 5])[0].indices.tolist() == [3, 2, 1, 8, 6]
    assert data.random_split(range(10), [5, 5], seed=1)[0].indices.tolist() != [3, 2, 1, 8, 6]
    for lengths in ([5, 4], [11, -1], [0.5, 0.4], [], [float("nan")]):
        with pytest.raises(ValueError, match="add up to 10"):
            data.random_split(range(10), lengths)


def test_map_errors_name_the_sample(sources):
    def picky(number):
        if number % 2 == 0:
            raise data.DataError("even")
        return number

    (values,), failures = read_batch(data.Arrays(np.arange(4)).map(picky), range(4), skip=True)
    assert {row: str(error) for row, error in failures.items()} == {
        0: "sample 0: even",
        2: "sample 2: even",
    }
    assert values[1::2].tolist() == [1, 3]
    with pytest.raises(KeyError, match="single.rec, record 3"):
        sources["recordio"].map(lambda image, label: {}[0])[3]


def test_other_datasets():
    source = data.as_source([(Image.fromarray(picture()), 3, b"ab")])
    assert_same(source[0], (chw(picture()), np.int64(3), np.uint8([97, 98])))
    assert data.as_source(np.ones((3, 2)))._vectorised

    class Missing:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return index or open(MXNET_FILES / "missing.jpg")

    failures = read_batch(data.as_source(Missing()), [1, 0], skip=True)[1]
    assert list(failures) == [1] and "sample 0 of Missing" in str(failures[1])


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ("train.rec", "is a path"),
        (iter([1]), "len"),
        ((np.ones(3), np.ones(3)), "Arrays"),
        ([{"image": 1}], "mapping"),
        ([None], "NoneType"),
    ],
)
def test_things_that_are_not_datasets(dataset, message):
    with pytest.raises(TypeError, match=message):
        data.as_source(dataset)[0]
