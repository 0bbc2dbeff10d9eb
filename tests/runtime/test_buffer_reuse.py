"""Random views, moves, writes, deletions, exports and layer calls, against a NumPy model."""

import gc

import numpy as np
from hypothesis import settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from runtime_helpers import private_device

import kelparray as ka
from kelparray.banks._registry import find_bank

SHAPE = (8, 8)
which = st.integers(0, 99)
has_arrays = precondition(lambda self: self.arrays)


def poison_leases(bank):
    """Fill each block with NaNs as it is handed out, in queue order."""
    import pyopencl as cl

    take, queues = bank.pool.take, bank.queues

    def poisoned(nbytes, cache=None, accept=None):
        buffer = take(nbytes, cache, accept)
        block = buffer.block
        if accept is None:
            fill = cl.enqueue_fill_buffer(
                queues.compute, block.memory, np.uint8(255), 0, block.size
            )
            block.used = queues.last = fill
        return buffer

    bank.pool.take = poisoned


class Arrays(RuleBasedStateMachine):
    """`arrays` pairs each array with a NumPy one that shares memory in the same way."""

    def __init__(self, device):
        super().__init__()
        self.device, self.arrays, self.exports = device, [], []
        self.layer = ka.nn.Linear(8, 8, bias=False)
        self.layer.load_state_dict({"weight": np.eye(8, dtype=np.float32)[::-1]})
        self.layer.to_gpu(device).requires_grad_(False)

    def pick(self, number):
        return self.arrays[number % len(self.arrays)]

    @rule(seed=which)
    def create(self, seed):
        values = np.random.default_rng(seed).integers(-9, 9, SHAPE).astype(np.float32)
        self.arrays.append((ka.array(values, device=self.device), values))

    @has_arrays
    @rule(a=which)
    def view(self, a):
        self.arrays.append(tuple(x.T for x in self.pick(a)))

    @has_arrays
    @rule(a=which)
    def move(self, a):
        x, model = self.pick(a)
        if x.is_gpu:  # An export keeps the old memory, and so stops following the array.
            self.exports = [
                (e, m.copy() if np.shares_memory(m, model) else m) for e, m in self.exports
            ]
        x.to_cpu() if x.is_gpu else x.to_gpu(self.device)

    @has_arrays
    @rule(a=which)
    def move_a_slice(self, a):
        x, model = self.pick(a)
        part = x[:].to_cpu() if x.is_gpu else x[:].to_gpu(self.device)
        self.arrays.append((part, model.copy()))

    @has_arrays
    @rule(a=which, b=which, in_place=st.booleans())
    def subtract(self, a, b, in_place):
        (x, model), (y, other) = self.pick(a), self.pick(b)
        if in_place:
            x[1:] -= y.to_device(x.device)[:-1]
            model[1:] -= other[:-1]
        else:
            self.arrays.append((x - y.to_device(x.device), model - other))

    @has_arrays
    @rule(a=which)
    def delete(self, a):
        del self.arrays[a % len(self.arrays)]

    @has_arrays
    @rule(a=which)
    def export(self, a):
        x, model = self.pick(a)
        if x.is_gpu:
            self.exports = [*self.exports[-2:], (x.gpu_data, model)]

    @has_arrays
    @rule(a=which, release=st.booleans())
    def call_layer(self, a, release):
        x, model = self.pick(a)
        self.arrays.append((self.layer(x.to_device(self.device)), model[:, ::-1].copy()))
        if release:
            self.layer.release_cache()

    @invariant()
    def values_agree(self):
        for x, model in self.arrays:
            np.testing.assert_array_equal(x.numpy(), model)
        for exported, model in self.exports:
            np.testing.assert_array_equal(exported.get(), model)


def test_recycled_blocks_never_show_through(gpu):
    device = private_device(gpu)
    poison_leases(find_bank(device))
    assert np.isnan(ka.empty(3, ka.float32, device=device).gpu_data.get()).all()
    gc.disable()
    try:
        options = settings(max_examples=20, stateful_step_count=25)
        run_state_machine_as_test(lambda: Arrays(device), settings=options)
    finally:
        gc.enable()
