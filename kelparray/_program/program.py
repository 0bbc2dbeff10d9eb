"""A recording made ready to replay: passes run, plans prepared, memory placed, kernels bound."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import DeviceError, LiveNumber, OutOfMemoryError, count, format_bytes, state
from .._runtime import Storage, View, call_keepers, find_plans, spoil
from ..banks import Arguments, Bank, BlockCache, Buffer, Composite, Plan, Replayer
from .batch import merge_runs
from .fuse import fuse
from .graph import HostCall, Node, Ref, Slot
from .memory import Place, assign_places
from .prune import drop_dead_work
from .sink import sink_updates


class _Step(NamedTuple):
    """One launch, or with no plan a host call. `refs` are the plan's operands."""

    node: Node
    plan: Plan | None
    refs: list[Ref]
    scalars: list[Any]


class _Segment(NamedTuple):
    """Steps that one bank runs in a row. The indices in `users` and `live` count from `first`."""

    first: int
    replayer: Replayer | None
    bank: Bank
    users: dict[int, list[int]]
    live: list[int]
    written: list[int]
    launches: int


class Program:
    """Runs recorded nodes on `given` slots, which each call supplies, to fill `made` ones.

    A `plain` one has the kernels that eager code would have used.
    """

    def __init__(
        self, nodes: list[Node], given: list[Slot], made: list[Slot], name: str, plain: bool = False
    ) -> None:
        self._name, self._recorded, self._runs = name, len(nodes), 0
        self.slots = [*given, *made]
        if not plain:
            nodes = sink_updates(drop_dead_work(fuse(drop_dead_work(nodes))))
        self._nodes = merge_runs(nodes)
        plans = _plans_for(self._nodes)
        self._steps = [step for node in self._nodes for step in _steps_of(node, plans.get(node))]
        self._places, self._arenas = assign_places([step.refs for step in self._steps])
        self._made = made
        self._fresh = [*made, *self._arenas]
        self._numbers = {slot: i for i, slot in enumerate([*given, *self._fresh])}
        self._operands = [[self._locate(ref) for ref in step.refs] for step in self._steps]
        self._segments = self._split()
        self._wants = [(slot.bank.pool, slot.nbytes, BlockCache()) for slot in self._fresh]
        self._bound: list[Any] = []

    def _locate(self, ref: Ref) -> tuple[int, int, int]:
        """The number of the buffer that holds a ref, its bytes from the origin, and its width."""
        home, start = self._places.get(ref.slot) or Place(ref.slot, 0)
        return self._numbers[home], start + ref.start, ref.layout.dtype.itemsize

    def _split(self) -> list[_Segment]:
        def runner(index: int) -> Any:
            step = self._steps[index]
            return index if step.plan is None else step.refs[0].slot.bank

        segments = []
        for key, group in itertools.groupby(range(len(self._steps)), runner):
            first, *rest = group
            steps = self._steps[first : first + 1 + len(rest)]
            users: dict[int, list[int]] = {}
            for i, operands in enumerate(self._operands[first : first + len(steps)]):
                for number in {operand[0] for operand in operands}:
                    users.setdefault(number, []).append(i)
            live = [i for i, s in enumerate(steps) if any(type(x) is LiveNumber for x in s.scalars)]
            nodes = {step.node for step in steps}
            written = {self._locate(ref)[0] for node in nodes for ref in node.outputs}
            plans = [step.plan for step in steps if step.plan is not None]
            replayer = Replayer(plans) if plans else None
            launches = sum(plan.launches for plan in plans if not key.is_host)
            segments.append(_Segment(first, replayer, key, users, live, sorted(written), launches))
        return segments

    def allocate(self, have: int = 0) -> list[Buffer]:
        """Buffers for the made slots but the first `have`, then for the arenas.

        Each call prefers the blocks of the last.
        """
        return [pool.take(nbytes, cache) for pool, nbytes, cache in self._wants[have:]]

    def announce(self, buffers: list[Buffer]) -> None:
        """Before a replay, do what `dispatch` does before it writes to a buffer."""
        for segment in self._segments:
            for number in segment.written:
                if buffers[number].keepers:
                    call_keepers(buffers[number])

    def run(self, buffers: list[Buffer], origins: list[int], numbers: Sequence[Any]) -> None:
        """Launch everything. Each buffer has its origin in bytes; `numbers` are the live ones."""
        self._runs += 1
        if self._runs == 2:  # Kernels of its own are slow to make, and many programs run just once.
            self._segments, self._bound = list(map(_with_own_kernels, self._segments)), []
        now = [
            (b.block.serial if b.block else -b.serial, o)
            for b, o in zip(buffers, origins, strict=True)
        ]
        before, self._bound = self._bound, []  # A run that fails leaves nothing known to be bound.
        moved = (
            [] if now == before else [i for i, x in enumerate(now) if not before or before[i] != x]
        )
        first = 0

        def arguments(index: int) -> Arguments:
            operands, scalars = self._operands[first + index], self._steps[first + index].scalars
            return (
                [buffers[number] for number, _, _ in operands],
                [(origins[number] + start) // width for number, start, width in operands],
                [numbers[x.position] if type(x) is LiveNumber else x for x in scalars],
            )

        for first, replayer, _, users, live, written, launches in self._segments:
            targets = [buffers[number] for number in written]
            try:
                if replayer is None:
                    self._call_host(self._steps[first], *arguments(0)[:2])
                elif state.profiler is not None:
                    for index, plan in enumerate(replayer.plans):
                        node = self._steps[first + index].node
                        state.profiler.begin(_label(node), node.layer_cache)
                        plan.launch(*arguments(index))
                else:
                    changed = (
                        {*live, *(i for n in moved for i in users.get(n, ()))} if moved else live
                    )
                    replayer.run(arguments, changed, targets)
            except (DeviceError, OutOfMemoryError) as error:
                spoil(targets, self._name, error)
                raise type(error)(f"{self._name}: {error}") from None
            finally:
                for buffer in targets:
                    buffer.version += 1
                    buffer.writer = self._name
            if state.trackers:
                count("launches", launches)
        self._bound = now

    def _call_host(self, step: _Step, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        views = list(map(View, map(Storage, buffers), [ref.layout for ref in step.refs], offsets))
        split = len(step.node.inputs)
        for view in views[split:]:
            view._storage.buffer.version += 1  # An arena is in use even before it is written.
        step.node.op.function(views[:split], views[split:])

    def explain(self) -> str:
        """The kernels, what was fused into each, and the memory."""
        launches = sum(step.plan is not None for step in self._steps)
        lines = [f"{self._recorded} operations recorded, {launches} launches replayed:"]
        counts = Counter(step.node for step in self._steps)
        for number, node in enumerate(self._nodes, 1):
            kernels = counts[node]
            shapes = ", ".join(
                dict.fromkeys(f"{x.layout.dtype}{list(x.layout.shape)}" for x in node.outputs)
            )
            several = f" in {kernels} kernels" if kernels > 1 else ""
            lines.append(
                f"{number:4}  {type(node.op).__name__}{several}: {_label(node)} -> {shapes}"
            )
        temporaries, arenas, results = (
            format_bytes(sum(slot.nbytes for slot in slots))
            for slots in (self._places, self._arenas, self._made)
        )
        lines.append(
            f"Planned memory: {results} of results, and {arenas} of workspace "
            f"for {len(self._places)} temporaries of {temporaries} in all."
        )
        return "\n".join(lines)


def _with_own_kernels(segment: _Segment) -> _Segment:
    shared = segment.replayer
    return segment._replace(replayer=shared and segment.bank.replayer(shared.plans))


def _label(node: Node) -> str:
    return " + ".join(node.names)


def _plans_for(nodes: list[Node]) -> dict[Node, Plan]:
    by_bank: dict[Bank, list[Node]] = {}
    for node in nodes:
        if not isinstance(node.op, HostCall):
            by_bank.setdefault(node.outputs[0].slot.bank, []).append(node)
    plans: dict[Node, Plan] = {}
    for bank, own in by_bank.items():
        requests = [
            (x.op, [r.layout for r in x.inputs], [r.layout for r in x.outputs]) for x in own
        ]
        plans.update(zip(own, find_plans(bank, requests), strict=True))
    return plans


def _steps_of(node: Node, plan: Plan | None) -> list[_Step]:
    refs = [*node.inputs, *node.outputs]
    if plan is None:
        return [_Step(node, None, refs, [])]
    bank = node.outputs[0].slot.bank
    refs += [Ref(Slot(bank, layout.nbytes, True), layout, 0) for layout in plan.workspace]
    if not isinstance(plan, Composite):
        return [_Step(node, plan, refs, node.scalars)]
    return [
        _Step(
            node,
            step.plan,
            [
                Ref(
                    refs[x.slot].slot,
                    x.layout,
                    refs[x.slot].start + x.offset * x.layout.dtype.itemsize,
                )
                for x in step.operands
            ],
            [*node.scalars, *step.extra_scalars],
        )
        for step in plan.steps
    ]
