"""Operators, methods, writing in place, printing and copying."""

import copy
import operator
import pickle

import numpy as np
import pytest
from array_helpers import assert_like_numpy, assert_matches, sample
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

import kelparray as ka

OPERATORS = [
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or",
    "xor",
]  # fmt: skip
METHODS = {
    "cumsum": lambda x: x.cumsum(1),
    "cumprod": lambda x: x.cumprod(axis=0),
    "argsort": lambda x: x.argsort(0),
    "argmax": lambda x: x.argmax(1),
    "argmin": lambda x: x.argmin(),
    "searchsorted": lambda x: (x * x).cumsum().searchsorted(x[0], "right"),
    "take": lambda x: x.take([2, 0], 1),
    "nonzero": lambda x: (x > 0).nonzero(),
    "dot": lambda x: x.dot(x.T),
    "trace": lambda x: x.trace(1),
    "diagonal": lambda x: x.diagonal(-1),
    "prod": lambda x: x.prod(0),
    "var": lambda x: x.var(0, ddof=1),
    "all": lambda x: (x > 0).all(1),
    "round": lambda x: x.round(2),
    "conj": lambda x: (x * 1j).conj(),
    "swapaxes": lambda x: x.swapaxes(0, 1),
    "divmod": lambda x: divmod(3, x),
}


@pytest.mark.parametrize("name", METHODS)
def test_numpy_methods(name):
    assert_like_numpy(lambda xp, x: METHODS[name](x), [sample((3, 4), "float32")], "cpu")


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
@pytest.mark.parametrize("other", [2, 2.5, True, np.float64(2), np.int8(2)])
def test_operators_with_scalars(name, dtype, other):
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    bases = [sample(5, dtype, low=0.5)]
    assert_like_numpy(lambda xp, x: (plain(x, other), plain(other, x)), bases, "cpu")
    assert_like_numpy(lambda xp, x: in_place(x.copy(), other), bases, "cpu")


@given(arrays.mutually_broadcastable_shapes(num_shapes=3, min_side=0), st.booleans())
def test_any_shapes_broadcast(shapes, fortran):
    bases = [sample(shape, "float32", i) for i, shape in enumerate(shapes.input_shapes)]
    bases[0] = bases[0].copy("F" if fortran else "C")
    assert_like_numpy(lambda xp, a, b, c: xp.clip(a * b, c, 1), bases, "cpu")


def test_sort_is_in_place(bank):
    x = ka.asarray([3, 1, 2], "float32", device=bank)
    assert x.sort() is None
    assert x.tolist() == [1, 2, 3]


def test_adding_the_transpose_in_place(device):
    x = ka.arange(10000, device=device).reshape(100, 100)
    x += x.T
    assert x.sum().item() == 99990000


def test_adding_a_shifted_view_in_place(device):
    x = ka.ones(20000, "float32", device=device)
    x[1:] += x[:-1]
    assert x.tolist() == [1] + [2] * 19999


def test_a_broadcast_view_is_read_only(bank):
    x = ka.broadcast_to(ka.ones(1, "float32", device=bank), (1, 10**6))
    with pytest.raises(ValueError, match="read-only"):
        x += 1


def test_memory_order_does_not_change_a_sum(device):
    values = np.array([[0, 1], [0, 0]], "float32")
    a, b = ka.asarray(values, device=device), ka.asarray(np.asfortranarray(values), device=device)
    assert (a + b).tolist() == [[0, 2], [0, 0]]


def test_out_takes_a_view_and_refuses_to_lose_a_kind(bank):
    x, out = ka.ones(2, "float32", device=bank), ka.zeros(4, "float32", device=bank)
    ka.add(x, x, out=out[::2])
    assert out.tolist() == [2, 0, 2, 0]
    with pytest.raises(TypeError, match="float32 result into a int64"):
        ka.add(x, x, out=ka.arange(2, device=bank))


def test_real_and_imag_are_writable_views(bank):
    def function(xp, z):
        z = z.copy()
        z.imag[1:] = z.real[:-1]
        z.real = 7
        z[4:] = z.imag[4:][::-1]
        return z, z[::-2].imag

    assert_like_numpy(function, [sample(8, "complex64")], bank, 0)


def test_the_imaginary_part_of_a_real_array_cannot_be_written():
    x = ka.ones(1)
    with pytest.raises(ValueError, match="read-only"):
        x.imag[...] = 1
    with pytest.raises(TypeError, match="imaginary"):
        x.imag = 1


def test_pytorch_habits():
    torch = pytest.importorskip("torch")
    values = sample((2, 3, 4), "float32", low=0.5)
    for call in (
        lambda x: x.unsqueeze(dim=1).squeeze(1).permute(2, 0, 1).contiguous().view(-1, 3),
        lambda x: x.flatten(1),
        lambda x: x.flatten(start_dim=0, end_dim=-2).clone(),
        lambda x: x[:, :1].expand(5, -1, 3, -1),
        lambda x: x.clamp(min=1).log().abs().sqrt().exp().tanh().square().pow(1.5),
        lambda x: x.sum(dim=(0, 2), keepdim=True) * x.numel() / x.dim(),
        lambda x: x.std(dim=1, correction=1) + x.cumsum(dim=1).mean(dim=1),
    ):
        assert_matches(call(ka.asarray(values)), call(torch.from_numpy(values)).numpy())


def test_view_copies_only_if_it_must():
    x = ka.zeros((2, 3))
    x.view(6)[1] = 1
    assert x.T.view(6).tolist() == [0, 0, 1, 0, 0, 0]


def test_a_reduction_acts_as_a_number(bank):
    total = ka.asarray([1.25, 1.5], "float32", device=bank).sum()
    assert (round(total), round(total, 1).item(), f"{total:.1f}") == (3, np.float32(2.8), "2.8")
    assert type(round(total)) is int


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (5000,), (40, 3, 50)])
def test_str_is_numpys(shape, bank):
    values = sample(shape, "float32")
    assert str(ka.asarray(values, device=bank)) == str(values)


def test_repr_names_the_device_and_fetches_only_what_it_prints(gpu):
    x = ka.arange(10**6, dtype="int32", device=gpu)
    with ka.track() as counts:
        text = repr(x)
    assert "999999]" in text and f"dtype=int32, device='{x.device}'" in text
    assert counts.download_bytes == 6 * 4


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_keep_device_and_requires_grad_but_not_memory(twin, bank):
    values = sample((3, 4), "float32")
    x = ka.array(values, device=bank)[::-1, 1:].requires_grad_()
    other = twin(x)
    with ka.no_grad():
        x.fill(0)
    assert (other.device, other.requires_grad) == (x.device, True)
    assert_matches(other, values[::-1, 1:], 0)


def test_an_array_is_a_sequence(bank):
    x = ka.arange(6, device=bank).reshape(3, 2)
    assert len(x) == 3 and 5 in x and 6 not in x
    assert [row.tolist() for row in reversed(x)] == [[4, 5], [2, 3], [0, 1]]


def test_methods_that_choose_and_partition():
    x = ka.asarray([2, 0, 1, 0])
    assert x.choose([10, 20, 30]).tolist() == [30, 10, 20, 10]
    assert x.compress([1, 0, 1]).tolist() == [2, 1]
    assert x.argpartition(2)[2] == 2
    x.put([-1], [5])
    x.partition(2)
    assert x[2:].tolist() == [2, 5]
