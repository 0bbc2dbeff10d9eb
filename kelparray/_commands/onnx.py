"""`python -m kelparray onnx MODEL`: a model's inputs, outputs and operators, and what it lacks."""

import sys

from ..onnx import _report


def run(model: str) -> int:
    """Print the description. The status is 1 if the model cannot be loaded."""
    try:
        text, supported = _report(model)
    except (ImportError, ValueError) as error:
        print(f"onnx: {error}", file=sys.stderr)
        return 1
    print(text)
    return 0 if supported else 1
