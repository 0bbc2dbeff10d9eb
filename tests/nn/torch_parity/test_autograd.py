"""Complex gradients, and gradients of gradients, in PyTorch's conventions."""

import numpy as np
import pytest
import torch
from array_helpers import sample

import kelparray as ka

CASES = {
    "analytic": lambda xp, z: xp.exp(z * z) / xp.sqrt(z),
    "parts": lambda xp, z: z.real * xp.angle(z) + xp.conj(z) * abs(z),
    "product": lambda xp, z: z @ z,
    "fft": lambda xp, z: xp.fft.irfft(xp.fft.fft(z), 5),
    "solve": lambda xp, z: xp.linalg.solve(z, z * z),
    "inv": lambda xp, z: xp.linalg.inv(z),
    "det": lambda xp, z: xp.linalg.det(z) + sum(xp.linalg.slogdet(z)),
    "cholesky": lambda xp, z: xp.linalg.cholesky(z),
}


@pytest.mark.parametrize("name", CASES)
def test_two_orders(name):
    values = sample((3, 3), "complex128", 0, -0.5, 0.5)
    values = values @ values.conj().T + np.eye(3) if name == "cholesky" else values
    found = []
    for xp in (ka, torch):
        z = xp.asarray(values, requires_grad=True)
        y = CASES[name](xp, z)
        weights = xp.asarray(sample(y.shape, "complex128", 1))
        (first,) = xp.autograd.grad((abs(y + weights) ** 2).sum(), z, create_graph=True)
        (second,) = xp.autograd.grad((abs(first) ** 2).sum(), z)
        found.append([first.tolist(), second.tolist()])
    np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-12)
