"""Without a launcher the job is one process, and needs no MPI."""

import math
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st
from parallel import runs

import kelparray as ka
from kelparray import parallel
from kelparray.parallel import _world


def test_distributed_training_is_plain_training():
    assert (parallel.rank(), parallel.local_rank(), parallel.world_size()) == (0, 0, 1)
    model = parallel.DistributedDataParallel(runs.network(), "cpu")
    runs.assert_close(runs.together(model)[0], runs.alone())
    assert list(model.in_step([1, 2])) == [1, 2]
    assert type(parallel.wrap(runs.network(), "cpu")) is parallel.DataParallel


def test_a_launcher_without_mpi4py_gives_the_install_command(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[mpi\]"'):
        _world.world.__wrapped__()


@given(st.lists(st.floats(-1e300, 1e300), min_size=1))
def test_floats_are_rounded_once(values):
    assert parallel.total([ka.asarray(x) for x in values]) == math.fsum(values)


def test_totals():
    assert parallel.total([2**70, np.int8(127), ka.asarray(True)]) == 2**70 + 128
    assert parallel.total([]) == 0
    assert math.isnan(parallel.total([math.inf, -math.inf]))
    assert parallel.total([np.full(2, 200, np.uint8)] * 2).tolist() == [400, 400]
    assert parallel.total([np.float32([2**24]), ka.ones(1, ka.float32)]).tolist() == [2**24 + 1]


def test_gather():
    assert parallel.gather([ka.ones((1, 2)), np.zeros((2, 2))]).tolist() == [[1, 1], [0, 0], [0, 0]]
    assert parallel.gather(3).tolist() == [3]
    assert parallel.gather([]).shape == (0,)


def test_mistakes_are_named():
    for error, words, action in [
        (TypeError, "not a dict", lambda: parallel.total({"right": 1})),
        (TypeError, "real numbers", lambda: parallel.total(1j)),
        (ValueError, "one shape", lambda: parallel.total([np.ones(2), 1])),
        (ValueError, "one shape", lambda: parallel.gather([np.ones((1, 2)), np.ones((1, 3))])),
        (ka.CaptureError, "replays", ka.capture(lambda: parallel.total(1))),
        (ka.CaptureError, "replays", ka.capture(parallel.barrier)),
        (FileNotFoundError, "absent", lambda: parallel.load_checkpoint("absent", runs.network())),
    ]:
        with pytest.raises(error, match=words):
            action()
