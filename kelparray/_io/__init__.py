"""Arrays in .npy, .npz and .safetensors files."""

from . import files as files
