"""What programs from PyTorch do: each gives PyTorch's answer, or says that it does not."""

import math
from collections import namedtuple

import numpy as np
import pytest

import kelparray as ka
from kelparray import data, nn

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:No GPU")
Pair = namedtuple("Pair", "left right")


def test_assigning_to_data_warns_if_it_changes_a_saved_view():
    p = nn.Parameter(ka.tensor([1.0, 2.0]))
    old = p.data
    with pytest.warns(RuntimeWarning, match="gave earlier"):
        p.data = ka.tensor([9.0, 9.0])
    assert old.tolist() == [9, 9]
    a, b = ka.tensor([1.0]), ka.tensor([2.0])
    with pytest.warns(RuntimeWarning, match="gave earlier"):
        a.data, b.data = b.data, a.data


def test_assigning_to_data_warns_of_another_shape():
    x = ka.zeros((3, 2))
    with pytest.warns(RuntimeWarning, match=r"stays \(3, 2\)"):
        x.data = ka.tensor([[1.0, 2.0]])
    assert x.tolist() == [[1, 2]] * 3


def test_harmless_assignments_to_data_are_quiet():
    x = ka.tensor([1.0, 2.0])
    saved, shared = x.data.copy(), np.asarray(x)
    x.data = x.data * 2
    x.data = saved
    view = x.data
    x.data -= 1
    assert view.tolist() == shared.tolist() == [0, 1]


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("copy", [lambda y: y.flatten(1), ka.flatten, lambda y: y.contiguous()])
def test_a_write_that_misses_a_convolutions_result_warns(copy, ndim):
    layer, x = getattr(nn, f"Conv{ndim}d")(2, 2, 1), ka.ones((2,) * (ndim + 2), ka.float32)
    y = layer(x)
    with pytest.warns(RuntimeWarning, match="writes to a copy"):
        copy(y).zero_()
    alone = copy(layer(x))  # Nothing is left that could miss the write.
    assert not alone.zero_().any()
    permuted = ka.moveaxis(x, -1, 1)
    copy(permuted).zero_()  # PyTorch copies too.
    assert x.all()


@pytest.mark.parametrize("name", ["max", "min"])
def test_a_second_array_for_max_names_maximum(name):
    x = ka.tensor([-1.0, 2.0])
    for other in (ka.tensor(0.0), ka.tensor([0]), np.array([0]), x, 0.0, ka.tensor(True)):
        with pytest.raises(TypeError, match=f"{name}imum"):
            getattr(ka, name)(x, other)
        with pytest.raises(TypeError, match=f"{name}imum"):
            getattr(x, name)(other)
    assert getattr(ka, name)(x, ka.tensor(0)).item() == {"max": 2, "min": -1}[name]


def first_batch(samples):
    return next(iter(data.Loader(samples, 2, devices="cpu")))


def test_tuples_in_dict_samples_stay_fields():
    batch = first_batch([{"m": (2**53 + 1, 0.5), "p": Pair(i, (10 + i, "a"))} for i in range(2)])
    assert [x.tolist() for x in batch["m"]] == [[2**53 + 1] * 2, [0.5] * 2]
    left, (right, names) = batch["p"].left, batch["p"].right
    assert (left.tolist(), right.tolist(), names) == ([0, 1], [10, 11], ["a", "a"])


def test_tuple_samples_may_hold_text_and_stack_their_tuples():
    numbers, names = first_batch([(1, "a"), (2, "longer")])
    assert (numbers.tolist(), names) == ([1, 2], ["a", "longer"])
    assert first_batch([((i, 10 + i), 0) for i in range(2)])[0].tolist() == [[0, 10], [1, 11]]


def test_modules_convert_and_join():
    model = nn.Sequential(nn.Linear(2, 2)) + nn.Sequential(nn.ReLU())
    assert list(dict(model.named_children())) == ["0", "1"]
    assert model.to(ka.float64).cpu()[0].weight.dtype == ka.float64
    assert model.to("cpu", ka.float16)[0].weight.dtype == ka.float16
    assert model.to(dtype=ka.float32)[0].weight.dtype == ka.float32
    assert model.to("float64")[0].weight.dtype == ka.float64
    with pytest.raises(TypeError, match="floats"):
        model.to("cpu", ka.int32)
    assert nn.LSTM(1, 1).flatten_parameters() is None


def test_fill_from_the_host_is_a_transfer_like_any_other(gpu):
    x = ka.empty(2, ka.int64, device=gpu)
    with ka.no_transfers(), pytest.raises(ka.ResidencyError, match="upload 8 bytes"):
        x.fill_(ka.tensor(3))
    assert x.fill_(ka.tensor(3)).tolist() == [3, 3]


def test_small_functions():
    x = ka.tensor([3.0, -4.0])
    assert (ka.norm(x).item(), ka.norm(x, 1).item()) == (5, 7)
    assert ka.sub(x, x, alpha=2).tolist() == [-3, 4]
    assert ka.div(ka.tensor([7, -7]), 2, rounding_mode="trunc").tolist() == [3, -3]
    assert ka.div(12, x).dtype == ka.float32
    assert ka.clone(x).zero_().tolist() != x.tolist()
    assert ka.is_tensor(x) and not ka.is_tensor(x.data)
    assert ka.cat([x[None], x[None]], axis=1).shape == (1, 4)
    assert ka.randn(size=(2, 3)).shape == ka.rand(size=(2, 3)).shape == (2, 3)
    below = ka.distributions.Normal(1.0, 2.0).cdf(3.0)
    assert below.item() == pytest.approx((1 + math.erf(0.5**0.5)) / 2)


def test_normal_draws():
    ka.manual_seed(0)
    x = ka.normal(2.0, 3.0, (4000,))
    assert x.dtype == ka.float32
    assert (x.mean().item(), x.std().item()) == pytest.approx((2, 3), abs=0.2)
    like = ka.normal(ka.asarray([1.0, 2.0], requires_grad=True), 0.0)
    assert (like.tolist(), like.dtype, like.requires_grad) == ([1, 2], ka.float64, False)
    with pytest.raises(ValueError):
        ka.normal(0.0, -1.0, (2,))


def test_unfold_and_index_add_with_gradients():
    x = ka.tensor([[0.0, 1, 2, 3, 4, 5]], requires_grad=True)
    windows = x.unfold(1, 3, 2)
    windows.sum().backward()
    assert (windows.tolist(), x.grad.tolist()) == ([[[0, 1, 2], [2, 3, 4]]], [[1, 1, 2, 1, 1, 0]])
    source = ka.tensor([[1.0, 2, 3]], requires_grad=True)
    total = ka.zeros((1, 2), ka.float32).index_add_(-1, ka.tensor([1, 0, 1]), source, alpha=2)
    (total * ka.tensor([1.0, 10])).sum().backward()
    assert (total.tolist(), source.grad.tolist()) == ([[4, 8]], [[20, 2, 20]])
    with pytest.raises(ValueError, match="a slice for each"):
        total.index_add_(1, ka.tensor([0]), source)
