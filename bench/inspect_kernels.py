"""Compile the gpu family's hot kernels for NVIDIA and AMD, and print what they need.

    python bench/inspect_kernels.py [--only WORD] [--keep FOLDER]

It needs clang and libclc, and ptxas for NVIDIA's registers; it needs no GPU. The status is 1 if a
kernel spills, uses scratch memory or lacks its 16-byte accesses. Vendors' own compilers differ,
so this finds bad kernels; it does not measure speed.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import kelparray as ka
from kelparray import nn, optim
from kelparray.banks import register_bank
from kelparray.banks._opencl.bank import OpenCLBank
from kelparray.banks._opencl.driver import Builder, Launch, round_up
from kelparray.banks._opencl.tuning.settings import VENDORS
from kelparray.banks._registry import find_bank
from kelparray.nn import functional as F

CLANG = shutil.which("clang-15") or shutil.which("clang")
LIBCLC = Path("/usr/lib/clc")


def images(new, batch, channels, size):
    return new(batch, size, size, channels).transpose(0, 3, 1, 2)


def convolution(new, channels, filters, size):
    x, w = images(new, 64, channels, size), new(filters, channels, 3, 3)
    y = F.conv2d(x.requires_grad_(), w.requires_grad_(), new(filters), padding=1)
    y.backward(images(new, 64, filters, size))


def adam(new):
    parameters = [nn.Parameter(new(512, 512)) for _ in range(4)]
    for parameter in parameters:
        parameter.grad = new(512, 512)
    step = ka.capture(optim.Adam(parameters).step)
    for _ in range(4):
        step()


# A label, the kernel file to look at, whether it must move 16 bytes at a time, and the work.
N = 4096
WORK = [
    ("add", "map", True, lambda new: new(N, N) + new(N, N)),
    ("gelu", "map", True, lambda new: F.gelu(new(N, N))),
    ("transposed add", "map_tiled", False, lambda new: new(N, N) + new(N, N).T),
    ("adam", "batch", True, adam),
    ("sum", "reduce_rows", True, lambda new: new(N, N).sum()),
    ("column sums", "reduce_columns", True, lambda new: new(N, N).sum(axis=0)),
    ("softmax", "rowwise", True, lambda new: F.softmax(new(N, N), dim=1)),
    ("layer norm", "rowwise", True, lambda new: F.layer_norm(new(N, N), (N,), new(N), new(N))),
    ("a @ b", "contraction", True, lambda new: new(N, N) @ new(N, N)),
    ("a @ b.T", "contraction", True, lambda new: new(N, N) @ new(N, N).T),
    ("a.T @ b", "contraction", True, lambda new: new(N, N).T @ new(N, N)),
    ("a @ b, ragged", "contraction", False, lambda new: new(4095, 4095) @ new(4095, 4095)),
    ("linear", "contraction", True, lambda new: F.linear(new(128, 784), new(512, 784), new(512))),
    ("conv 32", "contraction", True, lambda new: convolution(new, 32, 32, 32)),
    ("conv 64", "contraction", True, lambda new: convolution(new, 64, 64, 56)),
    ("conv 256", "contraction", True, lambda new: convolution(new, 256, 256, 28)),
]


class Kernel(NamedTuple):
    label: str
    source: str
    group: int
    wide: bool


class Usage(NamedTuple):
    registers: int
    spilled: int  # Bytes of spills and scratch memory, for each work-item.
    local_bytes: int
    occupancy: float
    wide_accesses: int


def hot_kernels(only):
    """The sources that a large NVIDIA or AMD card would be given."""
    bank = OpenCLBank(find_bank("gpu").cl_device, "gpu")
    bank.tuning, bank.units, bank.group_limit = VENDORS["nvidia"], 80, 256
    bank.local_bytes, bank.prepare = 48 * 1024, bank.sketch  # Nothing is built or run.
    register_bank("card", lambda: [bank])
    found, add = {}, Builder.kernel

    def add_and_note(self, file, *arguments, **options):
        add(self, file, *arguments, **options)
        if file == f"gpu/{wanted}.cl":
            macros, name = options["defines"], label
            if "TILE_ROWS" in macros:
                name += ", {TILE_ROWS}x{TILE_COLS} in {ROWS}x{COLS}".format(**macros)
            source = self.steps[-1].plan.recipe.source
            found.setdefault(source, Kernel(name, source, options["group"], wide))

    with mock.patch.object(Builder, "kernel", add_and_note), mock.patch.object(Launch, "launch"):
        for label, wanted, wide, work in WORK:  # noqa: B007 (add_and_note reads them)
            if only in label:
                bank.plans.clear()
                work(lambda *shape: ka.empty(shape, np.float32, device="card"))
    return list(found.values())


def assemble(source, library, *target):
    output = source.with_suffix(f".{library.split('-')[0]}.s")
    command = [CLANG, "-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-w", *target]
    for option in ("-finclude-default-header", "-mlink-builtin-bitcode", LIBCLC / library):
        command += ["-Xclang", option]
    subprocess.run([*command, source, "-o", output], check=True)
    return output


def number(pattern, text):
    return sum(map(int, re.findall(pattern, text)))


def on_amd(source, group):
    target = ("-target", "amdgcn-mesa-mesa3d", "-mcpu=gfx906", "-nogpulib")
    text = assemble(source, "gfx906-amdgcn-mesa-mesa3d.bc", *target).read_text()
    info = text[text.index("; Kernel info:") :].split("; COMPUTE_PGM")[0]
    return Usage(
        number(r"; NumVgprs: (\d+)", info),
        number(r"; ScratchSize: (\d+)", info),
        number(r"; LDSByteSize: (\d+)", info),
        number(r"; Occupancy: (\d+)", info) / 10,
        len(re.findall(r"(?:global|flat)_load_dwordx4", text)),
    )


def on_nvidia(source, group):
    target = ("-target", "nvptx64-nvidia-nvcl", "-march=sm_80")
    ptx = assemble(source, "nvptx64--nvidiacl.bc", *target)
    command = ["ptxas", "-v", "-arch=sm_80", ptx, "-o", ptx.with_suffix(".cubin")]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    registers, local_bytes = number(r"Used (\d+) reg", report), number(r"(\d+) bytes smem", report)
    # An sm_80 unit has 65,536 registers, given out in eights, 164 KiB and 2,048 work-items.
    groups = min(
        65536 // (round_up(registers, 8) * group),
        164 * 1024 // (local_bytes + 1024),
        2048 // group,
    )
    return Usage(
        registers,
        number(r"(\d+) bytes (?:stack frame|spill stores)", report),
        local_bytes,
        groups * group / 2048,
        len(re.findall(r"ld\.global\.(?:nc\.)?v4\.[fbu]32", ptx.read_text())),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="just the work whose label has this word")
    parser.add_argument("--keep", type=Path, help="leave the sources and assembly in this folder")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "No GPU was found")
    if not CLANG or not LIBCLC.is_dir():
        sys.exit("This needs clang and libclc: apt install clang-15 libclc-15")
    targets = {"AMD gfx906": on_amd}
    if shutil.which("ptxas"):
        targets["NVIDIA sm_80"] = on_nvidia
    else:
        print("NVIDIA is left out: ptxas, from the CUDA toolkit, is not on the PATH.\n")
    print("| Kernel | Target | Registers | Spills | Local bytes | Occupancy | 16-byte loads |")
    print("|---|---|---|---|---|---|---|")
    faults = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for index, kernel in enumerate(hot_kernels(options.only)):
            source = folder / f"{index}.cl"
            source.write_text(kernel.source)
            for name, compile_for in targets.items():
                usage = compile_for(source, kernel.group)
                cells = (*usage[:3], f"{usage.occupancy:.0%}", usage.wide_accesses)
                print("|", " | ".join(map(str, (kernel.label, name, *cells))), "|", flush=True)
                if usage.spilled or (kernel.wide and not usage.wide_accesses):
                    faults.append(f"{kernel.label} on {name}")
    if faults:
        sys.exit("Spills, or no 16-byte loads: " + "; ".join(faults))


if __name__ == "__main__":
    main()
