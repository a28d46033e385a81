"""PyTorch's and CuPy's memory, when a call runs on a stream that is not their current one.

Both libraries hand freed memory out again at once, trusting that all work on it is queued on the
stream that it was allocated on. So a result must be allocated on the call's stream, and an array
from another stream must not be reused before the call has run.
"""

import contextlib
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

_DEFAULT_STREAMS = (0, 1)  # CUDA's two numbers for its legacy default stream

# For each live owner of memory, by its id: an event after the last call on each other stream.
_last_uses: dict[int, dict[int, Any]] = {}


def as_torch_stream(stream: int, device: Any) -> Any:
    cuda = sys.modules["torch"].cuda
    if stream in _DEFAULT_STREAMS:
        return cuda.default_stream(device)
    return cuda.ExternalStream(stream, device)


def _as_cupy_stream(stream: int) -> Any:
    cuda = sys.modules["cupy"].cuda
    if stream in _DEFAULT_STREAMS:
        return cuda.Stream.null
    # CuPy 14 deprecates ExternalStream.
    if hasattr(cuda.Stream, "from_external"):
        return cuda.Stream.from_external(types.SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
    return cuda.ExternalStream(stream)


@contextlib.contextmanager
def current_in_cupy(stream: int) -> Iterator[None]:
    """CuPy's own `with stream` would forget a stream that the caller chose with `use`."""
    previous = sys.modules["cupy"].cuda.get_current_stream()
    _as_cupy_stream(stream).use()
    try:
        yield
    finally:
        previous.use()


def _is_capturing(stream: int) -> bool:
    # The extension imports this module while it is itself being imported.
    from ._core import _is_capturing

    return _is_capturing(stream)


def _wait_for_last_uses(owner_id: int, home: Any, native_home: int) -> None:
    events = _last_uses.pop(owner_id, {})
    # A graph cannot wait for work outside it.
    if not _is_capturing(native_home):
        for event in events.values():
            home.wait_event(event)


def _wait_when_freed(owner: Any, home: Any, native_home: int, stream: int, event: Any) -> None:
    """Makes `home` wait for `event` only once `owner` is freed, so the streams still overlap."""
    if id(owner) not in _last_uses:
        weakref.finalize(owner, _wait_for_last_uses, id(owner), home, native_home).atexit = False
    _last_uses.setdefault(id(owner), {})[stream] = event


def delay_torch_reuse(tensor: Any, stream: int, given_stream: Any) -> None:
    cuda = sys.modules["torch"].cuda
    # `record_stream` uses the stream when the tensor is freed. PyTorch never destroys its own
    # streams, but any other may be gone by then.
    if type(given_stream) is cuda.Stream:
        tensor.record_stream(given_stream)
    elif not _is_capturing(stream):
        home = cuda.current_stream(tensor.device)
        event = as_torch_stream(stream, tensor.device).record_event()
        _wait_when_freed(tensor.untyped_storage(), home, home.cuda_stream, stream, event)


def delay_cupy_reuse(array: Any, stream: int) -> None:
    if _is_capturing(stream):
        return
    cuda = sys.modules["cupy"].cuda
    with array.device:
        home = cuda.get_current_stream()
        event = _as_cupy_stream(stream).record(cuda.Event(disable_timing=True))
    owner = array if array.base is None else array.base
    _wait_when_freed(owner, home, home.ptr, stream, event)
