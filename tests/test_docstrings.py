"""The examples in docstrings run, and the signatures say what the functions take."""

import ast
import doctest
from pathlib import Path

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn, optim

PACKAGE = Path(ka.__file__).parent
DEFINITIONS = [
    (f"{path.relative_to(PACKAGE).as_posix()}:{node.name}", node)
    for path in sorted(PACKAGE.rglob("*.py"))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    if isinstance(node, (ast.FunctionDef, ast.ClassDef))
]
FUNCTIONS = [(name, node) for name, node in DEFINITIONS if isinstance(node, ast.FunctionDef)]
EXAMPLES = [
    pytest.param(text, id=name)
    for name, node in DEFINITIONS
    if ">>> " in (text := ast.get_docstring(node) or "")
]


@pytest.mark.parametrize("text", EXAMPLES)
def test_an_example_shows_what_it_gives(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"ka": ka, "np": np, "nn": nn, "F": nn.functional, "optim": optim}
    example, report = doctest.DocTestParser().get_doctest(text, names, "example", None, 0), []
    with ka.default_device("cpu"):
        outcome = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


def parameters(function):
    return [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def test_few_parameters_are_bare_any():
    annotations = [x.annotation for _, node in FUNCTIONS for x in parameters(node) if x.annotation]
    assert sum(ast.unparse(x) == "Any" for x in annotations) < len(annotations) / 20


def test_functions_that_accept_pytorchs_names_declare_them():
    wrapped = {
        name: {x.arg for x in parameters(node)}
        for name, node in FUNCTIONS
        if "accepts_dim" in map(ast.unparse, node.decorator_list)
    }
    missing = [
        name
        for name, names in wrapped.items()
        if ("axis" in names) != ("dim" in names) or ("keepdims" in names) != ("keepdim" in names)
    ]
    assert missing == ["_array/_methods.py:unsqueeze"]  # Its overloads do.
