"""A row of a table like steps.tsv."""

import re
from dataclasses import dataclass

import torch

from .cases import DTYPES

_INPUT = re.compile(r"(\w+)=(\w+)\[([\d,]*)\](?:<(\d+)([!~]?))?(\S*)")


def _indices(shape: list[int], limit: int, draw: str, device: str) -> torch.Tensor:
    if draw == "!":
        return torch.randperm(limit, device=device)[: torch.Size(shape).numel()].reshape(shape)
    if draw == "~":
        return ((limit + 1) ** torch.rand(shape, dtype=torch.float64, device=device) - 1).floor()
    return torch.randint(limit, shape, device=device)


@dataclass(frozen=True)
class Step:
    id: str
    call: str
    inputs: str
    body: str
    outputs: str
    cpu_divisor: str

    @property
    def input_names(self) -> list[str]:
        return re.findall(r"(\w+)=", self.inputs)

    @property
    def output_names(self) -> list[str]:
        return re.findall(r"(\w+)=", self.outputs)

    @property
    def output_dtypes(self) -> list[torch.dtype]:
        return [DTYPES[name] for name in re.findall(r"=(\w+)", self.outputs)]

    @property
    def is_random(self) -> bool:
        return re.search(r"\b(uniform|normal)\(", self.body) is not None

    def divisor(self, device: str) -> int:
        return int(self.cpu_divisor) if device == "cpu" else 1

    def floats(self, name: str, shape: list[int], device: str) -> torch.Tensor:
        values = torch.randn(shape, device=device).mul_(3 if name == "z" else 1)
        return values.abs_() if f"sqrt({name})" in self.body else values

    def make_inputs(self, device: str) -> list[torch.Tensor]:
        """The divisor shrinks the leading extents of the highest rank, and indices into them."""
        divisor = self.divisor(device)
        entries = _INPUT.findall(self.inputs)
        shapes = [[int(extent) for extent in re.findall(r"\d+", entry[2])] for entry in entries]
        rank = max(1, *map(len, shapes))
        shrunk = {shape[0]: max(shape[0] // divisor, 1) for shape in shapes if len(shape) == rank}
        inputs = []
        for (name, dtype, _, limit, draw, view), shape in zip(entries, shapes, strict=True):
            if len(shape) == rank:
                shape[0] = shrunk[shape[0]]
            if limit:
                values = _indices(shape, shrunk.get(int(limit), int(limit)), draw, device)
            else:
                values = self.floats(name, shape, device)
            values = values > 0 if dtype == "bool" else values.to(DTYPES[dtype])
            inputs.append(eval("x" + view, {"x": values}))
        return inputs

    def floor_bytes(self, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> int:
        """The bytes of every operand, but for the rows of tables that no index names."""
        named = dict(zip(self.input_names, inputs, strict=False))
        lookups = re.findall(r"gather\((\w+), *(\w+), *axis=0", self.body)
        return sum(int(tensor.nbytes) for tensor in inputs + outputs) - sum(
            (len(named[table]) - len(named[index].unique())) * int(named[table][0].nbytes)
            for table, index in set(lookups)
            if index in named
            and lookups.count((table, index)) == len(re.findall(rf"\b{table}\b", self.body))
        )
