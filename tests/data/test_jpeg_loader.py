"""Loader(decode=...): whoever decodes, and wherever the files are kept, batches are the same."""

import gc
import weakref

import numpy as np
import pytest
from jpeg_helpers import SUBSAMPLINGS, by_pillow, jpeg, photo, random_jpeg, records
from loader_helpers import FOUR, both_modes, decode_threads, flat, joined, labels_of
from PIL import Image
from portability_helpers import altered
from source_helpers import encode, put

import kelparray as ka
from kelparray import data
from kelparray.data import transforms as T
from kelparray.data._loading.balance import Balance, Stopwatch

CROP = [T.RandomResizedCrop((12, 20)), T.RandomHorizontalFlip()]
OTHER_KINDS = 3


@pytest.fixture(scope="module")
def files():
    """Every sampling and orientation, at sizes that are enlarged, or decoded at each scale."""
    sizes = [(9, 7), (12, 20), (24, 40), (33, 47), (61, 90), (130, 101), (200, 333)]
    kinds = [{"subsampling": kind} for kind in SUBSAMPLINGS] + [{"mode": "L"}]
    made = [
        jpeg(*size, seed=n, orientation=n % 9, restart_marker_blocks=n % 3 * 2, **kind)
        for n, (size, kind) in enumerate((size, kind) for size in sizes for kind in kinds)
    ]
    made[5:5] = [jpeg(30, 25, progressive=True, orientation=6), encode(photo(50, 70))]
    made[20:20] = [random_jpeg(50, 90, form) for form in [(0x12, 0x11, 0x11), (0x22, 0x12, 0x12)]]
    return [*made, jpeg(20, 30)[:-2] + bytes(9) + b"\xff\xd9"]  # The device refuses this one.


@pytest.fixture(scope="module")
def full(files, tmp_path_factory):
    return records(tmp_path_factory.mktemp("jpeg") / "full.rec", files)


def assert_alike(loader, expected, levels=1):
    (images, labels), (wanted, wanted_labels) = joined(loader), expected
    np.testing.assert_array_equal(labels, wanted_labels)
    assert images.shape == wanted.shape and images.dtype == wanted.dtype
    assert np.abs(images.astype(int) - wanted).max() <= levels


@both_modes
@pytest.mark.parametrize(
    "options",
    [{}, {"fit": "crop"}, {"channels": 1, "exif": False}],
    ids=["stretch", "crop", "grey"],
)
def test_resizing_is_the_hosts(device, files, tmp_path, resident, options):
    source = records(tmp_path / "a.rec", files, (12, 20), **options)
    expected = joined(data.Loader(source, 8, devices="cpu", shuffle=True, seed=1))
    loader = data.Loader(
        source, 8, devices=device, shuffle=True, seed=1, resident=resident, decode="device"
    )
    assert_alike(loader, expected)
    stats, unsupported = loader.stats(), OTHER_KINDS - (device == "cpu")
    assert (stats.host_decoded, stats.unsupported) == (unsupported, unsupported)
    assert stats.device_decoded == len(files) - unsupported
    assert f"{stats.device_decoded} on the device" in str(stats)


@both_modes
@pytest.mark.parametrize("decode", ["device", "both"])
def test_crops_do_not_depend_on_who_decodes(device, full, resident, decode):
    options = {"shuffle": True, "seed": 3, "transform": CROP}
    host = data.Loader(full, 11, devices="cpu", **options)
    loader = data.Loader(full, 11, devices=device, resident=resident, decode=decode, **options)
    for _ in range(2):
        assert_alike(loader, joined(host))
    stats = loader.stats()
    assert stats.device_decoded + stats.host_decoded == stats.samples == 2 * len(full)
    assert stats.device_decoded and (stats.host_decoded > stats.unsupported) == (decode == "both")
    assert (host.mode, host.stats().host_decoded) == ("streaming", 2 * len(full))


def test_the_crop_of_a_file_that_the_device_refuses_does_not_depend_on_the_share(gpu, tmp_path):
    stripes = np.indices((120, 160)).sum(axis=0) // 9 % 2 * 255
    odd = encode(stripes.astype(np.uint8), "JPEG")[:-2] + bytes(9) + b"\xff\xd9"
    source = records(tmp_path / "a.rec", [odd] * 11)
    options = {"devices": gpu, "resident": True, "transform": CROP, "seed": 0}
    expected = joined(data.Loader(source, 11, decode="device", **options))
    assert_alike(data.Loader(source, 11, decode="both", **options), expected)


