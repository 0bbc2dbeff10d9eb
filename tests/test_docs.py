"""The manual's code runs, its links lead somewhere, and the public names stay as released."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest
from runtime_helpers import run_script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_spec = importlib.util.spec_from_file_location(
    "make_reference", ROOT / "docs" / "make_reference.py"
)
make_reference = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(make_reference)


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_code_blocks_run(gpu, page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(code_of(page)), encoding="utf-8")
    code = f"import os, runpy; os.chdir({str(tmp_path)!r}); runpy.run_path('page.py')"
    assert "Warning" not in run_script(code, PYTHONWARNINGS="ignore:No GPU").stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "x", page.read_text(encoding="utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_is_current():
    written = make_reference.REFERENCE.read_text(encoding="utf-8")
    assert written == make_reference.reference(), "run: python docs/make_reference.py"


def test_public_functions_have_docstrings():
    names = make_reference.public_names()
    assert [
        f"{module}.{name}"
        for module, values in names.items()
        for name, value in values.items()
        if make_reference.parameters(value) and not make_reference.summary(value)
        if not name.endswith("__")
    ] == []


def accepts_old_calls(old, new):
    """Whether every call that fits the signature text `old` means the same under `new`."""

    def arguments(text):
        return ast.parse(f"def f{text or '()'}: pass").body[0].args

    unnamed = len(arguments(old).posonlyargs)

    def parse(text):
        args = arguments(text)
        names = [a.arg for a in args.posonlyargs + args.args]
        # No call can name a positional-only parameter, so its name may change.
        names[:unnamed] = map(str, range(unnamed))
        defaults = dict(zip(names[::-1], args.defaults[::-1], strict=False))
        defaults |= {a.arg: d for a, d in zip(args.kwonlyargs, args.kw_defaults, strict=True) if d}
        keywords = {
            *names[max(unnamed, len(args.posonlyargs)) :],
            *(a.arg for a in args.kwonlyargs),
        }
        stars = {kind for kind in ("vararg", "kwarg") if getattr(args, kind)}
        return names, keywords | stars, {k: ast.unparse(v) for k, v in defaults.items()}

    (names, keywords, defaults), (new_names, new_keywords, new_defaults) = parse(old), parse(new)
    added = {*new_names, *new_keywords} - {*names, *keywords, "vararg", "kwarg"}
    return (
        new_names[: len(names)] == names
        and keywords <= new_keywords
        and defaults.items() <= new_defaults.items()
        and added <= set(new_defaults)
    )


def test_the_compatibility_check_can_fail():
    assert accepts_old_calls("(x, /, a=1)", "(x, /, a=1, *, b=2)")
    assert accepts_old_calls("(x, /, a=1)", "(array, a=1)")
    assert not accepts_old_calls("(x, a=1)", "(array, a=1)")
    for broken in ("(x, /)", "(x, /, a=2)", "(x, /, b=2, a=1)", "(x, a=1, /)", "(x, /, a=1, *, b)"):
        assert not accepts_old_calls("(x, /, a=1)", broken)


def test_public_names_and_signatures_are_pinned():
    now, pinned = make_reference.signatures(), make_reference.pinned()
    assert sorted(now) == sorted(pinned), "new names: run python docs/make_reference.py"
    assert [name for name in pinned if not accepts_old_calls(pinned[name], now[name])] == []
