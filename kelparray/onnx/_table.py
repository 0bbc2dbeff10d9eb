"""The table of operators. A function's signature says all that the loader must know of it.

Its positional parameters are the node's inputs, and the annotation says how each arrives:

    RealArray               on the model's device
    Operand                 the same, but a single number that the host knows comes as a scalar
    Fixed, Setting          those two, for an input that is never trained
    Index                   on the device, or an int if the host knows it and it has no axes
    int, float, list[...]   as Python's numbers, which a device array must be read for
    Shaped                  wherever it is, since only its shape and dtype are looked at
    Value                   as it is
    None                    not at all: a model that gives it is refused

A node's attributes go by name, so one that later opsets made an input needs no second function. An
attribute that the function lacks, or whose value does not fit the annotation, is refused at load.
Some keywords get facts about the node: `outputs` their number, `wanted` which of them are not left
out, `version` its opset, and `narrow` whether its first input's type has fewer bits than its dtype.
"""

import enum
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np

from .._array import RealArray

Operand: TypeAlias = RealArray | np.generic
Fixed: TypeAlias = Annotated[RealArray, "fixed"]
Setting: TypeAlias = Annotated[Operand, "fixed"]
Index: TypeAlias = RealArray | int
Shaped: TypeAlias = RealArray | np.ndarray
# NumPy's arrays are what the host knows: constants, and whatever follows from shapes.
Value: TypeAlias = RealArray | np.ndarray | list[RealArray] | None
Flag: TypeAlias = Literal[0, 1]

Function = TypeVar("Function", bound=Callable[..., object])
Check: TypeAlias = Callable[[Mapping[str, Any]], str | None]

NEWEST_OPSET = 29
SUPPLIED = ("outputs", "wanted", "version", "narrow")


class Body(typing.Protocol):
    """A subgraph, as an operator gets it."""

    def __call__(self, *inputs: Value) -> list[Value]:
        """Run it."""

    def no_results(self, first: int) -> list[RealArray]:
        """Its outputs from number `first` on, as they are declared, stacked zero times."""


class Takes(enum.Enum):
    """How an input arrives."""

    ARRAY = frozenset({RealArray})
    OPERAND = frozenset({RealArray, np.generic})
    INDEX = frozenset({RealArray, int})
    SHAPE = frozenset({RealArray, np.ndarray})
    SEQUENCE = frozenset({list[RealArray]})
    ANY = frozenset({RealArray, np.ndarray, list[RealArray]})
    NOTHING = frozenset[object]()
    INT = frozenset({int})
    FLOAT = frozenset({float})
    INTS = frozenset({list[int]})
    FLOATS = frozenset({list[float]})
    HOST = frozenset({np.ndarray})


ON_HOST = (Takes.INT, Takes.FLOAT, Takes.INTS, Takes.FLOATS, Takes.HOST)


def _members(annotation: object) -> Iterator[object]:
    origin = typing.get_origin(annotation)
    if origin in (typing.Union, types.UnionType, Annotated):
        for part in typing.get_args(annotation):
            yield from _members(part)
    elif annotation not in (None, type(None)):
        yield annotation


def _fits(value: object, annotation: object) -> bool:
    for member in _members(annotation):
        origin, parts = typing.get_origin(member), typing.get_args(member)
        if origin is Literal:
            fits = type(value) is type(parts[0]) and value in parts
        elif origin is list:
            fits = isinstance(value, list) and all(_fits(item, parts[0]) for item in value)
        elif member is Body:
            fits = hasattr(value, "nodes")
        else:
            kind = (int, float) if member in (float, np.generic) else member
            fits = isinstance(kind, (type, tuple)) and isinstance(value, kind)
        if fits:
            return True
    return False


