"""Each case as the users of an array library would write it."""

from collections.abc import Callable
from typing import Any

import torch

from .cases import Case

Formula = Callable[..., list[Any]]


def _source(case: Case, input_count: int, total: int) -> str:
    """A function in terms of the names that `_names` gives for each library."""
    statements = case.body.split("; ") if case.body else []
    if " if " in case.body:
        value, condition, otherwise = case.body[4:].replace(" else ", " if ").split(" if ")
        condition = condition.replace("index(", "index(a, ")
        statements = [f"y = where({condition}, {value}, {otherwise})"]
    x = "y" if case.body else "a + b" if input_count == 2 else "a"
    if case.operation == "element":
        results = case.output_names
    elif case.operation == "softmax":
        results = [f"softmax({x}, {case.axes[0]})"]
    elif case.operation == "softmax_grad":
        results = [f"softmax_grad(a, b, {case.axes[0]})"]
    elif case.operation == "repeat":
        results = [f"repeat(a, {case.count or 'b'}, {case.axes[0]}, {total})"]
    else:
        results = [f"reduce_{op}({x}, {case.axes})" for op in case.ops]
    stored = [f"store({result}, {number})" for number, result in enumerate(results)]
    return "\n    ".join(
        [
            f"def formula({', '.join('abcd'[:input_count])}):",
            *statements,
            f"return [{', '.join(stored)}]",
        ]
    )


def _torch_names(dtypes: list[Any]) -> dict[str, Any]:
    def product(x: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
        for axis in reversed(axes):
            x = x.prod(axis)
        return x

    def index(x: torch.Tensor, axis: int) -> torch.Tensor:
        return torch.arange(x.shape[axis], device=x.device).reshape([-1] + [1] * (-axis - 1))

    return {
        **{name: getattr(torch, name) for name in ("tanh", "sigmoid", "sqrt", "where", "softmax")},
        "max": torch.clamp_min,
        "index": index,
        "softmax_grad": lambda y, dy, axis: torch._softmax_backward_data(dy, y, axis, y.dtype),
        "repeat": lambda x, counts, axis, total: torch.repeat_interleave(
            x, counts, axis, output_size=total
        ),
        "reduce_sum": torch.sum,
        "reduce_max": torch.amax,
        "reduce_min": torch.amin,
        "reduce_prod": product,
        "reduce_amax": lambda x, axes: torch.linalg.vector_norm(x, torch.inf, axes),
        "reduce_mean": torch.mean,
        "reduce_variance": lambda x, axes: torch.var(x, axes, correction=0),
        "reduce_argmax": lambda x, axes: torch.argmax(x, axes[0]),
        "store": lambda x, number: x.to(dtypes[number]).contiguous(),
    }


def _numpy_names(xp: Any, dtypes: list[Any]) -> dict[str, Any]:
    def softmax(x: Any, axis: int) -> Any:
        exponentials = xp.exp(x - x.max(axis, keepdims=True))
        return exponentials / exponentials.sum(axis, keepdims=True)

    is_jax = xp.__name__ == "jax.numpy"
    return {
        **{name: getattr(xp, name) for name in ("tanh", "sqrt", "where")},
        **{f"reduce_{op}": getattr(xp, op) for op in ("sum", "max", "min", "prod", "mean")},
        "sigmoid": lambda x: 1 / (1 + xp.exp(-x)),
        "max": xp.maximum,
        "index": lambda x, axis: xp.arange(x.shape[axis]).reshape([-1] + [1] * (-axis - 1)),
        "softmax": softmax,
        "softmax_grad": lambda y, dy, axis: y * (dy - (dy * y).sum(axis, keepdims=True)),
        "repeat": lambda x, counts, axis, total: xp.repeat(
            x, counts, axis, **({"total_repeat_length": total} if is_jax else {})
        ),
        "reduce_amax": lambda x, axes: xp.abs(x).max(axes),
        "reduce_variance": xp.var,
        "reduce_argmax": lambda x, axes: x.argmax(axes[0]),
        "store": lambda x, number: xp.asarray(x, dtypes[number], order=None if is_jax else "C"),
    }


def formula(case: Case, inputs: list[torch.Tensor], xp: Any, dtypes: list[Any]) -> Formula:
    """`xp` is torch, or has NumPy's functions; `dtypes` are the outputs', in its terms."""
    total = 0
    if case.operation == "repeat":
        total = case.count * inputs[0].shape[case.axes[0]] if case.count else int(inputs[1].sum())
    names = {
        "inf": torch.inf,
        **(_torch_names(dtypes) if xp is torch else _numpy_names(xp, dtypes)),
    }
    exec(_source(case, len(inputs), total), names)
    function: Formula = names["formula"]
    return function


def reference(case: Case, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """The results, computed in a wider type."""
    wide = (
        torch.float64 if case.output_dtypes[0] in (torch.float32, torch.float64) else torch.float32
    )
    widened = [x.to(wide) if x.is_floating_point() else x for x in inputs]
    dtypes = [wide if dtype.is_floating_point else dtype for dtype in case.output_dtypes]
    return formula(case, inputs, torch, dtypes)(*widened)
