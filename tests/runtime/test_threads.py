"""Threads share a device, and each has its own modes."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kelparray as ka


@pytest.fixture
def in_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(8) as pool:
        yield lambda work, count=8: list(pool.map(work, range(count)))
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("wrap", [lambda f: f, ka.capture], ids=["eager", "captured"])
def test_threads_share_kernels_and_recordings(gpu, in_threads, wrap):
    advance = wrap(lambda total, x: total + x)

    def work(number):
        x = ka.asarray(np.full(64, number, np.float32), device=gpu)
        total = x
        for i in range(600):
            total = advance(total, x)
            if i % 100 == 0:
                assert total.tolist() == [number * (i + 2)] * 64
        return total.tolist()[-1]

    assert in_threads(work) == [601 * number for number in range(8)]


def test_threads_train(gpu, in_threads):
    def train(number):
        rng = np.random.default_rng(number)
        model = ka.nn.Linear(20, 20)
        model.load_state_dict({"weight": np.eye(20, dtype="f"), "bias": np.zeros(20, "f")})
        optimizer = ka.optim.Adam(model.to_gpu(gpu).parameters(), lr=0.01)

        def step(x):
            optimizer.zero_grad()
            ka.nn.functional.mse_loss(model(x), x * 2).backward()
            optimizer.step()

        step = ka.capture(step) if number % 2 else step
        for _ in range(15):
            step(ka.asarray(rng.standard_normal((20, 20), np.float32), device=gpu))
        return model.weight.numpy()

    np.testing.assert_array_equal(in_threads(train), [train(number) for number in range(8)])


def test_modes_are_local(gpu, in_threads):
    def work(_):
        x = ka.ones(64, ka.float32, requires_grad=True)
        return str(x.device), (x + x).requires_grad, x.to_gpu(gpu).tolist()[0]

    with contextlib.ExitStack() as stack:
        counts = stack.enter_context(ka.track())
        for mode in (ka.no_grad(), ka.default_device(gpu), ka.no_transfers()):
            stack.enter_context(mode)
        assert ka.capture(lambda: in_threads(work, 2))() == [("cpu", True, 1)] * 2
    assert counts.uploads == counts.downloads == 0


def test_an_interrupted_capture_leaves_a_working_thread(gpu):
    x, interrupts = ka.ones(64, ka.float32, device=gpu), [True]

    def maybe_interrupt():
        if interrupts and interrupts.pop():
            raise KeyboardInterrupt

    step = ka.capture(lambda x: (x + x, maybe_interrupt())[0])
    with pytest.raises(KeyboardInterrupt):
        step(x)
    assert x.tolist()[0] == 1
    assert [step(x).tolist()[0] for _ in range(2)] == [2, 2]


def test_another_thread_cannot_swallow_a_bad_index(gpu, in_threads):
    x = ka.ones(3, ka.float32, device=gpu)
    picked = x[ka.asarray([0, 3], device=gpu)]
    with pytest.raises(IndexError):
        in_threads(lambda _: ka.synchronize(gpu), 1)
    with pytest.raises(IndexError):
        picked.numpy()
    assert x.tolist() == [1, 1, 1]
