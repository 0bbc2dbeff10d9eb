"""A bank written outside the library, from public names alone, in plain Python."""

import functools
import itertools
import math
import operator

import numpy as np
import pytest

import kelparray as ka
from kelparray.banks import Bank, Map, Plan, Reduce, register_bank

FUNCTIONS = {"where": lambda test, a, b: a if test else b, "relu": lambda x: max(x, 0 * x)}
FUNCTIONS |= {"cast": lambda x: x, "checked": lambda value, valid: value}
COMBINE = {"sum": operator.add, "max": max}


class Interpreted(Plan):
    """Evaluates one element at a time."""

    def __init__(self, op, inputs, outputs):
        self.op, self.layouts, self.count = op, [*inputs, *outputs], len(inputs)

    def launch(self, buffers, offsets, scalars):
        op, shape = self.op, getattr(self.op, "shape", self.layouts[-1].shape)

        def cell(operand, at):
            layout = self.layouts[operand]
            at = at[len(at) - layout.ndim :]
            steps = zip(at, layout.shape, layout.strides, strict=True)
            index = offsets[operand] + sum(i * s for i, n, s in steps if n > 1)
            return np.frombuffer(
                buffers[operand].memory, layout.dtype, 1, index * layout.dtype.itemsize
            )

        def value(node, at, results=()):
            args = [value(arg, at, results) for arg in node.args]
            leaves = {
                "input": lambda: cell(node.attr, at)[0],
                "load": lambda: cell(node.attr, args)[0],
                "scalar": lambda: scalars[node.attr],
                "constant": lambda: node.value,
                "result": lambda: results[node.attr],
                "position": lambda: at[node.attr],
            }
            if node.op in leaves:
                return node.dtype.type(leaves[node.op]())
            return node.dtype.type((FUNCTIONS.get(node.op) or getattr(np, node.op))(*args))

        axes = getattr(op, "axes", ())
        for at in np.ndindex(*(1 if axis in axes else n for axis, n in enumerate(shape))):
            spans = [range(n) if axis in axes else [at[axis]] for axis, n in enumerate(shape)]
            totals = [
                functools.reduce(
                    COMBINE[t.kind], (value(t.value, p) for p in itertools.product(*spans))
                )
                for t in getattr(op, "terms", ())
            ]
            if self.layouts[-1].ndim < len(shape):
                at = [i for axis, i in enumerate(at) if axis not in axes]
            for i, result in enumerate([value(output, at, totals) for output in op.outputs]):
                cell(self.count + i, at)[0] = result


class BytearrayBank(Bank):
    description = "bytearrays and Python loops"

    def allocate(self, nbytes):
        return bytearray(nbytes)

    def upload(self, buffer, start, source):
        buffer.memory[start : start + len(source)] = source.tobytes()

    def download(self, buffer, start, out):
        out[:] = np.frombuffer(buffer.memory, np.uint8, len(out), start)

    def prepare(self, op, inputs, outputs):
        if isinstance(op, (Map, Reduce)):
            return Interpreted(op, inputs, outputs)
        return super().prepare(op, inputs, outputs)


register_bank("bytes", lambda: [BytearrayBank()])


def losses(device, wrap):
    ka.manual_seed(0)
    model = ka.nn.Sequential(ka.nn.Linear(3, 4), ka.nn.ReLU(), ka.nn.Linear(4, 2))
    x, labels = ka.asarray(np.eye(3, dtype=np.float32)), ka.asarray([0, 1, 1])
    optimizer = ka.optim.Adam(model.parameters(), lr=0.1)
    for movable in (model, x, labels) if device != "cpu" else ():
        movable.to_gpu(device)

    @wrap
    def step():
        optimizer.zero_grad()
        loss = ka.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return [step().item() for _ in range(4)]


@pytest.mark.parametrize("wrap", [lambda step: step, ka.capture], ids=["eager", "captured"])
def test_a_network_trains_on_it(wrap):
    with ka.track() as counts:
        got = losses("bytes", wrap)
    assert got == pytest.approx(losses("cpu", wrap), rel=1e-5)
    assert got[-1] < got[0] and counts.launches > 0


def test_it_is_listed_and_keeps_the_residency_rules():
    x = ka.arange(6.0).reshape(2, 3).to_gpu("bytes:0")
    assert x.device in ka.devices() and ka.memory_stats("bytes").in_use >= 48
    assert ka.exp(x.T[::2]).tolist() == [[1, math.exp(3)], [math.exp(2), math.exp(5)]]
    with pytest.raises(ka.ResidencyError, match="bytes:0"):
        x + ka.ones(3)
    with pytest.raises(ValueError, match="Cannot register"):
        register_bank("bytes", list)
