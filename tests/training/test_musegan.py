"""The MuseGAN example, run as a user runs it, but on small batches."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from capture_helpers import QUICK
from PIL import Image

import kelparray as ka
from kelparray._capture.recording import Recording


@pytest.fixture
def musegan(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.setenv("KELPARRAY_CACHE_DIR", str(tmp_path / "cache"))
    module = importlib.import_module("musegan")
    monkeypatch.setattr(module, "BATCH", 2)
    return module


def test_quick_makes_its_own_data(musegan):
    assert np.isfinite(musegan.main(["--quick", "--device", "cpu", "--steps", "1"])).all()


def test_the_step_with_its_penalty_replays(musegan, monkeypatch, tmp_path):
    replays, replay = [], Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda *args: replays.append(1) or replay(*args))
    monkeypatch.setattr(musegan, "TRACKS", ["Piano"])  # Recording five takes much longer.
    cells = np.random.default_rng(0).random((4, 4, 16, 72, 1)) < 0.05
    np.savez(tmp_path / "rolls.npz", shape=cells.shape, nonzero=cells.nonzero())
    options = [str(tmp_path / "rolls.npz"), "--device", QUICK, "--steps", "3"]
    eager = musegan.main(options)
    assert musegan.main([*options, "--capture"]) == pytest.approx(eager, abs=1e-3)
    assert replays


def test_phrases_stay_on_the_device(musegan, tmp_path):
    cells = np.random.default_rng(0).random((2, 4, 48, 84, 5)) < 0.02
    cells[1] = cells[0]
    np.savez(tmp_path / "rolls.npz", shape=cells.shape, nonzero=cells.nonzero())
    loader = musegan.load(tmp_path / "rolls.npz", QUICK, 0)
    assert loader.mode == "resident"
    with ka.track() as counts:
        (rolls,) = (musegan.as_rolls(batch) for (batch,) in loader)
    assert not counts.uploads
    np.testing.assert_array_equal(rolls.numpy(), np.moveaxis(cells[:, :, ::3, :72], -1, 1))


def test_it_draws_the_notes(musegan, tmp_path):
    pytest.importorskip("matplotlib")
    darkness = []
    for notes in (np.zeros, np.ones):
        musegan.plot(notes((1, 5, 4, 16, 72), bool), tmp_path / "rolls.png")
        with Image.open(tmp_path / "rolls.png") as image:
            darkness.append((np.asarray(image.convert("L")) < 128).mean())
    assert darkness[0] < 0.1 < 0.5 < darkness[1]


def test_unfit_data_is_refused(musegan, tmp_path):
    path = tmp_path / "rolls.npz"
    with pytest.raises(SystemExit, match="rolls.npz"):
        musegan.main([str(path), "--device", "cpu"])
    np.savez(path, shape=(9, 4, 48, 84, 8), nonzero=np.zeros((5, 1), int))
    with pytest.raises(SystemExit, match=r"\(9, 4, 48, 84, 8\).*5 tracks"):
        musegan.main([str(path), "--device", "cpu"])
