"""One training run that can be made in every way, and the means to start it in other processes."""

import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from capture_helpers import run_counter

import kelparray as ka
from kelparray import data, nn, optim

EXAMPLE = Path(__file__).parents[2] / "examples" / "parallel.py"
# Five steps an epoch. The last batch has two samples, so a third device or rank gets none.
SAMPLES, BATCH, EPOCHS = 54, 13, 4


def dataset():
    rng = np.random.default_rng(0)
    return data.Arrays(rng.standard_normal((SAMPLES, 6), np.float32), rng.integers(0, 3, SAMPLES))


def network(seed=0, depth=1):
    ka.manual_seed(seed)
    hidden = [layer for _ in range(depth) for layer in (nn.Linear(8, 8), nn.Tanh())]
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), *hidden, nn.Linear(8, 3))


def optimizer_for(model):
    """Unlike Adam, it shows a gradient that is scaled wrongly, or zero where it should be None."""
    return optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)


def mean_loss(model, x, labels):
    return nn.functional.cross_entropy(model(x), labels)


def weights(model):
    return {name: x.numpy() for name, x in model.state_dict().items()}


def assert_close(actual, expected):
    assert list(actual) == list(expected)
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], 2e-5, 2e-6, err_msg=name)


def alone(model=None, epochs=EPOCHS):
    """The losses and weights of a run on the host, with nothing of `parallel`."""
    model = network() if model is None else model
    optimizer, losses = optimizer_for(model), []
    batches = data.Loader(dataset(), BATCH, devices="cpu", shuffle=True)
    for _ in range(epochs):
        for batch in batches:
            optimizer.zero_grad()
            loss = mean_loss(model, *batch)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return {"losses": np.array(losses), **weights(model)}


def together(model, captured=False, epochs=range(EPOCHS), optimizer=None):
    """The same for a wrapped model, and what the last epoch counted."""
    optimizer, losses = optimizer or optimizer_for(model), []

    def step(batch):
        optimizer.zero_grad()
        loss = model.forward_backward(mean_loss, batch)
        optimizer.step()
        return loss

    step = Counted(step, captured)
    batches = model.loader(dataset(), BATCH, shuffle=True)
    for epoch in epochs:
        batches.set_epoch(epoch)
        before = step.runs
        with ka.track() as counts:
            for batch in batches:
                loss = step(batch)
                with ka.track() as read:
                    losses.append(loss.item())
                counts.downloads -= read.downloads
    assert step.runs - before == (0 if captured else len(batches))
    return {"losses": np.array(losses), **weights(model)}, counts


class Counted:
    """A step, perhaps captured, that counts how often its Python code runs."""

    def __init__(self, function, captured):
        self._calls, note = run_counter()

        def step(*args):
            note()
            return function(*args)

        self._step = ka.capture(step) if captured else step

    @property
    def runs(self):
        return len(self._calls)

    def __call__(self, *args):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*without replay")
            return self._step(*args)


def environment(devices=1):
    """For a process whose "gpu:N" are that many PoCL devices, of one thread each."""
    import pyopencl

    platforms = [p for p in pyopencl.get_platforms() if "Portable" in p.name]
    if not platforms:
        import pytest

        pytest.skip("several devices on one processor need PoCL")
    driver = "cpu" if platforms[0].get_devices()[0].name.startswith("cpu") else "pthread"
    return os.environ | {
        "KELPARRAY_PLATFORM": "Portable",
        "POCL_DEVICES": " ".join([driver] * devices),
        "POCL_MAX_PTHREAD_COUNT": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path[1:]]),
    }


def python(*arguments, devices=1, launcher=(), timeout=240, **variables):
    """Run Python to its end. Past `timeout`, the launcher is asked to stop its ranks."""
    command = [*launcher, sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment(devices) | variables, text=True, **pipes) as job:
        try:
            output, _ = job.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            job.terminate()
            raise AssertionError(f"It did not end:\n{job.communicate()[0]}") from None
    return subprocess.CompletedProcess(command, job.returncode, output)


def check_example(output):
    """The example's `--quick` run has ended as it does on the host alone."""
    expected = output_of(python(EXAMPLE, "--quick", "--devices", "cpu"))
    for pattern, tolerance in (r"Epoch 3: last loss ([\d.]+)", 5e-3), (r"accuracy: ([\d.]+)", 0.5):
        ours, theirs = (float(re.search(pattern, text)[1]) for text in (output, expected))
        assert abs(ours - theirs) <= tolerance, output + expected
    assert ours > 80


def output_of(finished):
    assert finished.returncode == 0, finished.stdout
    return finished.stdout
