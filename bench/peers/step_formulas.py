"""Turns a step's text into a function of PyTorch's operations, with keepdim=True throughout."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from .cases import DTYPES
from .formulas import Formula
from .steps import Step

_AS_IN_TORCH = """abs sign floor ceil trunc round square sqrt rsqrt reciprocal relu sigmoid where
    exp exp2 expm1 log log2 log10 log1p logaddexp pow sin cos tan asin acos atan atan2 sinh cosh
    tanh asinh acosh atanh erf erfc hypot fmod fmin fmax copysign signbit isnan isinf isfinite
    clip logical_and logical_or logical_not"""


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _ToTorch(ast.NodeTransformer):
    """Rewrites what Python does not overload, and notes how each input is read."""

    def __init__(self) -> None:
        self.direct: set[str] = set()
        self.tables: set[tuple[str, int]] = set()

    def visit_Name(self, node: ast.Name) -> ast.expr:
        self.direct.add(node.id)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _call("where", _call("bool", node.test), node.body, node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        result, *others = (self.visit(value) for value in node.values)
        for other in others:
            result = _call(f"logical_{type(node.op).__name__.lower()}", result, other)
        assert isinstance(result, ast.expr)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _call("logical_not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        """PyTorch does not subtract bools."""
        self.generic_visit(node)
        if isinstance(node.op, ast.Sub) and isinstance(node.right, ast.Compare):
            node.right = _call("u8", node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """A table is read as it is stored, so that only the gathered elements are widened."""
        if ast.unparse(node.func) == "gather":
            table = ast.unparse(node.args[0])
            axes = [ast.literal_eval(word.value) for word in node.keywords if word.arg == "axis"]
            self.tables.add((table, axes[0] if axes else -1))
            node.args[0] = ast.Name(f"stored_{table}", ast.Load())
        self.generic_visit(node)
        return node


def _gather(table: torch.Tensor, index: torch.Tensor, axis: int) -> torch.Tensor:
    """PyTorch's index_select is much faster than its gather, so it is used where it can be."""
    if index.numel() == index.shape[axis]:
        return table.index_select(axis, index.flatten())
    spanned = max([at for at, extent in enumerate(index.shape) if extent > 1])
    if axis == 0 and table.shape[1 : spanned + 1].numel() == 1:
        rows = table.index_select(0, index.flatten())
        return rows.reshape(index.shape[: spanned + 1] + table.shape[spanned + 1 :])
    return torch.take_along_dim(table, index.long(), axis)


def _names(shape: torch.Size, real: torch.dtype, device: torch.device) -> dict[str, Any]:
    """The language's functions, for a call of this shape that computes floats in `real`."""

    def widened(x: torch.Tensor) -> torch.Tensor:
        return x.to(real) if x.is_floating_point() else x

    def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
        def reduce(x: torch.Tensor, axis: Any = -1, **options: Any) -> Any:
            axes = tuple(range(len(shape))) if axis is None else axis
            return function(x, dim=axes, keepdim=True, **options)

        return reduce

    def extreme(of_axes: Callable[..., Any], of_two: Callable[..., Any]) -> Callable[..., Any]:
        reduce = reduction(of_axes)
        return lambda x, other=None, axis=-1: reduce(x, axis) if other is None else of_two(x, other)

    def along(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, axis=-1: function(x, axis)

    def index(axis: int) -> torch.Tensor:
        extents = [1] * len(shape)
        extents[axis] = shape[axis]
        return torch.arange(shape[axis], device=device).reshape(extents)

    variance = reduction(torch.var)
    reductions = ("sum", "prod", "mean", "logsumexp", "any", "all", "argmax", "argmin")
    return {
        **{name: getattr(torch, name) for name in _AS_IN_TORCH.split()},
        **{name: getattr(functional, name) for name in ("silu", "gelu", "softplus")},
        **{name: reduction(getattr(torch, name)) for name in reductions},
        **{name: along(getattr(torch, name)) for name in ("softmax", "log_softmax")},
        **{name: along(getattr(torch, name)) for name in ("cumsum", "cumprod")},
        **{name: partial(lambda to, x: widened(x.to(to)), dtype) for name, dtype in DTYPES.items()},
        "cummax": along(lambda x, axis: torch.cummax(x, axis).values),
        "cummin": along(lambda x, axis: torch.cummin(x, axis).values),
        "var": lambda x, axis=-1, ddof=0: variance(x, axis, correction=ddof),
        "std": lambda x, axis=-1, ddof=0: variance(x, axis, correction=ddof).sqrt(),
        "norm": reduction(torch.linalg.vector_norm),
        "max": extreme(torch.amax, torch.clamp_min),
        "min": extreme(torch.amin, torch.clamp_max),
        "gather": lambda table, index, axis=-1: widened(_gather(table, index, axis)),
        "uniform": lambda seed: torch.rand(shape, device=device),
        "normal": lambda seed: torch.randn(shape, device=device),
        "index": index,
        "extent": lambda axis: shape[axis],
        "inf": torch.inf,
        "pi": torch.pi,
        "lifted": lambda x: x[(None,) * (len(shape) - x.ndim)],
        "widened": widened,
    }


def step_formula(
    step: Step, inputs: list[torch.Tensor], real: torch.dtype, dtypes: list[torch.dtype]
) -> Formula:
    """It computes floats in `real`, and gives outputs of `dtypes`."""
    rewriter = _ToTorch()
    statements = ast.unparse(rewriter.visit(ast.parse(step.body))).splitlines()
    direct = [name for name in step.input_names if name in rewriter.direct]
    shapes = {name: list(x.shape) for name, x in zip(step.input_names, inputs, strict=True)}
    rank = max(x.ndim for x in inputs)
    parts = [[1] * rank, *(shapes[name] for name in direct)]
    for table, axis in rewriter.tables:
        parts.append(shapes[table].copy())
        parts[-1][axis % rank - rank] = 1
    names = _names(torch.broadcast_shapes(*parts), real, inputs[0].device)
    names["dtypes"] = dtypes

    stored = [f"{name}.to(dtypes[{at}])" for at, name in enumerate(step.output_names)]
    lines = [
        f"def formula({', '.join(step.input_names)}):",
        *(f"stored_{name} = lifted({name})" for name in step.input_names),
        *(f"{name} = widened(stored_{name})" for name in direct),
        *statements,
        f"return [{', '.join(stored)}]",
    ]
    exec("\n    ".join(lines), names)
    function: Formula = names["formula"]
    return function


def step_reference(step: Step, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    dtypes = [torch.float64 if dtype.is_floating_point else dtype for dtype in step.output_dtypes]
    return step_formula(step, inputs, torch.float64, dtypes)(*inputs)
