"""examples/generate.py, with small random weights."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import kelparray as ka
from kelparray._capture.recording import Recording


@pytest.fixture
def generate(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module("generate")


def test_500_tokens_take_two_recordings_and_no_uploads(generate, gpu, monkeypatch, capsys):
    made, make = [], Recording.__init__
    monkeypatch.setattr(Recording, "__init__", lambda *a, **k: made.append(make(*a, **k)))
    options = ["--quick", "--bits", "8", "--temperature", "0", "--tokens"]
    with ka.track() as counts:
        tokens = generate.main([*options, "500", "--device", gpu])
    assert (len(tokens), len(made), counts.downloads) == (500, 2, 500)
    assert counts.launches < 500 * 30 and counts.uploads < 100
    assert " ".join(map(str, tokens)) in capsys.readouterr().out
    assert tokens[:10] == generate.main([*options, "10", "--device", "cpu"])


def test_sampling_follows_the_probabilities_within_top_p(generate):
    ka.manual_seed(0)
    logits = ka.log(ka.asarray([0.05, 0.5, 0.15, 0.3], ka.float32)) / 2
    tokens = [generate.sample(logits, 0.5, 0.9).item() for _ in range(1500)]
    wanted = np.array([0, 0.5, 0.15, 0.3]) / 0.95
    np.testing.assert_allclose(np.bincount(tokens) / 1500, wanted, 0.15)


def test_a_folder_without_a_model_is_named(generate, tmp_path):
    with pytest.raises(SystemExit, match="tokenizer.json"):
        generate.main(["--model", str(tmp_path), "--device", "cpu"])
