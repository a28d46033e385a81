"""What differs between array libraries. The extension calls these off its fast paths.

No framework is imported here unless the caller has handed us one of its arrays.
"""

import functools
import math
import sys
from typing import Any

import numpy as np

from . import _other_streams
from ._described import Described as Described  # the extension looks it up here

_CUDA_DEVICES = (2, 13)  # DLPack's numbers for GPU and managed memory
_LEGACY_STREAM = 1  # DLPack's number for CUDA's stream 0
_NO_STREAM = -1  # asks DLPack's producer not to order its work before any stream


@functools.lru_cache
def framework_of_type(array_type: type) -> str:
    for package, name in (("torch", "Tensor"), ("cupy", "ndarray")):
        if issubclass(array_type, getattr(sys.modules.get(package), name, ())):
            return package
    # The class of JAX's arrays is a subclass of `jax.Array` only in some versions.
    packages = {kind.__module__.partition(".")[0] for kind in array_type.__mro__}
    return "jax" if packages & {"jax", "jaxlib"} else ""


def _framework(array: Any) -> str:
    array_type: type = type(array)
    return framework_of_type(array_type)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        scalar_type: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar_type)
    return np.dtype(name)


def dtype_name(dtype: Any) -> str:
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)


def native_stream(stream: Any) -> tuple[int, int]:
    """Gives the cudaStream_t, and the GPU that the object says it is on, or -1."""
    if isinstance(stream, int):
        return stream, -1
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream), getattr(stream, "device_index", -1)
    if hasattr(stream, "ptr"):
        return int(stream.ptr), getattr(stream, "device_id", -1)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1]), -1
    raise TypeError(f"stream is a {type(stream).__name__}, which is not a CUDA stream")


def _capsule(array: Any, **options: Any) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return array.__dlpack__(**options)


def _export_torch(tensor: Any) -> tuple[Any, int | None]:
    """For a PyTorch with no table of C functions, which is 2.9 or earlier.

    Its `__dlpack__` refuses a Parameter even under no_grad, and a tensor on any GPU but the current
    one. `to_dlpack` does neither.
    """
    torch = sys.modules["torch"]
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else None
    return torch.utils.dlpack.to_dlpack(tensor), stream


def _export_cupy(array: Any) -> tuple[Any, int]:
    # CuPy would round such a stride down without a word.
    size = array.itemsize
    if math.gcd(size, *array.strides) != size and any(
        stride % size and extent > 1
        for stride, extent in zip(array.strides, array.shape, strict=True)
    ):
        raise ValueError("a CuPy array has a stride that is not a whole number of elements")
    stream = sys.modules["cupy"].cuda.get_current_stream(array.data.device_id).ptr
    return _capsule(array, stream=_NO_STREAM), stream


def export(array: Any, stream: int | None) -> tuple[Any, int | None, bool]:
    """Gives a DLPack capsule, the stream that it is ready on, and whether its memory is immutable.

    PyTorch's and CuPy's arrays are ready on their current stream. Any other library is asked to
    make its array ready on `stream`. An immutable array's library orders nothing after our work, so
    the call then waits for it.
    """
    framework = _framework(array)
    if framework == "torch":
        return *_export_torch(array), False
    if framework == "cupy":
        return *_export_cupy(array), False
    if array.__dlpack_device__()[0] not in _CUDA_DEVICES:
        return _capsule(array), stream, framework == "jax"
    return _capsule(array, stream=stream or _LEGACY_STREAM), stream or 0, framework == "jax"


def empty_like(
    like: Any,
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,
    dtype: str,
    stream: int | None,
) -> Any:
    """An array of `like`'s kind and device, or None if we must allocate it ourselves.

    The strides are dense and in elements, or None for row-major order. It is allocated on `stream`,
    or with None on the current one.
    """
    framework = _framework(like)
    if framework == "torch":
        torch = sys.modules["torch"]
        if torch.jit.is_tracing():
            raise NotImplementedError(
                "torch.jit.trace would leave this call out; use torch.compile"
            )
        if stream is not None:
            with torch.cuda.stream(_other_streams.as_torch_stream(stream, like.device)):
                return empty_like(like, shape, strides, dtype, None)
        if strides is None:
            return torch.empty(shape, dtype=getattr(torch, dtype), device=like.device)
        return torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=like.device)
    if framework == "cupy":
        with like.device:
            if stream is not None:
                with _other_streams.current_in_cupy(stream):
                    return empty_like(like, shape, strides, dtype, None)
            cupy = sys.modules["cupy"]
            dense = cupy.empty(shape, numpy_dtype(dtype))
            if strides is None:
                return dense
            in_bytes = [stride * dense.itemsize for stride in strides]
            return cupy.ndarray(shape, dense.dtype, dense.data, in_bytes)
    return None


def delay_reuse(array: Any, stream: int, given_stream: Any) -> None:
    """Keeps `array`'s library from reusing its memory before the work now on `stream` is done."""
    framework = _framework(array)
    if framework == "torch":
        _other_streams.delay_torch_reuse(array, stream, given_stream)
    elif framework == "cupy":
        _other_streams.delay_cupy_reuse(array, stream)


def adopt(like: Any, tensor: Any) -> Any:
    """Our own finished tensor, as `like`'s kind of array if that can take it."""
    if _framework(like) == "jax":
        return sys.modules["jax"].numpy.from_dlpack(tensor)
    namespace = getattr(like, "__array_namespace__", None)
    return tensor if namespace is None else namespace().from_dlpack(tensor)
