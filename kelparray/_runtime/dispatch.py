"""The one point that all device work passes through."""

import contextlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, cast

from .._core import (
    EAGER,
    PRODUCTS,
    Append,
    Batch,
    CheckedScatter,
    DeviceError,
    Expr,
    Fourier,
    Layout,
    LiveNumber,
    Map,
    Operation,
    OutOfMemoryError,
    ResidencyError,
    Scatter,
    Source,
    called_function,
    copy_of,
    count,
    factors_of,
    inputs_read,
    layout_like,
    state,
    user_statement,
    warn,
)
from ..banks import Bank, Buffer, Plan, Request
from .view import View, scratch

PLANS_PER_BANK = 4096
PLANS_PER_LAYER = 256


def dispatch(
    op: Operation,
    inputs: Sequence[View],
    outputs: Sequence[View],
    scalars: Sequence[Any] = (),
    name: str = "an operation",
) -> None:
    """Queue `op` on the bank where the operands live. `name` is for errors and profiles."""
    # Every operation comes here, so this is written to make few calls.
    bank = outputs[0]._storage.buffer.bank
    buffers, offsets = [], []
    key: list[object] = [bank, type(op), op, len(inputs)]
    for view in (*inputs, *outputs):
        buffer = view._storage.buffer
        if buffer.bank is not bank or buffer.fault:
            if state.skipping_init and _stays_unset(op, inputs, outputs):
                return None
            _check_operands(op, inputs, outputs, name)
        buffers.append(buffer)
        offsets.append(view._offset)
        key.append(view._layout)
    written = buffers[len(inputs) :]
    for buffer in written:
        if buffer.version:  # A new buffer can be neither read-only nor an input.
            check_writable(outputs, name)
            if bank.pool.returned:
                bank.pool.note_returns()  # As taking a new buffer would have.
            if type(op) is not Batch:
                apart = _kept_apart(op, inputs, outputs, written)
                if apart is not inputs:
                    return dispatch(op, apart, outputs, scalars, name)
            break
    if not outputs[0]._layout.size:
        return None

    modes = state
    if modes.listener is not EAGER:
        numbers = modes.listener.operation(op, inputs, outputs, scalars, name)
        if numbers is None:
            return _note_written(written, name)
        scalars = numbers
    elif scalars and LiveNumber in map(type, scalars):  # A backward's, from a call not replayed.
        scalars = [x.value if type(x) is LiveNumber else x for x in scalars]
    cache = modes.layer_cache
    plan = (bank if cache is None else cache).plans.get(tuple(key))
    if plan is None:
        plan = find_plan(bank, op, cast("list[Layout]", key[4:]), len(inputs))
    elif cache is not None:
        cache.plan_hits += 1
    for layout in plan.workspace:
        buffers.append(bank.pool.take(layout.nbytes, cache))
        offsets.append(0)
    if modes.profiler is not None:
        modes.profiler.begin(name, cache)
    try:
        plan.launch(buffers, offsets, scalars)
    except (DeviceError, OutOfMemoryError, KeyboardInterrupt) as error:
        if type(op) is Batch and op.updates:  # Each array has been updated whole, or not at all.
            for buffer in written:
                buffer.version += 1
        elif plan.launches > 1:  # Some steps may have run.
            spoil(written, name, error)
        if isinstance(error, KeyboardInterrupt):
            raise
        raise type(error)(f"{name}: {error}") from None
    if modes.trackers and not bank.is_host:
        count("launches", plan.launches)
    return _note_written(written, name)


def _note_written(buffers: list[Buffer], name: str) -> None:
    for buffer in buffers:
        buffer.version += 1
        buffer.writer = name
        buffer.fault = None