class Operator:
    """One entry. It applies from opset `since`, and has at most `gives` outputs, if that is given.

    An `impure` one never runs ahead of time or in the host's place: it draws numbers, makes a
    sequence or runs a subgraph. One that `grows` makes large results from a few numbers. The shape
    of one that `counts` depends on its inputs' values. `check` says what it cannot do. Its
    `**settings` are the keywords of the function that it `passes_to`.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        since: int = 1,
        gives: int | None = 1,
        impure: bool = False,
        grows: bool = False,
        counts: bool = False,
        check: Check | None = None,
        passes_to: Callable[..., Any] | None = None,
    ) -> None:
        self.name, self.function, self.since, self.gives = name, function, since, gives
        self.impure, self.grows, self.counts, self.check = impure, grows, counts, check
        self._passes_to = passes_to

    def __reduce__(self) -> tuple[object, ...]:
        return find, (self.name, self.since)

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """The function's parameters."""
        found = [*inspect.signature(self.function).parameters.values()]
        if self._passes_to is not None:
            others = inspect.signature(self._passes_to).parameters.values()
            found += [p for p in others if p.kind is p.KEYWORD_ONLY]
        return {p.name: p for p in found if p.kind is not p.VAR_KEYWORD}

    @functools.cached_property
    def _inputs(self) -> list[tuple[inspect.Parameter, Takes, bool]]:
        found = []
        for p in self.parameters.values():
            if p.kind is not p.KEYWORD_ONLY:
                members = frozenset(_members(p.annotation))
                found.append((p, Takes(members - {"fixed"}), "fixed" in members))
        return found

    def _input(self, position: int) -> tuple[inspect.Parameter, Takes, bool] | None:
        inputs = self._inputs
        if position < len(inputs):
            return inputs[position]
        variadic = inputs and inputs[-1][0].kind is inspect.Parameter.VAR_POSITIONAL
        return inputs[-1] if variadic else None

    def takes(self, position: int) -> Takes:
        """How an input arrives."""
        return found[1] if (found := self._input(position)) else Takes.NOTHING

    def is_fixed(self, position: int) -> bool:
        """Whether an input is never trained."""
        return bool((found := self._input(position)) and found[2])

    def objections(
        self, given: list[bool], attributes: Mapping[str, object], outputs: int
    ) -> Iterator[str]:
        """What it cannot do of a node that has these inputs, attributes and outputs."""
        filled = {*attributes, *SUPPLIED}
        for position, present in enumerate(given):
            found = self._input(position)
            if present and (found is None or found[1] is Takes.NOTHING):
                yield f"with the input {found[0].name if found else position}"
            elif found and found[0].name in attributes:
                yield f"with {found[0].name} as both an input and an attribute"
            elif found and (present or type(None) in typing.get_args(found[0].annotation)):
                filled.add(found[0].name)
        sound = True
        for name, value in attributes.items():
            p = self.parameters.get(name)
            if p is None or name in SUPPLIED or p.kind is p.VAR_POSITIONAL:
                yield f"with the attribute {name}"
            elif not _fits(value, p.annotation):
                sound = False
                yield f"with {name}={value!r}"
        for name, p in self.parameters.items():
            if p.default is p.empty and p.kind is not p.VAR_POSITIONAL and name not in filled:
                sound = False
                yield f"without {name}"
        if self.gives is not None and outputs > self.gives:
            yield f"with {outputs} outputs"
        if sound and self.check and (objection := self.check(attributes)):
            yield objection


TABLE: dict[str, list[Operator]] = {}


def operator(*names: str, **options: Any) -> Callable[[Function], Function]:
    """Enter a function in the table. Another domain goes before the name, with a dot."""

    def enter(function: Function) -> Function:
        for name in names:
            TABLE.setdefault(name, []).append(Operator(name, function, **options))
            TABLE[name].sort(key=lambda entry: -entry.since)
        return function

    return enter


def find(name: str, version: int) -> Operator | None:
    """The entry for an operator in an opset."""
    return next((entry for entry in TABLE.get(name, ()) if entry.since <= version), None)
