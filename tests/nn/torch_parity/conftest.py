"""One helper that checks values, gradients and state against PyTorch.

The names are the same in both libraries, so a case is written once, as a function of `nn`.
"""

import numpy as np
import pytest
import torch

import kelparray as ka
from kelparray import nn

TOLERANCES = {"float16": 1e-2, "float32": 2e-5, "float64": 1e-10}


def _mapped(convert, value):
    if isinstance(value, dict):
        return {key: _mapped(convert, item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return tuple(_mapped(convert, item) for item in value)
    return convert(value) if isinstance(value, np.ndarray) else value


def _flat(value):
    if isinstance(value, (tuple, list)):
        return [leaf for item in value for leaf in _flat(item)]
    return [] if value is None else [value]


class Comparison:
    """Runs one case in both libraries. PyTorch computes in float64, from the same numbers."""

    def __init__(self, device, dtype):
        self.device, self.dtype = device, np.dtype(dtype)
        self.rng = np.random.default_rng(0)

    def randn(self, *shape):
        return np.asarray(self.rng.standard_normal(shape)).astype(self.dtype)

    def close(self, label, ours, theirs):
        expected = theirs.detach().numpy()
        assert ours.shape == expected.shape, label
        assert str(ours.device) == self.device, label
        assert ours.dtype == (self.dtype if expected.dtype.kind == "f" else expected.dtype), label
        tolerance = TOLERANCES[self.dtype.name]
        scale = max(1.0, np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(
            ours.numpy(), expected, tolerance, tolerance * scale, err_msg=label
        )

    def _load(self, ours, theirs):
        theirs.double()
        ours.astype(self.dtype).to(self.device)
        assert list(ours.state_dict()) == list(theirs.state_dict())
        for name, value in theirs.state_dict().items():
            if value.is_floating_point():
                values = self.randn(*value.shape) * self.dtype.type(0.3)
                value.copy_(torch.tensor(np.abs(values) + 1 if "var" in name else values))
        ours.load_state_dict({name: value.numpy() for name, value in theirs.state_dict().items()})

    def _arguments(self, given, constant, channels_last):
        """The arguments for each library, and the pairs of arrays that get gradients."""
        pairs = {}

        def pair(values):
            if id(values) not in pairs:
                floats = values.dtype.kind == "f"
                trained = floats and not any(values is c for c in constant)
                typed = values.astype(self.dtype) if floats else values
                if channels_last and typed.ndim > 2:
                    ours = ka.array(np.moveaxis(typed, 1, -1).copy(), device=self.device)
                    ours = ours.transpose(0, -1, *range(1, typed.ndim - 1)).detach()
                else:
                    ours = ka.array(typed, device=self.device)
                theirs = torch.tensor(typed.astype(float) if floats else typed)
                pairs[id(values)] = ours.requires_grad_(trained), theirs.requires_grad_(trained)
            return pairs[id(values)]

        both = [_mapped(lambda values, side=side: pair(values)[side], given) for side in (0, 1)]
        return *both, [found for found in pairs.values() if found[1].requires_grad]

    def __call__(self, make, *args, constant=(), channels_last=False, calls=1, **kwargs):
        """Compare `make(nn)(*args, **kwargs)`. Float arrays not in `constant` get gradients."""
        ours, theirs = make(nn), make(torch.nn)
        our_args, their_args, leaves = self._arguments((args, kwargs), constant, channels_last)
        is_module = isinstance(ours, nn.Module)
        if is_module:
            self._load(ours, theirs)
            leaves += zip(ours.parameters(), theirs.parameters(), strict=True)
        for _ in range(calls):
            found = _flat(ours(*our_args[0], **our_args[1]))
            expected = _flat(theirs(*their_args[0], **their_args[1]))
        totals = []
        for i, (a, b) in enumerate(zip(found, expected, strict=True)):
            self.close(f"result {i}", a, b)
            assert a.requires_grad == b.requires_grad
            if b.requires_grad:
                pull = self.randn(*b.shape)
                totals.append(((a, ka.array(pull, device=self.device)), (b, torch.tensor(pull))))
        for side in (0, 1) if len(totals) > 1 else ():
            sum((total[side][0] * total[side][1]).sum() for total in totals).backward()
        for result, pull in totals[0] if len(totals) == 1 else ():
            result.backward(pull)
        for i, (a, b) in enumerate(leaves):
            assert (a.grad is None) == (b.grad is None)
            if b.grad is not None:
                self.close(f"gradient {i}", a.grad, b.grad)
        for name, value in theirs.state_dict().items() if is_module else ():
            self.close(name, ours.state_dict()[name], value)


@pytest.fixture
def agree():
    """The comparison on the host in float64, for wide sweeps."""
    return Comparison("cpu", "float64")


@pytest.fixture
def agree_in_half():
    """The comparison on the host in float16."""
    return Comparison("cpu", "float16")


@pytest.fixture
def agree_on_device(device):
    """The comparison in float32, on the host and with each kernel family."""
    return Comparison(device, "float32")
