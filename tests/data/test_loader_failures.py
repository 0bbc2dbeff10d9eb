"""The Loader when it is stopped early, meets bad samples or is given bad options."""

import gc
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from loader_helpers import (
    AUGMENT,
    FOUR,
    both_modes,
    decode_threads,
    failing,
    joined,
    labels_of,
    numbered,
)
from source_helpers import assert_same, encode, picture, put

import kelparray as ka
from kelparray import data
from kelparray.banks._registry import find_bank
from kelparray.data import transforms as T


@both_modes
def test_breaking_out_leaves_nothing_behind(gpu, resident):
    source = numbered(64).map(lambda x, y: (x, y))
    loader = data.Loader(source, 8, devices=gpu, shuffle=True, resident=resident, num_threads=4)
    next(iter(loader))
    gc.collect()
    before = threading.active_count(), ka.memory_stats(gpu)[:2]
    gc.disable()
    try:
        for _ in range(200):
            for batch in loader:
                del batch
                break
        assert (threading.active_count(), ka.memory_stats(gpu)[:2]) == before
    finally:
        gc.enable()
    assert loader.stats().host_bytes == 0


@both_modes
def test_two_epochs_can_run_at_once(resident):
    options = {"devices": "cpu", "shuffle": True, "resident": resident}
    loader, twin = (data.Loader(numbered(20), 4, **options) for _ in range(2))
    pairs = [(a[1].tolist(), b[1].tolist()) for a, b in zip(loader, loader, strict=True)]
    assert pairs == list(zip(labels_of(twin), labels_of(twin), strict=True))


STUCK = """
import threading, time, numpy as np
from kelparray import data

def stuck(x):
    if x == 5:
        print("stuck", flush=True)
        time.sleep(600)
    return x

try:
    source = data.Arrays(np.arange(9)).map(stuck)
    list(data.Loader(source, 2, devices="cpu", resident={}, num_threads=2))
except KeyboardInterrupt:
    print("interrupted", flush=True)
abandoned = iter(data.Loader(np.arange(9), devices="cpu", resident=False))
next(abandoned)
"""


@both_modes
@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_ends_the_process_though_a_thread_is_stuck(resident):
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        [sys.executable, "-c", handler + STUCK.format(resident)], cwd=Path(ka.__file__).parents[1],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    ) as child:  # fmt: skip
        try:
            assert child.stdout.readline() == "stuck\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "interrupted\n" and child.returncode == 0
        finally:
            child.kill()


def test_an_error_comes_with_its_batch_and_names_the_file(tmp_path):
    for number in range(6):
        content = encode(picture(), "JPEG")
        put(tmp_path / f"a/{number}.jpg", content[:300] if number == 4 else content)
    source = data.ImageFolder(tmp_path, 8)
    loader = data.Loader(source, 2, devices="cpu", resident=False, prefetch=3)
    seen = []
    with pytest.raises(data.DataError, match=r"4\.jpg"):
        seen.extend(loader)
    assert len(seen) == 2 and not decode_threads()
    with pytest.raises(data.DataError, match=r"4\.jpg"):
        data.Loader(source, 2, devices="cpu", resident=True)
    assert not decode_threads()


@both_modes
@pytest.mark.parametrize("kind", [ZeroDivisionError, SystemExit])
def test_a_bug_in_map_is_never_skipped(resident, kind):
    def buggy(x, y):
        if y == 5:
            raise kind("five")
        return y

    with pytest.raises(kind, match="five"):
        options = {"devices": "cpu", "resident": resident, "on_error": "skip"}
        list(data.Loader(numbered(9).map(buggy), 2, **options))


