from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, final, overload

from numpy.typing import ArrayLike, NDArray

from ._types import Array, DTypeLike, ReduceOp, SameOp, ScatterOp, StreamLike

_A = TypeVar("_A", bound=Array)
_Operand: TypeAlias = Array | ArrayLike
_Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Names: TypeAlias = str | Sequence[str]
_Outs: TypeAlias = Array | Sequence[Array | None] | Mapping[str, Array | None]
_OutList: TypeAlias = Sequence[Array | None]
_DTypes: TypeAlias = DTypeLike | Sequence[DTypeLike | None]

__version__: str

class ExpressionError(ValueError): ...
class DeviceError(RuntimeError): ...

@final
class Handle:
    def __init__(self, device: str = "cpu", **settings: object) -> None: ...
    @property
    def device(self) -> str: ...
    def get(self, key: str) -> str: ...
    def set(self, key: str, value: object) -> None: ...

@final
class Stream:
    def __init__(self, device: str | Handle = "cpu") -> None: ...
    @staticmethod
    def wrap(native: StreamLike, device: str | Handle = "cuda") -> Stream: ...
    @property
    def handle(self) -> Handle: ...
    @property
    def native(self) -> int: ...
    def synchronize(self) -> None: ...
    def wait(self, other: StreamLike) -> None: ...
    def __cuda_stream__(self) -> tuple[int, int]: ...

@final
class Event:
    def __init__(self, device: str | Handle = "cpu") -> None: ...
    def record(self, stream: StreamLike) -> None: ...
    def query(self) -> bool: ...
    def synchronize(self) -> None: ...
    def seconds_until(self, end: Event) -> float: ...

@final
class Graph:
    def __init__(self, device: str | Handle = "cpu") -> None: ...
    def __enter__(self) -> Graph: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None: ...
    @property
    def stream(self) -> Stream: ...
    def launch(self, stream: StreamLike | None = None) -> None: ...

@final
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    def numpy(self) -> NDArray[Any]: ...
    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Expression:
    def __init__(self, body: str, inputs: _Names = (), outputs: _Names | None = None) -> None: ...
    @property
    def body(self) -> str: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    def __call__(
        self,
        /,
        *args: _Operand,
        out: _Outs | None = None,
        dtype: _DTypes | None = None,
        shape: _Ints | None = None,
        like: Array | None = None,
        stream: StreamLike | None = None,
        **inputs: _Operand,
    ) -> Any: ...

