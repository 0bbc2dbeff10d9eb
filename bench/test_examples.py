"""The array examples, whole, against the same source run on NumPy arrays."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("name", "capture", "target"),
    [
        ("kmeans", False, 1.5),
        ("heat", False, 1.5),
        ("option_pricing", False, 1.5),
        ("kmeans", True, 1.5),
        ("heat", True, 4),
        ("option_pricing", True, 4),
    ],
)
def test_example(compare, gpu, name, capture, target):
    run = runpy.run_path(str(EXAMPLES / f"{name}.py"))["run"]
    compare(
        f"examples/{name}.py, {'captured' if capture else 'eager'}",
        lambda: run(gpu, capture=capture),
        {"NumPy": lambda: run("numpy")},
        target={"NumPy": target},
        rounds=3,
    )
