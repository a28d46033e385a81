"""What torch.compile finds when it looks inside one of the extension's callables.

TorchDynamo traces a call of an object by reading its type's `__call__`. The extension puts these
functions there, while Python itself goes on calling the types' C slots. So an ordinary call costs
nothing more, and PyTorch is not imported until it is compiling.
"""

import sys
from typing import Any

import numpy as np

OPERATIONS = frozenset(
    {
        "apply",
        "apply_each",
        "copy",
        "element_apply",
        "reduce_expr",
        "reduce_same",
        "reduce_segments",
        "repeat_tads",
        "sample",
        "scatter",
        "softmax_bias",
        "softmax_expr",
        "softmax_grad",
        "tile",
        "top_k",
    }
)


def _is_compiling() -> bool:
    """PyTorch before 2.4 has no custom operators of this kind, and breaks its graph instead."""
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and hasattr(torch.library, "custom_op")
        and bool(torch.compiler.is_dynamo_compiling())
    )


def _holds_numpy(value: Any) -> bool:
    """TorchDynamo would turn such an array into a tensor, and with it the result.

    That does no harm to a scalar, which has no say in the kind of the result.
    """
    if isinstance(value, dict):
        return _holds_numpy(list(value.values()))
    if isinstance(value, (list, tuple)):
        return any(_holds_numpy(entry) for entry in value)
    return isinstance(value, np.ndarray) and value.ndim > 0


def call_function(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if self.__qualname__ in OPERATIONS and _is_compiling() and not _holds_numpy((args, kwargs)):
        from . import _torch_operators

        return _torch_operators.trace(self.__qualname__, args, kwargs)
    return self._target(*args, **kwargs)


def call_expression(
    self: Any,
    /,
    *args: Any,
    out: Any = None,
    dtype: Any = None,
    shape: Any = None,
    like: Any = None,
    stream: Any = None,
    **inputs: Any,
) -> Any:
    """Evaluates the expression as `element_apply` does."""
    kwargs = {"out": out, "dtype": dtype, "shape": shape, "like": like, "stream": stream, **inputs}
    if _is_compiling() and not _holds_numpy((args, kwargs)):
        from . import _torch_operators

        return _torch_operators.trace("element_apply", (self, *args), kwargs)
    return self._call(*args, **kwargs)
