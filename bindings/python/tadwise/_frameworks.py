"""What differs between array libraries. The extension calls these off its fast paths.

No framework is imported here unless the caller has handed us one of its arrays.
"""

import sys
from typing import Any

import numpy as np

_CUDA_DEVICES = (2, 13)  # DLPack's numbers for GPU and managed memory
_LEGACY_STREAM = 1  # DLPack's number for CUDA's stream 0


def _framework(array: Any) -> str:
    for kind in type(array).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("torch", "cupy", "jax", "jaxlib"):
            return package.removesuffix("lib")
    return ""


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


def native_stream(stream: Any) -> int:
    if isinstance(stream, int):
        return stream
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"stream is a {type(stream).__name__}, which is not a CUDA stream")


def export(array: Any, stream: int | None) -> tuple[Any, int | None, bool]:
    """Gives a DLPack capsule, the stream that it is ready on, and whether its memory is immutable.

    With no `stream`, that is the array's current one. An immutable array's library orders nothing
    after our work, so the call then waits for it.
    """
    framework = _framework(array)
    device_type, device_id = array.__dlpack_device__()
    options: dict[str, Any] = {}
    if device_type in _CUDA_DEVICES:
        if stream is None and framework == "torch":
            stream = sys.modules["torch"].cuda.current_stream(device_id).cuda_stream
        elif stream is None and framework == "cupy":
            stream = sys.modules["cupy"].cuda.get_current_stream(device_id).ptr
        stream = stream or 0
        options["stream"] = stream or _LEGACY_STREAM
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = array.__dlpack__(**options)
    return capsule, stream, framework == "jax"


def empty_like(like: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """An array of `like`'s kind and device, or None if we must allocate it ourselves."""
    framework = _framework(like)
    if framework == "torch":
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, dtype), device=like.device)
    if framework == "cupy":
        with like.device:
            return sys.modules["cupy"].empty(shape, numpy_dtype(dtype))
    return None


def adopt(like: Any, tensor: Any) -> Any:
    """Our own finished tensor, as `like`'s kind of array if that can take it."""
    if _framework(like) == "jax":
        return sys.modules["jax"].numpy.from_dlpack(tensor)
    namespace = getattr(like, "__array_namespace__", None)
    return tensor if namespace is None else namespace().from_dlpack(tensor)
