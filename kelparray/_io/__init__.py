"""Arrays in .npy, .npz, .safetensors and text files."""

from . import files as files
from .streaming import fill_from as fill_from
