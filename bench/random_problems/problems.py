"""The families of calls, each with the same work in eager PyTorch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

import tadwise
import torch
from torch.nn import functional

from .views import Shape, View, draw_broadcast, draw_shape, draw_view, with_extent

_FLOATS = [torch.float32] * 3 + [torch.bfloat16] * 3 + [torch.float16, torch.float64]
_INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


@dataclass(frozen=True)
class Problem:
    """Both functions take the inputs by name. `ours` also takes `out`, and `eager` returns it."""

    family: str
    what: str
    inputs: dict[str, View]
    output: View
    ours: Callable[..., Any]
    eager: Callable[..., torch.Tensor]
    count_bytes: int = 0  # of a repeat's counts

    @property
    def views(self) -> list[View]:
        return [*self.inputs.values(), self.output]

    @property
    def nbytes(self) -> int:
        return self.count_bytes + sum(view.nbytes for view in self.views)

    def __str__(self) -> str:
        operands = " ".join(f"{name}={view}" for name, view in self.inputs.items())
        return f"{self.what}; {operands} out={self.output}"


def _draw_axis(random: Random, shape: Shape) -> int:
    return random.choice([len(shape) - 1, random.randrange(len(shape))])


def _softmax(random: Random, shape: Shape) -> Problem:
    dtype, axis, log = random.choice(_FLOATS), _draw_axis(random, shape), random.random() < 0.2
    inputs = {"x": draw_view(random, dtype, shape, 0.3)}
    if random.random() < 0.5:
        inputs["bias"] = View.dense(dtype, draw_broadcast(random, shape))
    function = torch.log_softmax if log else torch.softmax
    return Problem(
        "softmax",
        f"axis={axis} log={log}",
        inputs,
        draw_view(random, dtype, shape, 0.1),
        lambda out, x, bias=None: tadwise.softmax_bias(x, bias, axis, log=log, out=out),
        lambda x, bias=None: function(x if bias is None else x + bias, axis),
    )


_REAL_FORMULAS: dict[str, Callable[..., torch.Tensor]] = {
    "a * b": torch.mul,
    "max(a + b, 0)": lambda a, b: (a + b).relu_(),
    "gelu(a + b)": lambda a, b: functional.gelu(a + b),
    "silu(a) * b": lambda a, b: functional.silu(a) * b,
    "log(a / b)": lambda a, b: (a / b).log_(),
    "a ** b": torch.pow,
}
_INTEGER_FORMULAS: dict[str, Callable[..., torch.Tensor]] = {
    "a ^ b": torch.bitwise_xor,
    "min(a, b)": torch.minimum,
    "a // (b + 1)": lambda a, b: a // (b + 1),
}


def _element(random: Random, shape: Shape) -> Problem:
    dtype = random.choice(_FLOATS + _INTEGERS)
    formulas = _REAL_FORMULAS if dtype.is_floating_point else _INTEGER_FORMULAS
    text = random.choice(list(formulas))
    second_shape = random.choice([shape, draw_broadcast(random, shape)])
    return Problem(
        "element",
        text,
        {
            "a": draw_view(random, dtype, shape, 0.4),
            "b": draw_view(random, dtype, second_shape, 0.2),
        },
        draw_view(random, dtype, shape, 0.1),
        lambda out, a, b: tadwise.element_apply(text, a=a, b=b, out=out),
        lambda a, b: formulas[text](a, b),
    )


def _copy(random: Random, shape: Shape) -> Problem:
    dtype = random.choice(_FLOATS + _INTEGERS)
    target = random.choice([dtype, random.choice(_FLOATS)])
    return Problem(
        "copy",
        "copy",
        {"x": draw_view(random, dtype, shape, 1)},
        View.dense(target, shape),
        lambda out, x: tadwise.copy(x, out=out),
        lambda x: x.to(target, memory_format=torch.contiguous_format, copy=True),
    )


def _repeat(random: Random, shape: Shape) -> Problem:
    dtype, axis = random.choice(_FLOATS + _INTEGERS), random.randrange(len(shape))
    count, is_ragged = random.choice([2, 3, 4, 8, 50]), random.random() < 0.5
    total = count * shape[axis]
    made_counts: dict[torch.device, torch.Tensor] = {}

    def counts_for(x: torch.Tensor) -> torch.Tensor | int:
        """Ragged counts differ from `count` by amounts that cancel. They are made only once."""
        if is_ragged and x.device not in made_counts:
            changes = torch.randint(count + 1, shape[axis : axis + 1], device=x.device)
            made_counts[x.device] = count + changes - changes.roll(1)
        return made_counts.get(x.device, count)

    return Problem(
        "repeat",
        f"axis={axis} count={count} ragged={is_ragged}",
        {"x": draw_view(random, dtype, shape, 0.2)},
        View.dense(dtype, with_extent(shape, axis, total)),
        lambda out, x: tadwise.repeat_tads(x, counts_for(x), axis, out=out),
        lambda x: x.repeat_interleave(counts_for(x), axis, output_size=total),
        count_bytes=8 * shape[axis] if is_ragged else 0,
    )


_ReduceOp = Literal["sum", "max", "argmax", "mean", "variance", "logsumexp"]
_REDUCTIONS: dict[_ReduceOp, Callable[[torch.Tensor, list[int]], torch.Tensor]] = {
    "sum": torch.sum,
    "max": torch.amax,
    "argmax": lambda x, axes: x.argmax(axes[0]),
    "mean": torch.mean,
    "variance": lambda x, axes: x.var(axes, correction=0),
    "logsumexp": torch.logsumexp,
}


def _reduce(random: Random, shape: Shape) -> Problem:
    dtype = random.choice(_FLOATS + _INTEGERS)
    name = random.choice(list(_REDUCTIONS)[: None if dtype.is_floating_point else 3])
    count = 1 if name == "argmax" else random.choice([1, random.randint(1, len(shape))])
    axes = sorted(random.sample(range(len(shape)), count))
    is_wide = name == "argmax" or (name == "sum" and not dtype.is_floating_point)
    kept = tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
    return Problem(
        "reduce",
        f"{name} axes={axes}",
        {"x": draw_view(random, dtype, shape, 0.3)},
        View.dense(torch.int64 if is_wide else dtype, kept),
        lambda out, x: tadwise.reduce_expr("x", name, x=x, axis=axes, out=out),
        lambda x: _REDUCTIONS[name](x, axes),
    )


def _standardized(x: torch.Tensor, axis: int) -> torch.Tensor:
    variance, mean = torch.var_mean(x, axis, correction=0, keepdim=True)
    return (x - mean) * (variance + 1e-3).rsqrt()


# Each takes x, a weight w that broadcasts to it, and the axis.
_STEPS: dict[str, Callable[[torch.Tensor, torch.Tensor, int], torch.Tensor]] = {
    "x * rsqrt(mean(x * x) + 1e-6) * w": lambda x, w, axis: (
        x * (x.square().mean(axis, keepdim=True) + 1e-6).rsqrt() * w
    ),
    "(x - mean(x)) * rsqrt(var(x) + 1e-3) * w": lambda x, w, axis: _standardized(x, axis) * w,
    "x / max(abs(x)) + w": lambda x, w, axis: x / x.abs().amax(axis, keepdim=True) + w,
    "softmax(x * w)": lambda x, w, axis: (x * w).softmax(axis),
    "cummax(x * w)": lambda x, w, axis: (x * w).cummax(axis).values,
}


def _apply(random: Random, shape: Shape) -> Problem:
    dtype, axis = random.choice(_FLOATS), _draw_axis(random, shape)
    text = random.choice(list(_STEPS))
    return Problem(
        "apply",
        f"{text} axis={axis}",
        {
            "x": draw_view(random, dtype, shape, 0.3),
            "w": View.dense(dtype, draw_broadcast(random, shape)),
        },
        draw_view(random, dtype, shape, 0.1),
        lambda out, x, w: tadwise.apply(text, x=x, w=w, axis=axis, out=out),
        lambda x, w: _STEPS[text](x, w, axis),
    )


def _rotate_pairs(random: Random, shape: Shape) -> Problem:
    """RoPE, read from two interleaved views and written to two."""
    dtype = random.choice(_FLOATS)
    angles = View.dense(dtype, (*draw_broadcast(random, shape)[:-1], shape[-1]))

    def ours(out: torch.Tensor, x: torch.Tensor, c: torch.Tensor, s: torch.Tensor) -> None:
        text, views = "p = a * c - b * s; q = a * s + b * c", {"p": out[..., 0], "q": out[..., 1]}
        tadwise.apply(text, a=x[..., 0], b=x[..., 1], c=c, s=s, out=views)

    def eager(x: torch.Tensor, c: torch.Tensor, s: torch.Tensor) -> torch.Tensor:
        a, b = x.unbind(-1)
        return torch.stack([a * c - b * s, a * s + b * c], -1)

    pairs = View.dense(dtype, (*shape, 2))
    return Problem(
        "interleaved", "rotate pairs", {"x": pairs, "c": angles, "s": angles}, pairs, ours, eager
    )


def _unpack_int4(random: Random, shape: Shape) -> Problem:
    """The two halves of each byte, scaled, and written to two interleaved views."""
    dtype = random.choice(_FLOATS)

    def ours(out: torch.Tensor, w: torch.Tensor, s: torch.Tensor) -> None:
        views = {"p": out[..., 0], "q": out[..., 1]}
        tadwise.apply("p = (w & 15) * s; q = (w >> 4) * s", w=w, s=s, out=views)

    return Problem(
        "interleaved",
        "unpack int4",
        {"w": View.dense(torch.uint8, shape), "s": View.dense(dtype, (*shape[:-1], 1))},
        View.dense(dtype, (*shape, 2)),
        ours,
        lambda w, s: torch.stack([(w & 15) * s, (w >> 4) * s], -1),
    )


# How often each is drawn.
_WEIGHTS = {
    _softmax: 8,
    _element: 8,
    _copy: 4,
    _repeat: 4,
    _reduce: 10,
    _apply: 8,
    _rotate_pairs: 1,
    _unpack_int4: 1,
}


def draw_problem(seed: int, number: int, least_bytes: float, most_bytes: float) -> Problem:
    """Draws a call, and stretches one of its axes until its operands have a size in that range."""
    random = Random(f"{seed} {number}")
    (family,) = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    while True:
        shape, details = draw_shape(random), random.getrandbits(64)
        axis = random.choice([0, 0, random.randrange(len(shape))])
        scale = random.uniform(least_bytes, most_bytes) / family(Random(details), shape).nbytes
        stretched = with_extent(shape, axis, math.ceil(shape[axis] * scale))
        problem = family(Random(details), stretched)
        if stretched[axis] > 1 and least_bytes <= problem.nbytes <= most_bytes:
            return problem
