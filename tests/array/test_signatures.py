"""Whatever NumPy's function or method accepts, ours accepts: by position, and by name."""

import inspect

import numpy as np
import pytest

import kelparray as ka

KIND = inspect.Parameter
# The same name for another job, or other formats.
UNLIKE = {"load", "save"}
# Ours has the standard's name or PyTorch's in this position, and takes NumPy's by keyword too.
ALSO_BY_KEYWORD = {"clip": {"a_min", "a_max"}, "flatten": {"order"}}
# Flags that mean nothing for an array that cannot be misaligned.
LEFT_OUT = {"setflags": {"align", "uic"}}
# They give NumPy's own function their other arguments as they come.
HANDED_TO_NUMPY = {
    "array2string", "format_float_positional", "format_float_scientific", "genfromtxt", "loadtxt",
    "savetxt",
}  # fmt: skip


def signature(function):
    try:
        return inspect.signature(function)
    except ValueError:  # Older NumPy gives none for functions written in C.
        return None


def shared(ours, theirs, names):
    pairs = [(name, getattr(ours, name), getattr(theirs, name, None)) for name in names]
    return [
        pytest.param(name, own, model, id=name)
        for name, own, model in pairs
        if callable(model) and own is not model and not inspect.isclass(model)
        if name not in UNLIKE and signature(model)
    ]


def gaps(name, ours, theirs):
    """What a call that fits the signature `theirs` could do that `ours` refuses or misreads."""
    own = ours.parameters
    ordered = [p for p in own.values() if p.kind <= KIND.POSITIONAL_OR_KEYWORD]
    named = {
        p.name for p in own.values() if p.kind in (KIND.POSITIONAL_OR_KEYWORD, KIND.KEYWORD_ONLY)
    }
    stars = {p.kind for p in own.values()}
    found = []
    if {KIND.VAR_POSITIONAL, KIND.VAR_KEYWORD} <= stars and name in HANDED_TO_NUMPY:
        return found
    for place, p in enumerate(theirs.parameters.values()):
        if p.name == "self" or p.name in LEFT_OUT.get(name, ()):
            continue
        if p.kind is KIND.VAR_POSITIONAL and p.kind not in stars:
            found.append(f"*{p.name}")
        if p.kind in (KIND.POSITIONAL_OR_KEYWORD, KIND.KEYWORD_ONLY) and p.name not in named:
            found.append(f"{p.name}=")
        if p.kind <= KIND.POSITIONAL_OR_KEYWORD:
            match = ordered[place] if place < len(ordered) else None
            loose = p.kind is KIND.POSITIONAL_ONLY or p.name in ALSO_BY_KEYWORD.get(name, ())
            if match is None or not (loose or match.name == p.name):
                found.append(f"{p.name} at position {place}")
        else:
            match = own.get(p.name) if p.kind is KIND.KEYWORD_ONLY else None
        if match is not None and p.default is not KIND.empty and match.default is KIND.empty:
            found.append(f"a default for {p.name}")
    return found


@pytest.mark.parametrize("name, ours, theirs", shared(ka, np, ka.__all__))
def test_functions(name, ours, theirs):
    assert gaps(name, signature(ours), signature(theirs)) == []


@pytest.mark.parametrize(
    "name, ours, theirs",
    shared(ka.RealArray, np.ndarray, [n for n in dir(ka.RealArray) if n[0] != "_"]),
)
def test_methods(name, ours, theirs):
    assert gaps(name, signature(ours), signature(theirs)) == []


@pytest.mark.parametrize(
    "ours, missing",
    [
        (lambda a, axis=0, *, where=True, more=1: 0, []),
        (lambda x, /, axis=0, *, where=True: 0, ["a=", "a at position 0"]),
        (lambda a, *, axis=0, where=True: 0, ["axis at position 1"]),
        (lambda a, axis, *, where=True: 0, ["a default for axis"]),
        (lambda a, axis=0, **options: 0, ["where="]),
    ],
)
def test_the_comparison_can_fail(ours, missing):
    assert gaps("f", signature(ours), signature(lambda a, axis=0, *, where=True: 0)) == missing
