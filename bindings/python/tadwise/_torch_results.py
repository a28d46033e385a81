"""Allocates a call's results while torch.compile is tracing it.

The call is made on descriptions of its tensors, at the sizes that they now have. Each extent of a
result is then matched with the call's own extents and sizes, which may be symbolic, so that the
compiled graph serves other sizes too.
"""

import inspect
import itertools
import math
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from . import _core
from ._described import Described
from ._frameworks import dtype_name


def _hint(value: Any) -> Any:
    """The value that a symbolic number has in the call that is being traced."""
    if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value
    if value.node.hint is None:
        raise ValueError("a size or a number depends on a tensor's data")
    return value.node.hint


def _as_list(sizes: Any) -> list[Any]:
    return [size for size in tree_leaves(sizes) if isinstance(size, int | torch.SymInt)]


def _shapes(value: Any) -> list[Any]:
    """The shapes of the tensors, and of the nested lists of numbers, that are in `value`."""
    if isinstance(value, torch.Tensor):
        return [value.shape]
    if isinstance(value, dict):
        return [shape for entry in value.values() for shape in _shapes(entry)]
    if not isinstance(value, list | tuple):
        return []
    if any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(value)):
        return [shape for entry in value for shape in _shapes(entry)]
    return [np.shape(tree_map(_hint, value))]


class _Extents:
    """Says which of a call's sizes each extent of a result can be. Axes count from the end."""

    def __init__(self, name: str, given: dict[str, Any]) -> None:
        """`given` has the call's arguments by name."""
        operands = {key: given.get(key) for key in ("x", "y", "out", "inputs")}
        operands |= {str(at): value for at, value in enumerate(given.get("args", ()))}
        self._shapes = [*_shapes(operands), _as_list(given.get("shape"))]
        self._rank = max(map(len, self._shapes))
        # `int` adds a guard, so a call with another axis is compiled again.
        axes = [int(axis) for axis in _as_list(given.get("axis"))]
        self._axes = {axis - self._rank if axis >= 0 else axis for axis in axes}
        self._computed = self._computed_extents(name, given)

    def _computed_extents(self, name: str, given: dict[str, Any]) -> dict[int, Any]:
        """The extents that no operand has, by their axes."""
        x, axis = self._shapes[0], min(self._axes, default=-1)
        if name == "top_k":
            return {axis: given["k"]}
        if name == "reduce_segments":
            return {axis: _shapes(given["offsets"])[0][0] - 1}
        if name == "tile":
            pairs = itertools.zip_longest(x[::-1], _as_list(given["reps"])[::-1], fillvalue=1)
            return {-1 - place: extent * times for place, (extent, times) in enumerate(pairs)}
        if name == "repeat_tads" and given["output_size"] is not None:
            return {axis: given["output_size"]}
        if name == "repeat_tads":
            counts = _as_list(given["counts"])
            length = x[axis] if self._axes else math.prod(x)
            return {axis: sum(counts) * (length if len(counts) == 1 else 1)}
        return {}

    def _symbolic(self, extent: int, axis: int) -> Any:
        """Returns the size, symbolic or not, that a result's extent along `axis` stands for."""
        if axis in self._computed:
            return self._computed[axis]
        sizes = [1, *(shape[axis] for shape in self._shapes if len(shape) >= -axis)]
        first, *others = [size for size in sizes if _hint(size) == extent]
        # Each comparison adds a guard, so the graph is used only while these sizes stay equal.
        for other in others:
            bool(other == first)
        return first

    def symbolic_shape(self, shape: tuple[int, ...], may_drop_axes: bool) -> list[Any]:
        axes = list(range(-len(shape), 0))
        if may_drop_axes and 0 < len(shape) < self._rank:
            axes = [axis for axis in range(-self._rank, 0) if axis not in self._axes]
        return [self._symbolic(extent, axis) for extent, axis in zip(shape, axes, strict=True)]


def _empty(result: Described, shape: list[Any], device: Any) -> Any:
    axes = list(range(len(shape)))
    strides = result.strides
    order = axes if strides is None else sorted(axes, key=lambda axis: -strides[axis])
    return torch.empty_permuted(shape, order, dtype=getattr(torch, result.dtype), device=device)


def allocate(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Returns what the call would, with new tensors that are not yet filled."""
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    if not tensors:
        raise TypeError("it has no tensor, not even as like=")
    if kwargs.get("stream") is not None:
        raise ValueError("a compiled graph runs on the current stream, and takes no other")
    originals: dict[Described, Any] = {}

    def describe(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return _hint(value)
        if value.requires_grad and torch.is_grad_enabled() and value is not kwargs.get("like"):
            raise ValueError(
                "a tensor requires gradients, which tadwise does not record; pass its .detach()"
            )
        shape, strides = tuple(map(_hint, value.shape)), tuple(map(_hint, value.stride()))
        described = Described(shape, strides, dtype_name(value.dtype))
        originals[described] = value
        return described

    function = getattr(_core, name)
    results = function(*tree_map(describe, args), **tree_map(describe, kwargs))
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    extents = _Extents(name, bound.arguments)
    device = next((tensor for tensor in tensors if tensor.is_cuda), tensors[0]).device

    def as_tensor(result: Described) -> Any:
        if result in originals:
            return originals[result]
        shape = extents.symbolic_shape(result.shape, "keepdims" in bound.arguments)
        return _empty(result, shape, device)

    return tree_map(as_tensor, results)
