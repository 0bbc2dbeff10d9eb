"""Work that would trip a display watchdog is split. Here the allowance is made tiny."""

import numpy as np
import pyopencl as cl
import pytest
from portability_helpers import altered, same, whole_numbers

import kelparray as ka
from kelparray.nn import functional as F


def scattered(x, apply):
    out = x[:7] * 0
    apply(out, ka.arange(len(x), device=x.device) % 7, x)
    return out


WORK = {
    "map": (lambda x: x + x, (3001,)),
    "map of rows": (lambda x: x[:, 1:] + x[:, :-1], (50, 61)),
    "transpose": (lambda x: x + x.T, (70, 70)),
    "sum": (lambda x: x.sum(), (40_003,)),
    "row sums": (lambda x: x.sum(axis=1), (150, 44)),
    "column sums": (lambda x: x.sum(axis=0), (44, 150)),
    "argmax": (lambda x: x.argmax(axis=1), (3, 9000)),
    "softmax": (lambda x: F.softmax(x, dim=1), (67, 40)),
    "product": (lambda x: x @ x.mT, (2, 40, 20)),
    "long sum in a product": (lambda x: x @ x.T, (8, 160)),
    "convolution": (lambda x: F.conv2d(x, x[:, :, :2, :2]), (4, 4, 9, 9)),
    "small products": (lambda x: x @ x, (300, 4, 4)),
    "running sums": (lambda x: x.cumsum(1), (9, 300)),
    "running sums of columns": (lambda x: x.cumsum(0), (20, 70)),
    "running products": (lambda x: (ka.sign(x + 0.5) * 1).cumprod(1), (9, 300)),
    "complex running product": (lambda x: ka.cumprod(ka.sign(x + 0.5) * 1j), (700,)),
    "sort": (ka.sort, (2, 1100)),
    "scatter": (lambda x: scattered(x, ka.add_at), (1500,)),
    "scatter of rows": (lambda x: scattered(x, ka.add_at), (70, 40)),
    "assignment": (lambda x: scattered(x, ka.RealArray.__setitem__), (1500,)),
}


@pytest.fixture
def hurried(gpu_family):
    return altered(gpu_family, {"units": 2}, launch_products=2**12, launch_elements=2**9)


def launches_of(function, x):
    with ka.track() as counts:
        result = function(x)
    return result, counts.launches


@pytest.mark.parametrize("name", WORK)
def test_split_work_gives_the_same_answer(gpu_family, hurried, name):
    function, shape = WORK[name]
    a = whole_numbers(*shape)
    _, whole = launches_of(function, ka.asarray(a, device=gpu_family))
    result, split = launches_of(function, ka.asarray(a, device=hurried))
    assert split > whole
    np.testing.assert_allclose(result.numpy(), function(ka.asarray(a)).numpy(), rtol=1e-5)


def test_each_element_is_updated_once(hurried):
    a = whole_numbers(3001)
    x = ka.array(a, device=hurried)
    x += x
    same(x, 2 * a)


def test_a_view_with_gaps_is_read_in_pieces(hurried):
    a = whole_numbers(40, 4000)
    with ka.track() as counts:
        same(ka.asarray(a, device=hurried)[:, ::50], a[:, ::50])
    assert counts.launches > 2


@pytest.mark.parametrize("wrap", [lambda function: function, ka.capture], ids=["eager", "captured"])
def test_each_piece_is_submitted_by_itself(hurried, wrap, monkeypatch):
    """A watchdog times a whole submission, however many kernels are in it."""
    double, ends, flush = wrap(lambda x: x + x), [], cl.CommandQueue.flush
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda self: (ends.append(1), flush(self)))
    for seed in range(4):
        a = whole_numbers(3001, seed=seed)
        x = ka.asarray(a, device=hurried)
        ends.clear()
        result, launches = launches_of(double, x)
        assert len(ends) >= launches > 2
        same(result, 2 * a)


@pytest.mark.large
def test_reduction_over_more_elements_than_an_int_counts(family):
    row = np.zeros(2**16, np.uint8)
    row[-1] = 1
    x = ka.broadcast_to(ka.asarray(row, device=family), (2**15 + 1, 2**16))
    assert x.size > 2**31
    assert x.sum(dtype=ka.int32).item() == 2**15 + 1
