"""PyTorch in a process of its own, so that it can have the allocator settings that suit it."""

import os
import subprocess
import sys
from pathlib import Path

# With these, glibc keeps large temporaries' pages instead of faulting them in on every step.
KEEP_PAGES = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "1000000000"}


class TorchPeer:
    """One network's step. At its `best` it is channels-last, with fused Adam and kept pages."""

    def __init__(self, name, best):
        self._process = subprocess.Popen(
            [sys.executable, str(Path(__file__)), name, "best" if best else "default"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **(KEEP_PAGES if best else {})},
        )
        self.first_result = float(self._process.stdout.readline())

    def turn(self, calls):
        """Seconds per step, timed there."""
        print(calls, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.communicate()


def serve(name, settings):
    from models import torch_step
    from timing import turn

    step = torch_step(name, best=settings == "best")
    print(step().detach().abs().mean().item(), flush=True)
    for line in sys.stdin:
        print(turn(step, int(line)), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
