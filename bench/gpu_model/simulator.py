"""Runs under Oclgrind: takes launches from sampling.py, and answers with the plugin's counts."""

import json
import mmap
import os
import pickle
import sys
import warnings
from functools import cache

import numpy as np
import pyopencl as cl

# One work-group runs alone. The global offset tells it which one it is, and of how many.
PRETENCE = """
#pragma clang diagnostic ignored "-Weverything"
#define get_group_id(d) ((size_t)(uint)get_global_offset(d))
#define get_num_groups(d) (get_global_offset(d) >> 32)
#define get_global_id(d) (get_group_id(d) * GROUP + get_local_id(d))
#define get_global_size(d) (get_num_groups(d) * GROUP)
#define cl_nv_pragma_unroll 1
"""
# A product's sum is run to these two depths, and the counts are extended in a straight line.
DEPTHS = 16, 32
CONSTANT = "registers", "local_bytes"


@cache
def program_for(source):
    return cl.Program(CONTEXT, PRETENCE + source).build(["-cl-std=CL1.2"], cache_dir=False)


def buffer_for(contents):
    """A size stands for so many zeros, which take no memory until they are touched."""
    values = contents
    if isinstance(contents, int):
        values = np.frombuffer(mmap.mmap(-1, contents + 1), np.uint8)
    return cl.Buffer(CONTEXT, cl.mem_flags.USE_HOST_PTR, hostbuf=values)


def run_group(kernel, size, groups, place):
    offset = [int(at) + (count << 32) for at, count in zip(place, groups, strict=True)]
    shape = (size, *[1] * (len(groups) - 1))
    cl.enqueue_nd_range_kernel(QUEUE, kernel, shape, shape, offset).wait()
    with open(os.environ["METER_OUTPUT"]) as file:
        return json.load(file)


def sample(launch, memories, operands, numbers):
    source, name, size, groups, places = launch
    kernel, buffers = cl.Kernel(program_for(source), name), list(map(buffer_for, memories))
    arguments = [x for index, offset in operands for x in (buffers[index], np.int64(offset))]
    arguments += [buffer_for(x) if isinstance(x, np.ndarray) else x for x in numbers]
    named = {}
    for index, argument in enumerate(arguments):
        kernel.set_arg(index, argument)
        named[kernel.get_arg_info(index, cl.kernel_arg_info.NAME)] = index, argument

    if "part_depth" not in named:
        runs = [run_group(kernel, size, groups, place) for place in places]
        return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}
    index, whole = named["part_depth"]
    depth = min(whole, named["depth"][1])
    if depth <= DEPTHS[1]:
        return run_group(kernel, size, groups, places[0])
    runs = []
    for short in DEPTHS:
        kernel.set_arg(index, type(whole)(short))
        runs.append(run_group(kernel, size, groups, places[0]))
    beyond = (int(depth) - DEPTHS[0]) / (DEPTHS[1] - DEPTHS[0])
    return {
        key: value if key in CONSTANT else value + beyond * max(runs[1][key] - value, 0)
        for key, value in runs[0].items()
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["METER_OUTPUT"] = os.path.join(sys.argv[1], "counts.json")
    CONTEXT = cl.Context(cl.get_platforms()[0].get_devices())
    QUEUE = cl.CommandQueue(CONTEXT)
    while sys.stdin.buffer.peek(1):
        pickle.dump(sample(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
