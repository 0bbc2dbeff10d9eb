"""What a user's mypy says of programs that use kelparray."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PRELUDE = """
import numpy as np
import kelparray as ka
from kelparray import data, nn, optim
from kelparray.nn import functional as F

x = ka.ones((2, 3))

@ka.capture
def step(x: ka.RealArray, scale: float = 1.0) -> ka.RealArray:
    return x * scale

@ka.no_grad()
def quiet(x: ka.RealArray) -> float:
    return float(x)

@ka.fused
def softsign(x: ka.RealArray) -> ka.RealArray:
    return x / (1 + ka.abs(x))
"""
MISTAKES = [
    "ka.zerso(3)",
    'ka.sum(x, axis="rows")',
    'ka.zeros("three")',
    'nn.Conv2d(1, 1, kernel_size="3")',
    "ka.zeros(3, device=0)",
    'ka.exp("1")',
    'x + "1"',
    "x.summ()",
    "x.sum(axes=0)",
    "x.var(axis=0.5)",
    "x.reshape(2.0, 3)",
    'step(x, scale="2")',
    "step(x).shap",
    "quiet(x, x)",
    "softsign()",
    "ka.linalg.inv(x).shap",
    "ka.linalg.nrom(x)",
    'ka.random.default_rng(0).normal(size="3")',
    "F.conv2d(x, x, strides=2)",
    'optim.Adam([x], lr="fast")',
    'data.Loader(data.Arrays(np.ones(3)), batch_size="8")',
]
SOUND = [
    "ka.zeros((2, np.int64(3)), ka.float32, device=x.device)",
    "ka.sum([[1.0, 2.0]], axis=(0, 1), keepdims=True)",
    "x.sum(dim=1, keepdim=True).unsqueeze(dim=0)",
    "ka.add(np.ones(3), 1, out=x[0])",
    "x[None, ..., x[0] > 0][[0], 1:]",
    "(1 - x == 0).any()",
    "ka.nn.Linear(3, 2).to_gpu().weight.shape",
    "ka.capture(nn.Linear(3, 2)).weight.shape",
    "step.explain()",
]
ARRAYS = [
    "step(x)",
    "softsign(x)",
    "x == x",
    "2 * x @ x.T",
    "ka.where(x > 0, x, 0)",
    "ka.linalg.inv(x)",
    "ka.linalg.solve(x, x)",
    "ka.linalg.svd(x).U",
    "ka.fft.rfft(x)",
    "ka.special.erf(x)",
    "F.relu(x)",
]


def mypy(folder, *arguments):
    """Its report, with default settings, as a user who has installed the package gets it."""
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", *map(str, arguments)]
    environment = {**os.environ, "MYPYPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("user")


@pytest.fixture(scope="module")
def said(folder):
    """What mypy says of each line of one program."""
    lines = [*PRELUDE.splitlines(), *MISTAKES, *SOUND, *(f"reveal_type({x})" for x in ARRAYS)]
    (folder / "program.py").write_text("\n".join(lines))
    found = dict.fromkeys(lines, "")
    for number, text in re.findall(r"^program.py:(\d+): (.*)", mypy(folder, "program.py"), re.M):
        found[lines[int(number) - 1]] += text
    return found


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_rejected(said, line):
    assert said[line].startswith("error")


def test_sound_lines_are_accepted(said):
    assert {line: said[line] for line in (*PRELUDE.splitlines(), *SOUND) if said[line]} == {}


@pytest.mark.parametrize("expression", ARRAYS)
def test_results_are_known_to_be_arrays(said, expression):
    assert re.fullmatch(
        r'note: Revealed type is "[\w.]*RealArray"', said[f"reveal_type({expression})"]
    )


def test_the_examples_are_accepted(folder):
    options = "--check-untyped-defs", "--ignore-missing-imports", "--allow-redefinition"
    report = mypy(folder, *options, *sorted((ROOT / "examples").glob("*.py")))
    assert report.startswith("Success"), report
