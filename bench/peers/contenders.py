"""How each library runs a case. One that has no way to do so raises NotImplementedError."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tadwise
import torch

from . import native
from .cases import Case
from .formulas import formula

Run = Callable[[], Any]
Tensors = list[torch.Tensor]


def _tadwise(case: Case, inputs: Tensors, outputs: Tensors) -> Run:
    x, out = inputs[0], outputs[0]
    if case.operation == "repeat":
        return partial(tadwise.repeat_tads, x, case.count or inputs[1], case.axes[0], out=out)
    if case.operation == "softmax_grad":
        return partial(tadwise.softmax_grad, x, inputs[1], case.axes[0], out=out)
    if case.operation == "softmax" and not case.body:
        bias = inputs[1] if inputs[1:] else None
        return partial(tadwise.softmax_bias, x, bias, case.axes[0], out=out)
    names = list("abcd"[: len(inputs)])
    expr = tadwise.Expression(case.body or "a", names, case.output_names)
    if case.operation == "softmax":
        return partial(tadwise.softmax_expr, expr, *inputs, axis=case.axes[0], out=out)
    if case.operation == "reduce":
        return partial(tadwise.reduce_expr, expr, case.ops, *inputs, axis=case.axes, out=outputs)  # type: ignore[arg-type]
    return partial(expr, *inputs, out=outputs)


def _torch(case: Case, inputs: Tensors, outputs: Tensors) -> Run:
    return partial(formula(case, inputs, torch, case.output_dtypes), *inputs)


def _torch_compile(case: Case, inputs: Tensors, outputs: Tensors) -> Run:
    torch.compiler.reset()
    function = formula(case, inputs, torch, case.output_dtypes)
    return partial(torch.compile(function, dynamic=False), *inputs)


def _dtype_names(tensors: Tensors, only_builtin: bool) -> list[str]:
    names = [str(tensor.dtype).removeprefix("torch.") for tensor in tensors]
    if only_builtin and any(name.startswith(("bfloat", "float8")) for name in names):
        raise NotImplementedError
    return names


def _numpy_like(xp: Any, case: Case, inputs: Tensors, outputs: Tensors) -> Run:
    dtypes = _dtype_names(inputs + outputs, only_builtin=True)[len(inputs) :]
    return partial(formula(case, inputs, xp, dtypes), *map(xp.from_dlpack, inputs))


def _cupy(case: Case, inputs: Tensors, outputs: Tensors) -> Run:
    import cupy

    return _numpy_like(cupy, case, inputs, outputs)


def _jax(case: Case, inputs: Tensors, outputs: Tensors) -> Run:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_enable_x64", True)
    # JAX has no views: it gets the whole buffers, and slices them inside the compiled function.
    views = [text.partition("]")[2].replace("permute", "transpose") for text in case.inputs.split()]
    whole = [jax.numpy.from_dlpack(x if x._base is None else x._base) for x in inputs]
    function = formula(case, inputs, jax.numpy, _dtype_names(outputs, only_builtin=False))

    def sliced(*arrays: Any) -> Any:
        return function(
            *(eval("x" + view, {"x": x}) for x, view in zip(arrays, [*views, ""], strict=False))
        )

    return partial(jax.jit(sliced), *whole)


def _numexpr(case: Case, inputs: Tensors, outputs: Tensors) -> Run:
    import numexpr

    if (
        case.operation != "element"
        or ";" in case.body
        or {x.dtype for x in inputs} != {torch.float32}
        or "max" in case.body
    ):
        raise NotImplementedError
    numexpr.set_num_threads(torch.get_num_threads())
    arrays = dict(zip("abcd", (x.numpy() for x in inputs), strict=False))
    return partial(numexpr.evaluate, case.body.partition("= ")[2], arrays, order="C")


Contender = Callable[[Case, Tensors, Tensors], Run]
_EVERYWHERE: dict[str, Contender] = {
    "tadwise": _tadwise,
    "torch": _torch,
    "torch.compile": _torch_compile,
}
CONTENDERS: dict[str, dict[str, Contender]] = {
    "cuda": {**_EVERYWHERE, "cupy": _cupy, "jax": _jax, "cudnn": native.cudnn, "cub": native.cub},
    "cpu": {
        **_EVERYWHERE,
        "numpy": partial(_numpy_like, np),
        "numexpr": _numexpr,
        "onednn": native.onednn,
    },
}
