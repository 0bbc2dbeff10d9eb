"""The initialisers' distributions, and the layers' defaults."""

import math

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn
from kelparray.nn import init

SHAPE, FAN_IN, FAN_OUT = (80, 40, 3, 3), 360, 720


@pytest.mark.parametrize(
    ("name", "args", "mean", "std", "reach"),
    [
        ("uniform_", (2, 5), 3.5, 3**0.5 / 2, 1.5),
        ("normal_", (2, 5), 2, 5, None),
        ("trunc_normal_", (0, 1), 0, 0.87963, 2),
        ("trunc_normal_", (0, 0.02), 0, 0.02, None),
        ("xavier_uniform_", (2,), 0, 2 * (2 / 1080) ** 0.5, 2 * (6 / 1080) ** 0.5),
        ("xavier_normal_", (), 0, (2 / (FAN_IN + FAN_OUT)) ** 0.5, None),
        ("kaiming_uniform_", (5**0.5,), 0, (3 * FAN_IN) ** -0.5, FAN_IN**-0.5),
        ("kaiming_normal_", (0, "fan_out", "relu"), 0, (2 / FAN_OUT) ** 0.5, None),
    ],
)
def test_distributions(bank, name, args, mean, std, reach):
    ka.manual_seed(0)
    weight = nn.Parameter(ka.empty(SHAPE, ka.float32, device=bank))
    with ka.no_transfers():
        assert getattr(init, name)(weight, *args) is weight
    values = weight.numpy()
    assert values.mean() == pytest.approx(mean, abs=0.02 * std)
    assert values.std() == pytest.approx(std, rel=0.02)
    if reach:
        assert 0.99 * reach < np.abs(values - mean).max() <= reach * (1 + 1e-6)
    else:
        assert (np.abs(values - mean) > 2 * std).mean() == pytest.approx(0.0455, abs=0.005)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 2)])
def test_orthogonal(bank, shape):
    matrix = init.orthogonal_(ka.empty(shape, ka.float32, device=bank), 2).numpy()
    np.testing.assert_allclose(np.linalg.svdvals(matrix.reshape(shape[0], -1)), 2, rtol=1e-6)


def test_constants_and_views():
    weight = nn.Parameter(ka.empty((2, 3)))
    init.constant_(init.eye_(weight)[:, 2], 7)
    assert weight.tolist() == [[1, 0, 7], [0, 1, 7]] and weight.is_leaf


@pytest.mark.parametrize(
    ("make", "fan"),
    [
        (lambda: nn.Linear(50, 90), 50),
        (lambda: nn.Conv2d(8, 90, 3, groups=2), 36),
        (lambda: nn.ConvTranspose2d(8, 90, 3), 810),
        (lambda: nn.LSTM(7, 25), 25),
    ],
)
def test_layer_defaults(make, fan):
    ka.manual_seed(0)
    for parameter in make().parameters():
        assert parameter.dtype == ka.float32
        assert 0.9 < np.abs(parameter.data).max() * math.sqrt(fan) <= 1 + 1e-6


def test_a_seed_gives_the_same_weights_everywhere(gpu):
    weights = []
    for device in ("cpu", gpu):
        ka.manual_seed(5)
        weights.append(nn.Linear(9, 9, device=device).weight.numpy())
    np.testing.assert_allclose(*weights, atol=1e-7)


def test_embedding_tables():
    assert nn.Embedding(3, 2, padding_idx=-1).weight[2].tolist() == [0, 0]
    layer = nn.Embedding.from_pretrained(np.eye(2, dtype=np.float32))
    assert layer([1]).tolist() == [[0, 1]] and not layer.weight.requires_grad


def test_one_indexed_element_is_refused_because_it_is_a_copy():
    bias = nn.Parameter(ka.zeros(2))
    with pytest.raises(ValueError, match=r"bias\[0:1\]"):
        init.ones_(bias[0])
    init.ones_(bias[0:1])
    init.constant_(bias[1, ...], 2)
    assert bias.tolist() == [1, 2]
    assert init.ones_(nn.Parameter(ka.zeros(()))).item() == 1