def test_tiny_images_are_shrunk_by_a_power_of_two(gpu, tmp_path):
    """For 3x3 and 5x5, simplejpeg would take another scale that gives as many pixels."""
    files = [jpeg(height, width) for height in range(1, 11) for width in range(1, 11)]
    source = records(tmp_path / "a.rec", files, 1)
    loader = data.Loader(source, 100, devices=gpu, resident=False, decode="device")
    assert_alike(loader, joined(data.Loader(source, 100, devices="cpu")))


def test_a_crop_is_of_the_upright_full_image(tmp_path):
    """Red and green are coordinates, so a crop shows its own box."""
    y, x = np.mgrid[:120, :200]
    upright = Image.fromarray(np.dstack([x, y, 0 * x]).astype(np.uint8))
    turns = [Image.Transpose(n) for n in (0, 3, 1, 5, 2, 6, 4)]
    files = [encode(upright, "JPEG", quality=98, subsampling=0)]
    for orientation, turn in enumerate(turns, 2):
        (exif := Image.Exif())[0x0112] = orientation
        files.append(encode(upright.transpose(turn), "JPEG", quality=98, subsampling=0, exif=exif))
        assert np.abs(by_pillow(files[-1]).astype(int) - by_pillow(files[0])).max() < 6
    options = {"devices": "cpu", "seed": 0, "transform": T.RandomResizedCrop(16)}
    arrays = data.Arrays(np.stack([by_pillow(files[0])] * 32), np.arange(32))
    expected = joined(data.Loader(arrays, 32, **options))
    assert len({image[0, 0, 0] for image in expected[0]}) > 12
    assert_alike(data.Loader(records(tmp_path / "a.rec", files * 4), 32, **options), expected, 4)


def test_a_resident_epoch_makes_no_transfer_or_allocation(gpu, full):
    loader = data.Loader(full, 11, devices=gpu, transform=CROP, seed=0, decode="device")
    assert loader.mode == "resident"
    with ka.no_transfers():
        list(loader)
        for _ in loader:
            pass
        with ka.track() as counts:
            assert sum(len(x) for x, _ in loader) == len(full)
    assert counts.allocations == 0 and counts.launches == 1 + 8 * len(loader)
    assert decode_threads() == []


@pytest.fixture(scope="module")
def same_size(tmp_path_factory):
    files = [jpeg(96, 96, seed) for seed in range(8)] * 12
    return records(tmp_path_factory.mktemp("jpeg") / "same.rec", files), sum(map(len, files))


def test_resident_files_stay_compressed(gpu, same_size):
    source, nbytes = same_size
    gc.collect()
    ka.empty_cache(gpu)  # Or the pool may lend larger blocks that earlier tests left.
    before = ka.memory_stats(gpu).in_use
    loader = data.Loader(source, 8, devices=gpu, decode="device")
    assert nbytes < ka.memory_stats(gpu).in_use - before < 1.25 * nbytes
    assert loader.stats().device_bytes[gpu] == ka.memory_stats(gpu).in_use - before
    assert_alike(loader, joined(data.Loader(source, 8, devices="cpu")), 0)
    next(iter(loader))
    gone = weakref.ref(loader._feed)
    loader.close()
    assert gone() is None


def test_streaming_uploads_only_compressed_bytes_within_host_memory(gpu, same_size):
    source, nbytes = same_size
    budget = nbytes // 2  # Less than a batch's files, and a tenth of its pixels.
    options = {"resident": False, "host_memory": budget, "num_threads": 2}
    loader = data.Loader(source, 64, devices=gpu, decode="device", **options)
    with ka.track() as counts:
        assert flat(labels_of(loader)) == list(range(len(source)))
    assert nbytes < counts.upload_bytes < nbytes + 140 * len(source)
    assert 0 < loader.stats().peak_host_bytes < budget and loader.stats().host_bytes == 0


@both_modes
def test_samples_far_larger_than_the_first_stay_within_host_memory(tmp_path, resident):
    small, budget = jpeg(12, 20), 2 * 10**6
    source = records(tmp_path / "a.rec", [small] * 32 + [small + bytes(50_000)] * 96)
    options = {"resident": resident, "host_memory": budget, "num_threads": 2}
    loader = data.Loader(source, 32, devices="cpu", decode="device", **options)
    assert flat(labels_of(loader)) == list(range(len(source)))
    assert loader.stats().peak_host_bytes < budget // 2


def test_one_large_file_does_not_enlarge_every_later_upload(gpu, tmp_path):
    small, large = jpeg(12, 20), 10**6
    source = records(tmp_path / "a.rec", [small + bytes(large)] + [small + bytes(5000)] * 63)
    options = {"resident": False, "host_memory": 100_000, "decode": "device"}
    loader = data.Loader(source, 64, devices=gpu, **options)
    assert flat(labels_of(loader)) == list(range(64))
    assert large < loader.stats().device_bytes[gpu] < 3 * large


