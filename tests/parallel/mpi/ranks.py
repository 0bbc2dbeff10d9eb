"""What each rank runs: `python ranks.py FOLDER SCENARIO...`. A failed assertion ends the job."""

import contextlib
import math
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from parallel import runs

import kelparray as ka
from kelparray import data, nn, parallel
from kelparray.parallel import DistributedDataParallel, _world

FOLDER = Path(sys.argv[1])
RANK, SIZE = parallel.rank(), parallel.world_size()


def wrapped(module=None, device="cpu", **options):
    """Each rank starts from other weights, so only the broadcast makes them rank 0's."""
    module = runs.network(seed=RANK) if module is None else module
    return DistributedDataParallel(module, device, **options)


def assert_same_on_all_ranks(arrays):
    for name, values in arrays.items():
        rows = parallel.gather(values[None])
        assert len(rows) == SIZE and (rows == values).all(), name


def gradients(model):
    return {name: p.grad.numpy() for name, p in model.named_parameters() if p.grad is not None}


def batch_of(rank, count, device="cpu"):
    rng = np.random.default_rng([rank, count])
    arrays = rng.standard_normal((count, 6), np.float32), rng.integers(0, 3, count)
    return tuple(ka.asarray(x, device=device) for x in arrays)


def joined(batches):
    return [ka.concat(field) for field in zip(*batches, strict=True)]


def twenty_steps():
    expected = runs.alone()
    for captured, depth, bucket_bytes, buckets in [
        *((False, 1, 2**20, 1), (True, 1, 2**20, 1), (False, 1, 1, 6), (True, 1, 1, 6)),
        (False, 6, 2**20, 1),
    ]:
        model = parallel.wrap(runs.network(RANK, depth), bucket_bytes=bucket_bytes)
        assert model.device == f"gpu:{RANK % 2}"
        result, counts = runs.together(model, captured)
        assert_same_on_all_ranks(result)
        if depth == 1:
            runs.assert_close(result, expected)
        assert (counts.allocations, counts.compiles) == (0, 0)
        # A third rank has no samples in the last of five steps, and so nothing to download.
        assert (counts.uploads, counts.downloads) == (5 * buckets, (5 - (RANK > 1)) * buckets)


