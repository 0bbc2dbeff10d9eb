"""The JPEG kernels on tiny files, sound and damaged, for the `races` and `rusticl` checks.

`make test` leaves this out: tests/data has more of the same, and each limit here is a new build.
"""

import numpy as np
import pytest
from jpeg_helpers import (
    by_pillow,
    check_against_the_host,
    jpeg,
    mutants,
    photo,
    scan_start,
    segment,
)
from portability_helpers import altered
from source_helpers import encode

import kelparray as ka
from kelparray import data
from kelparray.data._formats import Decoder
from kelparray.data._jpeg import coded_record, index_files


def test_one_file(family):
    file = jpeg(9, 19)
    with ka.track() as counts:
        (image,) = data.decode_jpeg([file], family)
    assert not counts.host_decodes
    np.testing.assert_array_equal(image.numpy(), by_pillow(file))


def test_mutated_files(family, tmp_path):
    files = [*mutants(20, seed=family.count("g"), side=17), encode(photo(5, 3))]
    stats = check_against_the_host(tmp_path / "a.rec", files, family, (5, 3), resident=False)
    assert stats.skipped >= 4 and stats.device_decoded >= 3


def test_no_read_passes_a_files_end(family):
    """Each file ends its own buffer, so that Oclgrind sees a read past it."""
    good, decoder = jpeg(9, 17, restart_marker_blocks=1), Decoder(None, 3, "stretch", False)
    ends = scan_start(good), good.index(b"\xff\xd0") + 1, len(good) - 30, len(good) - 1, len(good)
    for end in ends:
        comment = segment(0xFE, bytes(-end % 4))  # So that it fills its last word.
        entry, file = record = coded_record(good[:2] + comment + good[2:end], decoder)
        start = record.words - len(file) // 4
        entries = np.array([entry._replace(start=start)], np.int32)
        chunk = ka.asarray(np.frombuffer(bytes(4 * start) + file, np.uint32), device=family)
        sound = index_files(entries, ka.asarray(entries, device=family), chunk)
        assert sound.item() == (end == len(good))


def test_each_scale(family, tmp_path):
    files = [jpeg(side, side + 1, quality=30, subsampling=side % 3) for side in (3, 7, 14, 26)]
    stats = check_against_the_host(tmp_path / "a.rec", files, family, 3, resident=False)
    assert stats.device_decoded == len(files)


@pytest.mark.parametrize(
    "limits", [{"group_limit": 1}, {"local_bytes": 1024}], ids=["groups of 1", "1 KiB"]
)
def test_small_devices(gpu_family, limits):
    test_one_file(altered(gpu_family, limits))
