"""Making the `pocl` extra build on a processor that is newer than its compiler, such as Zen 5.

Its LLVM calls such a processor "generic", and then refuses that name. This PoCL has no setting
for the name, so it is replaced in the device's structure, whose layout is known for one binary.
"""

import ctypes

import pyopencl as cl

_PLATFORM = "OpenCL 3.0 PoCL 3.0-rc2 "
_LIBRARY = b"/libpocl-21062cec.so"  # The wheel names it by a hash of its contents.
_TRIPLE_AND_PROCESSOR = 632  # Where `llvm_target_triplet` and `llvm_cpu` are in a device.
_UNKNOWN = [b"x86_64-unknown-linux-gnu", b"generic"]


def needs_a_target(device: cl.Device) -> bool:
    """Whether this is the extra's device, on a processor that it can build nothing for."""
    if not device.platform.version.startswith(_PLATFORM):
        return False
    return _library_of(device).endswith(_LIBRARY) and list(_names(device)) == _UNKNOWN


def give_a_target(device: cl.Device) -> str | None:
    """Before the first build, name a processor that the compiler knows, if it needs one.

    It returns that name, or None if nothing was changed.
    """
    if not needs_a_target(device) or not _has_avx2():
        return None
    # PoCL links the built-in functions for the widest vectors that it finds. A kernel built for
    # narrower ones would pass them their arguments in the wrong registers, and crash.
    target = "skylake-avx512" if device.native_vector_width_float >= 16 else "haswell"
    duplicate = ctypes.CDLL(None).strdup  # PoCL's threads may read it after Python has ended.
    duplicate.restype = ctypes.c_void_p
    _names(device)[1] = duplicate(target.encode())
    return target


def _names(device: cl.Device) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * 2).from_address(device.int_ptr + _TRIPLE_AND_PROCESSOR)


def _library_of(device: cl.Device) -> bytes:
    """The path of the driver that holds the table of functions which every device starts with."""
    found = (ctypes.c_char_p * 4)()  # A Dl_info, whose first field is that path.
    known = ctypes.CDLL(None).dladdr(ctypes.c_void_p.from_address(device.int_ptr), found)
    return (known and found[0]) or b""


def _has_avx2() -> bool:
    # NumPy asks the processor itself. /proc/cpuinfo would describe an emulator's host.
    from numpy._core._multiarray_umath import __cpu_features__ as features

    return all(features.get(name) for name in ("AVX2", "FMA3", "F16C"))
