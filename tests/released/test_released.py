"""What users stored with a release still opens. objects.pickle was made at da89dac."""

import importlib
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import kelparray as ka
from kelparray._moved import MOVED


@pytest.fixture
def stored():
    return pickle.loads(Path(__file__).with_name("objects.pickle").read_bytes())


def test_a_pickled_run_trains_on_as_it_did(stored):
    model, optimizer, losses = stored["model"], stored["optimizer"], []
    for _ in range(2):
        optimizer.zero_grad()
        loss = model.finish(model(stored["array"])).sum()
        loss.backward()
        optimizer.step()
        stored["schedule"].step()
        losses.append(loss.item())
    np.testing.assert_allclose(losses, [-1.6536637544631958, -2.009685516357422], rtol=1e-6)


def test_pickled_data_and_random_streams(stored):
    assert stored["generator"].random(2).tolist() == [0.3117226769566188, 0.22002339248702585]
    assert [stored["mapped"][i] for i in (0, 1)] == [(4, 4), (5, 5)]
    resized = stored["transform"](stored["array"])
    assert resized.ravel().tolist() == [0.25, 1.0, 2.5, 3.25, 4.75, 5.5, 7.0, 7.75]
    assert stored["device"] == "cpu"


def test_pickled_functions(stored):
    x = ka.asarray([0.5])
    assert stored["captured"](x).item() == np.tanh(0.5)
    assert stored["special"] is ka.special.erf


def test_methods_and_capture_itself_are_where_pickles_look():
    def found(module, name):
        return pickle.Unpickler(io.BytesIO()).find_class(f"kelparray.{module}", name)

    assert found("_capture.function", "capture") is ka.capture
    assert importlib.import_module("kelparray._array._methods").Methods.mean is ka.RealArray.mean


def test_every_released_function_and_class_is_where_a_pickle_looks():
    """names.txt has the module and the name that each one gave to `pickle`."""
    for line in Path(__file__).with_name("names.txt").read_text().splitlines():
        module, name = line.split()
        found = pickle.loads(
            pickle.PROTO + b"\x04" + pickle.GLOBAL + f"kelparray.{module}".rstrip(".").encode()
            + f"\n{name}\n.".encode()
        )  # fmt: skip
        assert callable(found), line


@pytest.mark.parametrize("name", MOVED)
def test_modules_import_under_their_released_names(name):
    module = importlib.import_module(f"kelparray.{name}")
    assert module.__name__ == f"kelparray.{MOVED[name]}"
