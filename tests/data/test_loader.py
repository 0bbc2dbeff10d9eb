"""The Loader on one device: batches, modes and memory."""

import gc
import logging
import threading
import time

import numpy as np
import pytest
from loader_helpers import (
    AUGMENT,
    FOUR,
    both_modes,
    flat,
    images,
    joined,
    labels_of,
    numbered,
    second_opencl,
)
from numpy.testing import assert_array_equal
from source_helpers import MXNET_FILES, assert_same, encode, picture, put

import kelparray as ka
from kelparray import data
from kelparray.banks._registry import find_bank
from kelparray.data import transforms as T
from kelparray.data._loading import resident as _resident, streaming as _streaming


@both_modes
def test_batches_hold_the_samples(device, resident):
    bits = images(21, (3, 7)) > 100  # 21 cells: the last byte is not full.
    whole_bytes = images(21, (4, 50)) > 128
    fields = [images(21), bits, whole_bytes, bits[:, 0, 0], np.arange(21)]
    loader = data.Loader(data.Arrays(*fields), 8, devices=device, shuffle=True, resident=resident)
    batch = next(iter(loader))
    assert type(batch) is tuple and all(x.device == device and len(x) == 8 for x in batch)
    got = joined(loader)
    assert sorted(got[-1]) == list(range(21))
    assert_same(got, [field[got[-1]] for field in fields])


@both_modes
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(), (0,), (5,), (8,), (2, 1, 3, 2, 2)])
def test_every_dtype_and_rank(resident, dtype, shape):
    values = (images(7, shape) % 3).astype(dtype)
    loader = data.Loader(values, 3, devices=FOUR[0], resident=resident)
    assert_same(joined(loader), [values])


@both_modes
def test_every_epoch_has_the_same_length(bank, resident):
    source = data.RecordIO(MXNET_FILES / "multi22.rec", 8)
    loader = data.Loader(source, 4, devices=bank, resident=resident)
    assert len(loader) == 2
    for _ in range(3):
        assert [y.shape for _, y in loader] == [(4, 22), (2, 22)]
    assert_array_equal(joined(loader)[1], [label for _, label in source])


@both_modes
def test_split_records_arrive_whole(bank, resident):
    def padded(record):
        return np.pad(record, (0, 4096 - len(record))), len(record)

    source = data.RecordIO(MXNET_FILES / "magic.rec", header=False)
    loader = data.Loader(source.map(padded), 5, devices=bank, resident=resident)
    records = [row[:length].tobytes() for row, length in zip(*joined(loader), strict=True)]
    assert len(records) == 12 and records == [record.tobytes() for (record,) in source]


@both_modes
def test_junk_in_folders_is_not_loaded(tmp_path, resident):
    for name in ("cat/a.jpg", "dog/b.JPG", ".ipynb_checkpoints/c.jpg"):
        put(tmp_path / name, encode(picture(), "JPEG"))
    put(tmp_path / "cat/._a.jpg", b"\0\5\26\7")
    loader = data.Loader(data.ImageFolder(tmp_path, 8), 4, devices="cpu", resident=resident)
    assert loader.dataset.classes == ["cat", "dog"] and labels_of(loader) == [[0, 1]]


@both_modes
def test_drop_last_and_tiny_datasets(resident):
    options = {"devices": "cpu", "resident": resident, "shuffle": True}
    loader = data.Loader(numbered(10), 4, drop_last=True, **options)
    epochs = [labels_of(loader) for _ in range(12)]
    assert len(loader) == 2 and all([len(b) for b in epoch] == [4, 4] for epoch in epochs)
    assert set(flat(epochs)) == set(range(10))
    assert labels_of(data.Loader(numbered(1), 10**9, **options)) == [[0]]
    assert labels_of(data.Loader(numbered(3), 4, drop_last=True, **options)) == []
    assert labels_of(data.Loader(numbered(0), 4, **options)) == []


