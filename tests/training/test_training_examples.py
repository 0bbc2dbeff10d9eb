"""The training examples, run as a user runs them. Downloads come from a server in this process."""

import functools
import gzip
import hashlib
import http.server
import importlib
import os
import re
import struct
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from capture_helpers import QUICK
from PIL import Image

import kelparray as ka
from kelparray._capture.recording import Recording

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def test_the_demo_learns_the_digits(example, bank, capsys):
    assert example("digits").main(["--device", bank]) >= 0.96
    shown = capsys.readouterr()
    assert f"Device: {bank}" in shown.out
    assert "100%" in shown.err
    if bank != "cpu":
        assert re.search(r"[1-9]\d* kernel launches, 0 allocations, 0 transfers", shown.out)


def test_the_demo_says_why_it_uses_the_host():
    environment = {
        **os.environ,
        "KELPARRAY_PLATFORM": "no such platform",
        "KELPARRAY_DEVICE": "cpu",
        "PYTHONPATH": str(Path(ka.__file__).parents[1]),
    }

    def run(*options):
        command = [sys.executable, EXAMPLES / "digits.py", "--quick", *options]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    shown = run().stdout
    assert re.search("runs on the host.*no such platform.*Device: cpu.*accuracy", shown, re.S)
    refused = run("--device", "gpu")
    assert refused.returncode == 1
    assert "Traceback" not in refused.stderr


def idx(values):
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


@pytest.fixture
def fashion(example, monkeypatch, tmp_path):
    """The example, with no installed data, and a mirror of four small files on loopback."""
    module, served, requests = example("fashion_mnist"), tmp_path / "served", []
    served.mkdir()
    images, labels = (np.stack(c) for c in zip(*module.stand_in(300, 0), strict=True))
    contents = [idx(images[:, 0]), idx(labels.astype(np.uint8))] * 2
    for name, content in zip(list(module.CHECKSUMS), contents, strict=True):
        (served / f"{name}.gz").write_bytes(gzip.compress(content))
        monkeypatch.setitem(module.CHECKSUMS, name, hashlib.sha256(content).hexdigest())

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            requests.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setattr(module, "SOURCE", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(module, "DEBIAN", tmp_path / "absent")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield lambda *options: module.main(["--device", "cpu", *map(str, options)]), requests
    server.shutdown()
    server.server_close()


def test_fashion_mnist_downloads_once(fashion, tmp_path):
    run, requests = fashion
    assert run("--quick")[-1][2] > 0.9
    assert run("--data", tmp_path / "served", "--epochs", 1)
    assert not requests
    assert run("--epochs", 2) == run("--epochs", 2)
    assert len(requests) == 4
    with pytest.raises(SystemExit, match="must hold"):
        run("--data", tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: gzip.compress(gzip.decompress(data) + b"\0"), "checksum"),
        (lambda data: data[:-20], "ended"),
        (lambda data: b"<html>Sign in</html>", "Not a gzip"),
        (lambda data: None, "404"),
    ],
)
def test_a_bad_download_is_not_kept(fashion, tmp_path, damage, message):
    run, _ = fashion
    path = tmp_path / "served" / "train-labels-idx1-ubyte.gz"
    good = path.read_bytes()
    path.unlink() if damage(good) is None else path.write_bytes(damage(good))
    with pytest.raises(SystemExit, match=f"(?s)train-labels.*{message}.*--data"):
        run()
    assert os.listdir(tmp_path / "cache" / "fashion-mnist") == ["train-images-idx3-ubyte.gz"]
    path.write_bytes(good)
    assert run("--epochs", 1)


def test_fashion_mnist_resumes(fashion, tmp_path):
    run, saved = fashion[0], ("--checkpoint", tmp_path / "run.safetensors")
    run("--epochs", 1, *saved)
    assert run("--epochs", 2, *saved) == run("--epochs", 2)
    with pytest.raises(SystemExit, match="does not fit"):
        run("--model", "cnn", *saved)


def test_the_convolutional_network_learns(fashion):
    history = fashion[0]("--model", "cnn", "--epochs", 3)
    assert history[-1][0] < history[0][0] / 2


@pytest.mark.parametrize("model", ["lstm", "transformer"])
def test_the_language_models_learn_a_text_of_ones_own(example, tmp_path, capsys, model):
    path = tmp_path / "text.txt"
    path.write_text("kélp forêts sway. " * 60, encoding="utf-16")
    options = ["--quick", "--device", "cpu", "--model", model, "--text", str(path)]
    assert example("char_lm").main([*options, "--steps", "60"]) < 0.5
    assert "of 15 kinds" in capsys.readouterr().out
    path.write_text("short")
    with pytest.raises(SystemExit, match="at least"):
        example("char_lm").main(options)


def test_resnet18_loads_a_folder(example, tmp_path, capsys):
    module = example("resnet18")
    weights = {
        name: x.numpy().astype(np.float16)
        for name, x in module.ResNet18().state_dict().items()
        if x.ndim
    }
    weights["fc.bias"][7] = 1000
    ka.save(tmp_path / "model.safetensors", weights)
    (tmp_path / "config.json").write_text('{"id2label": {"7": "kelp"}}')
    options = ["--quick", "--device", "cpu", "--weights", str(tmp_path)]
    assert module.main(options) == [7]
    assert "class 7  kelp" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="config.json"):
        module.main([*options, str(tmp_path / "config.json")])


@pytest.fixture
def replays(monkeypatch):
    """A list that grows with each replay. Falling back with a warning fails any test."""
    made, replay = [], Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda *args: made.append(1) or replay(*args))
    return made


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("digits", []),
        ("fashion_mnist", []),
        ("fashion_mnist", ["--model", "cnn"]),
        ("fashion_mnist", ["--model", "bn"]),
        ("pinn", []),
        ("char_lm", ["--model", "lstm", "--steps", "6"]),
        ("char_lm", ["--model", "transformer", "--steps", "6"]),
    ],
)
def test_every_example_replays(example, replays, name, options):
    example(name).main(["--quick", "--capture", "--device", QUICK, *options])
    assert replays


def test_resnet18_replays_from_the_second_image(example, replays, tmp_path):
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for path in paths:
        Image.new("RGB", (8, 8)).save(path)
    example("resnet18").main(["--quick", "--capture", "--device", QUICK, *map(str, paths)])
    assert replays


def test_a_physics_informed_network_finds_the_known_answer(example):
    assert example("pinn").main(["--device", "cpu", "--capture"]) < 1e-3
