"""Finds the parts of an expression that are made of Python integers alone.

The language has Python's syntax, so Python's own parser reads it.
"""

import ast
import functools
import operator
import threading
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

_MOST_BITS = 4096  # This is past any float, and keeps `n ** n ** n` from running for ever.
_stack_size_lock = threading.Lock()


def limit_bits(bits: int) -> None:
    """Raises OverflowError for an integer of this many bits if no float could hold it."""
    if bits > _MOST_BITS:
        raise OverflowError("a term of Python integers is too large for a float")


def _power(base: Any, exponent: Any) -> Any:
    limit_bits(max(int(base).bit_length() - 1, 0) * exponent)
    return base**exponent


def _shift_left(value: int, count: int) -> int:
    limit_bits(count if value else 0)
    return value << count


def _fmod(value: int, divisor: int) -> int:
    rest = abs(value) % abs(divisor)
    return -rest if value < 0 else rest


def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen if condition else otherwise


# What gives integers for integers: operators by their class in `ast`, and functions by name.
OPERATIONS: dict[type | str, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: _shift_left,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: lambda value: not value if isinstance(value, bool) else ~value,
    ast.IfExp: _where,
    "where": _where,
    "pow": _power,
    "fmod": _fmod,
    "abs": abs,
    "square": lambda value: value * value,
    "relu": lambda value: max(value, 0),
    "sign": lambda value: (value > 0) - (value < 0),
    "clip": lambda value, low, high: min(max(value, low), high),
    **dict.fromkeys(["min", "minimum", "fmin"], min),
    **dict.fromkeys(["max", "maximum", "fmax"], max),
    "floor": lambda value: value // 1,
    "ceil": lambda value: -(-value // 1),
    "trunc": int,
    "round": round,
}
_COMPARISONS: dict[type | str, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# NumPy's names for operators and functions that the tables have under another key.
_ALIASES: dict[str, type | str] = {
    "add": ast.Add,
    "subtract": ast.Sub,
    "multiply": ast.Mult,
    "floor_divide": ast.FloorDiv,
    **dict.fromkeys(["mod", "remainder"], ast.Mod),
    "power": ast.Pow,
    "left_shift": ast.LShift,
    "right_shift": ast.RShift,
    "bitwise_and": ast.BitAnd,
    "bitwise_or": ast.BitOr,
    "bitwise_xor": ast.BitXor,
    "negative": ast.USub,
    **dict.fromkeys(["invert", "bitwise_not"], ast.Invert),
    "less": ast.Lt,
    "less_equal": ast.LtE,
    "greater": ast.Gt,
    "greater_equal": ast.GtE,
    "equal": ast.Eq,
    "not_equal": ast.NotEq,
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor", "logical_not"], ast.BoolOp),
    "absolute": "abs",
    "rint": "round",
    "fix": "trunc",
    "take_along_axis": "gather",
}
# These give floats for floats and integers for integers. But they work along an axis, so Python
# cannot evaluate them as part of a term.
_KEEPS_TYPE = {"sum", "prod", "cumsum", "cumprod", "cummax", "cummin", "gather"}
_RANDOM = {"uniform", "normal"}
# Whatever is in none of these tables, such as `/` or `exp`, turns its arguments into floats.
_NEVER_FLOAT = {
    *(ast.BoolOp, ast.Not, "isnan", "isinf", "isfinite", "signbit", "bool"),
    *("index", "extent", "any", "all", "argmax", "argmin"),
    *(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)),
}


class Term:
    """An integer input, an integer literal, or an operation on other terms."""

    def __init__(
        self, compute: Callable[..., Any] | None, arguments: Sequence["Term"] = ()
    ) -> None:
        self.compute = compute  # None for an input
        self.arguments = arguments
        self.has_input: bool = compute is None or any(term.has_input for term in arguments)


class Value(NamedTuple):
    """What is known of a part of the text."""

    term: Term | None = None
    is_float: bool = False
    reads: int = 0  # a bit for each input that it is computed from, outside indices and seeds


def _reads_of(values: Iterable[Value]) -> int:
    return functools.reduce(operator.or_, (value.reads for value in values), 0)


def _parse(body: str) -> ast.Module:
    """Python's parser takes 1.6 KiB of stack for each bracket, which a thread may not have."""
    if len(body) <= 120 and body.count("(") <= 8:
        return ast.parse(body)
    with _stack_size_lock, ThreadPoolExecutor(1) as pool:
        callers_size = threading.stack_size(16 << 20)
        try:
            return pool.submit(ast.parse, body).result()
        finally:
            threading.stack_size(callers_size)


def _as_parsed(name: str) -> str:
    """Python's parser normalises names, so that a micro sign becomes a Greek mu."""
    return unicodedata.normalize("NFKC", name)


def _split(node: ast.expr) -> tuple[type | str, list[ast.expr]]:
    """An operation's key in the tables, and its arguments."""
    match node:
        case ast.BinOp():
            return type(node.op), [node.left, node.right]
        case ast.UnaryOp():
            return type(node.op), [node.operand]
        case ast.Compare():
            key = type(node.ops[0]) if len(node.ops) == 1 else ast.Compare
            return key, [node.left, *node.comparators]
        case ast.IfExp():
            return ast.IfExp, [node.test, node.body, node.orelse]
        case ast.BoolOp():
            return ast.BoolOp, node.values
        case ast.Call(func=ast.Name(id=name)):
            # Every keyword but a gather's `fill` takes a literal.
            fill = [keyword.value for keyword in node.keywords if keyword.arg == "fill"]
            # The `min` or `max` of one argument is a reduction, and is typed as a sum is.
            is_reduction = name in ("min", "max") and len(node.args) == 1
            return "sum" if is_reduction else _ALIASES.get(name, name), [*node.args, *fill]
    raise SyntaxError("not in the language of expressions")


def _indices_among(key: type | str, arguments: list[ast.expr]) -> list[ast.expr]:
    """An operation's indices, seeds and counters, which have no say in its type."""
    return arguments.copy() if key in _RANDOM else arguments[1:2] if key == "gather" else []


class TermFinder:
    """Finds the largest terms in a text, and sorts them by whether they become floats."""

    def __init__(self, body: str, inputs: dict[str, Value], outputs: Sequence[str]) -> None:
        """`body` has no indentation. Raises SyntaxError if Python cannot read it."""
        self._names = dict.fromkeys(["pi", "inf", "nan"], Value(is_float=True))
        self._names.update({_as_parsed(name): value for name, value in inputs.items()})
        self._operations: list[Term] = []  # each after its arguments
        self.to_float: dict[ast.expr, Term] = {}
        self.to_integer: list[Term] = []
        # Indices, seeds and counters. The library computes these in 64 bits, apart from the rest.
        self.to_index: list[Term] = []
        self._read_by_indices = 0
        results: list[Value] = []
        for statement in _parse(body).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]):
                    self._names[name] = self._read(statement.value)
                case ast.AugAssign(target=ast.Name(id=name)):
                    updated = ast.BinOp(statement.target, statement.op, statement.value)
                    self._names[name] = self._read(updated)
                case ast.Expr():
                    results = [self._read(statement.value)]
        results += [self._names[_as_parsed(name)] for name in outputs]
        self.to_integer += [value.term for value in results if value.term is not None]
        # A bit for each input that only indices, seeds and counters read.
        self.index_inputs = self._read_by_indices & ~_reads_of(results)

    def _read(self, root: ast.expr) -> Value:
        """Visits each node after its arguments. A long sum is too deep to do so by recursion."""
        nodes = [root]
        for node in nodes:
            if not isinstance(node, ast.Name | ast.Constant):
                nodes.extend(_split(node)[1])
        known: dict[ast.expr, Value] = {}
        for node in reversed(nodes):
            known[node] = self._visit(node, known)
        return known[root]

    def _use(self, node: ast.expr, value: Value, as_float: bool) -> None:
        if value.term is not None and value.term.has_input:
            if as_float:
                self.to_float[node] = value.term
            else:
                self.to_integer.append(value.term)

    def _add(self, compute: Callable[..., Any], arguments: Sequence[Term] = ()) -> Value:
        self._operations.append(Term(compute, arguments))
        return Value(self._operations[-1])

    def _visit(self, node: ast.expr, known: dict[ast.expr, Value]) -> Value:
        match node:
            case ast.Name():
                return self._names[node.id]
            case ast.Constant(value=int(literal)):
                return self._add(lambda: literal)
            case ast.Constant():
                return Value(is_float=True)
        key, arguments = _split(node)
        for index in _indices_among(key, arguments):
            if (term := known[index].term) is not None:
                self.to_index.append(term)
            self._read_by_indices |= known[index].reads
            arguments.remove(index)
        values = [known[argument] for argument in arguments]
        compute = OPERATIONS.get(key) or _COMPARISONS.get(key)
        terms = [value.term for value in values if value.term is not None]
        if compute is not None and len(terms) == len(values):
            return self._add(compute, terms)._replace(reads=_reads_of(values))

        compares = key in _COMPARISONS or key is ast.Compare
        first = 1 if compute is _where else 0  # A condition has no say in the type.
        if compute is not None or compares or key in _KEEPS_TYPE:
            takes_floats = any(value.is_float for value in values[first:])
        else:
            takes_floats = key not in _NEVER_FLOAT
        for place, (argument, value) in enumerate(zip(arguments, values, strict=True)):
            self._use(argument, value, as_float=takes_floats and place >= first)
        return Value(is_float=takes_floats and not compares, reads=_reads_of(values))

    def needed_by(self, terms: Iterable[Term]) -> list[Term]:
        """The operations that `terms` depend on, each after its arguments."""
        needed = set(terms)
        for operation in reversed(self._operations):
            if operation in needed:
                needed.update(operation.arguments)
        return [operation for operation in self._operations if operation in needed]
