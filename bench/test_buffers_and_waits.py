"""What reusing buffers and sleeping on events each gain."""

import threading
import time

import numpy as np
import pyopencl as cl
import pytest
from models import batch, our_model, step_function

import kelparray as ka
from kelparray._core.state import state
from kelparray.banks import register_bank
from kelparray.banks._opencl.bank import OpenCLBank
from kelparray.banks._registry import find_bank


def variant(name, kind, recycle, finish, layer_caches):
    """A training step on a bank of its own, with some of the library's machinery taken out."""
    bank = OpenCLBank(find_bank("gpu").cl_device)
    bank.pool.recycle = recycle
    register_bank(f"{name}_{kind}", lambda: [bank])
    device = f"{name}_{kind}"
    model = our_model(name, device)
    for layer in model.modules():
        layer._layer_cache = layer._layer_cache if layer_caches else None
    if finish:
        for layer in model:
            layer.forward = finishing(layer.forward, bank.queues.compute)
    step = step_function(ka, name, model)
    x, labels = (ka.asarray(values, device=device) for values in batch(name))
    return lambda: step(x, labels)


def finishing(forward, queue):
    """`forward`, with finish() after it and after its backward pass."""

    def run(x):
        y = forward(x)
        queue.finish()
        if state.grad_enabled and y._edge is not None:
            node, backward = y._edge.node, y._edge.node.backward
            node.backward = lambda *args: (backward(*args), queue.finish())[0]
        return y

    return run


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_what_reuse_gains(compare, gpu, name):
    peers = {
        "new buffers, finish() per layer": variant(name, "naive", False, True, False),
        "new buffers, no waits": variant(name, "unpooled", False, False, False),
        "the pool alone": variant(name, "pooled", True, False, False),
    }
    ours = variant(name, "cached", True, False, True)
    compare(f"{name.upper()} step with pool and layer caches", ours, peers, calls=4)


@pytest.mark.parametrize("mode", ["sleep", "native"])
def test_processor_use_while_waiting(benchmark, note, gpu, mode, monkeypatch):
    monkeypatch.setenv("KELPARRAY_WAIT", mode)
    x = ka.asarray(np.ones(64, np.float32), device=gpu)
    queue = x.gpu_data.queue
    (x + x).numpy()

    def wait():
        gate = cl.UserEvent(queue.context)
        cl.enqueue_barrier(queue, wait_for=[gate])
        threading.Timer(2, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
        wall, processor = time.perf_counter(), time.thread_time()
        (x + x).numpy()
        return (time.thread_time() - processor) / (time.perf_counter() - wall)

    share = benchmark.pedantic(wait, rounds=1)
    note(f"a 2 s wait, KELPARRAY_WAIT={mode}: {share:.2%} of a core (target: under 3%)")
