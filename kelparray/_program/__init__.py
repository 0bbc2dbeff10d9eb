"""A recording as data, and the passes that make it ready to replay. It knows no RealArray."""

from .graph import HostCall as HostCall, Node as Node, Ref as Ref, Slot as Slot
from .program import Program as Program
