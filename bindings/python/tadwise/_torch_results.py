"""Allocates a call's results while torch.compile is tracing it.

The call is made on descriptions of its tensors, at the sizes that they now have. Each extent of a
result is then matched with the call's own extents and sizes, which may be symbolic, so that the
compiled graph serves other sizes too.
"""

import inspect
import math
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from . import _core
from ._described import Described
from ._frameworks import dtype_name


def _now(value: Any) -> Any:
    """The value that a symbolic number has in the call that is being traced."""
    if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value
    if value.node.hint is None:
        raise ValueError("a size or a number depends on a tensor's data")
    return value.node.hint


def _as_sequence(sizes: Any) -> list[Any]:
    return [size for size in tree_leaves(sizes) if isinstance(size, int | torch.SymInt)]


def _possible_extents(name: str, given: dict[str, Any], tensors: list[Any]) -> list[Any]:
    """Lists all that an extent of a result can be. `given` has the arguments by name."""
    extents = [0, 1, *(extent for tensor in tensors for extent in tensor.shape)]
    for option in ("shape", "k", "output_size"):
        extents += _as_sequence(given.get(option))
    x = getattr(given.get("x"), "shape", ())
    if name == "reduce_segments":
        extents.append(_length(given["offsets"]) - 1)
    if name == "tile":
        repetitions = _as_sequence(given["reps"])
        extents += repetitions + [a * b for a, b in zip(x[::-1], repetitions[::-1], strict=False)]
    if name == "repeat_tads":
        counts = _as_sequence(given["counts"])
        length = math.prod(x) if given.get("axis") is None else x[given["axis"]]
        extents.append(sum(counts) * (length if len(counts) == 1 else 1))
    return extents


def _length(values: Any) -> Any:
    """`len` would turn a symbolic extent into a constant."""
    return values.shape[0] if isinstance(values, torch.Tensor) else len(values)


def _symbolic(extent: int, possible: list[Any]) -> Any:
    """Finds what an extent stands for.

    If several things have that size now, comparing them makes the graph hold only while they stay
    equal. So it does not matter which of them is taken.
    """
    first, *others = [size for size in possible if _now(size) == extent] or [extent]
    for other in others:
        bool(other == first)
    return first


def _empty(result: Described, possible: list[Any], device: Any) -> Any:
    axes = list(range(len(result.shape)))
    strides = result.strides
    order = axes if strides is None else sorted(axes, key=lambda axis: -strides[axis])
    shape = [_symbolic(extent, possible) for extent in result.shape]
    return torch.empty_permuted(shape, order, dtype=getattr(torch, result.dtype), device=device)


def allocate(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Returns what the call would, with new tensors that are not yet filled."""
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    if not tensors:
        raise TypeError("it has no tensor; pass one as like=")
    if kwargs.get("stream") is not None:
        raise ValueError("a compiled graph runs on the current stream, and takes no other")
    originals: dict[Described, Any] = {}

    def describe(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return _now(value)
        if value.requires_grad and torch.is_grad_enabled() and value is not kwargs.get("like"):
            raise ValueError(
                "a tensor requires gradients, which tadwise does not record; pass its .detach()"
            )
        shape, strides = tuple(map(_now, value.shape)), tuple(map(_now, value.stride()))
        described = Described(shape, strides, dtype_name(value.dtype))
        originals[described] = value
        return described

    function = getattr(_core, name)
    results = function(*tree_map(describe, args), **tree_map(describe, kwargs))
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    possible = _possible_extents(name, given, tensors)
    device = next((tensor for tensor in tensors if tensor.is_cuda), tensors[0]).device
    return tree_map(
        lambda result: (
            originals[result] if result in originals else _empty(result, possible, device)
        ),
        results,
    )
