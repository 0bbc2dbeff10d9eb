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


@both_ways
def test_turbulence(bank, capture):
    program = example("turbulence")
    before = program["eddies"](32)
    after = program["simulate"](before, bank, 5, capture)
    np.testing.assert_allclose(after, program["simulate"](before, "numpy", 5), atol=1e-3)
    assert abs(after - before).max() > 1


def test_a_taylor_green_vortex_decays_at_its_known_rate():
    wave = np.cos(np.arange(32) * np.pi / 16, dtype=np.float32)
    before = np.outer(wave, wave)
    after = example("turbulence")["simulate"](before, "cpu", 32, viscosity=0.25)
    np.testing.assert_allclose(after, before * np.exp(-2 * 0.25), atol=1e-5)


def test_poisson_on_a_whole_disc(bank):
    program = example("poisson")
    with ka.default_device(bank):
        field, _ = program["deflection"](program["plate"](65, holes=[]))
    x = np.linspace(-1, 1, 65)
    # The stepped edge is up to one spacing out, where the slope is a half.
    assert np.nanmax(abs(field.numpy() - (1 - x**2 - x[:, None] ** 2) / 4)) < 1 / 64


@pytest.mark.parametrize("name", ["kmeans", "heat", "option_pricing", "turbulence", "poisson"])
def test_command_line(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--device", "cpu", "--quick"])
    example(name)["main"]()
    assert "s on cpu" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["heat", "turbulence", "poisson"])
def test_picture(name, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    path = tmp_path / "picture.png"
    monkeypatch.setattr(sys, "argv", [name, "--device", "cpu", "--quick", "--plot", str(path)])
    example(name)["main"]()
    assert path.read_bytes().startswith(b"\x89PNG")
