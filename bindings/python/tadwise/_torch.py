"""PyTorch's autograd, as the extension needs it. This is imported once a call meets a tensor."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import is_grad_enabled
from torch.autograd import forward_ad

__all__ = ["bump_versions", "forward_ad", "has_tangent", "is_grad_enabled"]


def has_tangent(tensor: Any) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def _bump_by_writing_nothing(tensors: Iterable[Any]) -> None:
    """Works in any version of PyTorch, since a view shares its base's version counter."""
    for tensor in tensors:
        if not tensor.is_inference():
            tensor.detach()[None][:0].zero_()


def _fastest_bump() -> Callable[[Iterable[Any]], None]:
    """Prefers the function behind `torch.autograd.graph.increment_version`, at half its cost."""
    try:
        bump: Callable[[Iterable[Any]], None] = torch._C._increment_version
        bump(())
    except (AttributeError, RuntimeError, TypeError):
        return _bump_by_writing_nothing
    return bump


bump_versions = _fastest_bump()
