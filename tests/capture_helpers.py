"""Counting a captured function's real runs, and a device that needs no compiler."""

import kelparray as ka
from kelparray._runtime.live import self_guarding
from kelparray.banks import NumpyBank, register_bank

QUICK = "quick"
register_bank(QUICK, lambda: [NumpyBank(recycle=True)])


def array(*values):
    return ka.asarray(values, ka.float32, device="quick")


def run_counter():
    """A list, and a function that lengthens it unseen by capture, which would stop replaying."""
    runs = []

    @self_guarding
    def note():
        runs.append(None)

    return runs, note


def counted(function):
    """The captured function, and a list that grows whenever its body really runs."""
    runs, note = run_counter()

    def body(*args, **kwargs):
        note()
        return function(*args, **kwargs)

    return ka.capture(body), runs
