"""What a captured function's Python code read, learnt by following it as it runs.

`tracer` gives each frame a `shadow`, which follows the instructions that `bytecode` describes.
`calls` knows what a call does with its arguments, `reads` turns each read of an object from before
the call into one of `guards`, and `kinds` says which objects and code can be watched at all.
"""

from .calls import Calls as Calls
from .guards import Change as Change, Guards as Guards
from .kinds import is_our_class as is_our_class, is_plain as is_plain
from .reads import LARGEST_COMPARED as LARGEST_COMPARED, WHOLE as WHOLE
from .tracer import Tracer as Tracer
