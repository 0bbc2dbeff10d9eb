"""Expressions over a Space, as the pieces of code that the kernel files include.

    <parameters>  pointers, scalars, lengths and strides
    <start>       what is the same everywhere
    <plane>       offsets and values for `plane`
    <row>         the same for `row`
    <element>     the values at `col`, of which `lanes` lanes are real

Sizes and strides are arguments. Only whether a column stride is 0, 1 or neither shapes the source.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ...._core import DType, Expr, inputs_read, is_complex, walk
from ..._plan import Operand
from ..driver import Builder, magic_of
from . import ctext
from .emitter import Emitter
from .space import Axis, Space

START, PLANE, ROW, COLUMN = range(4)
_SHORTEST_VECTOR_ROW = 6
_PARTING = ("input", "real", "imag", "make_complex")
# All that OpenCL promises a kernel. Past these, sizes and strides go into a table in memory.
MOST_ARGUMENTS, MOST_ARGUMENT_BYTES = 128, 1024
# Where `planners/repeat.py` adds to a kernel, so that one launch serves several sets of arrays.
MORE_OPERANDS, CHOOSE_RUN = "// More operands", "// Choose a run"


class Generator:
    """Writes one kernel's pieces, and then adds the kernel to a plan.

    `exprs` are all that the kernel evaluates. `results` gives the C and level of `result` nodes.
    `parted` says that they come from `in_parts`.
    """

    def __init__(
        self,
        plan: Builder,
        space: Space,
        exprs: Sequence[Expr],
        inputs: Sequence[Operand],
        outputs: Sequence[Operand],
        results: Mapping[Expr, tuple[str, int]] | None = None,
        parted: bool = False,
    ) -> None:
        self._parted = parted
        self.plan, self.space, self.inputs, self.outputs = plan, space, inputs, outputs
        self.nodes = walk(exprs)
        self._results = dict(results or {})
        named = (name[1] for name in space.col.strides if name[0] == "input")  # type: ignore[index]
        self._read = sorted({*inputs_read(exprs), *named})
        self.arrays: dict[Any, Operand] = {("input", i): inputs[i] for i in self._read}
        self.arrays |= {("output", i): output for i, output in enumerate(outputs)}
        self._ids = {name: i for i, name in enumerate({**self.arrays, **space.col.strides})}
        self.tiled: set[Hashable] = set()  # Inputs that the kernel file stages in tiles.
        self._fixed: dict[str, Any] = {}
        self._scalars = {
            n: f"x{i}" for i, n in enumerate(n for n in self.nodes if n.op == "scalar")
        }
        self._emitter = Emitter(self._special, self._variable)
        self._levels: dict[Expr, int] = {}
        for node in self.nodes:
            self._levels[node] = self._level(node)
        self.width = self._choose_width()

    def _level(self, node: Expr) -> int:
        if node.op == "result":
            return self._results[node][1]
        if node.op == "input":
            return COLUMN if self.space.col.strides["input", node.attr] else ROW
        if node.op == "position":
            name = "position", node.attr
            if self.space.col.strides[name]:
                return COLUMN
            return ROW if any(axis.strides[name] for axis in self.space.rows) else PLANE
        # Memory is touched, and errors are reported, only for a row that really exists.
        least = ROW if node.op in ("load", "checked") else START
        return max([least, *(self._levels[arg] for arg in node.args)])

    @property
    def vectorisable(self) -> bool:
        """Whether every value that varies along a row has vector code."""
        for node in self.nodes:
            if self._levels[node] == COLUMN:
                if not (ctext.takes_vectors(node) or (self._parted and node.op in _PARTING)):
                    return False
                varying = [arg for arg in node.args if self._levels[arg] == COLUMN]
                if node.op == "load" and (len(varying) > 1 or not self._counts_up(varying[0])):
                    return False
        return self._parted or not any(is_complex(x.layout.dtype) for x in self.arrays.values())

    def _choose_width(self) -> int:
        planes, rows, cols = self.space.counts
        if not self.vectorisable:
            return 1
        if self.plan.family == "cpu":
            # One row is cheap at any width, so it takes the kernel that long rows need anyway.
            return 16 if cols >= _SHORTEST_VECTOR_ROW or planes * rows == 1 else 1
        # Eight-byte lanes coalesce well singly, and Mesa selects between vectors of them wrongly.
        wide = [n for n in self.nodes if self._levels[n] == COLUMN or n.op == "result"]
        if any(node.dtype.itemsize == 8 or not self._is_aligned(node) for node in wide):
            return 1
        if any(x.layout.dtype.itemsize == 8 for x in self.outputs):
            return 1
        outer = [axis for axis in (*self.space.planes, *self.space.rows) if axis.length > 1]
        for name, array in self.arrays.items():
            stride = self.space.col.strides.get(name, 0)
            ragged = not array.layout.aligned or any(
                axis.strides.get(name, 0) % 4 for axis in outer
            )
            if stride and (stride != 1 or ragged):
                return 1
        return 4

    def _gathers_rows(self, node: Expr) -> bool:
        """Whether a vectorisable gather reads from the start of a row, and never past its end."""
        layout, outer = self.inputs[node.attr].layout, (*self.space.planes, *self.space.rows)
        (axis,) = (i for i, arg in enumerate(node.args) if self._levels[arg] == COLUMN)
        place = node.args[axis]
        return (
            place.op == "position"
            and not any(x.strides["position", place.attr] for x in outer)
            and layout.shape[axis] >= self.space.col.length
            and layout.strides[axis] == 1
        )

    def _is_aligned(self, node: Expr) -> bool:
        """Whether a node is no gather, or one whose vectors of four are aligned."""
        if node.op != "load":
            return True
        layout = self.inputs[node.attr].layout
        askew = sum(step % 4 != 0 for step in layout.strides)  # The row's own stride is one.
        return self._gathers_rows(node) and layout.aligned and askew == 1

    def stream_defines(self, ahead: int = 4096) -> dict[str, int]:
        """Macros for a cpu kernel that reads `ahead` bytes ahead. Small work needs none."""
        planes, rows, cols = self.space.counts
        if planes * rows * cols < self.plan.tuning.prefetch_elements:
            return {}
        return {"PREFETCH_BYTES": ahead, "WHOLE_VECTORS": cols % self.width == 0}

    def _counts_up(self, node: Expr) -> bool:
        """Whether each lane of an integer holds one more than the lane before."""
        if node.op == "position":
            return self.space.col.strides["position", node.attr] == 1
        varying = [arg for arg in node.args if self._levels[arg] == COLUMN]
        forward = node.op == "add" or (node.op == "subtract" and varying[0] is node.args[0])
        return forward and len(varying) == 1 and self._counts_up(varying[0])

    # Arguments and addresses

    def argument(self, name: str, value: Any) -> str:
        """Add a fixed `idx` parameter, and return its name."""
        self._fixed[name] = value
        return name

    def scalar(self, node: Expr) -> str:
        """The name of the parameter for a `scalar` node, which is added if need be."""
        return self._scalars.setdefault(node, f"x{len(self._scalars)}")

    def pointer(self, name: Hashable) -> str:
        """The C name of an array's first element."""
        return f"p{self._ids[name]}"

    def origin(self, name: Hashable) -> str:
        """The C for an array's first element in the current plane."""
        return f"({self.pointer(name)} + a{self._ids[name]})"

    def row_origin(self, name: Hashable) -> str:
        """The C for an array's first element in the current row."""
        return f"({self.pointer(name)} + b{self._ids[name]})"

    def col_stride(self, name: Hashable) -> str:
        """The C for an operand's stride along a row."""
        stride = self.space.col.strides[name]
        return str(stride) if stride in (0, 1) else self.argument(f"c{self._ids[name]}", stride)

    def offsets(self, level: int) -> str:
        """Code that finds each operand's offset for `plane`, or from there for `row`."""
        counter, new, axes = ("plane", "a", self.space.planes)
        if level == ROW:
            counter, new, axes = ("row", "b", self.space.rows)
        lines = self._coordinates(counter, axes)
        for name in self.space.col.strides:
            i = self._ids[name]
            terms = [f"a{i}"] if level == ROW else []
            terms += [
                f"{counter}{k} * {self.argument(f'{counter}{k}_{i}', axis.strides[name])}"
                for k, axis in enumerate(axes)
            ]
            lines.append(f"const idx {new}{i} = {' + '.join(terms)};")
        return "\n".join(lines) + "\n"

    def _coordinates(self, counter: str, axes: Sequence[Axis]) -> list[str]:
        lines, rest = [], f"(uidx){counter}"
        for k in range(len(axes) - 1, 0, -1):
            length = self.argument(f"{counter}{k}_length", max(axes[k].length, 1))
            above = f"{rest} / (uidx){length}"
            if self.plan.family == "gpu":
                magic = self.argument(f"{counter}{k}_magic", magic_of(max(axes[k].length, 1)))
                above = f"quotient({rest}, {length}, {magic})"
            lines.append(f"const uidx {counter}{k}_above = {above};")
            lines.append(f"const idx {counter}{k} = {rest} - {counter}{k}_above * {length};")
            rest = f"{counter}{k}_above"
        return [*lines, f"const idx {counter}0 = {rest};"]

    # Values

    def hoisted(self, roots: Sequence[Expr], level: int) -> str:
        """Code for the scalars under `roots`, up to `level`, that have no variable yet."""
        return self._emitter.define(node for node in walk(roots) if self._levels[node] <= level)

    def per_column(self, roots: Sequence[Expr]) -> tuple[str, list[str]]:
        """Code for the values under `roots` that have no variable, and the roots as vectors."""
        inner = self._emitter.scope()
        code = inner.define(walk(roots), lambda n: self.width if self._levels[n] == COLUMN else 1)
        return code, [inner.value(root, self.width) for root in roots]

    def _variable(self, node: Expr) -> str:
        return f"v{self.nodes.index(node)}"

    def _special(self, node: Expr, args: Sequence[str], width: int) -> str | None:
        if node.op == "scalar":
            return self._scalars[node]
        if node.op == "result":
            return self._results[node][0]
        if node.op == "position":
            return self._position(node, width)
        if node.op in ("input", "load"):
            stored = (self._element if node.op == "input" else self._gather)(node, width)
            return ctext.from_stored(stored, node.dtype, width)
        if node.op == "checked":  # A second statement follows the value's.
            return f"{args[0]};\n{self._report(node.attr, args[1], width)}"
        return None

    def _position(self, node: Expr, width: int) -> str:
        name, level = ("position", node.attr), self._levels[node]
        if level != COLUMN:
            return f"{'a' if level == PLANE else 'b'}{self._ids[name]}"
        stride = self.col_stride(name)
        kind = ctext.register_type(node.dtype)
        first = f"({kind})(b{self._ids[name]} + col * {stride})"
        return first if width == 1 else f"{first} + CONVERT(LANES, {kind}) * ({kind}){stride}"

    def _element(self, node: Expr, width: int) -> str:
        name = "input", node.attr
        i = self._ids[name]
        if name in self.tiled:
            return f"FROM_TILE(tile{i})"
        if self._levels[node] != COLUMN:
            return f"p{i}[b{i}]"
        stride = self.col_stride(name)
        if width == 1:
            return f"p{i}[b{i} + col * {stride}]"
        kind = ctext.stored_type(node.dtype)
        return f"load_{kind}(p{i} + b{i} + col * {stride}, {stride}, 0, lanes)"

    def _gather(self, node: Expr, width: int) -> str:
        i, layout = self._ids["input", node.attr], self.inputs[node.attr].layout
        if len(node.args) != layout.ndim:
            raise IndexError(f"{len(node.args)} coordinates for an array of shape {layout.shape}.")
        inside, offset, along = ["true"], ["0"], None
        for axis, arg in enumerate(node.args):
            length = self.argument(f"n{i}_{axis}", layout.shape[axis])
            stride, at = "1", self._variable(arg)
            if width == 1 or self._levels[arg] != COLUMN or layout.strides[axis] != 1:
                stride = self.argument(f"t{i}_{axis}", layout.strides[axis])
            if width > 1 and self._levels[arg] == COLUMN:
                at = f"{at}.s0"
                along = at, length, stride
            else:
                size = "uidx" if arg.dtype.itemsize <= 4 else "ulong"
                inside.append(f"(({size}){at} < ({size}){length})")
            offset.append(f"(idx){at} * {stride}")
        valid, kind = " & ".join(inside), ctext.stored_type(node.dtype)
        if along is None:
            return f"({valid} ? p{i}[{' + '.join(offset)}] : ({kind})(0))"
        at, length, stride = along
        if self._gathers_rows(node):
            whole = f"load_{kind}(p{i} + ({' + '.join(offset)}), 1, 0, lanes)"
            return f"(({valid}) ? {whole} : (VECTOR({kind}))(0))"
        return (
            f"load_{kind}(p{i} + ({' + '.join(offset)}), {stride}, clamp(-{at}, 0L, 16L), "
            f"{valid} ? clamp({length} - {at}, 0L, (long)lanes) : 0)"
        )

    def _report(self, message: str, valid: str, width: int) -> str:
        bank = self.plan.bank
        self._fixed["status"] = bank.status
        number = self.argument(f"message{len(self._fixed)}", bank.message_number(message))
        failed = f"!{valid}" if width == 1 else f"any(~{valid} & (LANES < lanes))"
        return f"if ({failed}) atomic_cmpxchg(status, 0, (int){number})"

    def store(self, index: int, value: str, base: str = "b", shift: str = "") -> str:
        """Code that writes `value` to the current columns of an output."""
        name = "output", index
        i, dtype = self._ids[name], self.outputs[index].layout.dtype
        stride = self.col_stride(name) if self.space.col.length > 1 else "1"
        target = f"p{i} + {base}{i}{shift} + col * {stride}"
        value = ctext.to_stored(value, dtype, self.width)
        if self.width == 1:
            return f"*({target}) = {value};\n"
        return f"store_{ctext.stored_type(dtype)}({target}, {stride}, lanes, {value});\n"

    def outside_rows(self, roots: Sequence[Expr]) -> str:
        """Code that lets `roots` read their inputs after the row loop. These must have no rows."""
        numbers = [self._ids["input", i] for i in inputs_read(roots)]
        return "".join(f"const idx b{i} = a{i};\n" for i in numbers)

    def store_scalars(self, roots: Mapping[int, Expr], base: str, shift: str = "") -> str:
        """Code that writes outputs which do not vary along a row."""
        inner = self._emitter.scope()
        lines, names = [inner.define(walk(roots.values()))], inner.names
        for index, root in roots.items():
            i = self._ids["output", index]
            lines.append(f"p{i}[{base}{i}{shift}] = {ctext.to_stored(names[root], root.dtype, 1)};")
        return "\n".join(lines) + "\n"

    # Whole kernels

    def loops(self, roots: Sequence[Expr]) -> dict[str, str]:
        """The <start>, <plane> and <row> pieces for these expressions."""
        return {
            "start": self.hoisted(roots, START),
            "plane": self.offsets(PLANE) + self.hoisted(roots, PLANE),
            "row": self.offsets(ROW) + self.hoisted(roots, ROW),
        }

    def stores(self, roots: Sequence[Expr], base: str = "b", shift: str = "") -> str:
        """An <element> piece that evaluates `roots` and writes them to the outputs."""
        code, values = self.per_column(roots)
        return code + "".join(self.store(i, value, base, shift) for i, value in enumerate(values))

    def add_kernel(
        self,
        file: str,
        name: str,
        snippets: Mapping[str, str],
        fixed: Sequence[Any],
        groups: Sequence[int],
        *,
        group: int = 1,
        defines: Mapping[str, Any] | None = None,
        also: Sequence[Expr] = (),
        reach: int = 0,
        more: Sequence[tuple[Operand, bool]] = (),
        moved: Sequence[DType] = (),
    ) -> None:
        """Append the kernel to the plan. `also` are expressions that the snippets hold already.

        `more` operands become the parameters q0, r0, q1, r1 and so on: a pointer and an offset.
        Each comes with whether it is written. The kernel file also moves vectors of `moved`.
        """
        plan, arrays = self.plan, list(self.arrays.values())
        dtypes: list[DType] = [array.layout.dtype for array in arrays]
        parameters = [
            f"global {'const ' * (i < len(self._read))}{ctext.stored_type(dtype)} *p{i}, long o{i},"
            for i, dtype in enumerate(dtypes)
        ]
        parameters += [
            f"global {ctext.stored_type(x.layout.dtype)} *q{i}, long r{i},"
            for i, (x, _) in enumerate(more)
        ]
        parameters += [MORE_OPERANDS]
        parameters += [f"{ctext.register_type(n.dtype)} {x}," for n, x in self._scalars.items()]
        index = plan.index_type(arrays, int(np.prod(self.space.counts, dtype=object)), reach)
        rebase = f"{CHOOSE_RUN}\n" + "".join(f"p{i} += o{i};\n" for i in range(len(arrays)))
        named = dict(self._fixed)
        widths = [8, 8] * (len(arrays) + len(more))
        widths += [max(node.dtype.itemsize, 4) for node in self._scalars]
        widths += [np.dtype(index).itemsize] * (len(named) + len(fixed)) + [8]
        if len(widths) > MOST_ARGUMENTS or sum(widths) > MOST_ARGUMENT_BYTES:
            sizes = {x: named.pop(x) for x in self._fixed if x != "status"}
            named["sizes"] = plan.bank.table(np.array([*sizes.values(), 0], index))
            rebase += "".join(f"const idx {x} = sizes[{i}];\n" for i, x in enumerate(sizes))
        kinds = {"status": "global int *", "sizes": "global const idx *"}
        parameters += [f"{kinds.get(x, 'idx ')}{x}," for x in named]
        pieces = {
            **snippets,
            "parameters": "\n".join(parameters),
            "start": "PAGE_IN_CONSTANTS\n" + rebase + snippets["start"],
        }
        plan.kernel(
            f"{plan.family}/{file}",
            name,
            arrays[: len(self._read)],
            [*self.outputs, *(x for x, _ in more)],
            [*named.values(), *fixed],
            groups,
            group=group,
            index=index,
            defines={"WIDTH": self.width, **(defines or {})},
            prelude=ctext.prelude(
                [*self.nodes, *walk(also)], [*dtypes, *moved], plan.family, self.width, self._parted
            ),
            snippets=pieces,
            unwritten=[len(arrays) + i for i, (_, written) in enumerate(more) if not written],
            scalars=[(node.attr, node.dtype) for node in self._scalars],
        )
