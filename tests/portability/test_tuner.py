"""The tuner's decisions, with made-up timings, and the file that it writes."""

import json
import math
import os

import numpy as np
import pytest
from portability_helpers import same, whole_numbers
from runtime_helpers import private_device

import kelparray as ka
from kelparray.__main__ import main
from kelparray._commands import trials, tune
from kelparray.banks._opencl.tuning import file as tuning_file
from kelparray.banks._opencl.tuning.settings import Tile, Tuning, Winner, default_tuning
from kelparray.banks._registry import find_bank

TILE = Tile(32, 32, 8, 4, 8)
WINNER = Winner("matmul", (1, 36, 40, 20), {"tile": TILE})


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning_file, "cache_dir", lambda: tmp_path)


@pytest.fixture
def fresh(gpu_family):
    return find_bank(private_device(gpu_family))


def stored(bank):
    return tuning_file.load_tuning(bank.cl_device, bank.family)


def save(bank, settings=None, winners=(WINNER,)):
    return tuning_file.save_tuning(bank.cl_device, bank.family, settings or {}, winners)


def groups_used(bank):
    return {launch.group[0] for launch in bank.plans.values()}


def test_a_new_bank_uses_the_stored_winners(fresh):
    save(fresh, {"map_group": 16})
    bank = find_bank(private_device(fresh.name))
    a, b = whole_numbers(36, 20), whole_numbers(20, 40, seed=1)
    x, y = ka.asarray(a, device=bank.device), ka.asarray(b, device=bank.device)
    same(x @ y, a @ b)
    assert groups_used(bank) == {TILE.group}
    same(x + x, a + a)
    assert groups_used(bank) == {TILE.group, 16}


def test_a_winner_serves_only_shapes_near_its_own():
    large = Winner("matmul", (1, 2048, 2048, 2048), {"clblast": True})
    tuning = Tuning(winners=(WINNER, Winner("matmul", (1, 72, 40, 20), {}), large))
    assert tuning.for_product("matmul", (1, 40, 70, 11)).tile == TILE
    assert tuning.for_product("matmul", (1, 9000, 5000, 2000)).clblast
    for counts in [(1, 60, 40, 20), (1, 36, 90, 20), (3, 36, 40, 20)]:
        assert tuning.for_product("matmul", counts) == tuning
    assert tuning.for_product("convolution", WINNER.counts) == tuning


def changed(**fields):
    return lambda text: json.dumps(json.loads(text) | fields)


