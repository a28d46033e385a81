"""Fused NumPy-style formulas, softmax, repeats and reductions, on NVIDIA GPUs and CPUs.

Every function takes NumPy, PyTorch, CuPy or JAX arrays without copying them, and returns the
caller's kind of array, on its device, ordered on its current stream.
"""

from ._core import (
    DeviceError,
    Expression,
    ExpressionError,
    Handle,
    Stream,
    Tensor,
    __version__,
    apply,
    copy,
    current_stream,
    default_handle,
    device_count,
    element_apply,
    empty,
    reduce_expr,
    reduce_same,
    repeat_tads,
    softmax_bias,
    softmax_expr,
    softmax_grad,
    tile,
)

__all__ = [
    "DeviceError",
    "Expression",
    "ExpressionError",
    "Handle",
    "Stream",
    "Tensor",
    "__version__",
    "apply",
    "copy",
    "current_stream",
    "default_handle",
    "device_count",
    "element_apply",
    "empty",
    "reduce_expr",
    "reduce_same",
    "repeat_tads",
    "softmax_bias",
    "softmax_expr",
    "softmax_grad",
    "tile",
]
