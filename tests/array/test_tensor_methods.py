"""What PyTorch's spellings do that a comparison of values cannot show."""

import numpy as np
import pytest
from autograd_helpers import assert_derivatives

import kelparray as ka


def test_to_copies_and_leads_gradients_back(gpu):
    x = ka.ones(3, requires_grad=True)
    assert x.to("cpu") is x.to(ka.float64) is x.to(x) is x.double() is x.cpu() is x.to() is x
    assert not ka.shares_memory(x.to(copy=True), x)
    with ka.track() as counts:
        y = x.to(gpu, "float32")
    assert counts.upload_bytes == 12
    assert (str(y.device), y.dtype, str(x.device)) == (gpu, ka.float32, "cpu")
    y.cpu().sum().backward()
    assert x.grad.tolist() == [1, 1, 1] and y.is_gpu
    assert y.new_empty(2).device == x.type_as(y).device == y.device
    assert ka.zeros(3).copy_(y).tolist() == [1, 1, 1]


def test_in_place_methods_write_through_and_guard_leaves():
    weight = ka.zeros((2, 2), requires_grad=True)
    for write in (weight.zero_, weight.normal_, lambda: weight.add_(1), weight[0].relu_):
        with pytest.raises(RuntimeError, match="no_grad"):
            write()
    with ka.no_grad():
        assert weight.fill_(1).mul_(3) is weight
    weight.detach()[0].masked_fill_([True, False], 7)
    assert weight.tolist() == [[7, 3], [3, 3]] and weight.is_leaf


def test_random_fills():
    ka.manual_seed(0)
    x = ka.empty(20_000, ka.float32)
    assert abs(x.normal_(3, 2).mean() - 3) < 0.05 and abs(x.std() - 2) < 0.05
    assert 2 <= x.uniform_(2, 4).min() < 2.01 and 3.99 < x.max() < 4
    assert abs(x.bernoulli_(0.2).mean() - 0.2) < 0.01
    assert ka.unique(x.random_(3)).tolist() == [0, 1, 2]
    assert ka.unique(x.long().random_(5, 7)).tolist() == [5, 6]


def test_second_derivatives():
    x = ka.asarray(np.random.default_rng(0).standard_normal((3, 4)), requires_grad=True)
    index = ka.asarray([[1, 1], [0, 2]])

    def function():
        picked = x.topk(2).values, x.topk(1).values, x.gather(1, index), x.logsumexp(0)
        return *picked, x.scatter_add(0, index, x * x), (x * x).masked_fill_(x > 1, 0).mul_(x)

    assert_derivatives(function, [x])


def test_topk_counts_nan_as_largest_and_keeps_ties_in_order():
    x = ka.asarray([1, np.nan, 5, 5, 1])
    assert [x.topk(k).indices.tolist() for k in (1, 3)] == [[1], [1, 2, 3]]
    assert [x.topk(k, largest=False).indices.tolist() for k in (1, 2)] == [[0], [0, 4]]


def test_set_grad_enabled_is_a_switch_a_block_and_a_decorator():
    with ka.enable_grad():  # It undoes the switch, whatever happens.
        with ka.set_grad_enabled(False):
            assert not ka.is_grad_enabled()
        peek = ka.set_grad_enabled(False)(ka.is_grad_enabled)
        assert ka.is_grad_enabled() and not peek() and ka.is_grad_enabled()
        ka.set_grad_enabled(False)
        assert not (ka.ones(1, requires_grad=True) * 2).requires_grad


def test_capture_does_not_replay_a_function_that_leaves_the_mode_changed(gpu):
    @ka.capture
    def step(x):
        ka.set_grad_enabled(False)
        return x.copy()

    x = ka.ones(3, ka.float32, device=gpu)
    with pytest.warns(RuntimeWarning, match="gradient mode"):
        for _ in range(3):
            with ka.enable_grad():
                step(x)
                assert not ka.is_grad_enabled()


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda x: x.cuda(), AttributeError, "to_gpu"),
        (lambda x: ka.Tensor, AttributeError, "RealArray"),
        (lambda x: x.is_cuda, AttributeError, "is_gpu"),
        (lambda x: x.to("cuda"), ValueError, '"gpu"'),
        (lambda x: x.to(0), TypeError, '"gpu"'),
        (lambda x: x.to("cpu", device="cpu"), TypeError, "one device"),
        (lambda x: x.gather(1, [[0]] * 3), ValueError, "does not fit"),
        (lambda x: x.gather(1, x), TypeError, "long"),
        (lambda x: x.scatter(1, [[0]]), TypeError, "src and value"),
        (lambda x: x.masked_fill(x, 0), TypeError, "bool"),
        (lambda x: x.long().masked_fill(x > 0, -ka.inf), OverflowError, "infinity"),
        (lambda x: x.narrow(1, 2, 2), IndexError, "do not fit"),
        (lambda x: x.split([1, 2]), ValueError, "cannot be cut"),
        (lambda x: x.chunk(0), ValueError, "positive"),
        (lambda x: x.topk(4), ValueError, "0 to 3"),
        (lambda x: x.bmm(x), ValueError, "matmul"),
        (lambda x: x[None].t(), ValueError, "swapaxes"),
    ],
)
def test_a_mistake_gets_advice(call, error, advice):
    with pytest.raises(error, match=advice):
        call(ka.ones((2, 3)))
