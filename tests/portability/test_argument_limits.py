"""No kernel has more arguments than OpenCL promises."""

import numpy as np
import pytest
from portability_helpers import same, whole_numbers
from runtime_helpers import private_device

import kelparray as ka
from kelparray.banks._opencl.codegen import generator as codegen
from kelparray.banks._opencl.driver import launch


@pytest.fixture
def counts(monkeypatch):
    found, make = [], launch.new_kernel

    def note(program, name):
        kernel = make(program, name)
        found.append(kernel.num_args)
        return kernel

    monkeypatch.setattr(launch, "new_kernel", note)
    return found


def test_merged_updates(family, counts):
    device = private_device(family)
    weights = [ka.ones(8, ka.float32, device=device, requires_grad=True) for _ in range(30)]
    for weight in weights:
        weight.grad = ka.ones_like(weight)
    step = ka.capture(ka.optim.AdamW(weights, 0.125, weight_decay=0).step)
    for _ in range(4):
        step()
    np.testing.assert_allclose([weight.tolist() for weight in weights], 0.5, 1e-5)
    assert 64 < max(counts) <= 128


def test_many_operands_of_many_axes(family, counts):
    device, orders = private_device(family), np.random.default_rng(0)
    arrays = [whole_numbers(*[2] * 8, seed=i) for i in range(13)]
    axes = [tuple(orders.permutation(8)) for _ in arrays]
    given = [ka.asarray(a, device=device).transpose(o) for a, o in zip(arrays, axes, strict=True)]
    total = ka._array.fused(lambda *terms: sum(terms[1:], terms[0]))(*given)
    same(total, sum(map(np.transpose, arrays, axes)))
    assert max(counts) <= 128


def test_every_generated_kernel_can_take_its_sizes_from_a_table(family, monkeypatch):
    monkeypatch.setattr(codegen, "MOST_ARGUMENTS", 0)
    a, index = whole_numbers(3, 40, 50), np.array([2, 0])
    x = ka.asarray(a, device=private_device(family))
    for compute in (
        lambda x: x[::2, 1:] + x[::2, :1],
        lambda x: x.transpose(0, 2, 1).copy("C"),
        lambda x: x[:, ::2].sum(1),
        lambda x: x[:, ::2].max(2),
        lambda x: x[:, ::2].argmax(2),
        lambda x: x[:, 1:].cumsum(2),
        lambda x: x[:, :, :40] @ x,
        lambda x: x[index],
    ):
        same(compute(x), compute(a))
    np.testing.assert_allclose(ka.nn.functional.softmax(x[:, ::2], -1).sum(-1).numpy(), 1, 1e-5)