@both_modes
@pytest.mark.parametrize("shuffle", [False, True])
def test_skipping_shortens_batches_and_reports_once(bank, resident, shuffle):
    bad = {0, 4, 5, 6, 7, 13, 20}
    options = {"devices": bank, "resident": resident, "shuffle": shuffle, "transform": AUGMENT}
    sound = data.Loader(numbered(21), 4, **options)
    with pytest.warns(RuntimeWarning, match="Skipped 7 of 21 samples") as caught:
        loader = data.Loader(failing(numbered(21), bad), 4, on_error="skip", **options)
        batches, (x, y) = labels_of(loader), joined(loader)
    assert len(caught) == 1 and "it is broken" in str(caught[0].message)
    kept = ([index for index in batch if index not in bad] for batch in labels_of(sound))
    assert batches == [batch for batch in kept if batch]
    all_x, all_y = joined(sound)
    assert_same([x, y], [field[~np.isin(all_y, list(bad))] for field in (all_x, all_y)])
    assert list(loader.skipped) == sorted(bad) and loader.stats().skipped == 7


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"batch_size": 2.5}, TypeError, "batch_size must be an integer"),
        ({"devices": []}, ValueError, "devices is empty"),
        ({"devices": [0]}, TypeError, "A device is a name"),
        ({"resident": "yes"}, ValueError, "resident must be"),
        ({"on_error": "ignore"}, ValueError, "on_error must be"),
        ({"num_threads": -1}, ValueError, "num_threads"),
        ({"prefetch": -1}, ValueError, "prefetch"),
        ({"host_memory": "1GB"}, TypeError, "host_memory must be an integer"),
        ({"host_memory": 100, "resident": True}, ValueError, "One sample takes 248 bytes"),
        ({"host_memory": 500, "resident": False}, ValueError, "lower batch_size"),
        ({"seed": -1}, ValueError, "seed"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank must be below"),
        ({"world_size": 2, "shuffle": True, "seed": None}, ValueError, "one seed"),
        ({"transform": {2: abs}}, ValueError, "fields 0 to 1"),
        ({"transform": T.RandomHorizontalFlip}, TypeError, "is a class"),
        ({"transform": "flip"}, TypeError, "must be callable"),
    ],
)
def test_bad_options(options, kind, message):
    with pytest.raises(kind, match=message):
        data.Loader(numbered(8), **{"batch_size": 4, "devices": "cpu", **options})


def test_fields_that_a_device_cannot_hold(monkeypatch):
    with pytest.raises(TypeError, match="Field 1 .* map"):
        data.Loader([(1, np.array(["a.jpg", "b.jpg"]))], devices="cpu")
    monkeypatch.setattr(find_bank(FOUR[0]), "has_float64", False)
    with pytest.raises(TypeError, match="float32 with map"):
        data.Loader([(1, 0.5)], devices=FOUR[0])


@both_modes
@pytest.mark.parametrize("split", [False, True])
def test_stop_iteration_in_a_dataset_is_an_error_not_a_missing_part(resident, split):
    source = numbered(8).map(lambda image, label: next(iter([] if label == 3 else [label])))
    with pytest.raises(RuntimeError, match="StopIteration") as caught:
        list(data.Loader(source, 4, devices=FOUR[:2], split=split, resident=resident))
    assert "sample 3" in caught.value.__cause__.__notes__[0]


def test_a_mapping_of_fields_is_refused_with_advice():
    with pytest.raises(TypeError, match="keys such as 'x'.*Arrays"):
        data.Loader({"x": np.arange(4), "y": np.arange(4)}, devices="cpu")
    assert labels_of(data.Loader({0: 5, 1: 6}, 2, devices="cpu")) == [[5, 6]]


@both_modes
@pytest.mark.parametrize("ident", [None, 1], ids=["not launched", "launched"])
def test_ctrl_c_while_a_thread_starts(monkeypatch, resident, ident):
    def interrupted(thread):
        # A new thread has its ident a moment before it counts as started.
        monkeypatch.setattr(threading.Thread, "ident", property(lambda self: ident))
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        list(data.Loader(numbered(8), 2, devices="cpu", resident=resident))
