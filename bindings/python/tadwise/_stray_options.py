"""Warns of a keyword that was probably meant as an option, but that became an unused input.

A text takes its inputs as keywords and may leave some unused, so such a call cannot be refused.
"""

import re
import warnings
from collections.abc import Iterable

_ALL = ("element_apply", "softmax_expr", "reduce_expr")
_WITH_AXIS = ("softmax_expr", "reduce_expr")
_WITH_SHAPE = ("element_apply", "softmax_expr")

# Each row has options of NumPy, PyTorch or another of our functions; the functions that have a way
# to say the same; and that way.
_ROWS: list[tuple[str, tuple[str, ...], str]] = [
    ("axis axes dim dims", _WITH_AXIS, "write axis="),
    ("keepdim keepdims keep_dims", _WITH_AXIS, "write keepdims="),
    (
        "ddof correction unbiased",
        ("reduce_expr",),
        "'variance' divides by the count n, so multiply it by n / (n - ddof)",
    ),
    ("where mask", _ALL, "put the mask in the expression, as in 'x if mask else 0'"),
    ("initial", ("reduce_expr",), "combine it with the result"),
    ("ord", ("reduce_expr",), "choose the op 'asum', 'norm2' or 'amax'"),
    ("device like", _WITH_SHAPE, "write like= with an array on that device"),
    ("size shape", _WITH_SHAPE, "write shape="),
    ("output inplace", _ALL, "write out="),
    ("out_dtype output_dtype", _ALL, "write dtype="),
    ("casting order subok copy", (), ""),
    ("layout memory_format non_blocking pin_memory requires_grad rounding_mode", (), ""),
    ("log logsumexp zero_masked outputs output_size", (), ""),
]
_ADVICE = {name: (functions, way) for names, functions, way in _ROWS for name in names.split()}

_COMMENT = re.compile(r"#.*")
_WORD = re.compile(r"\w+")


def find(body: str, keywords: Iterable[str]) -> list[str] | None:
    """The keywords that are named like options, and that `body` never uses."""
    suspects = [name for name in keywords if name in _ADVICE]
    if not suspects:
        return None
    used = set(_WORD.findall(_COMMENT.sub("", body)))
    return [name for name in suspects if name not in used] or None


def warn(function: str, names: list[str]) -> None:
    for name in names:
        functions, way = _ADVICE[name]
        advice = f"; {way}" if function in functions else ""
        warnings.warn(
            f"{function} has no option '{name}', and takes it as an input that the expression "
            f"never uses{advice}",
            stacklevel=2,
        )