def find_plan(bank: Bank, op: Operation, layouts: Sequence[Layout], inputs: int) -> Plan:
    """The plan from the running layer's cache, else the bank's, else a new one."""
    key = (bank, type(op), op, inputs, *layouts)
    cache = state.layer_cache
    if cache is not None:
        plan: Plan | None = cache.plans.get(key)
        if plan is not None:
            cache.plan_hits += 1
            return plan
    plan = bank.plans.get(key)
    if plan is None:
        plan = bank.prepare(op, layouts[:inputs], layouts[inputs:])
        _remember(bank.plans, key, plan, PLANS_PER_BANK)
    if cache is not None:
        cache.plan_misses += 1
        _remember(cache.plans, key, plan, PLANS_PER_LAYER)
    return plan


def find_plans(bank: Bank, requests: Sequence[Request]) -> list[Plan]:
    """The bank's plans for many operations, the missing ones prepared together."""
    keys = [
        (bank, type(op), op, len(inputs), *inputs, *outputs) for op, inputs, outputs in requests
    ]
    plans = {key: plan for key in keys if (plan := bank.plans.get(key)) is not None}
    missing = {
        key: request for key, request in zip(keys, requests, strict=True) if key not in plans
    }
    for key, plan in zip(missing, bank.prepare_all(list(missing.values())), strict=True):
        plans[key] = plan
        _remember(bank.plans, key, plan, PLANS_PER_BANK)
    return [plans[key] for key in keys]


