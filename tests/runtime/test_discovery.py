"""Which devices are listed, through the real pyopencl and loader over imitation drivers."""

import importlib.metadata

import pyopencl as cl
import pytest
from driver_helpers import device, platform
from runtime_helpers import run_script

import kelparray as ka
from kelparray.banks._opencl import discovery
from kelparray.banks._opencl.driver import pocl_wheel

WHEEL = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"


class Probed:
    """Stands in for the bank, since an imitation driver has no compiler."""

    def __init__(self, device):
        self.description = f"{device.platform.name} {device.name}"

    def probe(self):
        if "old" in self.description:
            raise ka.DeviceError("error: unknown target CPU")


@pytest.fixture
def found(monkeypatch):
    def search(*platforms):
        monkeypatch.setattr(cl, "get_platforms", lambda: list(platforms))
        return [bank.description for bank in discovery.discover()]

    monkeypatch.delenv("KELPARRAY_PLATFORM", raising=False)
    monkeypatch.setattr(discovery, "OpenCLBank", Probed)
    monkeypatch.setattr(discovery, "skipped", [])
    return search


def test_devices_are_numbered_best_first_and_once(found, monkeypatch):
    cpu = device("cpu", "CPU")
    runtimes = platform("old", cpu), platform("empty"), platform("pocl", cpu)
    gpus = [
        platform("intel", device("integrated", integrated=True, khr=(0, 0, 2, 0))),
        platform("rusticl", device("card", khr=(0, 2, 0, 0))),
        platform("amd", device("card", amd=(0, 2, 0, 0)), device("card", amd=(0, 3, 0, 0))),
    ]
    assert found(*runtimes, *gpus) == ["amd card", "amd card", "intel integrated"]
    assert "card under rusticl is the card that amd already offers." in discovery.skipped
    assert found(*runtimes, platform("second", cpu)) == ["pocl cpu"]
    with pytest.raises(ka.DeviceError, match="old cpu cannot build a kernel: error: unknown"):
        found(*runtimes[:2])
    monkeypatch.setenv("KELPARRAY_PLATFORM", "PoCL")
    assert found(*runtimes, *gpus) == ["pocl cpu"]


@pytest.mark.parametrize(
    "own, mesa, same",
    [
        ({"khr": (0, 3, 0, 0)}, (0, 3, 0, 0), True),
        ({"khr": (1, 3, 0, 0)}, (2, 3, 0, 0), False),
        ({"khr": (0, 3, 0, 1)}, (0, 3, 0, 2), False),
        ({"nv": (0, 0x65, 4, 1)}, (0, 0x65, 4, 1), True),
        ({"nv": (1, 0x65, 0, 0)}, (0, 0x65, 0, 0), False),
        ({"nv": (None, 0x65, 0, 0)}, (1, 0x65, 0, 0), True),
        ({"khr": None, "nv": (0, 1, 0, 0)}, (0, 1, 0, 0), True),
        ({"amd": (None, 0xC3, 0, 0)}, (0, 0xC3, 0, 0), True),
        ({"amd": (None, 0xC3, 0, 0)}, (0, 0x43, 0, 0), False),
        ({"amd": None}, (0, 0, 0, 0), False),
        ({}, None, False),
    ],
)
def test_a_card_under_two_drivers_is_known_by_its_address(found, own, mesa, same):
    drivers = platform("rusticl", device("card", khr=mesa)), platform("own", device("card", **own))
    assert found(*drivers) == ["own card", "rusticl card"][: 2 - same]


def test_the_second_driver_serves_a_card_that_the_first_cannot(found):
    card = device("card", khr=(0, 3, 0, 0))
    assert found(platform("old", card), platform("rusticl", card)) == ["rusticl card"]


def test_a_driver_that_is_registered_twice_lists_its_cards_once(found):
    driver = platform("own", device("first"), device("second"))
    assert found(driver, driver) == ["own first", "own second"]


def test_only_the_wheels_own_binary_is_ever_repaired():
    """This driver says all that the wheel's does, but its devices are laid out otherwise."""
    version = "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic"
    driver = platform("pocl", device("cpu", "CPU", version=version), version=WHEEL)
    assert pocl_wheel.give_a_target(driver.get_devices()[0]) is None


def has_the_wheel():
    return any(importlib.metadata.distributions(name="pocl-binary-distribution"))


@pytest.mark.skipif(not has_the_wheel(), reason="the pocl extra is not installed")
def test_the_wheel_computes_on_a_processor_that_it_does_not_know(tmp_path):
    """Whatever the processor, the wheel is first put in the state that an unknown one leaves."""
    if not pocl_wheel._has_avx2():
        pytest.skip("the processor has no AVX2")
    code = """
        import ctypes, pyopencl as cl
        from kelparray.banks._opencl import discovery
        from kelparray.banks._opencl.driver import pocl_wheel

        (wheel,) = [p for p in cl.get_platforms() if "PoCL 3.0-rc2" in p.version]
        (device,) = wheel.get_devices()
        pocl_wheel._names(device)[1] = b"generic"

        has_avx2, pocl_wheel._has_avx2 = pocl_wheel._has_avx2, lambda: False
        assert pocl_wheel.give_a_target(device) is None
        pocl_wheel._has_avx2 = has_avx2

        # Built-in functions of whole vectors are what a wrong target breaks.
        a = np.linspace(0, 3, 64, dtype=np.float32)
        np.testing.assert_allclose(ka.exp(ka.asarray(a, device="gpu")).numpy(), np.exp(a), 1e-6)
        assert len(discovery.repairs) == 1 and pocl_wheel.give_a_target(device) is None
    """
    run_script(
        code,
        KELPARRAY_PLATFORM="PoCL 3.0-rc2",
        POCL_DEVICES="pthread",
        POCL_CACHE_DIR=str(tmp_path),
    )
