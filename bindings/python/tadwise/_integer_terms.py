"""Keeps a term of Python integers alone, such as the `n ** 2` of `x * n ** 2`, from wrapping.

The library gives all of a call's integers one type, which may have only 32 bits. Such terms are
therefore evaluated in Python too. If they fit, the call goes ahead as it is. If not, a term that
becomes a float is replaced by an extra input that holds its value, and any other term makes the
call's integers 64 bits wide.
"""

import ast
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from ._core import Expression
from ._term_finder import Term, TermFinder, Value, limit_bits


class Change(NamedTuple):
    """How the extension must change a call."""

    needs_i64: bool
    needs_u64: bool  # whether an input past i64 is still used as an integer
    expression: Expression | None  # takes the call's inputs, and then the extra ones
    extra_inputs: tuple[float, ...]


def _fit_i32(values: Iterable[Any]) -> bool:
    return all(-(2**31) <= value < 2**31 for value in values)


def _evaluate(operations: list[Term], inputs: dict[Term, int]) -> dict[Term, Any]:
    """Gives the value of each operation, and of each input."""
    values: dict[Term, Any] = dict(inputs)
    for operation in operations:
        assert operation.compute is not None
        values[operation] = operation.compute(*[values[term] for term in operation.arguments])
        limit_bits(int(values[operation]).bit_length())
    return values


class IntegerTerms:
    """The terms of one expression. The masks have a bit for each input of that kind."""

    def __init__(self, expression: Expression, integer_mask: int, float_mask: int) -> None:
        self._body = expression.body
        # The lines are bytes, since `ast` counts columns in bytes.
        self._lines = [line.strip() for line in expression.body.encode().splitlines()]
        self._input_names = expression.inputs
        self._output_names = expression.outputs
        inputs = {
            name: Value(
                term=Term(None) if integer_mask >> at & 1 else None,
                is_float=bool(float_mask >> at & 1),
                reads=1 << at,
            )
            for at, name in enumerate(expression.inputs)
        }
        self._integers = [value.term for value in inputs.values() if value.term is not None]
        try:
            found = TermFinder(b"\n".join(self._lines).decode(), inputs, expression.outputs)
        except (SyntaxError, RuntimeError, MemoryError):
            # Python's parser has limits and reserved words that ours has not. Each input then
            # counts as an integer that is used as it is.
            found = TermFinder("", inputs, ())
            found.to_integer = self._integers
        self.index_inputs = found.index_inputs
        self._to_float = found.to_float
        self._float_operations = found.needed_by(found.to_float.values())
        self._integer_operations = found.needed_by(found.to_integer)
        integers = found.to_integer + found.to_index
        self._used_as_integers = set(integers).union(
            *(operation.arguments for operation in found.needed_by(integers))
        )
        self.has_arithmetic = bool(self._float_operations or self._integer_operations)
        self.resolve = functools.lru_cache(maxsize=16)(self._resolve)

    def _resolve(self, *integers: int) -> Change | None:
        """Takes the values of the Python integers. Gives None if the call is best left as it is."""
        inputs = dict(zip(self._integers, integers, strict=True))
        past_i64 = {term for term, value in inputs.items() if not -(2**63) <= value < 2**63}
        huge = {term for term in past_i64 if not 0 <= inputs[term] < 2**64}
        if huge & self._used_as_integers:
            return None
        needs_i64 = self._needs_i64(inputs)
        floats = self._floats(inputs, must_replace=bool(past_i64))
        if floats is None:
            return Change(True, True, None, ()) if needs_i64 and not huge else None
        if not (needs_i64 or floats or huge):
            return None
        needs_u64 = bool(past_i64 & self._used_as_integers)
        return Change(needs_i64, needs_u64, self._with_extra_inputs if floats else None, floats)

    def _needs_i64(self, inputs: dict[Term, int]) -> bool:
        if not self._integer_operations:
            return False
        try:
            return not _fit_i32(_evaluate(self._integer_operations, inputs).values())
        except OverflowError:
            return True
        except (ZeroDivisionError, ValueError, TypeError):
            return False

    def _floats(self, inputs: dict[Term, int], must_replace: bool) -> tuple[float, ...] | None:
        """The values of the terms that become floats, or () if the library gets them right.

        Where Python has no answer, as for `n // 0`, this gives None and the language's rules apply.
        """
        try:
            values = _evaluate(self._float_operations, inputs)
        except (ZeroDivisionError, ValueError, TypeError):
            return None
        results = [values[operation] for operation in self._float_operations]
        # A negative exponent gives a float in Python, but 0 in the library.
        is_right = _fit_i32(results) and float not in map(type, results)
        if is_right and not must_replace:
            return ()
        return tuple(float(values[term]) for term in self._to_float.values())

    @functools.cached_property
    def _with_extra_inputs(self) -> Expression:
        prefix = "term"
        while prefix in self._body or any(prefix in name for name in self._input_names):
            prefix += "_"
        names = {node: f"{prefix}{number}" for number, node in enumerate(self._to_float)}
        lines = list(self._lines)
        # Replacing from the end leaves the positions of the earlier terms valid.
        for node in sorted(names, key=lambda node: (node.lineno, node.col_offset), reverse=True):
            text = f" {names[node]} "
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                text = f"{node.id} = {text}; {node.id}"  # The term is the `k` of `k *= x`.
            first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
            before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
            lines[first : last + 1] = [before + text.encode() + after]
        inputs = (*self._input_names, *names.values())
        return Expression(b"\n".join(lines).decode(), inputs, self._output_names)