def _remember(plans: dict[Any, Plan], key: Any, plan: Plan, bound: int) -> None:
    if len(plans) >= bound:
        for oldest in list(plans)[: bound // 4]:
            with contextlib.suppress(KeyError):  # Another thread may be doing the same.
                del plans[oldest]
    plans[key] = plan


def copy(source: View, target: View) -> None:
    """Copy between views of one dtype on one bank."""
    dispatch(copy_of(source._layout.dtype), (source,), (target,), (), "copy")


def packed(view: View) -> View:
    """A dense copy of a view, on the same bank."""
    result = scratch(view._storage.buffer.bank, layout_like(view._layout, view._layout.dtype))
    copy(view, result)
    return result


def spoil(buffers: Sequence[Buffer], name: str, error: BaseException) -> None:
    """Mark buffers whose writing was cut short, so that they raise instead of giving garbage."""
    for buffer in buffers:
        buffer.version += 1
        buffer.fault = f"{name} stopped while writing it ({type(error).__name__}: {error})"


class Pending(str):
    """The fault of a buffer whose work has been put off. Whoever meets it calls `flush`."""

    flush: Callable[[], None]


_UNSET = "skip_init() left it to be loaded"


def mark_unset(view: View) -> None:
    """Make the memory under a view raise when it is used, until all of it has been written."""
    buffer = view._storage.buffer
    buffer.fault = _UNSET if buffer.nbytes else None


def is_unset(view: View) -> bool:
    """Whether `mark_unset` still holds."""
    return view._storage.buffer.fault is _UNSET


def _stays_unset(op: Operation, inputs: Sequence[View], outputs: Sequence[View]) -> bool:
    """Whether the outputs would depend on values that are not there. If so, they are marked."""
    found = any(map(is_unset, [*inputs, *(x for x in outputs if _writes_part(op, x))]))
    for view in outputs if found else ():
        mark_unset(view)
    return found


def _writes_part(op: Operation, view: View) -> bool:
    in_part = isinstance(op, (Scatter, CheckedScatter, Append, Source))
    return in_part or view._layout.nbytes < view._storage.buffer.nbytes


def check_sound(buffer: Buffer, name: str) -> None:
    """Raise if the buffer's contents were spoiled."""
    if type(buffer.fault) is Pending:
        buffer.fault.flush()
    if buffer.fault:
        raise DeviceError(
            f"{name}: this array has no valid contents, because {buffer.fault}. "
            "Overwrite all of it, or load it again."
        )


def check_writable(outputs: Sequence[View], name: str) -> None:
    """Raise if an output is read-only, and warn if the write will not reach what it seems to."""
    later = state.later
    for view in outputs:
        buffer = view._storage.buffer
        if later is not None and buffer in later.buffers:
            later.flush()
        if buffer.keepers:
            call_keepers(buffer)
        if buffer.stray:
            _warn_of_lost_write(buffer)
        if view._layout.repeats or buffer.readonly:
            why = "a broadcast view or windows" if view._layout.repeats else "read-only memory"
            raise ValueError(f"{name}: the output is read-only, being {why}. Write to a .copy().")


def call_keepers(buffer: Buffer) -> None:
    """Let those who need a buffer's present values copy them, as it is about to be written."""
    keepers, buffer.keepers = buffer.keepers, ()
    for keep in keepers:
        keep()


def _warn_of_lost_write(buffer: Buffer) -> None:
    if buffer.stray and buffer.stray.source and buffer.stray.source() is None:
        buffer.stray = None
        return
    stray, statement = buffer.stray, user_statement()
    # `a[i] += 1` writes the copy back.
    if stray and statement != "item +=" and not (statement and stray.like_a_number):
        buffer.stray = None
        warn(stray.warning)


def mixed_places(name: str, places: Sequence[str]) -> ResidencyError:
    """The error for operands on different devices."""
    called = called_function(name)
    if called != name:  # Then these are a kernel's operands, in an order of its own.
        found = f"the operands are on {' and '.join(dict.fromkeys(places))}"
    elif len(places) == 2:
        found = f"the left operand is on {places[0]} and the right one is on {places[1]}"
    else:
        found = f"the operands are on {', '.join(places[:-1])} and {places[-1]}"
    return ResidencyError(f"{called}: {found}. Move one with .to_gpu() or .to_cpu().")


def _check_operands(
    op: Operation, inputs: Sequence[View], outputs: Sequence[View], name: str
) -> None:
    for views in (inputs, (*outputs, *inputs)):
        places = [view._storage.buffer.bank.name for view in views]
        if len(set(places)) > 1:
            raise mixed_places(name, places)
    for view in inputs:
        check_sound(view._storage.buffer, name)
    for view in outputs:
        buffer = view._storage.buffer
        if _writes_part(op, view) or type(buffer.fault) is Pending:
            check_sound(buffer, name)


@lru_cache(maxsize=1024)
def _gathered(exprs: tuple[Expr, ...]) -> list[int]:
    return inputs_read(exprs, ("load",))


def read_in_step(op: Operation, index: int) -> bool:
    """Whether each element of input `index` is read just when that output element is written."""
    if isinstance(op, Map) or (isinstance(op, PRODUCTS) and index >= factors_of(op)):
        return index not in _gathered(op.outputs)
    return False


def byte_span(view: View) -> tuple[int, int]:
    """The first byte of its buffer that a view covers, and the one after its last."""
    layout, width = view._layout, view._layout.dtype.itemsize
    return (view._offset + layout.low) * width, (view._offset + layout.high) * width


def _kept_apart(
    op: Operation, inputs: Sequence[View], outputs: Sequence[View], written: list[Buffer]
) -> Sequence[View]:
    """`inputs` itself, unless some of them had to be copied."""
    result = inputs
    for index, view in enumerate(inputs):
        if (
            view._storage.buffer in written
            and (own := _apart(op, index, view, outputs)) is not view
        ):
            result = [*result[:index], own, *result[index + 1 :]]
    return result


def _apart(op: Operation, index: int, view: View, outputs: Sequence[View]) -> View:
    """The input, copied if writing the outputs could change it before it is read."""
    for out in outputs:
        if out._storage.buffer is not view._storage.buffer:
            continue
        a, b = view._layout, out._layout
        same = a is b or (a.dtype, a.shape, a.strides) == (b.dtype, b.shape, b.strides)
        in_place = type(op) is Fourier or read_in_step(op, index)
        if same and view._offset == out._offset and in_place:
            continue
        (start, stop), (out_start, out_stop) = byte_span(view), byte_span(out)
        if start < out_stop and out_start < stop:
            return packed(view)
    return view
