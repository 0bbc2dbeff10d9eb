"""Making arrays, dtypes and inspection."""

import numpy as np
import pytest
from array_helpers import DTYPES, assert_matches
from hypothesis import given, settings, strategies as st

import kelparray as ka
from kelparray.banks import register_bank
from kelparray.banks._numpy import NumpyBank


class SinglePrecisionBank(NumpyBank):
    has_float64 = False


register_bank("creation_single", lambda: [SinglePrecisionBank()])
SINGLE = "creation_single"

CALLS = {
    "zeros": lambda xp: xp.zeros((2, 3)),
    "ones": lambda xp: xp.ones(3, "int8"),
    "full": lambda xp: xp.full((2, 1), 7),
    "full bool": lambda xp: xp.full((), True),
    "full huge": lambda xp: xp.full(2, 10**30, "float32"),
    "full_like": lambda xp: xp.full_like(xp.ones(2, "int8"), 2.7),
    "arange": lambda xp: xp.arange(5),
    "arange down": lambda xp: xp.arange(5, -4, -2, "int8"),
    "arange float": lambda xp: xp.arange(0.5, 2, 0.1),
    "arange bool": lambda xp: xp.arange(2, dtype="bool"),
    "arange empty": lambda xp: xp.arange(3, 1),
    "arange to an array": lambda xp: xp.arange(xp.ones(3, "int8").sum()),
    "linspace": lambda xp: xp.linspace(-1, 2, 7),
    "linspace open": lambda xp: xp.linspace(0, 1, 4, endpoint=False, dtype="float32"),
    "linspace integers": lambda xp: xp.linspace(-3, 3, 5, dtype="int32"),
    "linspace one": lambda xp: xp.linspace(2, 3, 1),
    "linspace complex": lambda xp: xp.linspace(0, 2 + 1j, 3),
    "logspace": lambda xp: xp.logspace(0, 2, 5),
    "eye": lambda xp: xp.eye(3, 4, k=-1),
    "identity": lambda xp: xp.identity(2, "bool"),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("place", ["bank", SINGLE])
def test_creation_needs_no_transfer(name, place, bank):
    place = bank if place == "bank" else place
    with ka.default_device(place), ka.no_transfers():
        result = CALLS[name](ka)
    assert result.device == place
    assert_matches(result, CALLS[name](np))


@settings(max_examples=100)
@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(-9, 9).filter(bool), st.booleans())
def test_any_range(start, stop, step, tenths):
    bounds = [value / 10 if tenths else value for value in (start, stop, step)]
    assert_matches(ka.arange(*bounds), np.arange(*bounds))


def test_linspace_returns_its_step():
    assert ka.linspace(0, 1, 5, retstep=True)[1] == 0.25


@pytest.mark.parametrize("shape", [(-1, -1), (2**40, 2**40)])
def test_impossible_shapes(shape, bank):
    with pytest.raises(ValueError, match=str(shape[0])):
        ka.zeros(shape, "float32", device=bank)


def test_asarray_shares_and_array_copies():
    values = np.arange(3.0)
    assert np.shares_memory(ka.asarray(values, device="cpu").data, values)
    assert not np.shares_memory(ka.array(values, device="cpu").data, values)
    for source in ([1.0], [ka.ones(1)]):
        with pytest.raises(ValueError, match="copy=False"):
            ka.asarray(source, copy=False)


def test_a_list_of_device_arrays_stays_on_the_device(gpu):
    x = ka.asarray([1, 2], "float32", device=gpu)
    with ka.no_transfers():
        stacked, total = ka.asarray([[x[0], 5], x], "float32"), ka.sum([x, x])
    assert stacked.device == total.device == gpu
    assert (stacked.tolist(), total.item()) == ([[1, 5], [1, 2]], 6)
    with pytest.raises(ka.ResidencyError):
        ka.asarray([x, np.ones(2, "float32")])
    assert ka.asarray([x, np.ones(2, "float32")], device="cpu").data.tolist() == [[1, 2], [1, 1]]


def test_lists_that_are_no_array():
    endless = []
    endless += [endless, endless]
    for bad in (endless, [[1], [1, 2]], [ka.ones(1), ka.ones(2)]):
        with pytest.raises(ValueError, match="dimension|shape"):
            ka.asarray(bad)
    with pytest.raises(TypeError, match="not supported"):
        ka.asarray(["text"])


def test_without_float64_only_python_floats_narrow():
    assert ka.asarray([[1.5, 2]], device=SINGLE).dtype == ka.float32
    assert_matches(
        ka.linspace(0, np.pi, 100, dtype=ka.float32, device=SINGLE),
        np.linspace(0, np.pi, 100, dtype="float32"),
    )
    for values in (np.ones(2), [np.ones(2)]):
        with pytest.raises(TypeError, match="astype"):
            ka.asarray(values, device=SINGLE)
    whole = ka.arange(4, device=SINGLE)
    results = [whole / 2, whole.mean(), whole.std(), ka.nanmean(whole), ka.average(whole, 0, whole)]
    results += [ka.concat([whole, whole.astype("float32")])]
    assert {x.dtype for x in results} == {ka.result_type(whole, 1.0)} == {np.dtype("float32")}


@pytest.mark.parametrize("first", DTYPES)
def test_dtype_functions_take_arrays(first):
    x = ka.empty(0, first, device="cpu")
    for second in DTYPES:
        assert ka.result_type(x, second, 1) == np.result_type(first, second, 1)
        assert ka.can_cast(x, second) is bool(np.can_cast(first, second))
    if ka.isdtype(x.dtype, "integral"):
        assert ka.iinfo(x).max == np.iinfo(first).max
    elif first != "bool":
        assert type(ka.finfo(x).eps) is float
        assert ka.finfo(x).eps == np.finfo(first).eps


def test_inspection():
    info = ka.__array_namespace_info__()
    assert info.devices()[0] == "cpu"
    with ka.default_device(SINGLE):
        assert info.default_device() == SINGLE
        assert info.default_dtypes()["complex floating"] == ka.complex64
    assert list(info.dtypes(device=SINGLE, kind="real floating")) == ["float32"]
    assert list(info.dtypes(device="cpu", kind=("bool", "real floating"))) == [
        *("bool", "float32", "float64")
    ]
    assert ka.ones((1,) * info.capabilities()["max dimensions"]).size == 1
