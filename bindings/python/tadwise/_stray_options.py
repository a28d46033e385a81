"""Finds a keyword that was probably meant as an option, but that became an unused input.

A text takes its inputs as keywords. Most functions refuse one that the text does not read.
`element_apply`, `softmax_expr` and `reduce_expr` allow spare inputs, so they only warn, and only of
those that are named like options.
"""

import re
import warnings
from collections.abc import Iterable

from ._core import Expression, ExpressionError

_FORMULAS = ("apply", "apply_each")
_REDUCTIONS = ("reduce_expr", "reduce_segments")
_WITH_AXIS = (*_FORMULAS, *_REDUCTIONS, "softmax_expr", "top_k", "sample", "scatter")
_ALL = (*_WITH_AXIS, "element_apply")
_WITH_SHAPE = ("apply", "element_apply", "softmax_expr")

# Each row has options of NumPy, PyTorch or another of our functions; the functions that have a way
# to say the same; and that way.
_ROWS: list[tuple[str, tuple[str, ...], str]] = [
    ("axis axes dim dims", _WITH_AXIS, "write axis="),
    ("keepdim keepdims keep_dims", ("softmax_expr", "reduce_expr", "sample"), "write keepdims="),
    ("keepdim keepdims keep_dims", _FORMULAS, "a result always keeps its axes"),
    ("ddof correction unbiased", _FORMULAS, "put it in the text, as in 'var(x, ddof=1)'"),
    ("zero_masked", _FORMULAS, "put it in the text, as in 'softmax(x, zero_masked=True)'"),
    (
        "ddof correction unbiased",
        _REDUCTIONS,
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
# Options that only the functions which refuse a stray keyword are likely to be given.
_ADVICE_ROWS: list[tuple[str, tuple[str, ...], str]] = [
    ("largest", ("top_k",), "write smallest="),
    ("sorted", ("top_k",), "the results are always sorted"),
    ("temperature", ("sample",), "put it in the text, as in sample('z / t', z=z, t=0.7, seed=1)"),
    ("generator key rng", ("sample",), "write seed="),
    ("reduce", ("scatter",), "write op="),
    ("lengths", ("reduce_segments",), "pass their running sum, from 0, as the offsets"),
]
_OPTIONS = {name for names, _, _ in _ROWS for name in names.split()}
_ADVICE = {
    (function, name): f"; {way}"
    for names, functions, way in _ROWS + _ADVICE_ROWS
    for name in names.split()
    for function in functions
}

_COMMENT = re.compile(r"#[^\r\n]*")
_WORD = re.compile(r"\w+")


def _words_of(body: str) -> set[str]:
    return set(_WORD.findall(_COMMENT.sub("", body)))


def find(body: str, keywords: Iterable[str]) -> list[str] | None:
    """The keywords that are named like options, and that `body` never uses."""
    suspects = [name for name in keywords if name in _OPTIONS]
    if not suspects:
        return None
    used = _words_of(body)
    return [name for name in suspects if name not in used] or None


def warn(function: str, names: list[str]) -> None:
    for name in names:
        advice = _ADVICE.get((function, name), "")
        warnings.warn(
            f"{function} has no option '{name}', and takes it as an input that the expression "
            f"never uses{advice}",
            stacklevel=2,
        )


def _reads(expression: Expression, name: str) -> bool:
    """Whether the text reads the input, which is so if it does not compile without it.

    Without an input named `pi`, the text would read the constant, so that name is searched for.
    """
    others = [other for other in expression.inputs if other != name]
    try:
        Expression(expression.body, others, expression.outputs)
    except ExpressionError:
        return True
    return name == "pi" and name in _words_of(expression.body)


def refuse_beside_array(function: str, args: tuple[object, ...], keywords: Iterable[str]) -> None:
    """For a call on an array that was given inputs or outputs, which only an expression has."""
    if args:
        raise TypeError(f"{function} was given too many arguments; pass its options by keyword")
    name = next(iter(keywords), "outputs")
    advice = _ADVICE.get((function, name), "")
    raise TypeError(f"{function} of an array has no option '{name}'{advice}")


def refuse_unread(function: str, expression: Expression) -> None:
    for name in expression.inputs:
        if not _reads(expression, name):
            advice = _ADVICE.get((function, name), "")
            raise TypeError(
                f"{function} has no option '{name}', and the expression reads no such input{advice}"
            )
