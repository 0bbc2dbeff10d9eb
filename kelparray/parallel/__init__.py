"""Data-parallel training: on several devices of one process, or on several processes over MPI."""

from . import _world
from ._checkpoints import load_checkpoint, save_checkpoint
from ._data_parallel import DataParallel
from ._distributed import DistributedDataParallel, local_device, wrap
from ._metrics import gather, total
from ._world import ParallelError, barrier, local_rank, rank, world_size

__all__ = [
    "DataParallel",
    "DistributedDataParallel",
    "ParallelError",
    "barrier",
    "gather",
    "load_checkpoint",
    "local_device",
    "local_rank",
    "rank",
    "save_checkpoint",
    "total",
    "world_size",
    "wrap",
]

_world.join_job()
