"""The names that annotations use."""

from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

if TYPE_CHECKING:
    from collections.abc import Callable


class Array(Protocol):
    """A NumPy, PyTorch, CuPy or JAX array, a `Tensor`, or anything else that speaks DLPack."""

    @property
    def __dlpack__(self) -> "Callable[..., Any]": ...


class _StreamProtocol(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


StreamLike: TypeAlias = int | _StreamProtocol | _TorchStream | _CupyStream
# The frameworks' dtype classes share no base, and none of them has to be installed.
DTypeLike: TypeAlias = Any
SameOp: TypeAlias = Literal["sum", "max", "min", "prod", "asum", "amax", "amin"]
ScatterOp: TypeAlias = Literal["set", "sum", "max", "min"]
ReduceOp: TypeAlias = SameOp | Literal["mean", "norm2", "logsumexp", "variance", "argmax", "argmin"]
