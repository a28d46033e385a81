"""The peers that are C or C++ libraries: cuDNN, CUB and oneDNN."""

import ctypes
import functools
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from .cases import Case

Tensors = list[torch.Tensor]


def _address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def _stream() -> ctypes.c_void_p:
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


def _check(status: int) -> None:
    if status != 0:
        raise NotImplementedError(f"status {status}")


@functools.cache
def _build(source: str, *command: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/peer.so"
        path = str(Path(__file__).with_name(source))
        subprocess.run(
            [command[0], "-O2", "-shared", path, "-o", library, *command[1:]], check=True
        )
        return ctypes.CDLL(library)


def _biased(inputs: Tensors, out: torch.Tensor) -> torch.Tensor:
    """These libraries' softmax takes no bias, so adding it is a pass of its own."""
    return torch.add(inputs[0], inputs[1], out=out) if inputs[1:] else inputs[0]


def cudnn(case: Case, inputs: Tensors, outputs: Tensors) -> Callable[[], Tensors]:
    x, out = inputs[0], outputs[0]
    if case.operation != "softmax" or case.body or not x.is_contiguous():
        raise NotImplementedError
    library = ctypes.CDLL("libcudnn.so.9")
    handle, layout = ctypes.c_void_p(), ctypes.c_void_p()
    axis = case.axes[0] % x.ndim
    data_type = {torch.float32: 0, torch.float64: 1, torch.float16: 2, torch.bfloat16: 9}[x.dtype]
    extents = (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]), 1)
    _check(library.cudnnCreate(ctypes.byref(handle)))
    _check(library.cudnnCreateTensorDescriptor(ctypes.byref(layout)))
    _check(library.cudnnSetTensor4dDescriptor(layout, 0, data_type, *extents))
    real = ctypes.c_double if x.dtype == torch.float64 else ctypes.c_float
    one, zero = ctypes.byref(real(1)), ctypes.byref(real(0))
    accurate, per_channel = 1, 1

    def run() -> Tensors:
        library.cudnnSetStream(handle, _stream())
        logits = _address(_biased(inputs, out))
        _check(
            library.cudnnSoftmaxForward(
                handle, accurate, per_channel, one, layout, logits, zero, layout, _address(out)
            )
        )
        return outputs

    return run


def cub(case: Case, inputs: Tensors, outputs: Tensors) -> Callable[[], Tensors]:
    name = case.id.partition("/")[2]
    if name not in ("add", "sum_all", "max_all_i8", "sum_rows"):
        raise NotImplementedError
    function = getattr(_build("cub.cu", "nvcc", "-arch=native", "-Xcompiler=-fPIC"), name)
    scratch = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    addresses = map(_address, (inputs[0], inputs[-1], outputs[0], scratch))
    arguments = (*addresses, inputs[0].numel(), outputs[0].numel())

    def run() -> Tensors:
        _check(function(*arguments, _stream()))
        return outputs

    return run


def onednn(case: Case, inputs: Tensors, outputs: Tensors) -> Callable[[], Tensors]:
    x, out = inputs[0], outputs[0]
    algorithms = {"softmax": 0, "sum": 1, "max": 2, "min": 3, "prod": 4}
    data_types = {torch.float16: 1, torch.bfloat16: 2, torch.float32: 3, torch.int8: 5}
    name = case.ops[0] if case.operation == "reduce" else case.operation
    if name not in algorithms or x.dtype not in data_types or case.body or not x.is_contiguous():
        raise NotImplementedError
    places = (f"-I{sys.prefix}/include", f"-L{sys.prefix}/lib", f"-Wl,-rpath,{sys.prefix}/lib")
    library = _build("onednn.cpp", "c++", "-fPIC", *places, "-ldnnl")
    library.prepare.restype = ctypes.c_void_p
    axes = sum(1 << axis % x.ndim for axis in case.axes)
    shape = (ctypes.c_int64 * x.ndim)(*x.shape)
    primitive = library.prepare(algorithms[name], data_types[x.dtype], x.ndim, shape, axes)
    if primitive is None:
        raise NotImplementedError

    def run() -> Tensors:
        library.execute(ctypes.c_void_p(primitive), _address(_biased(inputs, out)), _address(out))
        return outputs

    return run
