"""What a captured function's Python code read, learnt by following it as it runs.

`tracer` gives each frame a `shadow`, which follows the instructions that `bytecode` describes.
`calls` knows what a call does with its arguments, `reads` turns each read of an object from before
the call into one of `guards`, and `kinds` says which objects and code can be watched at all.
"""
