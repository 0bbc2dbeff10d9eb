"""Python's instructions as a few actions on the stack, the same in every version of Python.

An instruction that is not listed, or whose effect on the stack is not the listed one, becomes
"unknown": everything on the stack escapes, and so does whatever it names.
"""

import dis
import functools
import operator
import sys
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

_NULL_LAST = sys.version_info >= (3, 13)  # Whether a callable's spare slot comes after it.

# A method of the tracer's frame, and its arguments.
Action = tuple[Any, ...]


class Step(NamedTuple):
    """One instruction, and the offsets that can run after it without an exception."""

    actions: tuple[Action, ...]
    offset: int
    following: int
    jumps: bool


# Ends of loops do nothing here: the tracer drops the iterator when it sees the loop's jump.
_IDLE = {
    *("NOP", "RESUME", "PRECALL", "NOT_TAKEN", "END_FOR", "POP_ITER", "MAKE_CELL"),
    *("COPY_FREE_VARS", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
    "DELETE_FAST",
}
# These hand their operands to compiled code, and push so many results.
_CONSUMING = {
    **dict.fromkeys(("COMPARE_OP", "BINARY_SLICE", "BUILD_SLICE"), 1),
    **dict.fromkeys(("UNARY_NEGATIVE", "UNARY_POSITIVE", "UNARY_INVERT", "BUILD_SET"), 1),
    **dict.fromkeys(("FORMAT_VALUE", "FORMAT_WITH_SPEC", "CONVERT_VALUE"), 1),
    **dict.fromkeys(("BUILD_MAP", "BUILD_CONST_KEY_MAP", "LOAD_ASSERTION_ERROR"), 1),
    **dict.fromkeys(("LOAD_COMMON_CONSTANT",), 1),
    **dict.fromkeys(("LIST_APPEND", "SET_ADD", "MAP_ADD", "STORE_SLICE", "SET_UPDATE"), 0),
    **dict.fromkeys(("DICT_UPDATE", "DICT_MERGE"), 0),
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), 2),
}
_KEY_MAKING = {"+": operator.add, "-": operator.sub, "//": operator.floordiv, "%": operator.mod}
# Each with its action and its effect on the stack's height.
_SIMPLE: dict[str, tuple[Action, int]] = {
    "POP_TOP": (("drop", 1, 0), -1),
    "IS_OP": (("drop", 2, 1), -1),
    "PUSH_NULL": (("null",), 1),
    "LOAD_FAST_AND_CLEAR": (("drop", 0, 1), 1),
    "BINARY_SUBSCR": (("subscript",), -1),
    "STORE_SUBSCR": (("store_item",), -3),
    "DELETE_SUBSCR": (("delete_item",), -2),
    "CONTAINS_OP": (("contains",), -1),
    "TO_BOOL": (("test", 1), 0),
    "UNARY_NOT": (("test", 1), 0),
    "LIST_EXTEND": (("extend",), -1),
    "LIST_TO_TUPLE": (("iterate",), 0),
    "SET_FUNCTION_ATTRIBUTE": (("finish_function",), -1),
}
_NAMED: dict[str, tuple[str, int]] = {
    "LOAD_DEREF": ("load_cell", 1),
    "STORE_DEREF": ("store_cell", -1),
    "DELETE_DEREF": ("use_cell", 0),
    "LOAD_CLOSURE": ("capture_cell", 1),
    "LOAD_NAME": ("load_name", 1),
    "STORE_NAME": ("store_name", -1),
    "STORE_GLOBAL": ("store_global", -1),
    "STORE_ATTR": ("store_attribute", -2),
    "DELETE_ATTR": ("delete_attribute", -1),
    "IMPORT_NAME": ("import_module", -1),
    "IMPORT_FROM": ("import_member", 1),
    "LOAD_CONST": ("constant", 1),
    "LOAD_SMALL_INT": ("constant", 1),
    "COPY": ("copy", 1),
    "SWAP": ("swap", 0),
}


@functools.lru_cache(maxsize=4096)
def steps_of(identity: int, code: types.CodeType) -> dict[int, Step]:
    """The steps by offset. `identity` is the code's id: equal code may have other constants."""
    listed = list(dis.get_instructions(code))
    real = [x for x in listed if x.opname != "EXTENDED_ARG"]
    closures = _closure_loads(real)
    steps: dict[int, Step] = {}
    number, waiting = 0, []
    for index, instruction in enumerate(listed):
        waiting.append(instruction.offset)
        if instruction.opname == "EXTENDED_ARG":  # Python reports this, the next, or both.
            continue
        before = real[number - 1].opname if number else ""
        is_start = "RETURN_GENERATOR" in (before, instruction.opname)
        if is_start or (before == "END_FOR" and sys.version_info >= (3, 13)):
            actions: Sequence[Action] = ()
        elif instruction.offset in closures:
            actions = [("capture_cell", name) for name in _names(instruction)]
        else:
            actions = _actions(instruction, before)
        following = listed[index + 1].offset if index + 1 < len(listed) else -1
        jumps = instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs
        steps.update(dict.fromkeys(waiting, Step(tuple(actions), waiting[0], following, jumps)))
        number, waiting = number + 1, []
    return steps


