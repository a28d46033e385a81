"""Gives the extension's functions the attributes that `inspect`, `pickle` and `help` look for."""

import re
from typing import Any

_ANNOTATION = re.compile(r": [^,=)]+")


def describe(wrapper: Any, target: Any) -> None:
    """`target` is a nanobind function, whose docstring opens with its signature."""
    signature, _, description = target.__doc__.partition("\n")
    parameters = signature[signature.index("(") : signature.rindex(")") + 1]
    wrapper.__text_signature__ = _ANNOTATION.sub("", parameters)
    wrapper.__doc__ = description.strip() or None
    wrapper.__module__ = "tadwise"
    wrapper.__name__ = target.__name__
    wrapper.__qualname__ = target.__qualname__
