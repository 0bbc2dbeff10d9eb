"""A bank that plans for a described card, and reports its launches."""

import itertools
from contextlib import contextmanager

import numpy as np
import pyopencl as cl

import kelparray as ka
from kelparray.banks import Composite, Plan, Replayer, register_bank
from kelparray.banks._opencl import VENDORS, OpenCLBank

_numbers = itertools.count()


class CardBank(OpenCLBank):
    """The real planners with a card's limits. Its memory is that of the default device.

    If `runs`, the kernels are also built and run there, so that each one meets real data.
    """

    def __init__(self, card, runs):
        super().__init__(ka.zeros(1, device="gpu").gpu_data.queue.device, "gpu")
        self.units, self.group_limit = card.units, card.group_limit
        self.local_bytes, self.on_cpu = card.local_bytes, False
        self.tuning, self.runs, self.watcher = VENDORS[card.vendor], runs, None

    def prepare_all(self, requests):
        plans = super().prepare_all(requests) if self.runs else [self.sketch(*x) for x in requests]
        return [
            self._watched(plan, [*inputs, *outputs])
            for plan, (_, inputs, outputs) in zip(plans, requests, strict=True)
        ]

    def _watched(self, plan, layouts):
        if not isinstance(plan, Composite):
            return plan if isinstance(plan, Watched) else Watched(self, plan, layouts)
        plan.steps = [
            step._replace(plan=self._watched(step.plan, [x.layout for x in step.operands]))
            for step in plan.steps
        ]
        return plan

    def replayer(self, plans):
        return Replayer(plans)

    def contents(self, memory):
        """A buffer's bytes, once all work is done."""
        self.drain()
        values = np.empty(memory.size, np.uint8)
        cl.enqueue_copy(self.queues.compute, values, memory)
        return values


class Watched(Plan):
    """One kernel's launch, which the bank's watcher sees first."""

    def __init__(self, bank, launch, layouts):
        self.bank, self.inner, self.layouts = bank, launch, layouts

    def launch(self, buffers, offsets, scalars):
        if self.bank.watcher:
            self.bank.watcher(self.inner.recipe, self.layouts, buffers, offsets, scalars)
        if self.bank.runs:
            self.inner.launch(buffers, offsets, scalars)


@contextmanager
def on_card(card, runs=False):
    """A new bank, which is the default device meanwhile."""
    bank = CardBank(card, runs)
    register_bank(name := f"card{next(_numbers)}", lambda: [bank])
    with ka.default_device(name):
        yield bank
    ka.empty_cache(name)