@pytest.mark.parametrize(
    "spoil, word",
    [
        (lambda text: text[: len(text) // 2], "corrupt"),
        (lambda text: "", "corrupt"),
        (lambda text: "[]", "corrupt"),
        (lambda text: "[" * 10**5, "corrupt"),
        (changed(driver="0.1"), "stale, as the driver"),
        (changed(kernels=0), "stale, as the kernels"),
        (changed(settings={"map_group": "1\n#error"}), "corrupt"),
        (changed(settings={"map_group": 48}), "corrupt"),
        (changed(settings={"colour": 1}), "corrupt"),
        (changed(settings={"tile": [32, 32, 8, 4, 3]}), "corrupt"),
        (changed(settings={"register_blocks": []}), "corrupt"),
        (changed(winners=[{"kind": "matmul", "counts": [1, 0, 1, 1], "settings": {}}]), "corrupt"),
    ],
)
def test_a_bad_file_is_ignored_with_a_warning(fresh, spoil, word):
    path = save(fresh)
    path.write_text(spoil(path.read_text()))
    with pytest.warns(RuntimeWarning, match=f"{path.name} is {word}"):
        assert stored(fresh) == default_tuning(fresh.cl_device, "gpu")


def test_a_failed_save_leaves_the_old_file(fresh, monkeypatch):
    path = save(fresh)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(fresh, winners=())
    assert stored(fresh).winners == (WINNER,)
    assert list(path.parent.iterdir()) == [path]


def test_every_candidate_can_be_stored(family):
    bank = find_bank(family)
    for trial in trials.standard_trials(bank):
        for settings in trial.candidates:
            assert tuning_file._settings(json.loads(json.dumps(settings))) == settings


class PretendCase:
    """Its seconds depend on the map group in use, and come from a list, the last for ever."""

    def __init__(self, bank, seconds, wrong=()):
        self.bank, self.seconds, self.wrong = bank, seconds, wrong

    def is_right(self):
        return self.bank.tuning.map_group not in self.wrong

    def run(self):
        times = self.seconds[self.bank.tuning.map_group]
        return times.pop(0) if len(times) > 1 else times[0]


@pytest.fixture
def pretend(fresh, monkeypatch):
    monkeypatch.setattr(tune, "seconds_per_call", lambda work, wait, least: work() / 1000)

    def trial(*cases, wrong=()):
        made = [PretendCase(fresh, seconds, wrong) for seconds in cases]
        candidates = [{"map_group": group} for group in cases[0] if group != 256]
        return trials.Trial("map", lambda: made, candidates)

    return trial


@pytest.mark.parametrize(
    "cases, wrong, winner",
    [
        ([{256: [10], 128: [8], 64: [5], 32: [12]}], (), 64),
        ([{256: [10], 128: [8], 64: [5]}], (64,), 128),
        ([{256: [10], 64: [9.8]}], (), 256),
        ([{256: [10], 64: [2, 5, 11]}], (), 256),
        ([{256: [10], 64: [2]}, {256: [10], 64: [11]}], (), 256),
    ],
    ids=["fastest", "wrong values", "within noise", "lucky once", "slower on one case"],
)
def test_only_a_right_and_clear_winner_is_stored(fresh, pretend, capsys, cases, wrong, winner):
    tune.tune(fresh, [pretend(*cases, wrong=wrong)], 60)
    assert stored(fresh).map_group == winner
    assert ("rejected: wrong values" in capsys.readouterr().out) == bool(wrong)


def test_retuning_replaces_its_own_results_and_keeps_the_rest(fresh, pretend):
    save(fresh, {"map_group": 16, "reduce_group": 32})
    fresh.tuning = stored(fresh)
    tune.tune(fresh, [pretend({256: [10], 16: [20]})], 60)
    after = stored(fresh)
    assert (after.map_group, after.reduce_group, after.winners) == (256, 32, (WINNER,))


def test_candidates_that_would_overrun_the_budget_are_left(fresh, pretend, capsys):
    tune.tune(fresh, [pretend({256: [30_000], 64: [1]})], 60)
    assert "0 of 1 candidates" in capsys.readouterr().out
    assert stored(fresh).map_group == 256


def test_a_case_notices_a_kernel_that_writes_nothing(fresh, monkeypatch):
    case = trials.matmul_trial(fresh, 36, 20, 40).cases()[0]
    assert case.is_right()
    monkeypatch.setattr(case, "run", lambda: None)
    assert not case.is_right()


def test_convolution_trials_name_the_counts_that_the_planner_asks_for(fresh, monkeypatch):
    asked, ask = [], Tuning.for_product
    monkeypatch.setattr(Tuning, "for_product", lambda t, *key: asked.append(key) or ask(t, *key))
    for trial in trials._convolution_trials(fresh, 4, 3):
        asked.clear()
        assert all(case.is_right() for case in trial.cases())
        assert set(asked) == {trial.product}


def test_tune_and_reset_from_the_command_line(fresh, monkeypatch, capsys):
    monkeypatch.setattr(trials, "_TILES", [TILE])
    monkeypatch.setattr(trials, "_DIRECT_BLOCKS", [(8, 4)])
    monkeypatch.setattr(trials.clblast, "library", lambda: None)
    assert main(["tune", "--device", fresh.name, "--matmul", "36", "20", "40"]) == 0
    assert "2 of 2 candidates" in capsys.readouterr().out
    assert [winner.counts for winner in stored(fresh).winners] == [WINNER.counts]
    assert main(["tune", "--device", fresh.name, "--reset"]) == 0
    assert stored(fresh).winners == ()


@pytest.mark.parametrize("command", ["tune", "bench"])
def test_bad_arguments_are_explained(command, capsys):
    assert main([command, "--device", "cpu"]) == 1
    assert "not an OpenCL device" in capsys.readouterr().err
    assert main([command, "--device", "tpu"]) == 1
    assert "Unknown device" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([command, "--seconds", "nan"])
    assert "not a positive number" in capsys.readouterr().err


def test_bench_reports_every_part(gpu, monkeypatch, capsys):
    from kelparray._commands import peers

    def broken(bank):
        raise RuntimeError("no driver")

    for name in ("_clblast", "_torch", "_cupy"):
        monkeypatch.setattr(peers, name, broken)
    chosen = "--workloads", "gemv_768x3072"
    assert main(["bench", "--device", private_device(gpu), "--seconds", "0.2", *chosen]) == 0
    report, timed = capsys.readouterr().out.split("The GPU model's workloads, as measured")
    name, microseconds, launches, _ = timed.splitlines()[-1].strip("| ").split(" | ")
    assert (name, launches) == ("gemv_768x3072", "1") and int(microseconds.replace(",", "")) > 0
    assert main(["bench", "--workloads", "gemv"]) == 1
    assert "no workload 'gemv'" in capsys.readouterr().err
    for part in ("Driver:", "GB/s copying", "Waiting, sleep", "Waiting, native", "no driver"):
        assert part in report
    rows = [line.split("|") for line in report.splitlines() if line.startswith("| ")]
    assert rows[0][5].strip() == f"NumPy {np.__version__}"
    assert len(rows) == 10
    assert all(0 <= float(row[5]) < math.inf for row in rows[1:])
