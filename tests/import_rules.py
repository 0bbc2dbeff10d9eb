"""Two contracts for `lint-imports`, which pyproject.toml names."""

import ast
from importlib.util import resolve_name
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output

ROOT = Path(__file__).parents[1]


class Listing(Contract):
    """A contract that is kept when `faults` finds nothing."""

    def check(self, graph, verbose):
        faults = sorted(set(self.faults(graph)))
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check):
        for fault in check.metadata["faults"]:
            output.print_error(fault)


class SmallCircles(Listing):
    """No more than `largest` modules can all reach each other through their imports."""

    largest = fields.IntegerField()

    def faults(self, graph):
        for module in graph.modules:
            circle = graph.find_upstream_modules(module) & graph.find_downstream_modules(module)
            if len(circle | {module}) > self.largest:
                yield "These import each other: " + ", ".join(sorted(circle | {module}))


class ThroughInit(Listing):
    """Code outside a package takes from it only what its `__init__` offers."""

    exempt = fields.SetField(subfield=fields.StringField())
    entrances = fields.SetField(subfield=fields.StringField())  # Inner packages that may be named.

    def faults(self, graph):
        for module in graph.modules - self.exempt:
            path = ROOT.joinpath(*module.split("."))
            file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
            home = module if path.is_dir() else module.rpartition(".")[0]
            for line, source, name in imports(file, home):
                owner = source.rpartition(".")[0]
                inner = f"{source}.{name}"
                reaches_in = source in graph.modules and owner and not within(home, owner)
                unoffered = (
                    inner in graph.modules
                    and not within(home, source)
                    and not graph.direct_import_exists(importer=source, imported=inner)
                )
                if ((reaches_in and source not in self.entrances) or unoffered) and "._" in inner:
                    yield f"{file.relative_to(ROOT)}:{line} takes {name} from {source}"


def within(module, package):
    return f"{module}.".startswith(f"{package}.")


def imports(file, package):
    """The line, module and name of everything that a file imports."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((node.lineno, source, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name, "*") for alias in node.names)
