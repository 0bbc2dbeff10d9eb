"""The array examples give right answers, eager and captured."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import kelparray as ka

EXAMPLES = Path(__file__).parents[2] / "examples"
both_ways = pytest.mark.parametrize("capture", [False, True], ids=["eager", "captured"])


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@both_ways
def test_kmeans(bank, capture):
    program = example("kmeans")
    points = program["make_points"](np.random.default_rng(0), 512, 4, 16)
    points[3] = points[0]  # At first a centre has no points.
    want = program["kmeans"](points, 4, 4)
    step = ka.capture(program["step"]) if capture else program["step"]
    centres, spread = program["kmeans"](ka.asarray(points, device=bank), 4, 4, step)
    np.testing.assert_allclose(centres.numpy(), want[0], atol=1e-4)
    assert spread == pytest.approx(want[1], rel=1e-4)


@both_ways
def test_heat(bank, capture):
    run = example("heat")["run"]
    before, after = run(bank, quick=True, capture=capture)
    np.testing.assert_allclose(after, run("numpy", quick=True)[1], atol=1e-3)
    assert after.sum() == pytest.approx(before.sum(), rel=1e-4) and after.std() < before.std()


@both_ways
def test_option_pricing(bank, capture):
    program = example("option_pricing")
    (european, error), (asian, _) = program["run"](bank, quick=True, capture=capture)
    assert abs(european - program["black_scholes"]()) < 4 * error < 0.6
    assert 0 < asian < european


@pytest.mark.parametrize("name", ["kmeans", "heat", "option_pricing"])
def test_command_line(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--device", "cpu", "--quick"])
    example(name)["main"]()
    assert "s on cpu" in capsys.readouterr().out


def test_heat_picture(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    path = tmp_path / "heat.png"
    monkeypatch.setattr(sys, "argv", ["heat", "--device", "cpu", "--quick", "--plot", str(path)])
    example("heat")["main"]()
    assert path.read_bytes().startswith(b"\x89PNG")
