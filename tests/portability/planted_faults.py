"""Run one deliberately wrong kernel, so that .ci/portability can see Oclgrind object to it."""

import sys

import numpy as np

import kelparray as ka
from kelparray.banks._opencl.driver import programs

# A file, the right text in it, and the wrong.
FAULTS = {
    # One element too far, where a pool that rounded its sizes up would hide it.
    "overrun": ("gpu/vector.cl", "if (count > 2) p[2]", "if (count > 1) p[2]"),
    "race": ("gpu/reduce_rows.cl", "barrier(CLK_LOCAL_MEM_FENCE);", ""),
    "none": ("gpu/vector.cl", "", ""),
}

file, right, wrong = FAULTS[sys.argv[1]]
read = programs._read
assert right in read(file)
programs._read = lambda name: read(name).replace(right, wrong) if name == file else read(name)
x = ka.asarray(np.ones(102, np.float32), device="gpu")
(x + x).sum().item()
