"""A pytest plugin for .ci/portability: it changes every OpenCL bank, and logs the kernels run."""

import json
import re

import pytest

from kelparray.banks._opencl import bank
from kelparray.banks._opencl.driver import Builder, launch, queues


def pytest_addoption(parser):
    parser.addoption("--tuning", default="{}", help="Tuning fields to replace, as JSON")
    parser.addoption("--kernel-log", help="append each launched kernel's file and name here")


@pytest.fixture(autouse=True, scope="session")
def changed_banks(pytestconfig):
    changes, launched = json.loads(pytestconfig.getoption("--tuning")), set()
    load, add = bank.load_tuning, Builder.kernel
    bind = launch.Launch.bind

    def add_and_label(self, file, name, *arguments, **options):
        add(self, file, name, *arguments, **options)
        self.steps[-1].plan.label = f"{file} {name}"

    def bind_and_log(self, *arguments):
        bind(self, *arguments)
        launched.add(getattr(self, "label", ""))

    with pytest.MonkeyPatch.context() as patch:
        # Oclgrind sweeps every byte of every buffer after each kernel, staging memory included.
        patch.setattr(queues, "STAGING_BYTES", 2**14)
        patch.setattr(bank, "load_tuning", lambda *where: load(*where)._replace(**changes))
        patch.setattr(Builder, "kernel", add_and_label)
        patch.setattr(launch.Launch, "bind", bind_and_log)
        yield
    if path := pytestconfig.getoption("--kernel-log"):
        with open(path, "a") as log:
            log.writelines(f"{label}\n" for label in launched)


def never_launched(folder, log):
    """The kernels in the source files under `folder` that the log lacks."""
    kernels = {
        f"{path.relative_to(folder).as_posix()} {name}"
        for path in folder.rglob("*.cl")
        for name in re.findall(r"^(?:KERNEL|kernel\b.*\bvoid) (\w+)\(", path.read_text(), re.M)
    }
    assert kernels, f"{folder} holds no kernels"
    return sorted(kernels - set(log.read_text().splitlines()))


if __name__ == "__main__":
    import sys
    from pathlib import Path

    if missing := never_launched(*map(Path, sys.argv[1:])):
        sys.exit("Never launched: " + ", ".join(missing))
