"""Host memory of one load, in a process of its own: python loader_memory.py WORK PATH [CACHE].

Host use is the peak of anonymous memory, less the baseline, and less the device's bytes where the
device is a CPU. It needs Linux. The result is one line of JSON.
"""

import json
import re
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

import kelparray as ka
from kelparray import data
from kelparray.banks._registry import find_bank


def anonymous_bytes():
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class Peak:
    """The most anonymous memory since the last `take`, sampled every millisecond."""

    def __init__(self):
        self.most = 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while True:
            now = anonymous_bytes()
            self.most = max(self.most, now)
            time.sleep(0.001)

    def take(self):
        most, self.most = max(self.most, anonymous_bytes()), 0
        return most


def consume(work, source, batch_size):
    """Do the work, and return what must stay alive for the device's bytes to be counted."""
    if work == "load":
        result = data.load(source, "gpu")
    else:
        mode, _, decode = work.partition(", decode=")
        options = {"resident": mode == "resident", "decode": decode or "host"}
        result = data.Loader(source, batch_size, devices="gpu", shuffle=True, **options)
        assert sum(len(batch[0]) for batch in result) == len(source)
    ka.synchronize()
    return result


def main(work, path, cache=None):
    sparse = path.endswith(".npz")
    # The driver and its compiler belong to the baseline.
    if sparse:
        consume(work, data.Arrays(np.zeros((4, 64), bool)), 2)
    else:
        consume(work, data.RecordIO(path, 256)[:4], 2)
    ka.empty_cache()
    peak, baseline, started = Peak(), anonymous_bytes(), time.perf_counter()
    source = data.SparseNpz(path, cache_dir=cache) if sparse else data.RecordIO(path, 256)
    opening, opened = peak.take(), time.perf_counter()
    held = consume(work, source, 64)
    memory = ka.memory_stats("gpu")
    in_ram = find_bank("gpu").cl_device.type & cl.device_type.CPU
    # Rounding that the pool adds is never touched, so it takes no RAM and must not be subtracted.
    fields = source._fields()
    samples = len(source) * sum(field.packed().nbytes for field in fields) * (work != "streaming")
    if "decode=" in work:  # The pool's accounts then stand for the files and the batch buffers.
        samples = memory.in_use + memory.cached
    result = {
        "samples": len(source),
        "host": max(opening, peak.take() - (samples if in_ram else 0)) - baseline,
        "device": memory.in_use + memory.cached,
        "open_seconds": opened - started,
        "seconds": time.perf_counter() - opened,
    }
    print(json.dumps(result))
    return held


if __name__ == "__main__":
    main(*sys.argv[1:])
