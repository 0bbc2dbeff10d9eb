"""Fused code rounds as eager code does, even if the compiler would contract across statements."""

import numpy as np
import pytest
from runtime_helpers import private_device

import kelparray as ka
from kelparray.banks._registry import find_bank
from kelparray.nn import functional as F

# Its square is 1 + 2**-11 + 2**-24. The last term is lost unless the product is left unrounded.
FACTOR, ROUNDED_SQUARE = 1 + 2**-12, 1 + 2**-11


def compiled_after(like, first_line):
    """A device whose every program starts with this line."""
    device = private_device(like)
    programs = find_bank(device).programs
    get = programs.get
    programs.get = lambda text: get(f"{first_line}\n{text}")
    return device


@pytest.fixture(scope="module")
def contracting(family):
    """Compilers that are not clang ignore the pragma, and are tested as they are."""
    return compiled_after(family, "#pragma clang fp contract(fast)")


def shifted_by_its_maximum(a, b):
    y = a * 1.7
    return y - y.max(-1, keepdims=True)


PROGRAMS = {
    "difference of squares": lambda a, b: ka.sqrt(a * a - b * b),
    "maximum": shifted_by_its_maximum,
    "softmax": lambda a, b: F.softmax(a * 1e10, -1),
    "sum of products": lambda a, b: (a * b).sum(0),
    "after a product": lambda a, b: (a @ b) * a - b,
    "complex parts": lambda a, b: (a * a + 1j * a - b * b).real,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_replay_has_the_eager_bits(contracting, name):
    values = np.random.default_rng(0).standard_normal((20, 20), np.float32)
    a, b = (ka.asarray(values, device=contracting) for _ in range(2))
    captured = ka.capture(PROGRAMS[name])
    with ka.track() as eager:
        expected = PROGRAMS[name](a, b).numpy()
    captured(a, b)
    with ka.track() as replay:
        result = captured(a, b).numpy()
    assert replay.launches < eager.launches, "nothing was fused"
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(result, expected)


def unrounded_remainder(device):
    """What a kernel that may contract makes of FACTOR**2 - ROUNDED_SQUARE."""
    source = "kernel void k(global float *p) { p[0] = p[0] * p[0] - p[1]; }"
    x = ka.asarray(np.float32([FACTOR, ROUNDED_SQUARE]), device=device)
    ka.RawKernel(source, "k", "p")(1, None, x)
    return x[0].item()


@pytest.mark.parametrize("first_line", ["", "#define cl_nv_pragma_unroll 1"], ids=["own", "nvidia"])
def test_products_and_convolutions_keep_their_multiply_adds(family, first_line):
    remainder = unrounded_remainder(family)
    if not remainder:
        pytest.skip("this compiler makes no multiply-adds")
    device = compiled_after(family, first_line)
    left, right = np.float32([[-1, FACTOR]] * 16), np.float32([[ROUNDED_SQUARE, FACTOR]] * 16)
    a, b = ka.asarray(left, device=device), ka.asarray(right, device=device)
    image = a.reshape(1, 4, 4, 2).transpose(0, 3, 1, 2)
    for result in (a @ b.T, F.conv2d(image, b.reshape(16, 2, 1, 1))):
        assert set(result.numpy().flat) == {remainder}


def test_a_users_own_statement_contracts_as_it_would_alone(gpu):
    x, y = (ka.full(4, value, ka.float32, device=gpu) for value in (FACTOR, ROUNDED_SQUARE))
    own = ka.ElementwiseKernel("float x, float y", "float z", "z = x * x - y")
    assert own(x, y).tolist() == [unrounded_remainder(gpu)] * 4
    around = ka.capture(lambda x, y: own(x, y) * 0 + (x * x - y))
    assert [around(x, y).tolist() for _ in range(2)] == [[0] * 4] * 2
