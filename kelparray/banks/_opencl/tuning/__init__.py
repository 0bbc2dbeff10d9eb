"""Tile and group sizes, and the files that keep a device's own."""

from .file import load_tuning as load_tuning, path_for as path_for, save_tuning as save_tuning
from .settings import (
    VENDORS as VENDORS,
    Tile as Tile,
    Tuning as Tuning,
    Winner as Winner,
    default_tuning as default_tuning,
)
