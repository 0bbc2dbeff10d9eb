"""Checking derivatives of any order along random directions, which is quick for large arrays."""

import numpy as np

import kelparray as ka


def random_like(x, rng):
    real, imag = rng.standard_normal((2, *x.shape))
    return ka.asarray(np.asarray(real + 1j * imag if x.dtype.kind == "c" else real), x.dtype)


def _inner(arrays, weights):
    pairs = zip(arrays, weights, strict=True)
    return sum((x * ka.conj(w)).real.sum() for x, w in pairs if x is not None)


def assert_derivatives(function, leaves, order=2, note="", tolerance=2e-5):
    """Each derivative of `function()` by `leaves`, up to `order`, is the slope of the one before.

    The leaves are double precision, on the host. The loss is not linear, so that each rule is also
    differentiated by the gradient that it is given.
    """
    directions = [
        [random_like(x, np.random.default_rng([k, i])) for i, x in enumerate(leaves)]
        for k in range(order)
    ]

    def derivative(count, graph=True):
        ka.manual_seed(0)
        found = function()
        found = found if isinstance(found, (tuple, list)) else [found]
        found = [ka.where(ka.isnan(y), 0, y) for y in found if y.dtype.kind in "fc"]  # Empty means.
        weights = [random_like(y, np.random.default_rng(9)) for y in found]
        value = _inner([y + ka.sin(y.real) for y in found], weights)
        for k in range(count):
            if not getattr(value, "requires_grad", False):
                return ka.asarray(0.0)
            keeps = graph or k + 1 < count
            grads = ka.autograd.grad(value, leaves, create_graph=keeps, allow_unused=True)
            value = _inner(grads, directions[k])
        return value

    starts = [x.numpy() for x in leaves]
    for count in range(1, order + 1):
        ends = []
        for step in (1e-6, -1e-6, 0):
            for x, start, direction in zip(leaves, starts, directions[count - 1], strict=True):
                x.data[...] = start + step * direction.numpy()
            ends.append(float(derivative(count - 1, graph=False)) if step else None)
        expected = (ends[0] - ends[1]) / 2e-6
        for graph in (False, True):
            found = float(derivative(count, graph))
            limit = tolerance * (1 + abs(expected))
            assert abs(found - expected) <= limit, f"{note}, order {count}: {found}, not {expected}"