def _closure_loads(instructions: Sequence[dis.Instruction]) -> set[int]:
    """The offsets that load cells for a new function. They may look like loads of variables."""
    offsets = set()
    for index, instruction in enumerate(instructions):
        code = instruction.argval if instruction.opname == "LOAD_CONST" else None
        if isinstance(code, types.CodeType) and instructions[index - 1].opname == "BUILD_TUPLE":
            left, at = len(code.co_freevars), index - 2
            while left > 0:
                offsets.add(instructions[at].offset)
                left, at = left - len(_names(instructions[at])), at - 1
    return offsets


def _names(instruction: dis.Instruction) -> tuple[Any, ...]:
    value = instruction.argval
    return value if isinstance(value, tuple) else (value,)


def _actions(instruction: dis.Instruction, before: str) -> Sequence[Action]:
    name, opcode = instruction.opname, instruction.opcode
    effect = dis.stack_effect(opcode, instruction.arg, jump=False)
    if name in _IDLE:
        return ()
    actions, expected = _known(instruction, effect, before)
    if actions is not None and expected in (effect, None):
        return actions
    kinds = dis.hasname, dis.haslocal, dis.hasfree
    return [("unknown", name, _names(instruction) if any(opcode in x for x in kinds) else ())]


def _known(
    instruction: dis.Instruction, effect: int, before: str
) -> tuple[Sequence[Action] | None, int | None]:
    """An instruction's actions, and the effect on the stack that they assume."""
    name, value, number = instruction.opname, instruction.argval, instruction.arg or 0
    if name in _SIMPLE:
        return [_SIMPLE[name][0]], _SIMPLE[name][1]
    if name in _NAMED:
        return [(_NAMED[name][0], value)], _NAMED[name][1]
    if name == "STORE_FAST_LOAD_FAST":  # The frame does not show the stored value yet.
        stored, loaded = value
        return [("store", stored), ("load_next" if stored == loaded else "load", loaded)], 0
    if name.startswith("LOAD_FAST"):
        return [("load", variable) for variable in _names(instruction)], len(_names(instruction))
    if name.startswith("STORE_FAST"):
        return [("store", variable) for variable in _names(instruction)], -len(_names(instruction))
    if name == "LOAD_GLOBAL":
        actions: list[Action] = [("load_global", value), *[("null",)] * (number & 1)]
        return actions if _NULL_LAST else actions[::-1], len(actions)
    if name in ("LOAD_ATTR", "LOAD_METHOD") and effect in (0, 1):
        return [("attribute", value), *[("null",)] * effect], None
    if name == "LOAD_SUPER_ATTR":
        return [("inherited",), ("attribute", value), *[("null",)] * (number & 1)], (number & 1) - 2
    if name == "BINARY_OP":
        sign = instruction.argrepr
        return [("subscript",) if sign == "[]" else ("arithmetic", _KEY_MAKING.get(sign))], -1
    if name == "FORMAT_SIMPLE" or (name == "FORMAT_VALUE" and not number):
        return [("work_out", format, 1)], 0
    if name == "BUILD_STRING":
        return [("work_out", lambda *parts: "".join(parts), number)], 1 - number
    if name.startswith("POP_JUMP"):
        return [("drop", 1, 0) if name.endswith("NONE") else ("test", 0)], -1
    if name in ("BUILD_TUPLE", "BUILD_LIST"):
        return [("collect", number, name == "BUILD_TUPLE")], 1 - number
    if name == "UNPACK_SEQUENCE":
        return [("unpack", number)], number - 1
    if name == "GET_ITER" and effect in (0, 1):  # An index may lie above the iterator.
        return [("iterate",), *[("null",)] * effect], None
    if name == "LOAD_COMMON_CONSTANT" and type(value) in (int, str, bool, type(None)):
        return [("constant", value)], 1
    if name == "FOR_ITER":
        return [("advance",)], 1
    if name == "MAKE_FUNCTION":
        return [("make_function", -effect)], None
    if name == "CALL_INTRINSIC_1" and instruction.argrepr == "INTRINSIC_LIST_TO_TUPLE":
        return [("iterate",)], 0
    if name in ("RETURN_VALUE", "RETURN_CONST"):
        return [("finish",)], None
    if name == "YIELD_VALUE":
        return [("pause",)], 0
    if name in ("RERAISE", "RAISE_VARARGS", "CLEANUP_THROW", "END_ASYNC_FOR"):
        return [("throw",)], None
    if name in _CONSUMING:
        return [("consume", _CONSUMING[name] - effect, _CONSUMING[name])], None
    return _call(name, number, effect, before)


def _call(
    name: str, count: int, effect: int, before: str
) -> tuple[Sequence[Action] | None, int | None]:
    if name == "KW_NAMES":
        return [("name_arguments",)], 0
    if name == "CALL":  # After PRECALL, the two share the effect.
        return [("call", count)], None if before == "PRECALL" else -1 - count
    if name == "CALL_KW":
        return [("drop", 1, 0), ("name_arguments",), ("call", count)], -2 - count
    if name == "CALL_FUNCTION_EX" and effect in (-2, -3):
        return [("call_unpacked", -1 - effect)], None
    return None, None
