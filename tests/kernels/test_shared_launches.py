"""Launches that serve several sets of arrays, and products that finish a recurrence's step."""

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn, optim


def agree(family, program):
    """`program(device)` gives the same arrays there as NumPy's bank does."""
    outcomes = []
    for device in (family, "cpu"):
        ka.manual_seed(0)
        outcomes.append([x.numpy() for x in program(device)])
    for ours, expected in zip(*outcomes, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)


def sample(device, *shape):
    values = np.random.default_rng(len(shape)).normal(size=shape)
    return ka.asarray(values, ka.float32, device=device)


def test_like_layers_and_their_updates(family):
    def program(device):
        model = nn.Sequential(*(nn.Linear(5, 5) for _ in range(3))).to(device)
        model(sample(device, 7, 5)).square().sum().backward()
        optim.SGD(model.parameters(), 0.1, momentum=0.9).step()
        return [x for p in model.parameters() for x in (p, p.grad)]

    agree(family, program)


def test_pieces_side_by_side(family):
    agree(family, lambda device: [ka.stack(list(sample(device, 5, 3, 2)), axis) for axis in (0, 2)])


@pytest.mark.parametrize(
    ("kind", "batch", "width"), [(nn.LSTM, 3, 19), (nn.LSTM, 1, 5), (nn.GRU, 2, 5)]
)
def test_recurrent_steps(family, kind, batch, width):
    def program(device):
        layer = kind(3, width).to(device)
        output, _ = layer(sample(device, 3, batch, 3))
        ka.sin(output).sum().backward()
        return [output, *(p.grad for p in layer.parameters())]

    agree(family, program)
