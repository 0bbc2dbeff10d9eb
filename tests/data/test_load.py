"""`data.load`, and the host memory that loading takes."""

import threading
import tracemalloc

import numpy as np
import pytest
from loader_helpers import FOUR, decode_threads, failing, images, numbered
from source_helpers import MXNET_FILES, assert_same

import kelparray as ka
from kelparray import data


@pytest.mark.parametrize("threads", [0, 3])
def test_load_gives_plain_arrays(bank, threads):
    fields = [images(50), images(50, (9,)) > 99, np.arange(50)]
    source = data.Arrays(*fields).map(lambda *sample: sample)
    arrays = data.load(source, bank, host_memory=20_000, num_threads=threads)
    assert all(type(x) is ka.RealArray and x.device == bank for x in arrays)
    assert_same([x.numpy() for x in arrays], fields)
    arrays[0][0] = 0  # It is the user's to change.
    assert not arrays[0].numpy()[0].any() and not decode_threads()


def test_many_labels(bank):
    source = data.RecordIO(MXNET_FILES / "multi22.rec", 8)
    x, y = data.load(source, device=bank)
    assert (x.shape, y.shape) == ((6, 3, 8, 8), (6, 22))
    assert_same([x.numpy(), y.numpy()], map(np.stack, zip(*source, strict=True)))


def test_each_byte_is_uploaded_once(gpu):
    with ka.track() as counts:
        data.load(numbered(100), gpu, host_memory=20_000)
    assert (counts.upload_bytes, counts.downloads, counts.launches) == (100 * 248, 0, 0)


def test_any_object_with_len_and_indexing():
    x, y = data.load([([1.5, 2.5], 3), ([4.5, 5.5], 6)], "cpu")
    assert (x.tolist(), y.tolist()) == ([[1.5, 2.5], [4.5, 5.5]], [3, 6])
    assert [a.shape for a in data.load(numbered(0), "cpu")] == [(0, 3, 8, 10), (0,)]


def test_skipping_closes_the_gaps(bank):
    bad = [0, 7, 8, 9, 10, 11, 12, 13, 14, 49]
    with pytest.raises(data.DataError, match="sample 0: it is broken"):
        data.load(failing(numbered(50), bad), bank)
    with pytest.warns(RuntimeWarning, match="(?s)Skipped 10 of 50.*sample 0.*and 7 more"):
        x, y = data.load(failing(numbered(50), bad), bank, on_error="skip", host_memory=12_000)
    kept = np.delete(np.arange(50), bad)
    assert_same([x.numpy(), y.numpy()], [images(50)[kept], kept])


def test_more_than_the_device_holds_is_refused_before_reading():
    ka.set_memory_limit(10_000, FOUR[0])
    try:
        with pytest.raises(ka.OutOfMemoryError, match="Use a Loader"):
            data.load(failing(numbered(50), [1]), FOUR[0])
    finally:
        ka.set_memory_limit(None, FOUR[0])


def test_progress(capsys):
    threads = threading.active_count()
    data.load(numbered(50), "cpu")
    assert capsys.readouterr().err == ""
    data.load(numbered(50), "cpu", progress=True)
    assert "50/50" in capsys.readouterr().err
    data.Loader(numbered(40), devices=FOUR, resident=True, progress=True)
    assert "40/40" in capsys.readouterr().err
    assert threading.active_count() == threads


class Generated:
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return np.full(2**14, index % 256, np.uint8)


@pytest.mark.large
@pytest.mark.parametrize("work", ["load", "resident", "streaming"])
def test_host_use_does_not_grow_with_the_dataset(gpu, work):
    def run(count):
        if work == "load":
            return len(data.load(Generated(count), gpu, host_memory=2**20)[0])
        options = {"shuffle": True, "resident": work == "resident", "host_memory": 2**20}
        return sum(len(x) for (x,) in data.Loader(Generated(count), 8, devices=gpu, **options))

    for count in (100, 1000):
        run(count)  # Compiling is not part of it.
        tracemalloc.start()
        try:
            assert run(count) == count
            assert tracemalloc.get_traced_memory()[1] < 2**20
        finally:
            tracemalloc.stop()
