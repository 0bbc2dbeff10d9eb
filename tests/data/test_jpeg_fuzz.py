"""Damaged JPEGs, from fixed seeds. tests/portability/jpeg_kernels.py has some under Oclgrind."""

import numpy as np
import pytest
from jpeg_helpers import check_against_the_host, jpeg, mutants, scan_start
from loader_helpers import both_modes

import kelparray as ka
from kelparray import data
from kelparray.data._jpeg.markers import read_header


def check_header(file):
    """Whether the parser takes a file. If so, all that kernels trust must hold."""
    header = read_header(file)
    if header is None:
        return False
    assert header.scan <= len(file) and header.components in (1, 3)
    assert 0 < header.width <= 65500 and 0 < header.height <= 65500
    luma_x, luma_y, chroma_x, chroma_y = map(int, f"{header.sampling:x}")
    assert 1 <= chroma_x <= luma_x <= 2 and 1 <= chroma_y <= luma_y <= 2
    assert all(at + 64 < header.scan and all(file[at : at + 64]) for at in header.steps)
    for at in header.huffman:
        counts = file[at : at + 16]
        assert at + 16 + sum(counts) < header.scan
        assert sum(count / 2**length for length, count in enumerate(counts, 1)) < 1
    return True


def test_the_parser_takes_only_what_kernels_can_trust():
    file, rng = jpeg(16, 16, optimize=True, restart_marker_blocks=1), np.random.default_rng(0)
    end = scan_start(file)
    assert [check_header(file[:n]) for n in range(end + 1)] == [False] * end + [True]
    taken = [
        check_header(file[:at] + bytes([value]) + file[at + 1 :])
        for at in range(end)
        for value in (0, 1, 2, 4, 0x11, 0x44, 0xC2, 0xFF, *rng.integers(0, 256, 8))
    ]
    taken += map(check_header, mutants(3000, seed=0, side=16))
    assert 0.2 < np.mean(taken) < 0.8


def test_endless_markers_are_given_up_on():
    file = jpeg(8, 8)
    assert read_header(file[:2] + b"\xff" * 10 + file[2:])
    for filler in (b"\xff", b"\xff\xfe\0\2"):
        assert read_header(file[:2] + filler * 10**5 + file[2:]) is None


@both_modes
def test_damage_touches_no_other_sample(family, tmp_path, resident):
    good = jpeg(40, 40)
    files = [file for bad in mutants(200, seed=resident) for file in (bad, good)]
    stats = check_against_the_host(tmp_path / "a.rec", files, family, (12, 20), resident)
    assert stats.skipped > 40 and stats.unsupported > 5 and stats.device_decoded > 220


@pytest.mark.filterwarnings("ignore")  # Pillow's, of broken EXIF.
def test_whatever_the_device_accepts_it_decodes_as_the_host_does(family):
    files, expected = [], []
    for file in mutants(400, seed=2):
        try:
            expected.append(data.decode_jpeg([file], "cpu")[0].numpy())
        except data.DataError:
            with pytest.raises(data.DataError):
                data.decode_jpeg([file], family)
        else:
            files.append(file)
    with ka.track() as counts:
        images = data.decode_jpeg(files, family)
    assert 10 < counts.host_decodes < len(files) - 50
    for image, wanted in zip(images, expected, strict=True):
        np.testing.assert_array_equal(image.numpy(), wanted)
