"""Compile the gpu family's hot kernels for AMD, NVIDIA and Intel, each with its own tiles.

    python bench/inspect_kernels.py [--only WORD] [--vendor NAME] [--keep FOLDER]

It needs no GPU: clang and libclc serve for AMD, those and ptxas for NVIDIA, and ocloc for Intel.
The status is 1 if a kernel spills, uses scratch memory or lacks its 16-byte accesses. This finds
bad kernels; it does not measure speed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gpu_model.bank import on_card
from gpu_model.cards import CARD, CARDS
from gpu_model.pricing import resident_groups

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F

CLANG = shutil.which("clang-15") or shutil.which("clang")
LIBCLC = Path("/usr/lib/clc")


def images(new, batch, channels, size):
    return new(batch, size, size, channels).transpose(0, 3, 1, 2)


def convolution(new, channels, size, stride=1, groups=1):
    x, w = images(new, 64, channels, size), new(channels, channels // groups, 3, 3)
    y = F.conv2d(x.requires_grad_(), w.requires_grad_(), None, stride, 1, 1, groups)
    y.backward(images(new, 64, channels, size // stride))


def adam(new):
    parameters = [nn.Parameter(new(512, 512)) for _ in range(4)]
    for parameter in parameters:
        parameter.grad = new(512, 512)
    step = ka.capture(optim.Adam(parameters).step)
    for _ in range(4):
        step()


# A label, the kernel to look at, whether it must move 16 bytes at a time, and the work.
N = 4096
WORK = [
    ("add", "map", True, lambda new: new(N, N) + new(N, N)),
    ("gelu", "map", True, lambda new: F.gelu(new(N, N))),
    ("transposed add", "map", False, lambda new: new(N, N) + new(N, N).T),
    ("max pool", "map", True, lambda new: F.max_pool2d(images(new, 32, 64, 112), 3, 2, 1)),
    ("adam", "batch", True, adam),
    ("sum", "reduce", True, lambda new: new(N, N).sum()),
    ("column sums", "reduce", True, lambda new: new(N, N).sum(axis=0)),
    ("softmax", "rowwise", True, lambda new: F.softmax(new(N, N), dim=1)),
    ("layer norm", "rowwise", True, lambda new: F.layer_norm(new(N, N), (N,), new(N), new(N))),
    ("sort", "move_by_digit", False, lambda new: ka.sort(new(N * N))),
    ("cumprod", "multiply_rows", False, lambda new: ka.cumprod(new(N * N))),
    ("a @ b", "contract", True, lambda new: new(N, N) @ new(N, N)),
    ("a @ b.T", "contract", True, lambda new: new(N, N) @ new(N, N).T),
    ("a.T @ b", "contract", True, lambda new: new(N, N).T @ new(N, N)),
    ("a @ b, ragged", "contract", False, lambda new: new(4095, 4095) @ new(4095, 4095)),
    ("linear", "contract", True, lambda new: F.linear(new(128, 784), new(512, 784), new(512))),
    ("conv, stride 2", "contract", True, lambda new: convolution(new, 128, 56, stride=2)),
    ("conv, depthwise", "contract", True, lambda new: convolution(new, 144, 56, groups=144)),
    ("conv 3x3", "contract", False, lambda new: convolution(new, 64, 56)),
]


class Kernel(NamedTuple):
    label: str
    source: str
    name: str
    group: int
    wide: bool


class Usage(NamedTuple):
    lanes: int
    registers: int
    spilled: int  # Bytes of spills and scratch memory, for each work-item.
    occupancy: str
    wide_accesses: int | str
    multiply_share: str  # Of the instructions in the loop that has the most multiply-adds.


def hot_kernels(card, only):
    """The sources that a card would be given."""
    found = {}

    def note(recipe, *operands):
        macros = dict(re.findall(r"^#define (\w+) (\d+)$", recipe.source, re.M))
        shown = label
        if "TILE_ROWS" in macros:
            shown += ", {TILE_ROWS}x{TILE_COLS} in {ROWS}x{COLS}".format(**macros)
        if recipe.name == name:
            found.setdefault(
                recipe.source, Kernel(shown, recipe.source, name, recipe.group[0], wide)
            )

    with on_card(card) as bank:
        bank.watcher = note
        for label, name, wide, work in WORK:  # noqa: B007 (note reads them)
            if only in label:
                work(lambda *shape: ka.empty(shape, np.float32))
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


def multiply_share(text, instruction, multiply, label=r"^(\S+):"):
    """The share of multiply-adds in the smallest loop that has the most of them."""
    starts, counts, loops = {}, [0], []
    for line in text.splitlines():
        if found := re.match(label, line):
            starts[found[1]] = len(counts) - 1
        elif re.match(instruction, line):
            counts.append(counts[-1] + bool(re.search(multiply, line)))
            for word in starts.keys() & set(line.replace(";", " ").split()):
                loops.append((counts[-1] - counts[starts[word]], starts[word] - len(counts) + 1))
    most, length = max(loops, default=(0, 0))
    return f"{most / -length:.0%}" if most >= 16 else ""


def on_amd(source, kernel):
    target = ("-target", "amdgcn-mesa-mesa3d", "-mcpu=gfx906", "-nogpulib")
    text = assemble(source, "gfx906-amdgcn-mesa-mesa3d.bc", *target).read_text()
    text = text[text.index(f"\n{kernel.name}:") :].split("; COMPUTE_PGM")[0]
    return Usage(
        64,
        number(r"; NumVgprs: (\d+)", text),
        number(r"; ScratchSize: (\d+)", text),
        f"{number(r'; Occupancy: ([0-9]+)', text) / 10:.0%}",
        len(re.findall(r"(?:global|flat)_load_dwordx4", text)),
        multiply_share(text, r"\s+(v_|ds_|global_|flat_|s_c?branch)", r"v_(fma|mac)"),
    )


def on_nvidia(source, kernel):
    target = ("-target", "nvptx64-nvidia-nvcl", "-march=sm_86", "-Dcl_nv_pragma_unroll")
    ptx = assemble(source, "nvptx64--nvidiacl.bc", *target)
    command = ["ptxas", "-v", "-arch=sm_86", "-e", kernel.name, ptx, "-o", f"{ptx}.cubin"]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    registers, local_bytes = number(r"Used (\d+) reg", report), number(r"(\d+) bytes smem", report)
    groups = resident_groups(CARD, kernel.group, registers, local_bytes)
    return Usage(
        32,
        registers,
        number(r"(\d+) bytes (?:stack frame|spill stores)", report),
        f"{groups * kernel.group / CARD.unit_items:.0%}",
        len(re.findall(r"ld\.global\.(?:nc\.)?v4\.[fbu]32", ptx.read_text())),
        multiply_share(ptx.read_text(), r"\s+(?!mov)[@a-z].*;", r"fma\.rn"),
    )


def on_intel(source, kernel):
    folder = source.with_suffix(".intel")
    shutil.rmtree(folder, ignore_errors=True)
    dumping = {**os.environ, "IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(folder)}
    command = ["ocloc", "compile", "-file", source, "-device", "tgllp", "-out_dir", folder]
    command += ["-options", "-cl-std=CL1.2 -w"]
    subprocess.run(command, check=True, capture_output=True, env=dumping)
    # It assembles each kernel for the most lanes at which that fits in the registers.
    texts = {int(re.search(r"simd(\d+)", x.name)[1]): text for x in sorted(folder.glob("*.asm"))
             if (text := x.read_text()).startswith(f"//.kernel {kernel.name}\n")}  # fmt: skip
    lanes = max(texts)
    code = re.sub("//.*", "", texts[lanes])
    return Usage(
        lanes,
        len(set(re.findall(r"\br(\d+)\b", code))),
        number(r"//\.(?:spill|private memory) size (\d+)", texts[lanes]) // lanes,
        "",
        "",
        multiply_share(code, r"(\(\S+\))?\s+[a-z]", r"\bmad\b"),
    )


# Each vendor's target, how to compile for it, and the programs that takes.
TARGETS = {
    "amd": ("AMD gfx906", on_amd, [CLANG or "clang"]),
    "nvidia": ("NVIDIA sm_86", on_nvidia, [CLANG or "clang", "ptxas"]),
    "intel": ("Intel Xe", on_intel, ["ocloc"]),
}


def inspect(vendor, only, folder):
    """Print a vendor's rows, and give its faulty kernels."""
    target, compile_for, programs = TARGETS[vendor]
    if missing := [name for name in programs if not shutil.which(name)]:
        print(f"| {target} is left out: {' and '.join(missing)} must be on the PATH |")
        return
    for index, kernel in enumerate(hot_kernels(CARDS[vendor], only)):
        source = folder / f"{vendor}-{index}.cl"
        source.write_text(kernel.source)
        usage = compile_for(source, kernel)
        print("|", " | ".join(map(str, (kernel.label, target, *usage))), "|", flush=True)
        if usage.spilled or (kernel.wide and usage.wide_accesses == 0):
            yield f"{kernel.label} on {target}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="just the work whose label has this word")
    parser.add_argument("--vendor", choices=TARGETS, help="just this vendor")
    parser.add_argument("--keep", type=Path, help="leave the sources and assembly in this folder")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "No GPU was found")
    if CLANG and not LIBCLC.is_dir():
        sys.exit("clang needs libclc here: apt install clang-15 libclc-15")
    print(
        "| Kernel | Target | Lanes | Registers | Spills | Occupancy | 16-byte loads | FMA share |"
    )
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        vendors = [options.vendor] if options.vendor else TARGETS
        faults = [fault for vendor in vendors for fault in inspect(vendor, options.only, folder)]
    if faults:
        sys.exit("Spills, or no 16-byte loads: " + "; ".join(faults))


if __name__ == "__main__":
    main()