@both_modes
def test_each_epoch_is_a_new_permutation_of_the_whole_set(tmp_path, bank, resident):
    with data.RecordIOWriter(tmp_path / "sorted.rec") as writer:
        for number in range(1000):
            writer.write(bytes(64), label=number)
    source = data.RecordIO(tmp_path / "sorted.rec", raw=True, label_dtype="int64")
    loader = data.Loader(
        source, 100, devices=bank, shuffle=True, resident=resident, host_memory=8000
    )
    epochs = np.array([flat(labels_of(loader)) for _ in range(3)])
    assert (np.sort(epochs) == np.arange(1000)).all()
    assert loader.stats().peak_host_bytes <= 8000
    assert all(len(set(batch // 100)) >= 9 for batch in epochs.reshape(-1, 100))
    places = np.argsort([np.arange(1000), *epochs])
    assert np.abs(np.corrcoef(places) - np.eye(4)).max() < 0.12


def test_seed_and_epoch_alone_decide_the_batches(device):
    def make(device=device, **options):
        options = {"shuffle": True, "seed": 7, "transform": AUGMENT, **options}
        return data.Loader(numbered(21), 8, devices=device, **options)

    host = make("cpu", resident=False, num_threads=0)
    expected = [joined(host) for _ in range(3)]
    assert host.epoch == 3
    for loader in (make(resident=True), make(resident=False, num_threads=3, prefetch=5)):
        for epoch in (2, 0):
            loader.set_epoch(epoch)
            x, y = joined(loader)
            assert_array_equal(y, expected[epoch][1])
            np.testing.assert_allclose(x, expected[epoch][0], atol=1e-6)
        assert_array_equal(joined(loader)[1], expected[1][1])
    assert (joined(make("cpu", seed=8))[1] != expected[0][1]).any()


def test_no_seed_follows_manual_seed():
    def order():
        return labels_of(data.Loader(numbered(20), 20, devices="cpu", shuffle=True, seed=None))

    ka.manual_seed(3)
    first, second = order(), order()
    ka.manual_seed(3)
    assert order() == first != second


@both_modes
def test_random_crops_vary_by_sample_and_epoch_but_not_by_threads(bank, resident):
    source = data.Arrays(np.repeat(images(1, (3, 40, 40)), 8, axis=0)).map(lambda x: x)

    def two_epochs(threads, **options):
        loader = data.Loader(
            source, devices=bank, resident=resident, num_threads=threads,
            transform=T.RandomCrop(8), seed=0, **options,
        )  # fmt: skip
        return np.concatenate([joined(loader)[0] for _ in range(2)])

    crops = two_epochs(1, batch_size=8)
    assert len({crop.tobytes() for crop in crops}) == 16
    assert_array_equal(two_epochs(4, batch_size=8), crops)
    assert_array_equal(two_epochs(4, batch_size=3), crops)


@both_modes
def test_orders_longer_than_one_window(monkeypatch, resident):
    def epoch():
        options = {"shuffle": True, "resident": resident, "transform": AUGMENT, "split": True}
        loader = data.Loader(numbered(100), 7, devices=FOUR[:2], **options)
        loader.set_epoch(1)
        return joined(loader)

    expected = epoch()
    monkeypatch.setattr(_resident, "WINDOW", 10)
    monkeypatch.setattr(_streaming, "WINDOW", 80)
    assert_same(epoch(), expected)


@both_modes
def test_a_held_batch_is_never_overwritten(bank, resident):
    loader = data.Loader(numbered(64), 8, devices=bank, resident=resident, prefetch=2)
    batches = iter(loader)
    held = next(batches)[0][2:]  # Even a view of it.
    for _ in range(5):
        next(batches)[0][...] = 0
    assert_array_equal(held.numpy(), images(64)[2:8])
    # And what the user wrote has not reached the samples.
    assert_array_equal(np.concatenate([x.numpy() for x, _ in list(loader)]), images(64))


@both_modes
@pytest.mark.parametrize("transform", [None, AUGMENT], ids=["plain", "augmented"])
def test_steady_state_counts(gpu, resident, transform):
    loader = data.Loader(
        numbered(61), 8, devices=gpu, shuffle=True, resident=resident, transform=transform
    )
    for epoch in range(3):
        with ka.track() as counts:
            for _ in loader:
                pass
        assert epoch == 0 or (counts.allocations, counts.compiles, counts.downloads) == (0, 0, 0)
    if resident:  # The shuffle, and a kernel for each field of each batch.
        assert (counts.uploads, counts.launches, counts.waits) == (0, 1 + 2 * 8, 0)
    else:
        assert counts.upload_bytes == 61 * (240 + 8 + 4 * bool(transform))
        assert counts.launches == 8 * bool(transform)


def test_a_streamed_upload_does_not_wait_for_the_step_before(gpu, monkeypatch):
    bank = find_bank(gpu)
    if bank.queues.shared:  # Some test has used gpu_data, so uploads there wait for all work.
        bank = find_bank(second_opencl(gpu))
    waited_for, upload = [], bank.queues.upload
    monkeypatch.setattr(bank.queues, "upload", lambda *a: waited_for.append(a[3]) or upload(*a))
    steps = []
    for (x,) in data.Loader(images(64), 8, devices=bank.device, resident=False):
        x += 1
        steps.append(bank.last_work)
    assert len(waited_for) == 8
    assert not any(event is step for event, step in zip(waited_for[1:], steps, strict=False))


def test_no_transfers_sees_streaming_but_not_resident_epochs(gpu):
    options = {"devices": gpu, "shuffle": True, "transform": AUGMENT}
    loaders = [data.Loader(numbered(21), 8, resident=r, **options) for r in (True, False)]
    with ka.no_transfers():
        assert len(list(loaders[0])) == 3
        with pytest.raises(ka.ResidencyError, match="upload"):
            list(loaders[1])


@both_modes
def test_device_bytes_do_not_grow(tmp_path, gpu, resident):
    for number, side in enumerate([20, 31, 1500, 9, 64, 40, 17]):
        put(tmp_path / f"a/{number}.jpg", encode(picture(side, side + 5), "JPEG"))
    source = data.ImageFolder(tmp_path, (8, 10))
    loader = data.Loader(source, 2, devices=gpu, shuffle=True, resident=resident, transform=AUGMENT)
    gc.collect()
    held = set()
    for _ in range(20):
        assert sum(len(x) for x, _ in loader) == 7
        held.add((sum(ka.memory_stats(gpu)[:2]), loader.stats().device_bytes[gpu]))
    assert len(held) == 1


@pytest.mark.parametrize("rows_per_chunk", [30, 8])
def test_samples_past_the_buffer_limit_are_kept_in_chunks(monkeypatch, bank, rows_per_chunk):
    name = FOUR[0] if bank == "cpu" else bank
    source = data.Arrays(images(75), images(75, (1904,)) > 99, np.arange(75))

    def epoch(device):
        options = {"shuffle": True, "resident": True, "transform": AUGMENT[:2], "seed": 0}
        return joined(data.Loader(source, 1, devices=device, **options))

    expected = epoch("cpu")
    ka.empty_cache(name)
    monkeypatch.setattr(find_bank(name), "max_buffer_bytes", 240 * rows_per_chunk)
    assert_same(epoch(name), expected)
    with pytest.raises(MemoryError, match=r"Loader\(resident=True\)"):
        data.load(source, name)


def test_booleans_are_kept_as_bits(tmp_path, gpu):
    rolls = images(64, (4, 48, 16)) > 250
    np.savez_compressed(tmp_path / "rolls.npz", shape=rolls.shape, nonzero=rolls.nonzero())
    source = data.SparseNpz(tmp_path / "rolls.npz", cache_dir=tmp_path)
    gc.collect()
    before = ka.memory_stats(gpu).in_use
    loader = data.Loader(source, 16, devices=gpu, resident=True, transform=T.Convert())
    assert ka.memory_stats(gpu).in_use - before == rolls.size // 8
    assert loader.stats().device_bytes == {gpu: rolls.size // 8}
    assert_same(joined(loader), [rolls.astype(np.float32)])
    loader.close()
    assert ka.memory_stats(gpu).in_use == before
    with pytest.raises(ValueError, match="closed"):
        iter(loader)


def test_auto_chooses_by_the_budget_and_says_so(bank, caplog, capsys):
    with caplog.at_level(logging.INFO, "kelparray.data"):
        small = data.Loader(numbered(64), 8, devices=bank)
        large = data.Loader(numbered(64), 8, devices=bank, device_memory=15e3, progress=True)
    assert (small.mode, large.mode) == ("resident", "streaming")
    assert "within the device_memory" in caplog.messages[0] and "resident" in repr(small)
    assert "takes 15.5 KiB" in large.stats().reason and "over" in str(large.stats())
    assert capsys.readouterr().err.splitlines() == caplog.messages[1:]
    with pytest.raises(ka.OutOfMemoryError, match="resident=False"):
        data.Loader(numbered(64), 8, devices=bank, device_memory=15e3, resident=True)


def test_auto_leaves_the_model_its_memory():
    ka.set_memory_limit(40_000, FOUR[3])
    try:
        assert data.Loader(numbered(32), 8, devices=FOUR[3]).mode == "resident"
        assert data.Loader(numbered(64), 8, devices=FOUR[3]).mode == "streaming"
        too_bold = data.Loader(numbered(200), 8, devices=FOUR[3], device_memory=10**9)
        assert "out of memory" in too_bold.stats().reason
        assert flat(labels_of(too_bold)) == list(range(200))
    finally:
        ka.set_memory_limit(None, FOUR[3])


def test_resident_decodes_once_in_the_threads():
    reads = []
    source = numbered(40).map(lambda x, y: reads.append(threading.current_thread().name) or y)
    loader = data.Loader(source, 8, devices="cpu", shuffle=True, resident=True, num_threads=2)
    for _ in range(3):
        list(loader)
    assert reads[1:] == ["kelparray-decode"] * 40  # The first read finds the shapes.


@pytest.mark.parametrize(("prefetch", "ahead"), [(0, 0), (3, 3), (100, 6)])
def test_streaming_reads_a_bounded_way_ahead(prefetch, ahead):
    reads = set()
    source = numbered(80).map(lambda x, y: reads.add(int(y)) or (x, y))
    loader = data.Loader(
        source,
        4,
        devices="cpu",
        resident=False,
        prefetch=prefetch,
        host_memory=24_000,
        num_threads=2,
    )
    batches = iter(loader)
    next(batches)
    deadline = time.monotonic() + 30
    while len(reads) < 4 + 4 * ahead and time.monotonic() < deadline:
        time.sleep(0.005)
    assert loader.stats().host_bytes == max(ahead, 1) * 4 * 248
    loader.close()
    assert reads == set(range(4 + 4 * ahead)) and loader.stats().host_bytes == 0


def test_threads_share_one_batch_and_waiting_is_counted():
    together = threading.Barrier(4, timeout=60)

    def slow(x, y):
        if threading.current_thread() is not threading.main_thread():
            together.wait()
            time.sleep(0.02)
        return y

    options = {"devices": "cpu", "resident": False, "num_threads": 4, "prefetch": 0}
    loader = data.Loader(numbered(8).map(slow), 4, **options)
    assert labels_of(loader) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    stats = loader.stats()
    assert (stats.batches, stats.samples, stats.skipped) == (2, 8, 0)
    assert stats.wait_seconds > 0.005


def test_the_default_device():
    with ka.default_device(FOUR[2]):
        assert data.Loader(numbered(2)).devices == [FOUR[2]]
        assert data.load(numbered(2))[0].device == FOUR[2]
