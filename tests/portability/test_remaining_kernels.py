"""Small cases for the kernels that only training, or only large arrays, would otherwise launch."""

import numpy as np
import pytest
from portability_helpers import altered, same, whole_numbers

import kelparray as ka
from kelparray import nn, optim
from kelparray.banks._opencl.planners import gather
from kelparray.nn import functional as F


def train(device, wrap, steps):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.LayerNorm(36),
        nn.Linear(36, 3),
    ).to(device)
    rng = np.random.default_rng(0)
    with ka.no_grad():
        for parameter in model.parameters():
            values = rng.normal(0, 0.3, parameter.shape).astype(np.float32)
            parameter[...] = ka.asarray(values, device=device)
    optimizer = optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    images = ka.asarray(rng.normal(size=(5, 2, 6, 6)).astype(np.float32), device=device)
    labels = ka.asarray(np.array([0, 1, 2, 1, 0]), device=device)

    @wrap
    def step(images, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return [step(images, labels).item() for _ in range(steps)]


@pytest.mark.parametrize("wrap", [lambda step: step, ka.capture], ids=["eager", "captured"])
def test_training_follows_the_host(family, wrap):
    losses = train(family, wrap, 4)
    np.testing.assert_allclose(losses, train("cpu", lambda step: step, 4), rtol=1e-4)
    assert losses[-1] < 0.8 * losses[0]


def test_batched_updates_of_ragged_arrays(family):
    values = [whole_numbers(size) for size in (5, 7, 64, 1030)]
    arrays = [ka.array(a, device=family) for a in values]

    @ka.capture
    def double(*arrays):
        for x in arrays:
            x *= 2

    for _ in range(4):
        with ka.track() as counts:
            double(*arrays)
    assert counts.launches == 1
    for x, a in zip(arrays, values, strict=True):
        same(x, 16 * a)


def test_long_argmax(family):
    a = whole_numbers(2**14 + 5)
    a[[9000, -1]] = 7
    x = ka.asarray(a, device=altered(family, task_elements=256))
    assert x.argmax().item() == 9000


def test_gather_from_a_large_vector(family, monkeypatch):
    monkeypatch.setattr(gather, "_SMALLEST_SOURCE_BYTES", 1024)
    a = np.arange(1003, dtype=np.float32)
    places = np.random.default_rng(0).integers(-len(a), len(a), 2**14 + 5)
    same(ka.asarray(a, device=family)[ka.asarray(places, device=family)], a[places])