def test_files_in_many_chunks(family, same_size):
    small = altered(family, {"max_buffer_bytes": 60_000})
    loader = data.Loader(same_size[0], 2, devices=small, shuffle=True, seed=0, decode="device")
    assert len(next(iter(loader._feed._holdings.values())).shelf.chunks) > 4
    assert_alike(
        loader, joined(data.Loader(same_size[0], 2, devices="cpu", shuffle=True, seed=0)), 0
    )


@pytest.mark.parametrize("decode", ["device", "both"])
@pytest.mark.parametrize(
    "options",
    [
        {"devices": FOUR[:3], "split": True, "resident": True},
        {"devices": FOUR[:2], "resident": True, "drop_last": True},
        {"devices": FOUR[:2], "resident": "auto"},
        {"devices": FOUR, "split": True, "resident": False, "num_threads": 0, "prefetch": 0},
        {"devices": "cpu", "rank": 2, "world_size": 3, "resident": True},
        {"devices": "cpu", "rank": 2, "world_size": 3, "resident": False},
    ],
)
def test_devices_and_ranks_are_dealt_as_ever(files, tmp_path, options, decode):
    source = records(tmp_path / "a.rec", files, 8)[::-1][2:]
    options = {"shuffle": True, "seed": 2, "transform": T.RandomCrop(6), **options}
    host, loader = (
        data.Loader(source, 6, **options),
        data.Loader(source, 6, decode=decode, **options),
    )
    assert (loader.mode, loader.stats().sharded) == (host.mode, host.stats().sharded)
    assert labels_of(loader) == labels_of(host)
    assert_alike(loader, joined(host), 0)


