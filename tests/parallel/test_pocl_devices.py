"""Several real OpenCL devices. They need a process of their own, which runs this file."""

import sys
import threading
import tracemalloc

import numpy as np
import pytest
from parallel import runs

import kelparray as ka
from kelparray import parallel
from kelparray._runtime.transfer import STAGING_BYTES


def check_training(count):
    expected = runs.alone()
    for captured in (False, True):
        model = parallel.DataParallel(runs.network())
        assert model.devices == [f"gpu:{number}" for number in range(count)]
        result, counts = runs.together(model, captured)
        runs.assert_close(result, expected)
        assert (counts.allocations, counts.compiles) == (0, 0)
        # The last of five steps has samples for two devices only.
        assert counts.uploads == 5 * (count - 1) + 5
        assert counts.downloads == 5 + 4 * (count - 1) + 1


def check_staging_is_bounded():
    values = np.arange(STAGING_BYTES + 5, dtype=np.int32)
    x = ka.asarray(values, device="gpu:0")
    tracemalloc.start()
    with ka.track() as counts:
        y = x.to_device("gpu:1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * STAGING_BYTES < values.nbytes / 2
    assert counts.upload_bytes == counts.download_bytes == values.nbytes
    np.testing.assert_array_equal(y.numpy(), values)


def check_copies_wait_for_their_source():
    import pyopencl as cl

    x = ka.asarray(np.zeros(64, np.float32), device="gpu:0")
    (x + 1).numpy()
    queue = x._bank.queues.compute
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    y = x + 1
    threading.Timer(0.2, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    assert (y.to_device("gpu:1") + 1).tolist() == [2] * 64


def check_moves_and_accounts():
    values = np.arange(2**16, dtype=np.float32).reshape(256, 256)
    x = ka.asarray(values, device="gpu:0").requires_grad_()
    x.to_device("gpu:1").backward(ka.asarray(values, device="gpu:1"))
    assert x.grad.device == "gpu:0"
    np.testing.assert_array_equal(x.detach()[::-2, 1:].to_device("gpu:1").numpy(), values[::-2, 1:])
    before = [ka.memory_stats(device).in_use for device in ("gpu:0", "gpu:1")]
    assert x.to_gpu("gpu:1") is x and x.grad.device == "gpu:1"
    after = [ka.memory_stats(device).in_use for device in ("gpu:0", "gpu:1")]
    assert (before[0] - after[0], after[1] - before[1]) == (2 * x.nbytes, 2 * x.nbytes)
    np.testing.assert_array_equal(x.grad.numpy(), values)
    with pytest.raises(ka.ResidencyError, match="gpu:1 .* gpu:0"):
        x + x.to_device("gpu:0")
    ka.set_memory_limit(0, "gpu:0")
    with pytest.raises(ka.OutOfMemoryError):
        x.to_gpu("gpu:0")
    assert x.device == "gpu:1" and ka.memory_stats("gpu:1").limit > 0


@pytest.mark.parametrize("count", [2, 4])
def test_twenty_steps_equal_one_device(gpu, count):
    assert "checked" in runs.output_of(runs.python(__file__, count, devices=count))


def test_copies_between_devices(gpu):
    assert "checked" in runs.output_of(runs.python(__file__, "copies", devices=2))


def test_the_example_goes_from_one_device_to_two(gpu, tmp_path):
    command = runs.EXAMPLE, "--checkpoint", tmp_path / "run"
    assert "is on gpu:0\n" in runs.output_of(runs.python(*command, "--epochs", 1, devices=2))
    output = runs.output_of(runs.python(*command, "--quick", "--devices", "gpu:0,gpu:1", devices=2))
    assert "is on gpu:0, gpu:1\nResuming after epoch 1\nEpoch 2" in output
    runs.check_example(output)


if __name__ == "__main__":
    if sys.argv[1] == "copies":
        check_staging_is_bounded()
        check_copies_wait_for_their_source()
        check_moves_and_accounts()
    else:
        check_training(int(sys.argv[1]))
    print("checked")
