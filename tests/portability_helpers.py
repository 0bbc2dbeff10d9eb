"""Private banks with other settings or limits than the device's own."""

import numpy as np
from runtime_helpers import private_device

from kelparray.banks._registry import find_bank


def altered(like, limits=None, **settings):
    """A device like `like`, with some of its bank's attributes and tuning replaced."""
    device = private_device(like)
    bank = find_bank(device)
    vars(bank).update(limits or {})
    bank.tuning = bank.tuning._replace(**settings)
    return device


def whole_numbers(*shape, seed=0):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


def same(ours, expected):
    np.testing.assert_array_equal(ours.numpy(), np.asarray(expected))
