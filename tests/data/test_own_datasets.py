"""The Loader gives what the user's own dataset or `map` gives, however that changes."""

import itertools
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st
from loader_helpers import FOUR, both_modes, decode_threads, flat, joined, labels_of
from numpy.testing import assert_array_equal

from kelparray import data
from kelparray.data import transforms as T


class Computed:
    def __init__(self, count, function):
        self.count, self.function = count, function

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


def subclassed(count, function):
    class Own(data.Arrays):
        def __getitem__(self, index):
            return function(*super().__getitem__(index))

    return Own(np.arange(count))


def mapped(count, function):
    return data.Arrays(np.arange(count)).map(function)


every_kind = pytest.mark.parametrize(
    "make",
    [
        Computed,
        mapped,
        subclassed,
        lambda *a: subclassed(*a).map(lambda *sample: sample),
        lambda *a: data.as_source(Computed(*a)).map(lambda *sample: sample)[:],
        lambda *a: mapped(*a)[:],
    ],
    ids=["own", "map", "subclass", "map of subclass", "subset of own", "subset of map"],
)


@every_kind
def test_auto_follows_a_change_of_one_sample(bank, make):
    values = list(range(100))
    loader = data.Loader(make(100, lambda index: values[index]), 32, devices=bank)
    assert loader.mode == "streaming" and "resident=True" in loader.stats().reason
    for epoch in range(3):
        values[37] = -epoch
        assert flat(labels_of(loader)) == values


@every_kind
def test_shapes_may_change_between_epochs(make):
    side = 6
    source = make(5, lambda index: np.full((side, side), index, np.uint8))
    loader = data.Loader(source, 2, devices="cpu", transform=T.RandomHorizontalFlip())
    for side in (6, 9, 9, 5):
        assert_array_equal(joined(loader)[0], np.arange(5).repeat(side**2).reshape(5, side, side))
    assert loader.stats().host_bytes == 0 and not decode_threads()
    side = 7
    assert data.load(source, "cpu")[0].shape == (5, 7, 7)


def test_shapes_may_not_change_within_an_epoch():
    for batch_size in (1, 4):
        with pytest.raises(ValueError, match="Cannot batch sample 2"):
            list(data.Loader([np.ones(2), np.ones(2), np.ones(3)], batch_size, devices="cpu"))


def test_an_epoch_reads_each_sample_once():
    reads = itertools.count()
    loader = data.Loader(Computed(3, lambda index: next(reads)), 3, devices="cpu")
    assert [labels_of(loader) for _ in range(2)] == [[[1, 2, 3]], [[4, 5, 6]]]


@given(
    lengths=st.lists(st.integers(0, 30), min_size=2, max_size=4),
    batch_size=st.integers(1, 9),
    world_size=st.integers(1, 2),
    wrap=st.sampled_from([lambda x: x, lambda x: data.as_source(x).map(lambda v: v)]),
    options=st.fixed_dictionaries(
        {name: st.booleans() for name in ("split", "shuffle", "drop_last")}
        | {"resident": st.sampled_from([False, "auto"]), "num_threads": st.sampled_from([None, 2])}
    ),
)
def test_each_epoch_has_the_datasets_length(lengths, batch_size, world_size, wrap, options):
    options = {**options, "devices": FOUR[:2], "seed": 3, "world_size": world_size}
    samples = list(range(lengths[0]))
    ranks = [data.Loader(wrap(samples), batch_size, rank=r, **options) for r in range(world_size)]
    for epoch, length in enumerate(lengths):
        samples[:] = range(length)
        for rank, loader in enumerate(ranks):
            fresh = data.Loader(np.arange(length), batch_size, rank=rank, **options)
            fresh.set_epoch(epoch)
            assert len(loader) == len(fresh)
            assert labels_of(loader) == labels_of(fresh)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: data.as_source(x).map(lambda v: v)])
def test_a_change_of_length_during_an_epoch(wrap):
    samples = list(range(4))
    loader, seen = data.Loader(wrap(samples), 2, devices="cpu"), []
    for (x,) in loader:
        seen += x.tolist()
        samples.append(9)
    assert seen == [0, 1, 2, 3] and len(loader) == 3
    with pytest.raises(RuntimeError, match="shrank from 6 to 3"):
        for _ in loader:
            del samples[3:]


def test_a_resident_loader_says_that_it_does_not_follow():
    samples = [1, 2]
    loader = data.Loader(samples, 8, devices="cpu", resident=True)
    samples.append(3)
    with pytest.warns(RuntimeWarning, match="has 3 samples.*resident=False"):
        assert labels_of(loader) == [[1, 2]]


def test_a_map_that_works_in_place_leaves_the_dataset_alone():
    samples = [np.ones(2), np.ones(2)]
    doubled = data.as_source(samples).map(lambda x: np.multiply(x, 2, out=x))
    assert labels_of(data.Loader(doubled, 2, devices="cpu")) == [[[2, 2], [2, 2]]]
    assert_array_equal(samples, np.ones((2, 2)))


@pytest.fixture
def read_row(tmp_path):
    """Reads row i, which holds i, through one file position and one buffer."""
    np.arange(64).tofile(tmp_path / "rows")
    buffer = np.empty(1, np.int64)

    def read_row(index):
        file.seek(8 * index)
        time.sleep(1e-4)
        file.readinto(buffer)
        return buffer, index

    with open(tmp_path / "rows", "rb") as file:
        yield read_row


