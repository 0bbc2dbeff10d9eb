"""A pytest plugin that runs SciPy's and scikit-learn's own array API tests on kelparray.

It is no part of the test suite; docs/interop.md has the commands. KELPARRAY_DEVICE chooses the
device. "strict" is NumPy arithmetic under a device's residency rules, and compiles nothing.
"""

import os
import sys

os.environ["SCIPY_ARRAY_API"] = "1"

import numpy as np

import kelparray as ka
from kelparray.banks import register_bank
from kelparray.banks._numpy import NumpyBank

register_bank("strict", lambda: [NumpyBank()])
DEVICE = os.environ.get("KELPARRAY_DEVICE", "cpu")
CHECKERS = ("/tests/", "/numpy/testing/", "/_testing.py", "/_lib/_array_api_no_0d.py")


def _asked_by_a_check():
    """Whether the nearest caller outside NumPy and kelparray only compares results."""
    frame = sys._getframe(2)
    while frame:
        path, name = frame.f_code.co_filename.replace(os.sep, "/"), frame.f_code.co_name
        if "/sklearn/" in path:
            # Its tests also try np.asarray, to learn whether they may switch dispatch off.
            return name == "_convert_to_numpy" and frame.f_back.f_code.co_name.startswith("test_")
        if any(part in path for part in CHECKERS) or name == "_xp_copy_to_numpy":
            return True
        if "/numpy/" not in path and "/kelparray/" not in path:
            return False
        frame = frame.f_back
    return False


def _let_checks_download():
    refusing = ka.RealArray.__array__

    def __array__(self, dtype=None, copy=None):
        if self.is_gpu and _asked_by_a_check():
            return np.asarray(self.numpy(), dtype)
        return refusing(self, dtype, copy)

    def assert_allclose(*args, original=np.testing.assert_allclose, **options):
        options = {k: v.numpy() if isinstance(v, ka.RealArray) else v for k, v in options.items()}
        return original(*args, **options)

    ka.RealArray.__array__ = __array__
    np.testing.assert_allclose = assert_allclose  # Tolerances are sometimes arrays too.


def _join_scipy():
    from scipy import conftest

    if "kelparray" in conftest.xp_known_backends:
        return
    conftest.xp_known_backends.add("kelparray")
    # A fixture adds a list to this; since 2025.12 the standard has a tuple.
    type(ka.__array_namespace_info__()).devices = lambda self: [
        ka.empty(0, device=name).device for name in {"cpu": 0, DEVICE: 0}
    ]
    if DEVICE != "cpu":
        conftest.xp_skip_cpu_only_backends.add("kelparray")


def _join_sklearn():
    from sklearn.utils import _array_api

    def combinations(include_numpy_namespaces=True):
        for dtype in os.environ.get("PEER_DTYPES", "float32,float64").split(","):
            yield "kelparray", os.environ.get("PEER_DEVICE", DEVICE), dtype

    _array_api.yield_namespace_device_dtype_combinations = combinations


_let_checks_download()
_join_sklearn()


def pytest_collection_modifyitems(config, items):
    """Keep the tests that take an array namespace. SciPy's NumPy cases become kelparray's."""
    kept = []
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        if parameters.get("xp") is np:
            _join_scipy()
            parameters["xp"] = ka
            kept.append(item)
        elif "kelparray" in item.name:
            kept.append(item)
    items[:] = kept
