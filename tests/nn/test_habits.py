"""PyTorch habits that must give PyTorch's values, or say why not."""

import collections

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kelparray as ka
from kelparray import nn
from kelparray.nn import functional as F


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.MaxPool2d(2)), (2, 2, 6, 6)),
        (lambda: nn.Conv2d(2, 3, 3), (2, 5, 5)),
        (lambda: nn.Conv1d(2, 3, 3), (2, 2, 6)),
        (lambda: nn.Conv1d(2, 3, 3), (2, 6)),
        (lambda: nn.ConvTranspose2d(2, 3, 2), (2, 2, 3, 3)),
    ],
)
def test_view_flattens_any_layers_result(make, shape):
    layer, x = make(), ka.asarray(noise(*shape), requires_grad=True)
    y, grads = layer(x), []
    assert y.view(len(y), -1).tolist() == y.numpy().reshape(len(y), -1).tolist()
    for flatten in (ka.RealArray.view, ka.RealArray.reshape):
        x.grad = None
        (flatten(layer(x), -1) * ka.asarray(noise(y.size))).sum().backward()
        grads.append(x.grad.tolist())
    assert grads[0] == grads[1]


@pytest.mark.parametrize("kind", [collections.deque, collections.UserList, set])
def test_arrays_in_any_container_move(gpu, kind):
    model = nn.Identity()
    model.held = collections.UserDict(a=kind([ka.ones(1)]))
    assert all(x.device == gpu for x in model.to(gpu).held["a"])


@pytest.mark.parametrize(("dtype", "low"), [(np.float16, 0), (np.float32, 4096)])
def test_uniform_leaves_out_its_upper_bound(bank, dtype, low):
    values = nn.init.uniform_(ka.empty(50_000, dtype, device=bank), low, low + 1).numpy()
    assert low <= values.min() and low + 0.99 < values.max() < low + 1


def test_float16_attention_has_float32_scores(device):
    arrays = [(noise(2, 4, 64, seed=i) * 0.02 + 40).astype(np.float16) for i in range(2)]
    arrays.append(noise(2, 4, 64).astype(np.float16))
    outcomes = []
    for dtype, place in ((np.float16, device), (np.float64, "cpu")):
        inputs = [ka.asarray(a.astype(dtype), device=place, requires_grad=True) for a in arrays]
        result = F.scaled_dot_product_attention(*inputs)
        result.backward(ka.ones_like(result))
        assert result.dtype == dtype
        outcomes.append([result.numpy(), inputs[2].grad.numpy()])
    assert_allclose(*outcomes, atol=0.02)


@pytest.mark.parametrize("take", [F.embedding, lambda index, weight: weight[index]])
def test_float16_scatter_add_does_not_stall(device, take):
    weight = ka.zeros((2, 3), ka.float16, device=device, requires_grad=True)
    rows = take(ka.asarray(np.arange(10_000) % 2, device=device), weight)
    rows.backward(ka.ones_like(rows))
    assert weight.grad.tolist() == [[5000] * 3] * 2


@pytest.mark.parametrize("groups", [1, 4])
def test_float16_convolution_takes_the_product_kernel(family, groups):
    arrays = [noise(2, 4, 9, 9), noise(4, 4 // groups, 3, 3, seed=1), noise(4, seed=2)]
    outcomes = []
    for dtype, place in ((np.float64, "cpu"), (np.float16, family)):
        rounded = [a.astype(np.float16).astype(dtype) for a in arrays]
        inputs = [ka.asarray(a, device=place, requires_grad=True) for a in rounded]
        with ka.profile() as profile:
            result = F.conv2d(*inputs, padding=1, groups=groups)
            result.backward(ka.ones_like(result))
        outcomes.append([result.numpy(), *(x.grad.numpy() for x in inputs)])
    for ours, expected in zip(*outcomes[::-1], strict=True):
        assert_allclose(ours, expected, 2e-3, 1e-3)
    assert groups > 1 or [k.kernel for k in profile.kernels].count("contract") >= 3
