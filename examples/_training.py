"""What the training examples share: their common options, and the choice of device."""

import argparse
import importlib
import sys

import kelparray as ka


def parser(description, capture=True):
    """A command-line parser with --device, --quick and, if `capture`, --capture."""
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--device", help="gpu, gpu:N or cpu (default: gpu if there is one)")
    options.add_argument("--quick", action="store_true", help="a run of seconds, with no download")
    if capture:
        options.add_argument("--capture", action="store_true", help="record the step and replay it")
    return options


def positive(text):
    """The type of an option that counts something."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def choose_device(name):
    """The device asked for. With no name: OpenCL, or else the host, with the reason."""
    try:
        device = ka.empty(0, ka.float32, device=name or "gpu").device
    except (ka.DeviceError, ValueError) as error:
        if name:
            sys.exit(f"--device {name}: {error}")
        print(f"No OpenCL device can be used, so this runs on the host. {error}")
        device = ka.empty(0, ka.float32, device="cpu").device
    print(f"Device: {device} ({device.description})", flush=True)
    return device


def require(module, extra):
    """Import an optional package, or stop and say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        sys.exit(f'This needs {module}. In a kelparray checkout, run: pip install ".[{extra}]"')


def per_step(counts, steps):
    """What `ka.track()` counted, as a line about one step."""
    return (
        f"Per step: {counts.launches / steps:.3g} kernel launches, "
        f"{counts.allocations / steps:.3g} allocations, "
        f"{(counts.uploads + counts.downloads) / steps:.3g} transfers"
    )