@every_kind
def test_a_shared_file_gives_each_sample_its_own_row(make, read_row):
    source = make(64, read_row)
    halves = [data.Loader(half, 8, devices="cpu") for half in data.random_split(source, [32, 32])]
    batches = [batch for pair in zip(*halves, strict=True) for batch in pair]
    batches += [*data.Loader(source, 64, devices="cpu", resident=True), data.load(source, "cpu")]
    for values, indices in batches:
        assert values[:, 0].tolist() == indices.tolist()


def test_a_dataset_may_be_tied_to_the_callers_thread():
    database = sqlite3.connect(":memory:")
    source = Computed(4, lambda index: database.execute("select 2 * ?", [index]).fetchone())
    assert labels_of(data.Loader(source, 4, devices="cpu")) == [[0, 2, 4, 6]]
    database.close()


@every_kind
def test_num_threads_lets_threads_run_together(make):
    together = threading.Barrier(2, timeout=60)

    def meet(index):
        if threading.current_thread() is not threading.main_thread():
            together.wait()
        return index

    assert labels_of(data.Loader(make(2, meet), 2, devices="cpu", num_threads=2)) == [[0, 1]]


def test_chained_maps_and_other_loaders_may_share_a_file(read_row, tmp_path):
    def first(*sample):
        return read_row(int(sample[-1]))

    def second(value, index):
        return value, *read_row(int(index))

    sources = [base.map(first).map(second) for base in (records(tmp_path), mapped(64, int))]
    sources.append(data.as_source(Computed(64, read_row)).map(second))
    loaders = [
        data.Loader(s, 8, devices="cpu", shuffle=True, seed=n) for n, s in enumerate(sources)
    ]
    for batches in zip(*loaders, strict=True):
        for once, twice, indices in batches:
            assert once[:, 0].tolist() == twice[:, 0].tolist() == indices.tolist()
            assert read_row(5)[0] == 5


def records(folder, count=64, size=1):
    """A source that threads decode, labelled with its indices."""
    with data.RecordIOWriter(folder / "x.rec") as writer:
        for index in range(count):
            writer.write(bytes(size), index)
    return data.RecordIO(folder / "x.rec", raw=True, label_dtype=int)


@pytest.fixture
def decoded(monkeypatch):
    """The thread that decoded each record."""
    threads, record = [], data.RecordIO._record

    def noting(self, index):
        threads.append(threading.current_thread())
        return record(self, index)

    monkeypatch.setattr(data.RecordIO, "_record", noting)
    return threads


@both_modes
def test_threads_decode_for_a_map_that_runs_in_order_in_the_callers(tmp_path, decoded, resident):
    calls = []

    def note(payload, label):
        calls.append((threading.current_thread(), label))
        return label

    source = records(tmp_path)[::-1].map(note)[4:].map(lambda label: -label)
    loader = data.Loader(source, 7, devices="cpu", resident=resident)
    assert flat(labels_of(loader)) == list(range(-59, 1))
    assert calls[1:] == [(threading.current_thread(), label) for label in range(59, -1, -1)]
    assert {thread.name for thread in decoded[1:]} == {"kelparray-decode"}
    assert not decode_threads()


def test_decoding_for_a_map_keeps_to_host_memory(tmp_path, decoded):
    source = records(tmp_path, 200, 10**4).map(lambda payload, label: label)
    steps = iter(data.Loader(source, 50, devices="cpu", host_memory=10**5))
    next(steps)
    time.sleep(0.2)
    assert len(decoded) <= 1 + 50 + 3 + 8  # The first look, a batch, the budget, the threads.
    assert flat(labels_of(steps)) == list(range(50, 200))
    next(iter(data.Loader(source, 50, devices="cpu", host_memory=10**5)))
    assert not decode_threads()


def test_a_bad_record_beneath_a_map_is_raised_or_skipped(tmp_path):
    source = records(tmp_path, 6).map(lambda payload, label: label)
    with open(tmp_path / "x.rec", "r+b") as file:
        file.seek(file.seek(0, 2) // 2)
        file.write(b"junk")
    with pytest.raises(data.DataError, match="record 3"):
        list(data.Loader(source, 2, devices="cpu"))
    with pytest.warns(RuntimeWarning, match="Skipped 1 of 6"):
        loader = data.Loader(source, 2, devices="cpu", on_error="skip")
        assert labels_of(loader) == [[0, 1], [2], [4, 5]]


@every_kind
def test_a_dataset_may_iterate_a_loader(make, tmp_path):
    inner = data.Loader(records(tmp_path, 8).map(lambda payload, label: label), devices="cpu")
    begun = iter(inner)
    next(begun)

    def total(index):
        with ThreadPoolExecutor(1) as pool:
            return sum(flat(pool.submit(labels_of, inner).result())), next(begun)[0].item()

    with inner:
        totals, steps = joined(data.Loader(make(4, total), 2, devices="cpu"))
    assert totals.tolist() == [28] * 4 and steps.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("key", [slice(1, 4, 2), [1, 3], range(1, 4, 2), np.arange(4) % 2 == 1])
def test_a_subset_of_a_subclass_goes_through_its_indexing(key):
    class Negated(data.Arrays):
        def __getitem__(self, index):
            item = super().__getitem__(index)
            return item if isinstance(item, data.Source) else (-item[0],)

    part = Negated(np.arange(4))[key]
    assert list(part) == [(-1,), (-3,)] and part[1:][0] == (-3,)
    assert labels_of(data.Loader(part, 2, devices="cpu")) == [[-1, -3]]
