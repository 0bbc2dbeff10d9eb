"""Several devices and ranks, and the quality of the shuffle."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from loader_helpers import (
    FOUR,
    both_modes,
    failing,
    flat,
    images,
    joined,
    labels_of,
    numbered,
    second_opencl,
)
from numpy.testing import assert_array_equal
from source_helpers import assert_same

import kelparray as ka
from kelparray import data
from kelparray.banks._registry import find_bank
from kelparray.data import transforms as T
from kelparray.data._loading.order import MAX_SAMPLES, Order


@both_modes
def test_whole_batches_go_round_from_the_first_device(resident):
    loader = data.Loader(numbered(9), 2, devices=FOUR[:3], resident=resident)
    for _ in range(2):
        assert [str(x.device) for x, _ in loader] == [*FOUR[:3], *FOUR[:2]]
    assert_same(joined(loader), [images(9), np.arange(9)])


@both_modes
def test_uneven_parts_give_the_metric_of_one_device(resident):
    loader = data.Loader(
        numbered(10), 10, devices=FOUR, split=True, shuffle=True, resident=resident
    )
    for _ in range(2):
        (parts,) = loader
        assert [(len(x), str(y.device)) for x, y in parts] == list(
            zip([3, 3, 2, 2], FOUR, strict=True)
        )
        assert sum(int(x.sum()) for x, _ in parts) == images(10).sum()


@both_modes
def test_two_opencl_devices(gpu, resident):
    devices = [gpu, second_opencl(gpu)]
    options = {"split": True, "shuffle": True, "resident": resident, "transform": T.RandomCrop(8)}
    loader, twin = (data.Loader(numbered(17), 8, devices=d, **options) for d in (devices, FOUR[:2]))
    for _ in range(2):
        assert_same(joined(loader), joined(twin))
    with ka.track() as counts:
        last = [[(x.shape, x.device) for x, _ in parts] for parts in loader][-1]
    assert last == [((1, 3, 8, 8), devices[0]), ((0, 3, 8, 8), devices[1])]
    assert (counts.uploads == 0) == resident


@settings(max_examples=60)
@given(
    count=st.integers(0, 40),
    batch_size=st.integers(1, 13),
    devices=st.integers(1, 3),
    world_size=st.integers(1, 3),
    options=st.fixed_dictionaries(
        {name: st.booleans() for name in ("split", "shuffle", "drop_last")}
        | {"resident": st.sampled_from([True, False, "auto"])}
    ),
    epoch=st.integers(0, 2),
)
def test_no_sample_is_repeated_or_lost(count, batch_size, devices, world_size, options, epoch):
    ranks = []
    for rank in range(world_size):
        loader = data.Loader(
            np.arange(count), batch_size, devices=FOUR[:devices], rank=rank, world_size=world_size,
            **options,
        )  # fmt: skip
        loader.set_epoch(epoch)
        ranks.append(labels_of(loader))
        assert len(ranks[-1]) == len(loader)
    batches = [flat(list(step)) for step in zip(*ranks, strict=True)]
    sizes = [batch_size] * (count // batch_size)
    sizes += [count % batch_size] * (count % batch_size > 0 and not options["drop_last"])
    assert [len(batch) for batch in batches] == sizes
    assert len(set(flat(batches))) == sum(sizes) and set(flat(batches)) <= set(range(count))
    if options["resident"] is not True or not options["shuffle"] or epoch == 0:
        alone = data.Loader(
            np.arange(count), batch_size, devices="cpu", **{**options, "split": False}
        )
        alone.set_epoch(epoch)
        assert batches == labels_of(alone)


@both_modes
@pytest.mark.filterwarnings("ignore:Skipped")
def test_ranks_get_the_parts_that_split_deals(resident):
    source = failing(numbered(26), {3, 24, 25})
    options = {"shuffle": True, "resident": resident, "on_error": "skip"}
    options["transform"] = [T.RandomCrop(4), T.RandomHorizontalFlip()]
    whole = data.Loader(source, 6, devices=FOUR, split=True, **options)
    ranks = [
        data.Loader(source, 6, devices="cpu", rank=rank, world_size=4, **options)
        for rank in range(4)
    ]
    for _ in range(3):
        steps = [parts for parts in zip(*ranks, strict=True) if any(len(y) for _, y in parts)]
        for dealt, own in zip(whole, steps, strict=True):
            for a, b in zip(dealt, own, strict=True):
                assert_same([x.numpy() for x in a], [x.numpy() for x in b])


@pytest.mark.parametrize("split", [False, True])
def test_what_shards_guarantee(split):
    options = {"shuffle": True, "transform": T.RandomCrop(4)}
    loader = data.Loader(numbered(256), 32, devices=FOUR, split=split, resident=True, **options)
    assert loader.stats().sharded
    assert loader.stats().device_bytes == dict.fromkeys(FOUR, 64 * (240 + 8 + 4))
    alone = data.Loader(numbered(256), 32, devices="cpu", **options)
    shards = []
    for _ in range(3):
        parts = [part for step in loader for part in (step if split else [step])]
        shards.append([flat([y.tolist() for _, y in parts[d::4]]) for d in range(4)])
        x, y = joined(parts)
        expected_x, expected_y = joined(alone)
        assert_array_equal(x[np.argsort(y)], expected_x[np.argsort(expected_y)])
    for first, second, third in zip(*shards, strict=True):
        assert sorted(first) == sorted(second) == sorted(third) and first != second != third
        assert len({index // 32 for index in first}) == 8  # A sorted dataset is spread.


def test_auto_prefers_copies_then_shards_then_streaming():
    def choice(budget, **options):
        stats = data.Loader(numbered(256), 32, device_memory=budget, **options).stats()
        return stats.mode, stats.sharded

    for options in ({"devices": FOUR}, {"devices": FOUR[0], "rank": 3, "world_size": 4}):
        assert choice(70_000, **options) == ("resident", False)
        assert choice(20_000, **options) == ("resident", True)
        assert choice(10_000, **options) == ("streaming", False)


def test_a_rank_that_is_short_of_memory_keeps_the_order_of_the_others():
    ka.set_memory_limit(160_000, FOUR[1])
    try:
        ranks = [
            data.Loader(
                numbered(256), 32, devices=FOUR[rank], shuffle=True, rank=rank, world_size=2
            )
            for rank in range(2)
        ]
        assert [loader.mode for loader in ranks] == ["resident", "streaming"]
        for _ in range(2):
            assert sorted(flat([labels_of(loader) for loader in ranks])) == list(range(256))
    finally:
        ka.set_memory_limit(None, FOUR[1])


def test_split_and_load(bank):
    x = np.arange(20, dtype=np.float32).reshape(10, 2)
    devices = [*FOUR[:3], bank]
    parts = data.split_and_load(x, devices)
    assert [part.device for part in parts] == devices
    assert_same([part.numpy() for part in parts], np.array_split(x, 4))
    parts = data.split_and_load(ka.asarray(x, device=bank), devices, axis=-1)
    assert_same([part.numpy() for part in parts], np.array_split(x, 4, axis=-1))
    with pytest.raises(ValueError, match="no axis"):
        data.split_and_load(1.0, devices)


def test_split_and_load_passes_gradients_back():
    x = ka.ones(5, dtype=ka.float32).requires_grad_()
    for weight, part in enumerate(data.split_and_load(x, FOUR[:2]), 1):
        (part * weight).sum().backward()
    assert x.grad.tolist() == [1, 1, 1, 2, 2]


@pytest.mark.parametrize("count", [1, 2, 1000, MAX_SAMPLES])
def test_devices_and_the_host_shuffle_alike(device, count):
    order = Order(count, seed=5, epoch=1)
    places = np.arange(max(count - 1000, 0), count)
    rows = order.rows(places)
    assert len(set(rows)) == len(rows) and rows.max() < count
    assert_array_equal(order.places(rows), places)
    on_device = order.on_device(find_bank(device), int(places[0]), len(places))
    assert_array_equal(on_device.numpy(), rows)


def test_all_permutations_are_about_as_likely():
    seen = Counter(tuple(Order(4, 0, epoch).rows(np.arange(4))) for epoch in range(1200))
    chi_squared = sum((seen[p] - 50) ** 2 / 50 for p in itertools.permutations(range(4)))
    assert chi_squared < 49.7  # One in a thousand, for 23 degrees of freedom.


def test_a_long_order_has_no_pattern():
    count = 100_000
    rows = Order(count, 0).rows(np.arange(count)).astype(np.int64)
    # As many distinct gaps between neighbours as chance gives, and no trend.
    assert abs(len(np.unique(np.diff(rows) % count)) / count - (1 - 1 / np.e)) < 0.005
    for other in (np.arange(count), np.roll(rows, 1)):
        cells = np.histogram2d(rows, other, 10)[0]
        assert ((cells - 1000) ** 2 / 1000).sum() < 126  # The same, for 81.


def test_ranks_lose_no_sample_when_only_one_sees_that_samples_are_random():
    reads = itertools.count()
    sources = [
        numbered(64).map(lambda image, label: (image, label)),
        numbered(64).map(lambda image, label: (image ^ np.uint8(next(reads) % 2), label)),
    ]
    options = {"devices": FOUR[0], "shuffle": True, "world_size": 2}
    shard = data.Loader(sources[0], 8, resident=True, **options).stats().device_bytes[FOUR[0]]
    ranks = [
        data.Loader(source, 8, rank=rank, device_memory=shard, **options)
        for rank, source in enumerate(sources)
    ]
    for _ in range(3):
        assert sorted(flat([labels_of(loader) for loader in ranks])) == list(range(64))


def test_split_and_load_does_not_stack_a_tuple_of_fields():
    with pytest.raises(TypeError, match="one array, not a tuple"):
        data.split_and_load((images(4), images(4)), FOUR[:2])
