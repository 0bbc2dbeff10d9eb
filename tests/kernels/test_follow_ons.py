"""What a reduction's own kernel goes on to compute from its result."""

import numpy as np
import pytest
from array_helpers import DTYPES, assert_matches, holds

import kelparray as ka
from kelparray._array._fused import fused_reduce, fused_rows
from kelparray._core import functions as fn

pytestmark = pytest.mark.large

KINDS = ("sum", "prod", "max", "min", "argmax", "argmin")


def exact_values(dtype, shape=(20, 24)):
    """Sums and products of these are exact in any order. Some lines are all zero or all one."""
    values = np.random.default_rng(0).choice([-1, 0, 1], shape, p=[0.1, 0.05, 0.85])
    values[1], values[:, 1], values[2], values[:, 2] = 0, 0, 1, 1
    return values.astype(dtype)


@fused_reduce
def converted_totals(x):
    """One kernel for every kind, since builds are slow."""
    return tuple(fn.over(kind, x).astype("float32") * 2 + 1 for kind in KINDS)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_every_kind_of_total_is_converted(family, dtype):
    if not holds(family, dtype):
        pytest.skip("the device has no float64")
    values = exact_values(dtype)
    x = ka.asarray(values, device=family)
    # Totals down columns stay in vectors, where only a bool or a float16 changes its form.
    for axis in (1, 0) if dtype in ("bool", "float16") else (1,):
        for kind, result in zip(KINDS, converted_totals(x, axes=(axis,)), strict=True):
            own = {"dtype": dtype} if kind in ("sum", "prod") else {}
            total = getattr(np, kind)(values, axis, **own)
            assert_matches(result, total.astype("float32") * 2 + 1, 0, note=f"{kind}, axis {axis}")


@fused_rows
def counted_flags(x):
    some, every = fn.over("max", x != 0), fn.over("min", x != 0)
    return x + some.astype("float32") * 2 + every.astype("float32"), ~some | every


def test_a_row_program_reads_true_as_one(family):
    values = exact_values("float32")
    some, every = values.any(1, keepdims=True), values.all(1, keepdims=True)
    results = counted_flags.raw(ka.asarray(values, device=family))
    assert_matches(results, (values + some * np.float32(2) + every, ~some | every), 0)


PROGRAMS = {
    "any": lambda x: (x > 0).any(1).astype(np.float32),
    "all": lambda x: (x != 0).all(1) * np.float32(2),
    "whole": lambda x: (x > 0).any() + 1,
    "columns": lambda x: (x != 0).all(0).astype(np.uint8),
    "maximum": lambda x: (x > 0).max(1) == (1 > 0),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_true_is_one_in_a_replay(family, name):
    values = exact_values("float32")
    x, captured = ka.asarray(values, device=family), ka.capture(PROGRAMS[name])
    assert_matches(captured(x), PROGRAMS[name](values), 0)
    with ka.track() as counts:
        replayed = captured(x)
    assert counts.launches == 1
    assert_matches(replayed, PROGRAMS[name](values), 0)


@pytest.mark.parametrize("shape", [(20, 24), (3, 300_000)], ids=["one pass", "two passes"])
def test_true_is_one_in_out_and_in_memory(family, shape):
    values = exact_values("bool", shape)
    x, out = ka.asarray(values, device=family), ka.zeros(shape[0], ka.uint8, device=family)
    assert x.any(1, out=out).tolist() == values.any(1).astype(np.uint8).tolist()
    assert x.any(1).numpy().tobytes() == values.any(1).tobytes()
