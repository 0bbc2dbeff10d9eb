"""Checkpoints: exact resumption, refusals that change nothing, and interrupted saves."""

import json
import math
import os
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open

import kelparray as ka
from kelparray import nn, optim
from kelparray._io import streaming as _streaming
from kelparray.random._stream import default_stream

# Written by format version 1. Never make it again: users have files like it.
VERSION_1 = Path(__file__).with_name("version-1.safetensors")


def build(device="cpu", seed=0, width=8):
    ka.manual_seed(seed)
    layers = nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout(0.3), nn.Linear(width, 2)
    model = nn.Sequential(*layers).to(device)
    optimizer = optim.AdamW(model.parameters(), amsgrad=True)
    return model, optimizer, optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 8)


def train(run, steps):
    model, optimizer, schedule = run
    for _ in range(steps):
        x = ka.random.randn(16, 4, dtype=np.float32, device=model[0].weight.device)
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), x[:, :2]).backward()
        optimizer.step()
        schedule.step()
    return run


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, ka.RealArray) else value


def snapshot(run):
    return [plain(part.state_dict()) for part in run], default_stream().state


@pytest.fixture
def path(tmp_path):
    ka.save_checkpoint(tmp_path / "run.ckpt", *train(build(), 2))
    return tmp_path / "run.ckpt"


@pytest.mark.parametrize("stop", [0, 3])
def test_a_resumed_run_equals_an_unbroken_one(bank, path, stop):
    expected = snapshot(train(build(bank), 8))
    ka.save_checkpoint(path, *train(build(bank), stop), extra={"step": stop})
    run = train(build(bank, seed=9), 1)
    done = ka.load_checkpoint(path, *run)["step"]
    assert snapshot(train(run, 8 - done)) == expected


def test_any_bank_loads_any_banks_checkpoint(gpu, path):
    for source, target in [(gpu, "cpu"), ("cpu", gpu)]:
        first = train(build(source), 2)
        ka.save_checkpoint(path, *first)
        expected, second = snapshot(first), build(target, seed=5)
        ka.load_checkpoint(path, *second)
        assert snapshot(second) == expected
        assert train(second, 1)[0][0].weight.device == target


def test_extra_comes_back_as_it_went(path):
    model = nn.Linear(1, 1)
    values = {"best": -math.inf, 3: (None, True, 2**70, "é"), "dict": [{"tuple": 0.1}], (1, 2): {}}
    arrays = {"a.b": np.arange(3)[::-1], "a": {"b": ka.ones(2, np.float32)}, "n": np.float32(0.5)}
    ka.save_checkpoint(path, model, extra=[values, arrays])
    found, loaded = ka.load_checkpoint(path, model)
    assert found == values
    assert_array_equal(loaded["a.b"], arrays["a.b"], strict=True)
    assert isinstance(loaded["a"]["b"], ka.RealArray)
    assert (loaded["a"]["b"].tolist(), loaded["n"]) == ([1, 1], 0.5)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="extra.when.0 is a object"):
        ka.save_checkpoint(path, model, extra={"when": [object()]})
    assert path.read_bytes() == before


def test_parts_can_be_left_out(path):
    model, optimizer, schedule = build(seed=4)
    state = default_stream().state
    ka.load_checkpoint(path, model, random_state=False)
    assert default_stream().state == state
    assert model[0].weight.tolist() == ka.load(path)["model.0.weight"].tolist()
    ka.load_checkpoint(path, model, scheduler=schedule)
    assert optimizer.param_groups[0]["lr"] == schedule.get_last_lr()[0] > 0.05
    ka.save_checkpoint(path, model)
    with pytest.raises(ValueError, match="optimizer: none was saved"):
        ka.load_checkpoint(path, model, optimizer)
    with pytest.raises(TypeError, match="model itself"):
        ka.save_checkpoint(path, model.state_dict())
    with pytest.raises(TypeError, match="path"):
        ka.save_checkpoint(model, path)


def refused(path, run, *phrases):
    before = snapshot(run)
    with pytest.raises(ValueError, match=path.name) as caught:
        ka.load_checkpoint(path, *run)
    assert [phrase for phrase in phrases if phrase not in str(caught.value)] == []
    assert snapshot(run) == before


def test_all_that_does_not_fit_is_listed(path):
    run = build(seed=1, width=5)
    run[0].add_module("more", nn.Linear(1, 1))
    run[0][3].bias = None
    phrases = "missing key 'more.weight'", "unexpected key '3.bias'", "(8, 4), not (5, 4)"
    refused(path, run, *phrases, "optimizer: parameter 0: exp_avg")
    model, optimizer, _ = build(seed=1)
    refused(path, (model, optim.SGD(model.parameters())), "another optimizer")
    refused(path, (model, optimizer, optim.lr_scheduler.StepLR(optimizer, 1)), "another schedule")