def pytorchs_loop():
    expected = runs.alone()
    del expected["losses"]
    for device, captured in ("cpu", False), (None, True):
        model = wrapped(device=device, bucket_bytes=200)
        optimizer = runs.optimizer_for(model)

        def step(x, labels, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            runs.mean_loss(model, x, labels).backward()
            optimizer.step()

        step = runs.Counted(step, captured)
        place = {"devices": model.device, "rank": RANK, "world_size": SIZE}
        batches = data.Loader(runs.dataset(), runs.BATCH, shuffle=True, **place)
        for _ in range(runs.EPOCHS):
            for batch in batches:
                step(*batch)
        runs.assert_close(runs.weights(model), expected)
        assert step.runs <= 5 if captured else step.runs == 20


def no_sample_is_repeated_or_lost():
    model, numbers = wrapped(), data.Arrays(np.arange(29))
    for resident in ("auto", True, False):
        ka.manual_seed(RANK)
        batches = model.loader(numbers, 7, shuffle=True, seed=None, resident=resident)
        for _ in range(2):
            assert sorted(parallel.gather([x for (x,) in batches])) == list(range(29))
    with pytest.raises(parallel.ParallelError, match="samples: 5 on rank 0, but 6 on rank 1"):
        model.loader(data.Arrays(np.arange(5 + RANK)), 2)


def unequal_batch_counts():
    model, plain = wrapped(), runs.network()
    optimizers = runs.optimizer_for(model), runs.optimizer_for(plain)
    own = [[batch_of(rank, 2 + i) for i in range(2 * rank)] for rank in range(SIZE)]
    steps = 0
    for batch in model.in_step(own[RANK]):
        model.zero_grad(), plain.zero_grad()
        model.forward_backward(runs.mean_loss, batch)
        runs.mean_loss(plain, *joined(b[steps] for b in own if steps < len(b))).backward()
        for optimizer in optimizers:
            optimizer.step()
        steps += 1
    assert steps == 2 * (SIZE - 1)
    runs.assert_close(runs.weights(model), runs.weights(plain))


def buckets_leave_during_backward():
    """Backward cannot end here until the first bucket has been summed."""
    summed, job = threading.Event(), _world.world()
    add_up = job.add_up

    class Gate(ka.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.copy()

        @staticmethod
        def backward(ctx, grad):
            assert summed.wait(60)
            return grad

    model = wrapped(bucket_bytes=1)
    job.add_up = lambda *args: (add_up(*args), summed.set())
    model.forward_backward(lambda m, x, y: m[1:](Gate.apply(m[0](x))).mean(), batch_of(RANK, 2))
    del job.add_up
    assert_same_on_all_ranks(gradients(model))


def waiting_is_asleep():
    model = wrapped()
    parallel.barrier()
    time.sleep(1 if RANK == 0 else 0)
    wall, processor = time.perf_counter(), time.process_time()
    model.forward_backward(runs.mean_loss, batch_of(RANK, 2))
    if RANK:
        assert time.perf_counter() - wall > 0.5
        assert time.process_time() - processor < 0.2


def accumulation():
    plain = runs.network()
    for scale in (1, 2):
        runs.mean_loss(plain, *joined(batch_of(r, scale * (r + 1)) for r in range(SIZE))).backward()
    for captured in (False, True):
        model = wrapped(device=None)
        batches = [batch_of(RANK, scale * (RANK + 1), model.device) for scale in (1, 2)]

        def step(batches, model=model):
            model.zero_grad()
            with model.no_sync():
                runs.mean_loss(model, *batches[0]).backward()
            model.forward_backward(runs.mean_loss, batches[1])

        step = runs.Counted(step, captured)
        for _ in range(3):
            with ka.track() as counts:
                step(batches)
            assert counts.uploads == 1
            runs.assert_close(gradients(model), gradients(plain))
        assert step.runs == (1 if captured else 3)

    step = ka.capture(lambda batch: model.forward_backward(runs.mean_loss, batch))
    for paused in (True, False) * 3:
        with model.no_sync() if paused else contextlib.nullcontext(), ka.track() as counts:
            step(batches[0])
        assert counts.uploads == (not paused)


def unused_and_frozen_parameters():
    module = nn.ModuleList([nn.Linear(6, 1) for _ in range(SIZE + 1)])
    model, samples = wrapped(module, bucket_bytes=1), SIZE * (SIZE + 1) / 2
    for frozen in (False, True, False):
        module[0].requires_grad_(not frozen)
        model.zero_grad()
        loss_of = lambda m, x, y: (m[RANK](x) + m[1](x) * 0).mean()  # noqa: E731
        model.forward_backward(loss_of, batch_of(RANK, RANK + 1))
        found = [None if layer.bias.grad is None else layer.bias.grad.item() for layer in module]
        expected = [pytest.approx((rank + 1) / samples) for rank in range(SIZE)] + [None]
        assert found == [None] * frozen + expected[frozen:]


def a_replay_notices_that_other_ranks_use_other_parameters():
    model = wrapped(nn.ModuleList([nn.Linear(6, 3) for _ in range(2)]), None)

    @ka.capture
    def step(batch, layer):
        model.zero_grad()
        model.forward_backward(lambda m, x, y: runs.mean_loss(m[layer], x, y), batch)

    batch = batch_of(RANK, 4, model.device)
    step(batch, 0), step(batch, 0)
    refusal = pytest.raises(ka.CaptureError, match="other parameters")
    with contextlib.nullcontext() if RANK else refusal:
        step(batch, min(RANK, 1))


def a_backward_that_is_cut_short():
    model, fresh = wrapped(bucket_bytes=1), wrapped()
    hooks = model.module[2].weight._edge.node.backward.hooks
    hooks.append(lambda leaf: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        runs.mean_loss(model, *batch_of(RANK, 3)).backward()
    hooks.pop()
    for each in (model, fresh):
        each.zero_grad()
        runs.mean_loss(each, *batch_of(RANK, 2)).backward()
    runs.assert_close(gradients(model), gradients(fresh))


def batch_norm_and_float16():
    model, plain = wrapped(nn.BatchNorm1d(6).astype(ka.float16)), nn.BatchNorm1d(6)
    x = batch_of(RANK, 4)[0].astype(ka.float16)
    model.forward_backward(lambda m, x: m(x).mean(), x)
    plain.astype(ka.float16)(batch_of(0, 4)[0].astype(ka.float16))
    runs.assert_close(runs.weights(model), runs.weights(plain))
    assert model.module.bias.grad.tolist() == [np.float16(1 / 6)] * 6


def dropout_differs_but_the_stream_does_not():
    model = wrapped(nn.Dropout(), None)
    ka.manual_seed(0)
    run = runs.Counted(model, captured=True)
    x = ka.asarray(np.ones((1, 64), np.float32), device=model.device)
    masks = parallel.gather([run(x) for _ in range(3)])
    assert run.runs == 1 and len(np.unique(masks, axis=0)) == 3 * SIZE
    model.map(lambda m, x: m(m(x)), x[:RANK])
    assert_same_on_all_ranks({"draw": ka.random.rand(4).numpy()})


def metrics():
    assert parallel.total([2**62, ka.asarray(RANK)]) == SIZE * 2**62 + sum(range(SIZE))
    assert parallel.total([1e100, 0.1] if RANK else [-1e100] * (SIZE - 1)) == math.fsum(
        [0.1] * (SIZE - 1)
    )
    counts = parallel.total([np.full((2, 2), 200, np.uint8)] * RANK)
    assert counts.tolist() == [[200 * sum(range(SIZE))] * 2] * 2
    assert parallel.gather([RANK] * RANK).tolist() == [1, 2, 2][: sum(range(SIZE))]
    with pytest.raises(ValueError, match="one shape"):
        parallel.total(np.ones(RANK + 1))


def differing_models_are_named():
    def refused(module, words, **options):
        with pytest.raises(parallel.ParallelError, match=words):
            wrapped(module, **options)

    last = RANK == SIZE - 1
    refused(nn.Linear(2, 3 + last), rf"weight: .*\(3, 2\) on rank 0, .*\(4, 2\) on rank {SIZE - 1}")
    refused(nn.Linear(2, 3, bias=last), "parameter bias: absent on rank 0, but float32")
    refused(nn.Linear(2, 3).requires_grad_(not last), "frozen on rank")
    refused(nn.Sequential(nn.Tanh() if last else nn.ReLU()), "layer 0: ReLU.* but Tanh")
    refused(nn.ModuleDict({name: nn.ReLU() for name in ("ba" if last else "ab")}), "a on rank 0")
    refused(nn.ReLU(), "bucket_bytes: 1 on rank 0, but 2", bucket_bytes=1 + last)


def checkpoint_errors_reach_every_rank():
    model, own = wrapped(), FOLDER / f"only-{RANK}"
    with pytest.raises(parallel.ParallelError, match="rank 0.*does not exist"):
        parallel.save_checkpoint(FOLDER / "absent" / "run", model)
    parallel.save_checkpoint(own, model)
    assert (FOLDER / "only-0").exists() and own.exists() == (RANK == 0)
    with pytest.raises(parallel.ParallelError, match="failed on ranks? 1.*FileNotFoundError"):
        parallel.load_checkpoint(own, model)
    ka.save_checkpoint(own, model, extra=RANK)
    with pytest.raises(parallel.ParallelError, match="files differ"):
        parallel.load_checkpoint(own, model)


# Jobs that end badly


def _train_then(mishap, timeout=math.inf):
    """Rank 1 meets its mishap after two epochs and a checkpoint."""
    model = wrapped()
    optimizer = runs.optimizer_for(model)
    runs.together(model, epochs=range(2), optimizer=optimizer)
    parallel.save_checkpoint(FOLDER / "run", model, optimizer, extra=2)
    _world.world()._timeout = timeout  # KELPARRAY_MPI_TIMEOUT would also apply to a slow start.
    if RANK == 1:
        (FOLDER / "time").write_text(str(time.time()))
        mishap()
    model.forward_backward(runs.mean_loss, batch_of(RANK, 2))


def raises():
    _train_then(lambda: {}["no such key"])


def is_killed():
    _train_then(lambda: os.kill(os.getpid(), signal.SIGKILL))


def exits():
    _train_then(sys.exit)


def hangs():
    _train_then(lambda: time.sleep(200), timeout=1)


def has_another_model():
    wrapped(runs.network(depth=1 + RANK))


def resumes():
    model = wrapped(runs.network(seed=9))
    optimizer = runs.optimizer_for(model)
    done = parallel.load_checkpoint(FOLDER / "run", model, optimizer)
    result, _ = runs.together(model, epochs=range(done, runs.EPOCHS), optimizer=optimizer)
    expected = runs.alone()
    runs.assert_close(result, expected | {"losses": expected["losses"][5 * done :]})


for scenario in sys.argv[2:]:
    globals()[scenario]()
    parallel.barrier()
    if RANK == 0:
        print(f"passed {scenario}", flush=True)
