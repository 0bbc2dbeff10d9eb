"""Other libraries and languages: NumPy's protocols, DLPack, and users' OpenCL C."""

from .clients import dask_token as dask_token, join_clients as join_clients
from .exchange import (
    dlpack_device as dlpack_device,
    reinterpreted as reinterpreted,
    to_dlpack as to_dlpack,
)
from .numpy_functions import array_function as array_function
from .through_host import through_host as through_host
from .ufuncs import array_ufunc as array_ufunc
from .user_kernels import RawKernel as RawKernel
