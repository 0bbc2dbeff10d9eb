"""Counts for one launch, from a few of its work-groups in a simulator of their own."""

import math
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl

from kelparray.banks._opencl import scalar_converter

HERE = Path(__file__).parent
PACKAGES = "oclgrind liboclgrind-dev llvm-14-dev opencl-c-headers g++"


def build_plugin(folder):
    config = shutil.which("llvm-config-14")
    if not (config and shutil.which("oclgrind") and Path("/usr/include/oclgrind").is_dir()):
        sys.exit(f"The GPU model needs Debian's packages: apt install {PACKAGES}")
    headers = subprocess.run([config, "--includedir"], check=True, capture_output=True, text=True)
    options = ["-O2", "-std=c++17", "-shared", "-fPIC", "-fno-rtti", "-w"]
    libraries = [f"-I{headers.stdout.strip()}", "-loclgrind-21.10", "-lLLVM-14"]
    plugin = folder / "meter.so"
    subprocess.run(["g++", *options, HERE / "meter.cpp", "-o", plugin, *libraries], check=True)
    return plugin


class Sampler:
    """The process that runs simulator.py under Oclgrind."""

    def __init__(self):
        self._folder, self._known = tempfile.TemporaryDirectory(), {}
        limits = ["--global-mem-size", str(2**32 - 1), "--local-mem-size", "65536"]
        plugin = build_plugin(Path(self._folder.name))
        command = ["oclgrind", *limits, "--num-threads", "1", "--plugins", plugin]
        self._process = subprocess.Popen(
            [*command, sys.executable, HERE / "simulator.py", self._folder.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def close(self):
        self._process.communicate()
        self._folder.cleanup()

    def counts(self, bank, recipe, buffers, offsets, scalars):
        """What an average work-group of this launch does."""
        numbers = [scalar_converter(dtype)(scalars[at]) for at, dtype in recipe.scalars]
        numbers += [bank.contents(x) if isinstance(x, cl.Buffer) else x for x in recipe.fixed]
        key = recipe.source, recipe.name, recipe.grid, repr(numbers), *(x % 32 for x in offsets)
        if bank.runs or key not in self._known:
            memories = {x: bank.contents(x.memory) if bank.runs else x.nbytes for x in buffers}
            operands = [(list(memories).index(x), o) for x, o in zip(buffers, offsets, strict=True)]
            groups = [n // size for n, size in zip(recipe.grid, recipe.group, strict=True)]
            picks = sorted({int(math.prod(groups) * share) for share in (0.27, 0.73)})
            places = [np.unravel_index(pick, groups, order="F") for pick in picks]
            kernel = recipe.source, recipe.name, recipe.group[0], groups, places
            pickle.dump((kernel, list(memories.values()), operands, numbers), self._process.stdin)
            self._process.stdin.flush()
            self._known[key] = pickle.load(self._process.stdout)
        return self._known[key]
