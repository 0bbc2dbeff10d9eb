"""Datasets that know their own indices, and several devices, for the tests of the loaders."""

import contextlib
import threading

import numpy as np
import pytest

from kelparray import data
from kelparray.banks import NumpyBank, register_bank
from kelparray.banks._registry import find_bank
from kelparray.data import transforms as T

AUGMENT = [T.RandomCrop(8, padding=2), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25)]

both_modes = pytest.mark.parametrize("resident", [True, False], ids=["resident", "streaming"])

# NumPy banks that count as devices: they are cheap, so wide sweeps can use four.
register_bank("dealt", lambda: [NumpyBank() for _ in range(4)])
FOUR = [f"dealt:{number}" for number in range(4)]


def second_opencl(name):
    """Another bank, with its own context and pool, on the same OpenCL device."""
    from kelparray.banks._opencl.bank import OpenCLBank

    first = find_bank(name)
    with contextlib.suppress(ValueError):  # An earlier test has done it.
        register_bank("second", lambda: [OpenCLBank(first.cl_device, family=first.family)])
    return "second:0"


def images(count, shape=(3, 8, 10)):
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)


def numbered(count, shape=(3, 8, 10)):
    """Images, labelled with their indices."""
    return data.Arrays(images(count, shape), np.arange(count))


def failing(source, bad):
    def check(*sample):
        if sample[-1] in bad:
            raise data.DataError("it is broken.")
        return sample

    return source.map(check)


def labels_of(loader):
    """One epoch's last field: a list for each batch, or with split a list of such lists."""
    return [
        [part[-1].tolist() for part in step] if isinstance(step, list) else step[-1].tolist()
        for step in loader
    ]


def flat(nested):
    return [x for item in nested for x in (flat(item) if isinstance(item, list) else [item])]


def joined(loader):
    """One epoch as a NumPy array for each field."""
    parts = [part for step in loader for part in (step if isinstance(step, list) else [step])]
    return [np.concatenate([x.numpy() for x in field]) for field in zip(*parts, strict=True)]


def decode_threads():
    return [thread for thread in threading.enumerate() if thread.name == "kelparray-decode"]
