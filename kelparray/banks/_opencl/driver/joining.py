"""Several kernels' sources as one program, since much of a build's cost does not grow with it.

Each source keeps its own macros, types and helpers: their names get a suffix while it is read.
"""

import re
from collections.abc import Sequence

_DEFINED = re.compile(
    r"^(?:(?:INLINE (?:VECTOR\(\w+\) )?[^(\n]*?|KERNEL )(\w+)\(|(?:typedef .*?|\} )(\w+);$)", re.M
)
_MACRO = re.compile(r"^#define (\w+)", re.M)
_FOR_EACH_TYPE = re.compile(r"\bNAMED\((\w+)\)")
_TYPE = re.compile(r"^#define ELEMENT (\w+)", re.M)
# Files whose helpers are defined by macros, and users' own code, which may define anything.
_KEPT_APART = ("static inline C ", "PERIODIC(", "// The user's own code")


def can_join(source: str) -> bool:
    """Whether every name that a source defines can be found, and so renamed."""
    return "\nKERNEL " in source and not any(mark in source for mark in _KEPT_APART)


def joined(sources: Sequence[str]) -> str:
    """One program, in which the kernels of source i have the suffix `_i`."""
    return "".join(_set_apart(source, f"_{i}") for i, source in enumerate(sources))


def _set_apart(source: str, suffix: str) -> str:
    macros = set(_MACRO.findall(source))
    names = {function or kind for function, kind in _DEFINED.findall(source)}
    names |= {
        f"{x}_{kind}" for x in _FOR_EACH_TYPE.findall(source) for kind in _TYPE.findall(source)
    }
    before = "".join(f"#define {name} {name}{suffix}\n" for name in sorted(names - macros))
    after = "".join(f"#undef {name}\n" for name in sorted(names | macros))
    return f"{before}{source}\n{after}"
