"""decode_jpeg against Pillow. The arithmetic is libjpeg-turbo's, so the pixels are equal."""

import io
import itertools
from pathlib import Path

import numpy as np
import pytest
from jpeg_helpers import SUBSAMPLINGS, by_pillow, jpeg, photo, random_jpeg, scan_start, segment
from PIL import Image
from portability_helpers import altered
from source_helpers import encode

import kelparray as ka
from kelparray import data
from kelparray.banks._registry import find_bank

SIZES = [(1, 1), (2, 3), (5, 4), (7, 5), (3, 6), (16, 16), (17, 33), (40, 1), (64, 49)]


def check(files, device, channels=3, on_host=0):
    with ka.track() as counts:
        images = data.decode_jpeg(files, device, channels)
    assert counts.host_decodes == (0 if device == "cpu" else on_host)
    for number, (image, file) in enumerate(zip(images, files, strict=True)):
        assert image.device == device
        np.testing.assert_array_equal(image.numpy(), by_pillow(file, channels), number, strict=True)


@pytest.mark.parametrize("channels", [3, 1])
def test_every_sampling_at_awkward_sizes(device, channels):
    files = [jpeg(*size, subsampling=kind) for size in SIZES for kind in SUBSAMPLINGS]
    check([*files, *(jpeg(*size, mode="L") for size in SIZES)], device, channels)


def test_qualities_tables_and_restarts(device):
    options = [{"quality": q, "optimize": o} for q in (1, 50, 100) for o in (False, True)]
    options += [{"restart_marker_blocks": n} for n in (1, 3, 7)] + [{"restart_marker_rows": 1}]
    files = [jpeg(70, 90, subsampling=kind, **more) for kind in SUBSAMPLINGS for more in options]
    extremes = np.random.default_rng(0).integers(0, 2, (32, 32, 3), np.uint8) * 255
    flat = np.full((30, 2100, 3), 200, np.uint8)  # Its segments are as long as they can be.
    files += [encode(x, "JPEG", quality=q) for x in (extremes, flat) for q in (5, 100)]
    check([*files, jpeg(300, 700), jpeg(20, 20) + b"a trailer"], device)


def test_any_huffman_tables_and_sampling_factors(device):
    forms = [(0x22,), (0x11,) * 3, (0x12,) * 3, (0x22, 0x11, 0x11), (0x21, 0x11, 0x11)]
    forms += [(0x12, 0x11, 0x11), (0x22, 0x12, 0x12), (0x22, 0x21, 0x21)]
    cases = itertools.product(forms, [(3, 4, 0), (35, 50, 0), (33, 41, 2)])
    check(
        [
            random_jpeg(height, width, form, seed, restart, fill=b"\xff" * (seed % 3))
            for seed, (form, (height, width, restart)) in enumerate(cases)
        ],
        device,
    )


def test_orientations(device):
    files = [jpeg(19, 37, orientation=turn) for turn in range(1, 9)]
    check(files, device)
    stored = data.decode_jpeg(files, device, exif=False)
    assert all(np.array_equal(image.numpy(), by_pillow(files[0])) for image in stored)


def test_other_kinds_go_through_the_host_and_are_counted(device):
    plain, pixels = jpeg(24, 40), photo(24, 40)
    bare = random_jpeg(24, 40, (0x11,) * 3)
    adobe = [
        bare[:2] + segment(0xEE, b"Adobe\0\x64\0\0\0\0" + bytes([t])) + bare[2:] for t in (0, 1)
    ]
    others = [
        jpeg(24, 40, progressive=True),
        jpeg(24, 40, mode="CMYK"),
        encode(pixels),
        adobe[0],  # RGB
        random_jpeg(24, 40, (0x11,) * 3, names=b"RGB"),
        random_jpeg(24, 40, (0x41, 0x11, 0x11)),
        random_jpeg(24, 40, (0x11,) * 3, loudness=400),  # It overflows 16 bits.
        encode(pixels, "JPEG", qtables=[[300] * 64] * 2),
        plain[:20] + b"stray" + plain[20:],
        plain[:-2] + bytes(9) + plain[-2:],
    ]
    check([plain, *others[:7], adobe[1], *others[7:], plain], device, on_host=len(others))


def test_only_compressed_bytes_are_uploaded(gpu):
    files = [jpeg(96, 96, seed) for seed in range(4)]
    with ka.track() as counts:
        data.decode_jpeg(files, gpu)
    assert 0 < counts.upload_bytes - sum(map(len, files)) < 130 * len(files)
    assert counts.download_bytes == len(files)


def test_each_result_has_its_own_memory(gpu):
    first, second = data.decode_jpeg([jpeg(8, 8)] * 2, gpu)
    first.to_cpu()
    assert second.device == gpu


def test_many_files_take_several_passes(gpu, monkeypatch):
    monkeypatch.setattr("kelparray.data._jpeg.decode._PIECE_BYTES", 20_000)
    monkeypatch.setattr("kelparray.data._jpeg.device._MOST_ROOM", 3000)
    check([jpeg(10 + 5 * n, 30, n) for n in range(14)], gpu)


def test_a_damaged_file_is_named(device):
    good = jpeg(40, 40)
    middle = (scan_start(good) + len(good)) // 2
    for bad in (good[:middle], good[:middle] + b"\xff\xd9", good[:100], b"", b"text"):
        with pytest.raises(data.DataError, match=r"files\[1\]: ") as caught:
            data.decode_jpeg([good, bad, good], device)
        assert caught.value.record == 1


def test_a_claim_of_too_many_pixels_is_refused_before_any_memory_is_taken(gpu):
    file = bytearray(jpeg(8, 8))
    at = file.index(b"\xff\xc0") + 5
    file[at : at + 4] = b"\xf0\0\xf0\0"
    with ka.track() as counts, pytest.raises(data.DataError, match="claims"):
        data.decode_jpeg([file], gpu)
    assert counts.allocations == counts.launches == 0


def test_what_a_file_may_be():
    file = jpeg(8, 9)
    forms = iter([file, bytearray(file), memoryview(file), np.frombuffer(file, np.uint8)])
    assert [x.shape for x in data.decode_jpeg(forms, "cpu")] == [(3, 8, 9)] * 4
    assert data.decode_jpeg([], "cpu") == []
    for wrong, message in [
        (file, "a list"),
        (["a.jpg"], "read_bytes"),
        ([Path("a.jpg")], "read_bytes"),
        ([Image.open(io.BytesIO(file))], r"files\[0\] must be bytes"),
    ]:
        with pytest.raises(TypeError, match=message):
            data.decode_jpeg(wrong, "cpu")
    with pytest.raises(ValueError, match="channels"):
        data.decode_jpeg([file], "cpu", 4)


def test_a_bank_without_the_operations_says_so():
    with pytest.raises(NotImplementedError, match="does not run IndexJpeg"):
        data.decode_jpeg([jpeg(8, 8)], "plain")


def test_a_captured_function_cannot_decode(bank):
    with pytest.raises(ka.CaptureError, match="Decode outside"):
        ka.capture(lambda: data.decode_jpeg([jpeg(8, 8)], bank))()


def test_long_work_is_split_for_watchdogs(family):
    hurried = altered(family, {"units": 2}, launch_elements=2**15)
    files = [jpeg(70, 90, orientation=6), jpeg(8, 8), jpeg(60, 50, restart_marker_blocks=3)]
    launches = []
    for device in (family, hurried):
        with ka.track() as counts:
            check(files, device)
        launches.append(counts.launches)
    assert launches[0] == 8 and (launches[1] > 20) == (find_bank(family).family == "gpu")
