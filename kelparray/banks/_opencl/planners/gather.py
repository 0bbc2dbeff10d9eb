"""Planning the cpu family's own kernel for many scattered reads from a large vector."""

from ...._core import Map, inputs_read, is_complex, walk
from ..codegen import Generator, ctext, make_space, merged, strides_of
from ..driver import Builder, ceil_div, round_up
from .map import task_count

_SMALLEST_SOURCE_BYTES = 2**21
_FEWEST_READS = 2**14


def plan_large_gather(plan: Builder, op: Map) -> bool:
    """Add the kernel for `op` if it is just such a gather, and say whether it is."""
    root, out = op.outputs[0], plan.outputs[0].layout
    if plan.family != "cpu" or len(op.outputs) != 1 or root.op != "load" or len(root.args) != 1:
        return False
    source = plan.inputs[root.attr].layout
    if source.nbytes < _SMALLEST_SOURCE_BYTES or out.size < _FEWEST_READS or not out.contiguous:
        return False
    # Places that come from no index array follow a pattern, which an ordinary map is good at.
    if not inputs_read(root.args) or inputs_read(root.args, ("load",)) or is_complex(root.dtype):
        return False
    strides = strides_of(op.outputs, plan.inputs, out.shape)
    strides["output", 0] = out.strides
    axes = merged(out.shape, strides, range(out.ndim))
    if len(axes) != 1 or not all(map(ctext.takes_vectors, walk(root.args))):
        return False

    space = make_space([], [], axes, strides)
    generator = Generator(plan, space, op.outputs, plan.inputs, plan.outputs)
    generator.width = 16
    snippets = generator.loops(root.args)
    code, (place,) = generator.per_column(root.args)
    snippets["element"] = f"{code}const long16 place = {place};"
    task_cols = round_up(ceil_div(out.size, task_count(plan, out.size * 4)), 64)
    generator.add_kernel(
        "gather.cl",
        "gather",
        snippets,
        [out.size, task_cols, source.size, source.strides[0]],
        [ceil_div(out.size, task_cols)],
        defines={
            "SOURCE": generator.pointer(("input", root.attr)),
            "TARGET": generator.pointer(("output", 0)),
        },
    )
    return True