def device_count(device: Literal["cpu", "cuda"] = "cuda") -> int: ...
def _is_capturing(stream: int) -> bool: ...
def default_handle(device: str = "cpu") -> Handle: ...
def current_stream(array: Array) -> Stream: ...
def empty(
    shape: _Ints,
    dtype: DTypeLike = "float32",
    *,
    device: str | None = None,
    stream: StreamLike | None = None,
) -> Tensor: ...
def apply(
    expr: str | Expression,
    /,
    *args: _Operand,
    axis: _Ints | None = -1,
    outputs: _Names | None = None,
    out: _Outs | None = None,
    dtype: _DTypes | None = None,
    shape: _Ints | None = None,
    like: Array | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> Any: ...
def apply_each(
    expr: str | Expression,
    /,
    *args: _Operand | Sequence[_Operand],
    axis: _Ints | None = -1,
    outputs: _Names | None = None,
    out: _OutList | Sequence[_OutList | None] | Mapping[str, _OutList | None] | None = None,
    dtype: _DTypes | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand | Sequence[_Operand],
) -> Any: ...
def element_apply(
    expr: str | Expression,
    /,
    *args: _Operand,
    outputs: _Names | None = None,
    out: _Outs | None = None,
    dtype: _DTypes | None = None,
    shape: _Ints | None = None,
    like: Array | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> Any: ...
def softmax_expr(
    expr: str | Expression,
    /,
    *args: _Operand,
    axis: SupportsIndex = -1,
    log: bool = False,
    zero_masked: bool = False,
    logsumexp: bool | Array = False,
    keepdims: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    shape: _Ints | None = None,
    like: Array | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> Any: ...
def reduce_expr(
    expr: str | Expression,
    op: ReduceOp | Sequence[ReduceOp],
    /,
    *args: _Operand,
    axis: _Ints | None = None,
    keepdims: bool = False,
    outputs: _Names | None = None,
    out: _Outs | None = None,
    dtype: _DTypes | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> Any: ...
def top_k(
    x: _Operand | Expression,
    /,
    k: SupportsIndex,
    *args: _Operand,
    axis: SupportsIndex = -1,
    smallest: bool = False,
    out: _OutList | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> tuple[Any, Any]: ...
def sample(
    x: _Operand | Expression,
    /,
    *args: _Operand,
    seed: _Operand,
    top_k: _Operand | None = None,
    top_p: _Operand | None = None,
    min_p: _Operand | None = None,
    axis: SupportsIndex = -1,
    logprobs: bool | Array = False,
    keepdims: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> Any: ...
def scatter(
    x: _Operand | Expression,
    /,
    index: _Operand,
    *args: _Operand,
    out: _A,
    axis: SupportsIndex | None = None,
    op: ScatterOp = "set",
    skip_out_of_range: bool = False,
    unique: bool = False,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> _A: ...
def reduce_segments(
    x: _Operand | Expression,
    /,
    op: ReduceOp | Sequence[ReduceOp],
    offsets: _Operand,
    *args: _Operand,
    axis: SupportsIndex = 0,
    outputs: _Names | None = None,
    out: _Outs | None = None,
    dtype: _DTypes | None = None,
    stream: StreamLike | None = None,
    **inputs: _Operand,
) -> Any: ...

# The result is of the first argument's kind. Lists and numbers count as NumPy arrays.
@overload
def softmax_bias(
    x: _A,
    bias: _Operand | None = None,
    axis: SupportsIndex = -1,
    *,
    log: bool = False,
    zero_masked: bool = False,
    out: None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> _A: ...
@overload
def softmax_bias(
    x: _Operand,
    bias: _Operand | None = None,
    axis: SupportsIndex = -1,
    *,
    log: bool = False,
    zero_masked: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> Any: ...
@overload
def softmax_grad(
    y: _A,
    dy: _Operand,
    axis: SupportsIndex = -1,
    *,
    log: bool = False,
    out: None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> _A: ...
@overload
def softmax_grad(
    y: _Operand,
    dy: _Operand,
    axis: SupportsIndex = -1,
    *,
    log: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> Any: ...
@overload
def repeat_tads(
    x: _A,
    counts: _Operand,
    axis: SupportsIndex | None = None,
    *,
    output_size: SupportsIndex | None = None,
    out: None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> _A: ...
@overload
def repeat_tads(
    x: _Operand,
    counts: _Operand,
    axis: SupportsIndex | None = None,
    *,
    output_size: SupportsIndex | None = None,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> Any: ...
@overload
def tile(
    x: _A,
    reps: _Ints,
    *,
    out: None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> _A: ...
@overload
def tile(
    x: _Operand,
    reps: _Ints,
    *,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> Any: ...
@overload
def reduce_same(
    x: _A,
    op: SameOp,
    axis: _Ints | None = None,
    *,
    keepdims: bool = False,
    out: None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> _A: ...
@overload
def reduce_same(
    x: _Operand,
    op: SameOp,
    axis: _Ints | None = None,
    *,
    keepdims: bool = False,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> Any: ...
@overload
def copy(
    x: _A, *, out: None = None, dtype: DTypeLike | None = None, stream: StreamLike | None = None
) -> _A: ...
@overload
def copy(
    x: _Operand,
    *,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    stream: StreamLike | None = None,
) -> Any: ...
