"""The command line: `python -m kelparray devices`, `tune`, `bench` and `onnx`."""

import argparse
import importlib
import math
import sys
import warnings
from collections.abc import Sequence

from ._core import DeviceError


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _length(text: str) -> int:
    if not text.isdecimal() or not 2 <= int(text) <= 2**20:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length from 2 to {2**20}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m kelparray")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("devices", help="list the devices with their limits, and test each")
    tune = commands.add_parser("tune", help="find and store a device's fastest kernel settings")
    bench = commands.add_parser("bench", help="print a speed report to paste into a bug report")
    onnx = commands.add_parser("onnx", help="describe an ONNX model, and what it lacks to run here")
    onnx.add_argument("model", metavar="MODEL", help="the .onnx file")
    for command, seconds in ((tune, 180), (bench, 40)):
        command.add_argument("--device", default="gpu", help="default: gpu")
        command.add_argument(
            "--seconds", type=_seconds, default=seconds, help=f"time budget (default: {seconds})"
        )
    bench.add_argument(
        "--workloads",
        nargs="*",
        metavar="NAME",
        help="time these of the GPU model's workloads, or with no name all (default: all on a GPU)",
    )
    choice = tune.add_mutually_exclusive_group()
    choice.add_argument(
        "--matmul",
        nargs=3,
        type=_length,
        action="append",
        metavar=("M", "K", "N"),
        help="tune just the product of an MxK and a KxN matrix; may be repeated",
    )
    choice.add_argument("--reset", action="store_true", help="remove the stored settings")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    options = vars(_parser().parse_args(arguments))
    name = options.pop("command")
    warnings.filterwarnings("ignore", "No GPU was found")
    try:
        if "device" in options:
            options["bank"] = _opencl_bank(options.pop("device"))
        return importlib.import_module(f"kelparray._commands.{name}").run(**options)
    except (DeviceError, MemoryError, OSError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1


def _opencl_bank(device: str) -> object:
    from .banks import find_bank

    try:
        bank = find_bank(device)
    except ValueError as error:
        raise DeviceError(str(error)) from None
    if not hasattr(bank, "cl_device"):
        raise DeviceError(f'{device} is not an OpenCL device. Name one such as "gpu" or "gpu:1".')
    return bank


if __name__ == "__main__":
    sys.exit(main())
