"""Dict samples, collate_fn, samplers and iterable datasets."""

import functools
import itertools
import threading

import numpy as np
import pytest

import kelparray as ka
from kelparray import data
from kelparray.data import transforms

Loader = functools.partial(data.Loader, devices="cpu")
RECORDS = [{"x": np.full(2, n, np.float32), "about": {"n": n, "id": f"#{n}"}} for n in range(7)]
TEXTS = [("a" * n, n) for n in range(1, 6)]


def firsts(loader):
    return [batch[0].tolist() for batch in loader]


def padded(samples):
    ids = data.pad_sequence([[1] * len(text) for text, _ in samples], batch_first=True)
    return ids, np.array([n for _, n in samples]), [text for text, _ in samples]


@pytest.mark.parametrize("num_threads", [None, 3])
def test_dict_samples_come_in_the_order_of_any_others(bank, num_threads):
    loader = Loader(RECORDS, 3, devices=bank, shuffle=True, seed=4, num_threads=num_threads)
    plain = Loader(np.arange(7), 3, shuffle=True, seed=4)
    for _ in range(2):
        for batch, order in zip(loader, firsts(plain), strict=True):
            assert str(batch["x"].device) == str(batch["about"]["n"].device) == bank
            assert batch["x"].dtype == ka.float32 and batch["about"]["n"].tolist() == order
            assert batch["about"]["id"] == [f"#{n}" for n in order]
    assert (len(loader), loader.mode, loader.stats().samples) == (3, "streaming", 14)


def test_dicts_from_a_map_a_subset_and_a_dataset_that_starts_empty():
    mapped = data.Arrays(np.arange(4)).map(lambda n: {"twice": 2 * n})[1:]
    assert [batch["twice"].tolist() for batch in Loader(mapped, 3)] == [[2, 4, 6]]
    later = []
    loader = Loader(later, 2)
    later += RECORDS[:2]
    assert [batch["about"]["id"] for batch in loader] == [["#0", "#1"]]


def test_collate_fn_gets_the_samples_as_they_are(bank):
    ids, lengths, texts = next(iter(Loader(TEXTS, 2, devices=bank, collate_fn=padded)))
    assert (ids.tolist(), lengths.tolist(), texts) == ([[1, 0], [1, 1]], [1, 2], ["a", "aa"])
    assert str(ids.device) == str(lengths.device) == bank
    part, _ = data.random_split(TEXTS, [3, 2])
    assert list(Loader(part, 3, collate_fn=list)) == [[TEXTS[i] for i in part.indices]]


def test_collate_fn_runs_in_the_loops_thread_unless_threads_are_asked_for():
    where = functools.partial(Loader, np.arange(4), collate_fn=lambda _: threading.get_ident())
    assert set(where()) == {threading.get_ident()}
    assert threading.get_ident() not in set(where(num_threads=2))
    next(iter(where(num_threads=2)))
    assert "kelparray-decode" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("dataset", [np.arange(5) * 10, [0, 10, 20, 30, 40]])
def test_samplers(dataset):
    loader = Loader(dataset, 2, sampler=ka.asarray([4, 4, 0]))
    assert len(loader) == 2 and firsts(loader) == firsts(loader) == [[40, 40], [0]]
    assert firsts(Loader(dataset, 2, sampler=[4, 4, 0], drop_last=True)) == [[40, 40]]
    assert firsts(Loader(dataset, batch_sampler=[[1], np.array([3, 2])])) == [[10], [30, 20]]
    endless = Loader(dataset, 2, sampler=itertools.cycle([1, 2, 3]))
    assert firsts(itertools.islice(endless, 2)) == [[10, 20], [30, 10]]


