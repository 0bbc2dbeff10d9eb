import math
import os
import shutil
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from source_helpers import assert_same, read_batch

from kelparray import data
from kelparray.data._formats import sparse_packing as _sparse_packing


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("KELPARRAY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "rolls.npz"


def rolls(shape=(9, 3, 5, 7), seed=0):
    return np.random.default_rng(seed).random(shape) < 0.2


def save(path, dense):
    np.savez_compressed(path, shape=dense.shape, nonzero=dense.nonzero())


def cached(path):
    return [file for file in path.parent.glob("cache/data/*") if file.suffix != ".lock"]


def shuffled(cells):
    return np.ascontiguousarray(np.random.default_rng(0).permutation(cells, axis=1))


LAYOUTS = {
    "sorted": lambda cells: cells,
    "unsorted": shuffled,
    "descending": lambda cells: cells[:, ::-1].copy(),
    "sorted twice": lambda cells: np.hstack([cells[:, ::2], cells[:, 1::2]]),
    "fortran": np.asfortranarray,
    "unsorted fortran": lambda cells: np.asfortranarray(shuffled(cells)),
    "argwhere": lambda cells: cells.T,
    "argwhere c": lambda cells: cells.T.copy(),
    "repeated": lambda cells: np.repeat(cells, 2, axis=1),
    "big-endian": lambda cells: cells.astype(">i2"),
    "uint64": lambda cells: cells.astype(np.uint64),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_layouts_across_many_chunks(path, monkeypatch, layout, savez):
    monkeypatch.setattr(_sparse_packing, "_CHUNK_CELLS", 17)
    monkeypatch.setattr(_sparse_packing, "_WINDOW_BITS", 256)
    dense = rolls()
    dense[[0, 4, 8]] = False
    savez(path, shape=dense.shape, nonzero=layout(np.array(dense.nonzero())))
    assert_same([sample for (sample,) in data.SparseNpz(path)], dense)


@pytest.mark.parametrize("shape", [(40,), (3, 4, 48, 84, 5), (300, 257), (0, 4), (3, 0), (1, 1)])
def test_shapes_and_bulk_reads(path, shape):
    dense = rolls(shape)
    save(path, dense)
    source = data.SparseNpz(path)
    order = np.arange(len(dense))[::-1]
    assert source.shape == shape
    assert_same(read_batch(source, order)[0], [dense[order]])
    flat = dense[order].reshape(len(dense), math.prod(shape[1:]))
    bits = np.packbits(flat, axis=1, bitorder="little")
    assert_same(read_batch(source[order], range(len(dense)), packed=True)[0], [bits])


def test_bit_positions_past_32_bits():
    packer = _sparse_packing.Packer(
        None, _sparse_packing.Header((3, 1), np.dtype("i4")), (102378, 192, 420), 10080
    )
    last = [np.int32([102377]), np.uint8([191]), np.uint16([419])]
    assert packer._positions(last).tolist() == [102378 * 80640 - 1]


def test_cache_is_made_once_and_follows_content(path, monkeypatch):
    builds, write = [], _sparse_packing.Packer.write
    monkeypatch.setattr(_sparse_packing.Packer, "write", lambda *a: builds.append(write(*a)))
    save(path, rolls())
    with ThreadPoolExecutor(4) as pool:
        sources = list(pool.map(data.SparseNpz, [path] * 4))
    data.SparseNpz(shutil.copy(path, path.with_name("moved.npz")))
    assert len(builds) == 1 and cached(path) == [sources[0].cache_path]

    os.truncate(sources[0].cache_path, 5)
    assert_same(data.SparseNpz(path)[8], [rolls()[8]])
    save(path, rolls()[::-1])
    assert_same(data.SparseNpz(path)[8], [rolls()[0]])


def test_leftovers_of_a_killed_conversion_are_removed(path):
    save(path, rolls())
    cache = data.SparseNpz(path).cache_path
    cache.rename(cache.with_name(f".{cache.name}.abc.tmp"))
    data.SparseNpz(path)
    assert cached(path) == [cache]


def test_memory_does_not_grow_with_the_file(path):
    peaks = []
    for samples in (1000, 4000):
        cells = np.arange(samples * 1000)
        np.savez(path, shape=(samples, 1000), nonzero=np.divmod(cells, 1000))
        tracemalloc.start()
        source = data.SparseNpz(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert source[-1][0].all()
    assert peaks[1] < min(peaks[0] + 4 * 2**20, 16 * 2**20)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"shape": (4, 3), "nonzero": [[0, 1, 2], [0, 3, 1]]}, "record 1 .* 3 on axis 1"),
        ({"shape": (4, 3), "nonzero": [[0, 1, -1], [0, 0, 1]]}, "record 2 .* -1 on axis 0"),
        ({"shape": (4, 3), "nonzero": [[0.5], [1]]}, "integer coordinates"),
        ({"shape": (4, 3, 2), "nonzero": [[0], [1]]}, r"shape \(3, count\)"),
        ({"shape": (4, -3), "nonzero": [[0], [1]]}, "negative"),
        ({"shape": (2**40, 2**40), "nonzero": [[0], [1]]}, "absurd"),
        ({"shape": (10**9, 10**5), "nonzero": [[0], [1]]}, "cache_limit"),
        ({"shape": (4, 3), "nonzero": np.array([[0], [1, 2]], object)}, "pickle"),
        ({"arr_0": [1]}, "found.*arr_0"),
    ],
)
def test_bad_files_leave_nothing_behind(path, arrays, message):
    np.savez_compressed(path, **arrays)
    with pytest.raises(data.DataError, match=f"rolls.npz: .*{message}"):
        data.SparseNpz(path)
    assert not cached(path)
    assert not [thread for thread in threading.enumerate() if "inflate" in thread.name]


def test_checksum_catches_a_plausible_coordinate(path):
    np.savez(path, shape=(4, 3), nonzero=np.ones((2, 5000), np.int64))
    content = bytearray(path.read_bytes())
    content[content.index(np.ones(8, np.int64).tobytes())] = 2
    path.write_bytes(content)
    with pytest.raises(data.DataError, match="corrupt"):
        data.SparseNpz(path)
    assert not cached(path)


def test_unusable_cache_folder_says_what_to_do(path):
    save(path, rolls())
    with pytest.raises(OSError, match="KELPARRAY_CACHE_DIR"):
        data.SparseNpz(path, cache_dir=path / "inside a file")


def test_progress_bar(path, capsys):
    save(path, rolls())
    data.SparseNpz(path, progress=True)
    assert "Converting rolls.npz: 100%" in capsys.readouterr().err
