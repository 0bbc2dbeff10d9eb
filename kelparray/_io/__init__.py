"""Arrays in .npy, .npz, .safetensors and text files."""

from . import files as files
