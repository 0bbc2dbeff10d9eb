"""Real MPI jobs. The checks themselves are in ranks.py."""

import importlib.util
import os
import re
import shutil
import sys
import sysconfig
import time
from pathlib import Path

import pytest
from parallel import runs

import kelparray as ka

RANKS = Path(__file__).with_name("ranks.py")
# They share one job for each number of ranks, as starting one costs more than most of them.
SCENARIOS = [
    "twenty_steps",
    "pytorchs_loop",
    "no_sample_is_repeated_or_lost",
    "unequal_batch_counts",
    "buckets_leave_during_backward",
    "waiting_is_asleep",
    "accumulation",
    "unused_and_frozen_parameters",
    "a_replay_notices_that_other_ranks_use_other_parameters",
    "a_backward_that_is_cut_short",
    "batch_norm_and_float16",
    "dropout_differs_but_the_stream_does_not",
    "metrics",
    "differing_models_are_named",
    "checkpoint_errors_reach_every_rank",
]


@pytest.fixture(scope="module")
def launch():
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=path)
    if not mpiexec or not importlib.util.find_spec("mpi4py"):
        pytest.fail('These tests need MPI: pip install ".[mpi]" mpich')

    def run(ranks, *arguments, **variables):
        return runs.python(*arguments, devices=2, launcher=[mpiexec, "-n", str(ranks)], **variables)

    return run


@pytest.fixture(scope="module", params=[2, 3])
def job(request, launch, tmp_path_factory):
    return launch(request.param, RANKS, tmp_path_factory.mktemp("job"), *SCENARIOS)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(job, scenario):
    assert f"passed {scenario}\n" in job.stdout, job.stdout


def test_a_job_ends_cleanly(job):
    assert runs.output_of(job).splitlines() == [f"passed {name}" for name in SCENARIOS]


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        (
            "raises",
            r"(?s)Traceback.*rank 1 of 2, on .*, is ending the job. KeyError: 'no such key'",
        ),
        ("is_killed", "(?i)killed|signal 9"),
        ("exits", "rank 0 is averaging the gradients .*; rank 1 is leaving"),
        ("hangs", "Rank 0 has waited 1 s .* while averaging .*KELPARRAY_MPI_TIMEOUT"),
    ],
)
def test_a_lost_rank_ends_the_job_and_the_checkpoint_loads(launch, tmp_path, scenario, words):
    finished = launch(2, RANKS, tmp_path, scenario)
    assert time.time() - float((tmp_path / "time").read_text()) < 30
    assert finished.returncode != 0
    assert re.search(words, finished.stdout), finished.stdout
    model = runs.network(seed=9)
    assert ka.load_checkpoint(tmp_path / "run", model) == 2
    expected = runs.alone(epochs=2)
    del expected["losses"]
    runs.assert_close(runs.weights(model), expected)
    if scenario == "is_killed":
        assert "passed resumes" in runs.output_of(launch(3, RANKS, tmp_path, "resumes"))


def test_differing_models_end_the_job_at_the_start(launch, tmp_path):
    finished = launch(2, RANKS, tmp_path, "has_another_model")
    assert finished.returncode != 0
    assert "parameter 6.weight: absent on rank 0, but float32 of shape (3, 8)" in finished.stdout


def test_a_rank_that_fails_before_its_first_call_ends_the_job(launch):
    program = (
        "from kelparray import parallel; from mpi4py import MPI\n"
        "assert not MPI.COMM_WORLD.rank, 'no data here'\n"
        "parallel.barrier()"
    )
    finished = launch(2, "-c", program)
    assert finished.returncode != 0
    assert "is ending the job. AssertionError: no data here" in finished.stdout


def test_a_ranks_child_process_does_not_join(launch):
    child = "import sys, kelparray.parallel; print('child', 'mpi4py' in sys.modules)"
    program = "import subprocess, sys, kelparray.parallel; subprocess.run(sys.argv[1:])"
    output = runs.output_of(launch(2, "-c", program, sys.executable, "-c", child))
    assert output.count("False") == 2


def test_a_bad_timeout_is_named(launch, tmp_path):
    finished = launch(2, RANKS, tmp_path, KELPARRAY_MPI_TIMEOUT="soon")
    assert finished.returncode != 0
    assert "KELPARRAY_MPI_TIMEOUT is 'soon'" in finished.stdout


def test_a_launcher_of_another_mpi_is_named(launch, tmp_path):
    finished = runs.python(RANKS, tmp_path, OMPI_COMM_WORLD_SIZE="2")
    assert finished.returncode != 0
    assert "MPI sees this one alone" in finished.stdout


def test_the_example_gives_one_answer_with_and_without_ranks(launch):
    output = runs.output_of(launch(2, runs.EXAMPLE, "--quick"))
    assert output.count("DistributedDataParallel: rank 0 of 2 is on gpu:0") == 1
    runs.check_example(output)
