"""Long runs stay flat, and arrays past 2^31 elements give right answers."""

import psutil
import pytest

import kelparray as ka

MIB = 2**20


def check_flat(benchmark, note, label, device, work, times):
    """Compare memory and threads after a tenth of the run with those at its end."""
    process, marks = psutil.Process(), []

    def run():
        for count in (times // 10, times - times // 10):
            for _ in range(count):
                work()
            stats = ka.memory_stats(device)
            marks.append(
                (process.memory_info().rss, stats.in_use + stats.cached, process.num_threads())
            )
        ka.synchronize()

    benchmark.pedantic(run, rounds=1)
    host, held, threads = (after - before for before, after in zip(*marks, strict=True))
    note(f"{label}: host {host / MIB:+.1f} MiB, device {held:+} bytes, threads {threads:+}")
    assert host < 4 * MIB and held <= 0 and threads <= 0


@pytest.mark.parametrize("wrap", [lambda step: step, ka.capture], ids=["eager", "captured"])
def test_a_hundred_thousand_steps(benchmark, note, gpu, wrap):
    model = ka.nn.Sequential(ka.nn.Linear(16, 16), ka.nn.ReLU(), ka.nn.Linear(16, 10)).to_gpu(gpu)
    optimizer = ka.optim.Adam(model.parameters())
    x, labels = ka.ones((8, 16), ka.float32, device=gpu), ka.arange(8, device=gpu)

    @wrap
    def step():
        optimizer.zero_grad()
        ka.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    kind = "captured" if wrap is ka.capture else "eager"
    check_flat(benchmark, note, f"100,000 {kind} steps", gpu, step, 100_000)


def test_a_million_unread_operations(benchmark, note, gpu):
    x = ka.ones(64, ka.float32, device=gpu)
    check_flat(benchmark, note, "a million unread operations", gpu, lambda: x + x, 1_000_000)


def test_a_graph_a_hundred_thousand_deep(benchmark, gpu):
    def run():
        x = y = ka.ones(1, ka.float32, device=gpu, requires_grad=True)
        for _ in range(100_000):
            y = y + x
        y.backward()
        return x.grad.item()

    before = ka.memory_stats(gpu).in_use
    assert benchmark.pedantic(run, rounds=1) == 100_001
    assert ka.memory_stats(gpu).in_use <= before


def test_arrays_past_two_to_the_31(benchmark, gpu):
    size = 2**31 + 5

    def run():
        x = ka.zeros(size, ka.uint8, device=gpu)
        x[-1] = 1
        assert x.argmax().item() == size - 1
        x += 1
        assert x.sum().item() == size + 1
        assert x[::-1][:2].tolist() == x[[size - 1, 2**31]].tolist() == [2, 1]
        assert x[5:].reshape(-1, 2**15).max(axis=0)[-2:].tolist() == [1, 2]
        assert ka.nonzero(x == 2)[0].tolist() == [size - 1]

    benchmark.pedantic(run, rounds=1)
    ka.empty_cache()
