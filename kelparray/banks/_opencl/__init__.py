from ..._core.errors import DeviceError


def find_banks():
    raise DeviceError("The OpenCL bank is being written.")
