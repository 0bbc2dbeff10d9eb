"""JPEG decoding on the device: against simplejpeg, and its cost in Python's time and in memory."""

import gc
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import simplejpeg
from test_data import CORES, MB, drain, host_use, needs_linux, write_records

import kelparray as ka
from kelparray import data
from kelparray._commands.photographs import photographs
from kelparray.data._loading.workers import Workers

COUNT, BATCH = 512, 128


@pytest.fixture(scope="module")
def files():
    return photographs(64) * (COUNT // 64)


@pytest.fixture(scope="module")
def source(files, tmp_path_factory):
    return data.RecordIO(write_records(tmp_path_factory.mktemp("jpeg") / "a.rec", files, COUNT))


def loader_of(source, gpu, **options):
    return data.Loader(
        source, BATCH, devices=gpu, shuffle=True, seed=0, num_threads=CORES, **options
    )


@pytest.mark.parametrize("work", ["decode_jpeg", "a resident epoch", "a streamed epoch"])
def test_against_simplejpeg(compare, gpu, files, source, work):
    def share(first):
        for file in files[first::CORES]:
            simplejpeg.decode_jpeg(file)

    if work == "decode_jpeg":
        ours = partial(data.decode_jpeg, files, gpu)
    else:
        ours = partial(drain, loader_of(source, gpu, resident="resident" in work, decode="device"))
    with ThreadPoolExecutor(CORES) as pool:
        peers = {f"simplejpeg, {CORES} threads": lambda: list(pool.map(share, range(CORES)))}
        compare(f"{COUNT} 256x256 JPEGs: {work}", ours, peers, dict.fromkeys(peers, 0.3), rounds=3)


def test_random_resized_crops(compare, gpu, source):
    crop = data.transforms.RandomResizedCrop(224)
    host, device = (loader_of(source, gpu, transform=crop, decode=x) for x in ("host", "device"))
    label = f"{COUNT} 256x256 JPEGs: a resident epoch of crops to 224"
    compare(label, partial(drain, device), {'decode="host"': partial(drain, host)}, rounds=1)


def test_cpu_time_of_pythons_threads(note, gpu, source, monkeypatch):
    """The driver's threads are left out: on a CPU runtime they are the device."""
    spent, work = [], Workers._work

    def counted(self):
        work(self)
        spent.append(time.thread_time())

    def seconds(loader):
        spent.clear()
        started = time.thread_time()
        drain(loader)
        ka.synchronize()
        return time.thread_time() - started + sum(spent)

    monkeypatch.setattr(Workers, "_work", counted)
    loaders = loader_of(source, gpu, resident=False), loader_of(source, gpu, decode="device")
    host, device = zip(*[list(map(seconds, loaders)) for _ in range(6)][1:], strict=True)
    ratios = [ours / theirs for ours, theirs in zip(device, host, strict=True)]
    note(
        f"CPU time of Python's threads in a resident epoch: {min(ratios):.3f} to {max(ratios):.3f} "
        f'of the {statistics.median(host) * 1e3:.0f} ms of decode="host" streaming (target 0.1)'
    )


@pytest.mark.parametrize("count", [1000, 10000])
def test_device_memory(note, gpu, files, tmp_path, count):
    source = data.RecordIO(write_records(tmp_path / "a.rec", files, count))
    nbytes = sum(len(files[number % len(files)]) for number in range(count))
    gc.collect()
    ka.empty_cache()
    before = ka.memory_stats(gpu).in_use
    loader = loader_of(source, gpu, resident=True, decode="device")
    memory = ka.memory_stats(gpu)
    ratio, kept = (
        (memory.in_use + memory.cached - before) / nbytes,
        loader.stats().device_bytes[gpu],
    )
    for _ in zip(range(3), loader, strict=False):
        pass
    note(
        f"Device memory, {count} JPEGs: {ratio:.3f} times their {nbytes / MB:.0f} MB (target 1.25),"
        f" and {(loader.stats().device_bytes[gpu] - kept) / MB:.0f} MB of batch buffers"
    )
    assert ratio <= 1.25


@needs_linux
@pytest.mark.parametrize("mode", ["resident", "streaming"])
def test_host_memory(note, files, tmp_path, mode):
    used = [
        host_use(f"{mode}, decode=device", write_records(tmp_path / f"{n}.rec", files, n))["host"]
        for n in (1000, 10000)
    ]
    note(
        f'Host use, {mode} with decode="device": {used[0] / MB:.0f} MB for 1,000 JPEGs and '
        f"{used[1] / MB:.0f} MB for 10,000 (target 256, and flat)"
    )
    assert max(used) < 256 * MB and used[1] < used[0] + 16 * MB
