"""The parts of ka.linalg and ka.fft that have gradients."""

import math

import numpy as np
import pytest
from interop_helpers import check, check_gradient, sample

import kelparray as ka

VECTOR_ORDERS = [2, 1, 3, math.inf, 0, -math.inf, -1, 0.5]
ON_DEVICE = {
    **{
        f"vector_norm {p}": lambda xp, x, p=p: xp.linalg.vector_norm(x, ord=p, axis=(0, 2))
        for p in VECTOR_ORDERS
    },
    **{
        f"matrix_norm {p}": lambda xp, x, p=p: xp.linalg.matrix_norm(x, ord=p, keepdims=True)
        for p in ("fro", 1, -1, math.inf, -math.inf)
    },
    **{f"power {n}": lambda xp, x, n=n: xp.linalg.matrix_power(x, n) for n in (0, 1, 2, 5)},
    "norm": lambda xp, x: xp.linalg.norm(x),
    "norm axes": lambda xp, x: xp.linalg.norm(x, 1, (2, 0)),
    "cross": lambda xp, x: xp.linalg.cross(x, x[0, ::-1], axis=-2),
    "diagonal": lambda xp, x: xp.linalg.diagonal(x, offset=1),
    "trace": lambda xp, x: xp.linalg.trace(x, offset=-1),
    "outer": lambda xp, x: xp.linalg.outer(x[0, 0], x[1, 1]),
    "fftshift": lambda xp, x: xp.fft.fftshift(x),
    "ifftshift": lambda xp, x: xp.fft.ifftshift(x, axes=-1),
}


def both(call):
    return lambda x: call(ka, x), lambda x: call(np, x)


@pytest.mark.parametrize("name", ON_DEVICE)
def test_device_functions(bank, name):
    check(bank, *both(ON_DEVICE[name]), sample((2, 3, 3)))
    if name in ("vector_norm 2", "power 5") or (bank == "cpu" and name != "vector_norm 0"):
        check_gradient(bank, *both(ON_DEVICE[name]), (2, 3, 3))


@pytest.mark.parametrize("name", ON_DEVICE)
@pytest.mark.parametrize("dtype", ["i4", "f8", "c8"])
def test_device_functions_in_other_dtypes(name, dtype):
    with np.errstate(divide="ignore"):
        check("cpu", *both(ON_DEVICE[name]), sample((2, 3, 3), dtype))


@pytest.mark.parametrize("order", [2, 1, 3, math.inf])
def test_norm_of_zeros_and_of_nothing(order):
    x = ka.zeros(3, ka.float32, device="cpu", requires_grad=True)
    ka.linalg.vector_norm(x, ord=order).backward()
    assert x.grad.tolist() == [0, 0, 0]
    assert ka.linalg.vector_norm(x[:0], ord=order).item() == 0


def test_half_precision_norm_does_not_overflow():
    assert ka.linalg.norm(ka.asarray([300, 400], ka.float16, device="cpu")).item() == 500


def test_errors(bank):
    x = ka.zeros((2, 3), ka.float32, device=bank)
    with pytest.raises(np.linalg.LinAlgError, match=r"\(2, 3\)"):
        ka.linalg.matrix_power(x, 2)
    with pytest.raises(ValueError, match=r"\(3, 2\)"):
        ka.linalg.cross(x.T, x.T)
    with pytest.raises(ValueError, match="norm order"):
        ka.linalg.norm(x, 3)
    with pytest.raises(ValueError, match="norm order"):
        ka.linalg.norm(x[0], "fro")
