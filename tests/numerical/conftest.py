"""A bank that has only the required operations, and so runs every default decomposition."""

import pytest

from kelparray.banks import Bank, Map, NumpyBank, Reduce, Scan, Scatter, Sort, register_bank


class PlainBank(NumpyBank):
    def prepare(self, op, inputs, outputs):
        base = NumpyBank if type(op) in (Map, Reduce, Scatter, Scan, Sort) else Bank
        return base.prepare(self, op, inputs, outputs)


register_bank("plain", lambda: [PlainBank()])


@pytest.fixture(params=["cpu", "plain", "gpu"], scope="session")
def solver(request):
    """NumPy's routines, the default decompositions, and one family's kernels."""
    return request.getfixturevalue("gpu") if request.param == "gpu" else request.param
