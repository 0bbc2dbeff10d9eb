"""Write docs/reference.md from the docstrings, and pin new public names in tests/public_api.txt."""

import importlib
import inspect
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REFERENCE, PINNED = ROOT / "docs" / "reference.md", ROOT / "tests" / "public_api.txt"
SUBMODULES = (
    "linalg fft sparse sparse.linalg special random distributions autograd autograd.functional "
    "nn nn.functional nn.init nn.utils nn.utils.parametrizations nn.utils.parametrize "
    "optim optim.lr_scheduler data data.transforms parallel onnx onnx.backend banks "
    "lib.stride_tricks testing"
)
MODULES = ["kelparray", *(f"kelparray.{name}" for name in SUBMODULES.split())]

# Classes that users never name, but whose instances public functions give.
RETURNED = {
    "capture()": "_capture.function.Captured",
    "memory_stats()": "banks.MemoryStats",
    "profile()": "_runtime.profile.Profile",
    "profile().kernels[]": "_runtime.profile.KernelTime",
    "track()": "_runtime.Counts",
}
ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor divmod"
PROTOCOLS = (
    "lt le gt ge eq ne neg pos abs invert round bool int float complex index len iter next "
    "contains getitem setitem delitem call enter exit array array_namespace array_ufunc "
    "array_function dlpack dlpack_device"
)
OPERATORS = {f"__{form}{name}__" for name in ARITHMETIC.split() for form in ("", "r", "i")}
OPERATORS |= {f"__{name}__" for name in PROTOCOLS.split()}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("kelparray")


def is_public(name):
    return not name.startswith("_") or name in OPERATORS


def fields(kind):
    return getattr(kind, "_fields" if issubclass(kind, tuple) else "__dataclass_fields__", ())


def members(kind, public):
    """A class's public attributes, apart from those that a public base class lists."""
    inherited = {base for parent in kind.__mro__[1:] if parent in public for base in parent.__mro__}
    found = {}
    for base in reversed(kind.__mro__):
        if is_ours(base) and base not in inherited:
            found |= {name: getattr(kind, name) for name in vars(base) if is_public(name)}
    found = {k: v for k, v in found.items() if callable(v) or isinstance(v, property)}
    return dict(sorted((found | dict.fromkeys(fields(kind))).items()))


def public_names():
    """Each module's public names and their values, with "Class.member" after each class."""
    modules = {name: importlib.import_module(name) for name in MODULES}
    exported = {
        name: {key: getattr(module, key) for key in sorted(module.__all__)}
        for name, module in modules.items()
    }
    for name, path in RETURNED.items():
        module, _, kind = f"kelparray.{path}".rpartition(".")
        exported["kelparray"][name] = getattr(importlib.import_module(module), kind)
    classes = {v for values in exported.values() for v in values.values() if inspect.isclass(v)}
    result = {}
    for module, values in exported.items():
        result[module] = {}
        for name, value in values.items():
            if not inspect.ismodule(value) and name not in RETURNED:
                result[module][name] = value
            if inspect.isclass(value):
                result[module] |= {f"{name}.{k}": v for k, v in members(value, classes).items()}
    return result


def parameters(value):
    """The signature without annotations, as in "(x, /, axis=None)"; empty if there is none."""
    if not callable(value) or not is_ours(value):
        return ""
    try:
        signature = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    except ValueError:
        return ""
    if inspect.isclass(value) and not is_ours(value.__init__):
        return f"({', '.join(value._fields)})" if issubclass(value, tuple) else ""
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r"<class '(?:numpy\.)?([\w.]+)'>|<[^>]*>", lambda m: m[1] or "...", text)


def summary(value):
    """The first paragraph of the docstring."""
    if not (isinstance(value, property) or (callable(value) and is_ours(value))):
        return ""
    return " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())


def signatures():
    """Every public name's parameters, by its full name."""
    names = public_names()
    return {f"{m}.{name}": parameters(value) for m in names for name, value in names[m].items()}


def pinned():
    """The same, as tests/public_api.txt has them."""
    lines = PINNED.read_text(encoding="utf-8").splitlines() if PINNED.exists() else []
    return dict(re.fullmatch(r"((?:[\w.]|[(\[][)\]](?=\.))+)(.*)", line).groups() for line in lines)


def reference():
    """The text of the reference page."""
    lines = ["# Reference", "", "Made from the docstrings; `help(name)` gives each in full."]
    for module, values in public_names().items():
        lines += ["", f"## {module}", ""]
        for name, value in values.items():
            if name.rpartition(".")[2] in OPERATORS:
                continue
            text = summary(value)
            entry = f"`{name}{parameters(value)}`{': ' * bool(text)}{text}"
            lines.append(f"{'  ' * ('.' in name)}- {entry}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
    kept = signatures() | pinned()
    PINNED.write_text("".join(f"{name}{kept[name]}\n" for name in sorted(kept)), encoding="utf-8")
