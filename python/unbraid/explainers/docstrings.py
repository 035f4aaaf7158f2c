"""Lets each explainer's docstring list the options that it inherits, which are written once."""

import inspect
import re
from collections.abc import Collection

_PARAMETERS = re.compile(r"Parameters\n-{10}\n(.*?)(?:\n\n|\Z)|(?=Examples\n-{8})|\Z", re.DOTALL)


def with_inherited_options(own: str, parent: str, left_out: Collection[str]) -> str:
    """`own`, with the parent's parameters before its own."""
    inherited = re.split(r"\n(?=\w)", _PARAMETERS.findall(inspect.cleandoc(parent))[0])
    entries = [entry for entry in inherited if entry.split()[0] not in left_out]

    def section(found: re.Match[str]) -> str:
        return "\n".join(["Parameters", "-" * 10, *entries, *filter(None, found.groups())]) + "\n\n"

    return _PARAMETERS.sub(section, inspect.cleandoc(own) + "\n\n", count=1).strip()
