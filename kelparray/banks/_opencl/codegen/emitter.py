"""The one way from an expression to C: a constant for each node."""

from collections.abc import Callable, Iterable, Sequence

from ...._core import Expr
from . import ctext

# The C for a node that only its kernel knows how to get, given its arguments and width; else None.
Special = Callable[[Expr, Sequence[str], int], str | None]


class Emitter:
    """Defines nodes, and remembers their variables' names and widths."""

    def __init__(self, special: Special, name_of: Callable[[Expr], str] | None = None) -> None:
        self._special, self._name_of = special, name_of
        self.names: dict[Expr, str] = {}
        self._widths: dict[Expr, int] = {}

    def scope(self) -> "Emitter":
        """An emitter for an inner block, which sees these variables and keeps its own."""
        inner = Emitter(self._special, self._name_of)
        inner.names, inner._widths = dict(self.names), dict(self._widths)
        return inner

    def value(self, node: Expr, width: int) -> str:
        """A defined node as `width` lanes."""
        name = self.names[node]
        return name if self._widths[node] == width else f"({ctext.spread(name, node.dtype, width)})"

    def define(self, nodes: Iterable[Expr], width_of: Callable[[Expr], int] = lambda _: 1) -> str:
        """Statements for those of the nodes that have no variable yet. Arguments come first."""
        lines = []
        for node in nodes:
            if node in self.names:
                continue
            width = width_of(node)
            args = [self.value(arg, width) for arg in node.args]
            if node.op == "constant":
                text = ctext.spread(ctext.literal(node.value, node.dtype), node.dtype, width)
            else:
                text = self._special(node, args, width) or ctext.apply(node, args, width)
            name = self._name_of(node) if self._name_of else f"v{len(self.names)}"
            self.names[node], self._widths[node] = name, width
            lines.append(f"const {ctext.register_type(node.dtype, width)} {name} = {text};\n")
        return "".join(lines)
