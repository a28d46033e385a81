"""How each library runs a step. One that has no way to do so raises NotImplementedError."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tadwise
import torch
from torch import Tensor
from torch.nn import functional

from .contenders import Run, Tensors
from .step_formulas import step_formula
from .steps import Step


def _tadwise(step: Step, inputs: Tensors, outputs: Tensors) -> Run:
    expr = tadwise.Expression(step.body, step.input_names, step.output_names)
    return partial(tadwise.apply, expr, *inputs, out=outputs)


def _torch(step: Step, inputs: Tensors, outputs: Tensors) -> Run:
    return partial(step_formula(step, inputs, torch.float32, step.output_dtypes), *inputs)


def _torch_compile(step: Step, inputs: Tensors, outputs: Tensors) -> Run:
    torch.compiler.reset()
    function = step_formula(step, inputs, torch.float32, step.output_dtypes)
    return partial(torch.compile(function, dynamic=False, fullgraph=True), *inputs)


def _add_rms_norm(x: Tensor, r: Tensor, w: Tensor) -> Any:
    h = x + r
    return h, functional.rms_norm(h, w.shape, w, 1e-6)


def _layer_norm_backward(x: Tensor, dy: Tensor, w: Tensor, m: Tensor, rs: Tensor) -> Any:
    # On the CPU, the statistics have the weights' dtype. The bias is needed only for its shape.
    m, rs = (m, rs) if x.is_cuda else (m.to(w.dtype), rs.to(w.dtype))
    return torch.ops.aten.native_layer_norm_backward(dy, x, w.shape, m, rs, w, w, [True] * 3)


def _group_norm_silu(x: Tensor, w: Tensor, b: Tensor) -> Any:
    normal = functional.group_norm(x.flatten(1, 2), x.shape[1], w.flatten(), b.flatten())
    return functional.silu(normal, inplace=True)


def _cross_entropy(z: Tensor, y: Tensor) -> Any:
    logarithms = torch.log_softmax(z, -1, dtype=torch.float32)
    loss = -logarithms.gather(1, y)
    return loss, logarithms.exp_().scatter_add_(1, y, torch.full_like(loss, -1)).to(z.dtype)


# PyTorch's own fused functions, for the steps that it has one for.
_FUSED: dict[str, Callable[..., Any]] = {
    "norm/rms": lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6),
    "norm/add_rms": _add_rms_norm,
    "norm/decode_8": _add_rms_norm,
    "norm/layer": lambda x, w, b: torch.native_layer_norm(x, w.shape, w, b, 1e-5),
    "norm/layer_backward": _layer_norm_backward,
    "norm/layer_1027": lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
    "norm/group_silu": _group_norm_silu,
    "norm/batch": lambda x, w, b: functional.batch_norm(x, None, None, w, b, True).relu_(),
    "loss/cross_entropy": _cross_entropy,
    "random/dropout": lambda x: functional.dropout(x, 0.1),
    "gather/embedding": lambda table, ids: functional.embedding(ids, table),
}


def _torch_fused(step: Step, inputs: Tensors, outputs: Tensors) -> Run:
    if step.id not in _FUSED:
        raise NotImplementedError
    return partial(_FUSED[step.id], *inputs)


STEP_CONTENDERS: dict[str, Callable[[Step, Tensors, Tensors], Run]] = {
    "tadwise": _tadwise,
    "torch": _torch,
    "torch.compile": _torch_compile,
    "torch.fused": _torch_fused,
}