def test_truncated_files_are_refused(path):
    whole, run = path.read_bytes(), build(seed=1)
    for length in (0, 5, 8, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        refused(path, run, "truncated")


@pytest.mark.parametrize("chunk", [40, 2**20], ids=["chunked", "whole"])
def test_damage_is_refused(path, monkeypatch, chunk):
    monkeypatch.setattr(_streaming, "CHUNK_BYTES", chunk)
    saved, run = train(build(), 2), build(seed=1)
    ka.save_checkpoint(path, *saved, extra=1234)
    whole = path.read_bytes()
    start = 8 + int.from_bytes(whole[:8], "little")
    for place in [*range(start, len(whole), 41), whole.index(b"1234"), whole.index(b'"F32"') + 1]:
        damaged = bytearray(whole)
        damaged[place] ^= ord("F") ^ ord("I")
        path.write_bytes(damaged)
        refused(path, run, "checksum")
    with pytest.warns(RuntimeWarning, match="checksum does not match"):
        assert "model.0.weight" in ka.load(path)
    path.write_bytes(whole)
    assert ka.load_checkpoint(path, *run) == 1234
    assert snapshot(run) == snapshot(saved)


def test_the_checksum_is_as_documented(path):
    ka.save_checkpoint(path, nn.Linear(2, 1))
    with safe_open(path, "np") as file:
        metadata, arrays = file.metadata(), safetensors.numpy.load_file(path)
    text = f"kelparray.checkpoint\0{1}\0kelparray.state\0{metadata['kelparray.state']}\0".encode()
    text += b"model.bias\0F32\0" + b"1\0" + arrays["model.bias"].tobytes()
    text += b"model.weight\0F32\0" + b"1,2\0" + arrays["model.weight"].tobytes()
    assert metadata["kelparray.checksum"] == f"{zlib.crc32(text):08x}"


def test_a_checkpoint_edited_with_save_gets_a_new_checksum(path):
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    edited, model = path.with_suffix(".safetensors"), build()[0]
    ka.save(edited, {**ka.load(path), "model.3.bias": np.float32([5, 6])}, metadata)
    ka.load_checkpoint(edited, model)
    assert model[3].bias.tolist() == [5, 6]


def test_saving_downloads_each_array_once(gpu, path):
    model = nn.Linear(8, 4).to(gpu)
    with ka.track() as counts:
        ka.save_checkpoint(path, model)
    assert counts.download_bytes == 4 * 36


def test_other_files_are_refused(path):
    run, arrays = build(seed=1), ka.load(path)
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    other = path.with_suffix(".safetensors")
    ka.save(other, arrays, {**metadata, "kelparray.checkpoint": "2"})
    refused(other, run, "format version 2", "Upgrade")
    ka.save(other, arrays)
    refused(other, run, "not a checkpoint", "load_state_dict")
    ka.save(other, {"model.0.bias": arrays["model.0.bias"]}, metadata)
    refused(other, run, "corrupt")
    tree = json.loads(metadata["kelparray.state"])
    for part in ("model", "optimizer", "scheduler", "random"):
        ka.save(other, arrays, {**metadata, "kelparray.state": json.dumps({**tree, part: 3})})
        refused(other, run)


SAVE_TOO_MUCH = """
import resource, signal, sys
import kelparray as ka
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
model = ka.nn.Linear(200, 200, device="cpu")
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
ka.save_checkpoint(sys.argv[1], model)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("fate", ["SIG_IGN", "SIG_DFL"], ids=["no room", "killed"])
def test_a_save_that_stops_partway_leaves_the_old_file(path, fate):
    before = path.read_bytes()
    environment = {**os.environ, "PYTHONPATH": str(Path(ka.__file__).parents[1])}
    command = [sys.executable, "-B", "-c", SAVE_TOO_MUCH, str(path), fate]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if fate == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in result.stderr
        assert path.name in result.stderr.splitlines()[-1]
        assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_version_1_always_loads(bank):
    model = nn.Sequential(nn.Linear(2, 1)).to(bank)
    optimizer = optim.Adam(model.parameters())
    schedule = optim.lr_scheduler.StepLR(optimizer, 100)
    extra = ka.load_checkpoint(VERSION_1, model, optimizer, schedule)
    assert extra == {"epoch": 1, "best": math.inf, "size": (2, 1)}
    assert default_stream().state == (42, 0)
    assert optimizer.param_groups[0]["betas"] == (0.5, 0.75)
    # It began at weights [1, 2] with lr=0.5, and took one step with gradients of 1. A steady
    # gradient moves Adam by its rate, which halves at each step.
    assert_allclose(model[0].weight.numpy(), [[0.5, 1.5]], rtol=1e-6)
    for parameter in model.parameters():
        parameter.grad = ka.ones_like(parameter)
    optimizer.step()
    schedule.step()
    assert_allclose(model[0].weight.numpy(), [[0.25, 1.25]], rtol=1e-6)
    assert optimizer.state[model[0].weight]["exp_avg"].tolist() == [[0.75, 0.75]]
    assert schedule.get_last_lr() == [0.125]