def test_an_iterable_dataset_may_reuse_its_buffer():
    class Stream:
        def __iter__(self):
            buffer = np.zeros((), np.int32)
            for buffer[...] in range(5):
                yield buffer

    loader = Loader(Stream(), 2)
    assert firsts(loader) == firsts(loader) == [[0, 1], [2, 3], [4]]
    with pytest.raises(TypeError, match="no len"):
        len(loader)
    once = Loader(iter(Stream()), 5)
    assert firsts(once) == [[0, 1, 2, 3, 4]]
    with pytest.raises(RuntimeError, match="used up"):
        firsts(once)


def test_devices_and_ranks_get_their_parts():
    steps = Loader(RECORDS, 3, devices=["cpu", "cpu"], split=True)
    found = [[(part["x"].shape, part["about"]["id"]) for part in parts] for parts in steps]
    assert found[0] == [((2, 2), ["#0", "#1"]), ((1, 2), ["#2"])]
    assert found[2] == [((1, 2), ["#6"]), ((0, 2), [])]
    ranks = [firsts(Loader(iter(range(4)), 3, rank=rank, world_size=2)) for rank in range(2)]
    assert ranks == [[[0, 1], [3]], [[2], []]]
    with pytest.raises(ValueError, match="drop_last"):
        list(Loader(TEXTS, 2, collate_fn=padded, rank=1, world_size=2))


def test_transforms_apply_by_key_and_anew_to_each_repeat():
    images = np.random.default_rng(0).integers(0, 256, (6, 1, 8, 8), np.uint8)
    crop = [transforms.RandomCrop(4), transforms.Convert()]
    keyed = Loader([{"n": 0, "image": x} for x in images], 6, seed=1, transform={"image": crop})
    assert [b["image"].tolist() for b in keyed] == firsts(Loader(images, 6, seed=1, transform=crop))
    ((repeats,),) = Loader(images, 8, sampler=[0] * 8, transform=crop)
    assert len({x.tobytes() for x in repeats}) > 1


def test_bad_samples_can_be_skipped():
    def read(n):
        if n in (1, 2, 3):
            raise data.DataError("broken")
        return {"n": n}

    source = data.Arrays(np.arange(5)).map(read)
    with pytest.raises(data.DataError, match="sample 1"):
        list(Loader(source, 2))
    loader = Loader(source, 2, on_error="skip")
    with pytest.warns(RuntimeWarning, match="Skipped 3"):
        assert [batch["n"].tolist() for batch in loader] == [[0], [4]]
    assert list(loader.skipped) == [1, 2, 3]


def test_an_empty_sequence_does_not_decide_the_dtype():
    batch = data.pad_sequence([[], [1, 2]], padding_value=-1)
    assert batch.dtype == ka.int64 and batch.tolist() == [[-1, 1], [-1, 2]]


@pytest.mark.parametrize(
    ("dataset", "options", "error", "text"),
    [
        ([{"x": [1]}, {"x": [1, 2]}], {"batch_size": 2}, ValueError, r"\['x'\].*collate_fn"),
        ([{"x": 1}, {"y": 1}], {"batch_size": 2}, ValueError, "dict of"),
        ([{"x": 1}, {"x": 0.5}], {"batch_size": 2}, ValueError, "int64.*float64"),
        (RECORDS, {"resident": True}, ValueError, "resident"),
        (RECORDS, {"transform": {"y": abs}}, ValueError, "'about'"),
        (RECORDS, {"sampler": [0], "shuffle": True}, ValueError, "decides the order"),
        (RECORDS, {"sampler": [7]}, IndexError, "out of range"),
        (RECORDS, {"sampler": 3}, TypeError, "indices"),
        (RECORDS, {"batch_sampler": [0]}, ValueError, "lists of indices"),
        (RECORDS, {"batch_sampler": [[0]], "batch_size": 2}, ValueError, "batch_size"),
        (RECORDS, {"collate_fn": lambda _: next(iter(()))}, RuntimeError, "StopIteration"),
        (iter(RECORDS), {"shuffle": True}, ValueError, "iterable dataset"),
    ],
)
def test_mistakes(dataset, options, error, text):
    with pytest.raises(error, match=text):
        list(Loader(dataset, **options))