def test_the_budget_chooses_the_mode(same_size, tmp_path):
    source, nbytes = same_size

    def made(budget, source=source, **options):
        return data.Loader(
            source, 8, devices=FOUR[:2], device_memory=budget, decode="device", **options
        )

    assert made(nbytes * 5 // 4).mode == "resident" and not made(nbytes * 5 // 4).stats().sharded
    assert made(nbytes * 2 // 3).stats().sharded
    assert made(nbytes // 3).mode == "streaming"
    with pytest.raises(ka.OutOfMemoryError, match="resident=False"):
        made(nbytes // 3, resident=True)
    # These prove far larger than their files.
    pngs = records(tmp_path / "a.rec", [encode(np.zeros((64, 64, 3), np.uint8))] * 30)
    assert "kept decoded" in made(100_000, pngs).stats().reason
    assert flat(labels_of(made(500_000, pngs, resident=True))) == list(range(30))


@pytest.mark.parametrize(("share", "mode"), [(0.7, "streaming"), (1.05, "resident")])
def test_ranks_agree_on_the_mode_when_their_shards_differ_in_bytes(tmp_path, share, mode):
    small = jpeg(8, 8)
    files = [small + bytes(2000), small + bytes(20_000)] * 8
    source, budget = records(tmp_path / "a.rec", files), int(share * sum(map(len, files)))
    options = {"devices": "cpu", "world_size": 2, "device_memory": budget, "decode": "device"}
    loaders = [data.Loader(source, 2, rank=rank, **options) for rank in range(2)]
    assert [(x.mode, x.stats().sharded) for x in loaders] == [(mode, mode == "resident")] * 2


@both_modes
def test_an_empty_subset(same_size, resident):
    loader = data.Loader(same_size[0][:0], 4, devices="cpu", resident=resident, decode="device")
    assert list(loader) == []


@both_modes
def test_several_labels_and_transforms_of_ones_own(tmp_path, resident):
    with data.RecordIOWriter(tmp_path / "a.rec") as writer:
        for n in range(5):
            writer.write(jpeg(20 + n, 30, n), label=[n, -n])
    transform = {0: [CROP[0], lambda x: 255 - x, T.RandomCrop(9)], 1: lambda y: 2 * y}
    source, options = data.RecordIO(tmp_path / "a.rec"), {"transform": transform, "seed": 0}
    expected = joined(data.Loader(source, 2, devices="cpu", **options))
    assert expected[1].tolist() == [[2 * n, -2 * n] for n in range(5)]
    loader = data.Loader(source, 2, devices="cpu", resident=resident, decode="device", **options)
    assert_alike(loader, expected, 0)


def test_a_sampler_streams(gpu, full):
    options = {"sampler": [3, 3, 30, 5, 0], "transform": CROP, "seed": 0}
    loader = data.Loader(full, 11, devices=gpu, decode="device", **options)
    expected = joined(data.Loader(full, 11, devices="cpu", **options))
    assert loader.mode == "streaming" and not np.array_equal(*expected[0][:2])
    assert_alike(loader, expected)


@pytest.fixture
def folder(tmp_path):
    """Nine photographs, of which the device finds one bad, the parser one, and one is gone."""
    for n in range(9):
        file = jpeg(32, 32, n)
        put(tmp_path / "a" / f"{n}.jpg", {4: file[:-200], 5: file[:50]}.get(n, file))
    source = data.ImageFolder(tmp_path)
    source.path(8).unlink()
    return source


@both_modes
@pytest.mark.parametrize("decode", ["device", "both"])
def test_damaged_files_are_named_or_skipped(bank, folder, resident, decode):
    options = {"devices": bank, "resident": resident, "decode": decode}
    given = []
    with pytest.raises(data.DataError, match=r"4\.jpg \(sample 4\)") as caught:
        given.extend(data.Loader(folder[:5], 2, **options))
    assert caught.value.path == str(folder.path(4)) and len(given) == (0 if resident else 2)
    with pytest.warns(RuntimeWarning, match="Skipped 3 of 9"):
        loader = data.Loader(folder, 2, on_error="skip", **options)
        batches = [x.numpy() for x, _ in loader]
    assert list(loader.skipped) == [4, 5, 8] and list(map(len, batches)) == [2, 2, 2]
    np.testing.assert_array_equal(
        np.concatenate(batches), [folder[n][0] for n in (0, 1, 2, 3, 6, 7)]
    )
    assert decode_threads() == []


def test_a_resident_copy_outlives_its_file(folder):
    loader = data.Loader(folder[:4], 4, devices="cpu", decode="both")
    expected = joined(data.Loader(folder[:4], 4, devices="cpu"))
    folder.path(3).unlink()
    assert_alike(loader, expected, 0)


@both_modes
def test_images_of_several_sizes_need_a_size(full, resident):
    with pytest.raises(ValueError, match="Cannot batch .*record 4.*size="):
        list(
            data.Loader(full, 8, devices="cpu", resident=resident, decode="device", on_error="skip")
        )


def test_leaving_a_loop_stops_its_threads(full):
    for resident in (False, True):
        for _ in data.Loader(
            full, 2, devices="cpu", transform=CROP, seed=0, resident=resident, decode="both"
        ):
            assert decode_threads()
            break
        assert decode_threads() == []


def test_what_cannot_be_decoded_on_a_device(full):
    for source, options, message in [
        (full, {"decode": "gpu"}, "decode must be"),
        (full.map(lambda x, y: x), {}, "pixels on the host"),
        (full, {"collate_fn": list}, "pixels on the host"),
        (np.zeros((4, 3)), {}, "does not decode images"),
        (data.RecordIO(full._path, raw=True), {}, "does not decode images"),
        (full, {"decode": "host", "transform": CROP, "resident": True}, 'decode="device"'),
    ]:
        with pytest.raises(ValueError, match=message):
            data.Loader(source, devices="cpu", **{"decode": "device", **options})


@pytest.mark.parametrize(
    ("host", "device", "expected"), [(1, 1, 32), (3, 1, 48), (1, 3, 16), (1e3, 1, 60), (1, 1e3, 4)]
)
def test_shares_follow_the_measured_speeds(host, device, expected):
    balance, watch = Balance("both"), Stopwatch(True)
    balance.note_host(host * 8 * 4, samples=8, threads=4)
    for watch.seconds in (100 * device * 10, device * 10):  # The first built its kernels.
        balance.note_device(watch, samples=10, devices=1)
    assert balance.deal(64)[0] == sum(balance.deal(1)[0] for _ in range(64)) == expected
    assert sum(balance.deal(64)[1].running for _ in range(64)) == 2


def test_a_slow_device_gets_less(same_size, monkeypatch):
    clock = iter(range(10**6))  # Each reading is a second later, so a watch counts a long time.
    monkeypatch.setattr(
        "kelparray.data._loading.balance.time", type("Clock", (), {"perf_counter": clock.__next__})
    )
    loader = data.Loader(same_size[0], 16, devices="cpu", resident=False, decode="both")
    list(loader)
    first = loader.stats().device_decoded
    list(loader)
    assert loader.stats().device_decoded - first == len(loader) < first


@pytest.mark.parametrize(("shape", "size"), [((9, 1400), (8, 700)), ((6, 900), (5, 7))])
def test_wide_images_are_resized_in_bands_or_by_long_sums(family, tmp_path, shape, size):
    source = records(tmp_path / "a.rec", [jpeg(*shape), jpeg(*shape[::-1], orientation=7)], size)
    loader = data.Loader(source, 2, devices=family, resident=False, decode="device")
    assert_alike(loader, joined(data.Loader(source, 2, devices="cpu")))
