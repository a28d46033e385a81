"""The rows of a table like steps.tsv whose call is not `apply`, and how each library runs them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import tadwise
import torch
from torch import Tensor
from torch.nn import functional

from .cases import DTYPES
from .contenders import Run, Tensors
from .step_formulas import step_formula, step_reference
from .steps import Step

Function = Callable[..., Any]


class CallStep(Step, ABC):
    def option(self, name: str) -> float:
        return float(re.findall(rf"\b{name}=(\S+)", self.body)[0])

    def arguments(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        """What the functions below take. Those that are updated in place start afresh."""
        return inputs

    def comparable(self, results: Any, inputs: Tensors) -> Any:
        """What must equal the reference, where the results themselves are free to differ."""
        return results

    @abstractmethod
    def reference(self, inputs: Tensors) -> Tensors: ...

    @abstractmethod
    def in_tadwise(self, arguments: Tensors, outputs: Tensors) -> Run: ...

    @abstractmethod
    def in_torch(self, arguments: Tensors) -> Function: ...

    def for_compiler(self, arguments: Tensors) -> Function:
        return self.in_torch(arguments)

    def fused(self, arguments: Tensors) -> Function:
        raise NotImplementedError


class Scatter(CallStep):
    """Its last input holds the output's old values. The index has one element for each row."""

    def make_inputs(self, device: str) -> Tensors:
        row = replace(self, inputs=f"{self.inputs} {self.outputs}")
        return Step.make_inputs(row, device)

    def floor_bytes(self, inputs: Tensors, outputs: Tensors) -> int:
        values, index, old = inputs
        moves = 1 if self.body == "set" else 2
        return int(values.nbytes + index.nbytes + moves * len(index.unique()) * old[0].nbytes)

    def arguments(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        return [*inputs[:2], outputs[0].copy_(inputs[2])]

    def reference(self, inputs: Tensors) -> Tensors:
        return [self.in_torch(inputs)(*inputs[:2], inputs[2].to(torch.float64, copy=True))]

    def in_tadwise(self, arguments: Tensors, outputs: Tensors) -> Run:
        op: Any = self.body
        return partial(tadwise.scatter, *arguments[:2], out=outputs[0], axis=0, op=op)

    def in_torch(self, arguments: Tensors) -> Function:
        if self.body == "set":
            return lambda x, at, out: out.index_copy_(0, at.flatten().long(), x.to(out.dtype))
        if self.body == "sum":
            return lambda x, at, out: out.index_add_(0, at.flatten(), x.to(out.dtype))
        return lambda x, at, out: out.index_reduce_(
            0, at.flatten(), x.to(out.dtype), f"a{self.body}"
        )

    def fused(self, arguments: Tensors) -> Function:
        if self.body == "set":
            return lambda x, at, out: out.index_put_((at.flatten(),), x.to(out.dtype))
        if self.body == "sum":
            return lambda x, at, out: out.scatter_add_(0, at.long().expand_as(x), x.to(out.dtype))
        raise NotImplementedError


class Segments(CallStep):
    """The op is `sum` or `mean`."""

    @property
    def op(self) -> Any:
        return self.body.split()[0]

    def make_inputs(self, device: str) -> Tensors:
        (x,) = super().make_inputs(device)
        count = max(int(self.option("segments")) // self.divisor(device), 1)
        offsets = torch.randint(len(x), (count + 1,), device=device).sort().values
        offsets[0], offsets[-1] = 0, len(x)
        return [x, offsets]

    def comparable(self, results: Any, inputs: Tensors) -> Any:
        """The libraries differ on the mean of an empty segment."""
        return results.nan_to_num()

    def reference(self, inputs: Tensors) -> Tensors:
        x, offsets = inputs
        return [torch.segment_reduce(x.double(), self.op, offsets=offsets).nan_to_num()]

    def in_tadwise(self, arguments: Tensors, outputs: Tensors) -> Run:
        return partial(tadwise.reduce_segments, arguments[0], self.op, arguments[1], out=outputs[0])

    def in_torch(self, arguments: Tensors) -> Function:
        dtype = self.output_dtypes[0]
        return lambda x, offsets: torch.segment_reduce(
            x.float(), self.op, offsets=offsets, unsafe=True
        ).to(dtype)

    def for_compiler(self, arguments: Tensors) -> Function:
        """The compiler would only call `segment_reduce`, but it makes a kernel of a scatter."""
        dtype, is_mean = self.output_dtypes[0], self.op == "mean"

        def reduce(x: Tensor, offsets: Tensor) -> Tensor:
            owners = torch.bucketize(torch.arange(len(x), device=x.device), offsets[1:], right=True)
            sums = x.new_zeros((len(offsets) - 1, *x.shape[1:]), dtype=torch.float32)
            sums.index_add_(0, owners, x.float())
            lengths = offsets.diff().reshape(-1, *[1] * (x.ndim - 1))
            return (sums / lengths if is_mean else sums).to(dtype)

        return reduce

    def fused(self, arguments: Tensors) -> Function:
        rows = torch.arange(len(arguments[0]), device=arguments[0].device)
        return lambda x, offsets: functional.embedding_bag(
            rows, x, offsets, mode=self.op, include_last_offset=True
        )


class TopK(CallStep):
    def comparable(self, results: Any, inputs: Tensors) -> Any:
        """PyTorch breaks ties in any order."""
        return [results[0], inputs[0].gather(-1, results[1].long())]

    def reference(self, inputs: Tensors) -> Tensors:
        return [inputs[0].sort(descending=True).values[..., : int(self.option("k"))].clone()] * 2

    def in_tadwise(self, arguments: Tensors, outputs: Tensors) -> Run:
        return partial(tadwise.top_k, arguments[0], int(self.option("k")), out=outputs)

    def in_torch(self, arguments: Tensors) -> Function:
        k = int(self.option("k"))
        return lambda z: tuple(torch.topk(z, k))


def _nucleus(z: Tensor, k: int, p: float) -> tuple[Tensor, Tensor]:
    """The probabilities in falling order, with 0 for those that are dropped, and their tokens."""
    logits, tokens = z.topk(k) if k > 0 else z.sort(descending=True)
    probabilities = logits.softmax(-1)
    return probabilities * (probabilities.cumsum(-1) - probabilities < p), tokens


class Sample(CallStep):
    def comparable(self, results: Any, inputs: Tensors) -> Any:
        """Each library draws its own numbers, so a token need only pass the filters."""
        kept, tokens = _nucleus(inputs[0].double(), int(self.option("k")), self.option("p") + 1e-4)
        return ((tokens == results) & (kept > 0)).sum(-1)

    def reference(self, inputs: Tensors) -> Tensors:
        return [torch.ones_like(inputs[0][..., :1], dtype=torch.int64)]

    def in_tadwise(self, arguments: Tensors, outputs: Tensors) -> Run:
        k, p = int(self.option("k")), self.option("p")
        return partial(
            tadwise.sample, arguments[0], seed=1234, top_k=k, top_p=p, keepdims=True, out=outputs[0]
        )

    def in_torch(self, arguments: Tensors) -> Function:
        k, p = int(self.option("k")), self.option("p")

        def sample(z: Tensor) -> Tensor:
            """This is `torch.multinomial` without its checks, which would wait for a GPU."""
            kept, tokens = _nucleus(z.float(), k, p)
            return tokens.gather(
                -1, (kept / torch.empty_like(kept).exponential_()).argmax(-1, True)
            )

        return sample


def _gpt2_shapes(divisor: int) -> list[tuple[int, ...]]:
    """A divisor leaves that share of GPT-2's 12 layers, and nothing else."""
    norm: list[tuple[int, ...]] = [(768,), (768,)]
    attention = [(768, 2304), (2304,), (768, 768), (768,)]
    mlp = [(768, 3072), (3072,), (3072, 768), (768,)]
    layers = [*norm, *attention, *norm, *mlp] * (12 // divisor)
    return [(50257, 768), (1024, 768), *layers, *norm] if divisor == 1 else layers


class Each(CallStep):
    """Operands come one item after another. The outputs are the first inputs, updated in place."""

    def items(self, operands: Tensors) -> list[Tensors]:
        count = len(self.input_names)
        return [operands[first : first + count] for first in range(0, len(operands), count)]

    def by_name(self, operands: Tensors) -> list[Tensors]:
        return [list(column) for column in zip(*self.items(operands), strict=True)]

    def updated(self, operands: Tensors) -> Tensors:
        count = len(self.output_names)
        return [tensor for item in self.items(operands) for tensor in item[:count]]

    def make_inputs(self, device: str) -> Tensors:
        return [
            self.floats(name, list(shape), device).to(DTYPES[dtype])
            for shape in _gpt2_shapes(self.divisor(device))
            for name, dtype in re.findall(r"(\w+)=(\w+)", self.inputs)
        ]

    def arguments(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        pairs = zip(self.updated(inputs), outputs, strict=True)
        copies = {id(old): output.copy_(old) for old, output in pairs}
        return [copies.get(id(tensor), tensor) for tensor in inputs]

    def reference(self, inputs: Tensors) -> Tensors:
        return [exact for item in self.items(inputs) for exact in step_reference(self, item)]

    def in_tadwise(self, arguments: Tensors, outputs: Tensors) -> Run:
        expr = tadwise.Expression(self.body, self.input_names, self.output_names)
        lists = self.by_name(arguments)
        update = partial(tadwise.apply_each, expr, *lists, out=lists[: len(self.output_names)])
        return lambda: update() and outputs

    def in_torch(self, arguments: Tensors) -> Function:
        dtypes = self.output_dtypes
        by_rank = {
            item[0].ndim: step_formula(self, item, torch.float32, dtypes)
            for item in self.items(arguments)
        }
        input_count = len(self.input_names)

        def update(*operands: Tensor) -> Tensors:
            updated = []
            for first in range(0, len(operands), input_count):
                item = operands[first : first + input_count]
                results = by_rank[item[0].ndim](*item)
                updated += [old.copy_(new) for old, new in zip(item, results, strict=False)]
            return updated

        return update

    def fused(self, arguments: Tensors) -> Function:
        if "adamw" not in self.id:
            raise NotImplementedError
        w, m, v, g = self.by_name(arguments)
        results = self.updated(arguments)
        # After this many steps, the corrections for bias are 1.
        steps = [torch.full((), 1e6, device=tensor.device) for tensor in w]
        options = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}

        def update(*_: Tensor) -> Tensors:
            torch._fused_adamw_(w, g, m, v, [], steps, amsgrad=False, maximize=False, **options)
            return results

        return update


CALLS: dict[str, Callable[..., Step]] = {
    "apply": Step,
    "scatter": Scatter,
    "segments": Segments,
    "top_k": TopK,
    "sample": Sample,
    "each": Each,
}


def _tadwise(step: CallStep, inputs: Tensors, outputs: Tensors) -> Run:
    return step.in_tadwise(step.arguments(inputs, outputs), outputs)


def _torch(step: CallStep, inputs: Tensors, outputs: Tensors) -> Run:
    arguments = step.arguments(inputs, outputs)
    return partial(step.in_torch(arguments), *arguments)


def _torch_compile(step: CallStep, inputs: Tensors, outputs: Tensors) -> Run:
    torch.compiler.reset()
    arguments = step.arguments(inputs, outputs)
    function = torch.compile(step.for_compiler(arguments), dynamic=False, fullgraph=True)
    return partial(function, *arguments)


def _torch_fused(step: CallStep, inputs: Tensors, outputs: Tensors) -> Run:
    arguments = step.arguments(inputs, outputs)
    return partial(step.fused(arguments), *arguments)


CALL_CONTENDERS: dict[str, Callable[[CallStep, Tensors, Tensors], Run]] = {
    "tadwise": _tadwise,
    "torch": _torch,
    "torch.compile": _torch_compile,
    "torch.fused": _torch_fused,
}
