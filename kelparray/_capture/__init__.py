"""`capture`: a recorder at the dispatch point, passes over the recording, and a replay loop."""

from .function import capture

__all__ = ["capture"]
