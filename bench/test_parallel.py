"""The reference CNN on two ranks and on two devices, against one. Each has one PoCL thread.

The contenders are processes that run this file, and take their orders on standard input.
"""

import contextlib
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import pyopencl
import pytest

import kelparray as ka
from kelparray import data, nn, optim, parallel
from kelparray.banks._opencl.bank import OpenCLBank
from kelparray.banks._registry import banks_of, find_bank, register_bank
from kelparray.parallel._world import world

BATCH = 128
SAMPLES_PER_CALL = 8 * BATCH


class Job:
    """A running contender."""

    def __init__(self, devices, launcher=()):
        if not any("Portable" in platform.name for platform in pyopencl.get_platforms()):
            pytest.skip("devices of one thread each need PoCL")
        environment = os.environ | {
            "KELPARRAY_PLATFORM": "Portable",
            "POCL_MAX_PTHREAD_COUNT": str(devices),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self.process = subprocess.Popen(
            [*launcher, sys.executable, __file__],
            env=environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        )  # fmt: skip

    def ask(self, *order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate("[]\n", timeout=60)


@pytest.fixture(scope="module")
def one():
    with contextlib.closing(Job(1)) as job:
        yield job


@pytest.fixture(scope="module", params=["ranks", "devices"])
def two(request):
    launcher = []
    if request.param == "ranks":
        pytest.importorskip("mpi4py")
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
        launcher = [shutil.which("mpiexec", path=path) or pytest.skip("no mpiexec"), "-n", "2"]
        launcher += ["--bind-to", "core"]  # Or the ranks' threads often wake on the same one.
    with contextlib.closing(Job(1 if launcher else 2, launcher)) as job:
        yield request.param, job


@pytest.mark.parametrize(
    ("batch", "mode"), [(2 * BATCH, "captured"), (2 * BATCH, "eager"), (BATCH, "captured")]
)
def test_two_against_one(compare, note, one, two, batch, mode):
    kind, job = two
    label = f"CNN, {SAMPLES_PER_CALL} samples on 2 {kind}, {batch // 2} each a step, {mode}"
    peer = f"one thread, {BATCH} a step"
    ours = functools.partial(job.ask, "train", batch, mode)
    theirs = functools.partial(one.ask, "train", BATCH, mode)
    seconds = compare(label, ours, {peer: theirs}, target={peer: 1.7})
    steps, counts = SAMPLES_PER_CALL // batch, ours()
    note(
        f"{label}: {seconds['kelparray'] / steps * 1e3:.2f} ms a step "
        f"(one thread: {seconds[peer] * BATCH / SAMPLES_PER_CALL * 1e3:.2f} ms); in one process, "
        + ", ".join(f"{count / steps:,.0f} {name}" for name, count in counts.items())
    )


def test_what_the_machine_allows(compare, one):
    """Two processes that share nothing: the most that two ranks or devices could reach."""
    order = "train", BATCH, "captured"
    with contextlib.closing(Job(1)) as other, ThreadPoolExecutor(2) as pool:
        compare(
            f"CNN, {SAMPLES_PER_CALL} samples in each of 2 unconnected processes",
            lambda: list(pool.map(lambda job: job.ask(*order), (one, other))),
            {"one thread, twice": lambda: (one.ask(*order), one.ask(*order))},
        )


def test_terms_of_the_scaling_model(note, two):
    kind, job = two
    terms = job.ask("terms")
    size = terms.pop("bytes")
    times = ", ".join(f"{name} {seconds * 1e3:.3f} ms" for name, seconds in terms.items())
    note(f"Scaling model, 2 {kind}: {size:,} bytes of gradients; {times}")


# The contender's side


def one_device_for_each_thread():
    """Sub-devices, because those that POCL_DEVICES lists all share one pool of threads."""
    whole = find_bank("gpu").cl_device
    if whole.max_compute_units == 1:
        return [OpenCLBank(whole)]
    parts = whole.create_sub_devices([pyopencl.device_partition_property.EQUALLY, 1])
    return list(map(OpenCLBank, parts))


def mean_loss(network, x, labels):
    return nn.functional.cross_entropy(network(x), labels)


@functools.cache
def trainer(batch_size, mode):
    ka.manual_seed(0)
    model = parallel.wrap(models.cnn(nn), [bank.device for bank in banks_of("thread")])
    optimizer = optim.Adam(model.parameters())
    repeats = SAMPLES_PER_CALL // BATCH
    samples = data.Arrays(*(np.concatenate([x] * repeats) for x in models.batch("cnn")))

    def step(batch):
        optimizer.zero_grad()
        loss = model.forward_backward(mean_loss, batch)
        optimizer.step()
        return loss

    return ka.capture(step) if mode == "captured" else step, model.loader(samples, batch_size)


def train(batch_size, mode):
    step, batches = trainer(batch_size, mode)
    with ka.track() as counts:
        for batch in batches:
            step(batch)
    ka.synchronize()
    shown = ("uploads", "upload_bytes", "downloads", "download_bytes", "allocations")
    return {name.replace("_", " "): getattr(counts, name) for name in shown}


def median_seconds(function):
    times = []
    for _ in range(12):
        parallel.barrier()
        started = time.perf_counter()
        function()
        ka.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[3:])


def terms():
    """The pieces of a step, each timed alone."""
    model = models.our_model("cnn", "thread")
    optimizer = optim.Adam(model.parameters())
    batch = [ka.asarray(x, device="thread") for x in models.batch("cnn")]
    values = np.zeros(sum(p.size for p in model.parameters()), np.float32)
    flat = ka.asarray(values, device="thread")
    pieces = {
        "C (forward and backward)": ka.capture(
            lambda: (optimizer.zero_grad(), mean_loss(model, *batch).backward())
        ),
        "U (update)": ka.capture(lambda: optimizer.step()),
        "K (copy on the device)": flat.copy,
        "D (download)": flat.numpy,
        "P (upload)": lambda: ka.asarray(values, device="thread"),
        "H (addition on the host)": lambda: np.add(values, values, out=values),
    }
    if parallel.world_size() > 1:
        pieces["all-reduce"] = lambda: world().add_up("timing", values)
        pieces["L (all-reduce of one number)"] = lambda: world().add_up("timing", values[:1])
    return {"bytes": values.nbytes} | {name: median_seconds(f) for name, f in pieces.items()}


def serve():
    register_bank("thread", one_device_for_each_thread)
    first = parallel.rank() == 0
    while order := world().gather("taking an order", first and json.loads(input()))[0]:
        answer = {"train": train, "terms": terms}[order[0]](*order[1:])
        parallel.barrier()
        if first:
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
