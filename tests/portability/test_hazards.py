"""Habits that PoCL forgives and other drivers or systems do not."""

import numpy as np
import pyopencl as cl
import pytest
from portability_helpers import altered, same, whole_numbers
from runtime_helpers import private_device, run_script

import kelparray as ka
from kelparray._core.files import cache_dir
from kelparray.banks._opencl.driver import launch
from kelparray.banks._registry import find_bank


def test_kernels_get_plain_buffers_and_a_group_size(gpu, monkeypatch):
    """No host pointer, no mapped staging memory, no sub-buffer, and no size left to the driver."""
    seen, bind = [], launch.Launch.bind

    def check(self, buffers, *rest):
        seen.extend((b.memory.flags, b.memory.offset, self.group is None) for b in buffers)
        bind(self, buffers, *rest)

    monkeypatch.setattr(launch.Launch, "bind", check)
    a = whole_numbers(101)
    x = ka.asarray(a, device=gpu)
    same(x[1:] + x[:-1], a[1:] + a[:-1])
    assert set(seen) == {(cl.mem_flags.READ_WRITE, 0, False)}


def test_a_kernel_object_is_made_once(gpu, monkeypatch):
    made, new_kernel = [], launch.new_kernel
    monkeypatch.setattr(launch, "new_kernel", lambda *args: made.append(1) or new_kernel(*args))
    x = ka.asarray(whole_numbers(101), device=private_device(gpu))
    for _ in range(5):
        x + x
    assert len(made) == 1


def test_groups_shrink_when_a_built_kernel_allows_less_than_its_device(gpu_family, monkeypatch):
    ask = cl.Kernel.get_work_group_info

    def smaller(kernel, what, device):
        size = what == cl.kernel_work_group_info.WORK_GROUP_SIZE
        return min(ask(kernel, what, device), 96) if size else ask(kernel, what, device)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", smaller)
    device, a = private_device(gpu_family), whole_numbers(64, 64)
    x = ka.asarray(a, device=device)
    same(x @ x + x, a @ a + a)
    assert {plan.group[0] for plan in find_bank(device).plans.values()} == {64}


def test_arguments_fit_in_the_kilobyte_that_opencl_promises(family):
    arrays = [ka.ones(8, ka.float32, device=family) for _ in range(70)]
    sizes, start = [], launch.Launch.__init__

    def measure(self, bank, recipe):
        sizes.append(16 * recipe.operands + 8 * (len(recipe.scalars) + len(recipe.fixed)))
        start(self, bank, recipe)

    total = ka.capture(lambda *arrays: sum(arrays[1:], arrays[0]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch.Launch, "__init__", measure)
        for _ in range(3):
            same(total(*arrays), np.full(8, 70))
    assert 100 < max(sizes) <= 1024


def test_a_device_that_flushes_denormals_still_moves_and_sorts_them(family):
    device = altered(family)
    find_bank(device).programs._options.append("-cl-denorms-are-zero")
    a = np.array([3e-40, -1e-41, 1, 0, 2e-40], np.float32)
    x = ka.asarray(a, device=device)
    same(x[::-1].copy(), a[::-1])
    same(ka.sort(x), np.sort(a))
    tiny = np.array([6e-8, 3e-6], np.float16)  # Denormal as float16, but computed as float32.
    same(ka.asarray(tiny, device=device) * 2, tiny * 2)


@pytest.mark.parametrize(
    "system, tail", [("win32", "Local/kelparray"), ("darwin", "Library/Caches/kelparray")]
)
def test_the_cache_folder_follows_the_system(monkeypatch, system, tail):
    monkeypatch.delenv("KELPARRAY_CACHE_DIR", raising=False)
    monkeypatch.setenv("LOCALAPPDATA", "Local")
    monkeypatch.setattr("sys.platform", system)
    assert cache_dir().as_posix().endswith(tail)


def test_nothing_needs_what_only_unix_has(gpu):
    run_script(
        """
        import importlib, os, pkgutil, sys
        import pyopencl, tqdm

        for name in [name for name in sys.modules if name.startswith("kelparray")]:
            del sys.modules[name]
        sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
        for name in "fork register_at_fork pread sched_getaffinity posix_fallocate sysconf".split():
            vars(os).pop(name, None)
        import kelparray as ka

        for module in pkgutil.walk_packages(ka.__path__, "kelparray."):
            importlib.import_module(module.name)
        loader = ka.data.Loader(np.ones((8, 3), np.float32), 4, devices="gpu", resident=False)
        assert sum(batch[0].sum().item() for batch in loader) == 24
        """
    )
