"""The rows of a table like cases.tsv, and the width sweep in the same form."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import torch

DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8_e4m3fn": torch.float8_e4m3fn,
    "f8_e5m2": torch.float8_e5m2,
    "i64": torch.int64,
    "i32": torch.int32,
    "i16": torch.int16,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
}

# Powers of two, their neighbours, and primes.
WIDTHS = (2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 32, 33, 61, 64, 65, 127, 128, 129, 251, 256, 257,
          512, 513, 1021, 1024, 1025, 2048, 4095, 4096, 4097, 8192, 8209, 16384, 16385, 32768,
          40009, 65536, 65537, 131072, 131073, 262139, 262144)  # fmt: skip


@dataclass(frozen=True)
class Case:
    id: str
    operation: str
    inputs: str
    arguments: str
    outputs: str
    cpu_divisor: str = "1"

    @property
    def body(self) -> str:
        found = re.search(r"\w+ = .*", self.arguments)
        return found[0] if found else ""

    @property
    def output_names(self) -> list[str]:
        return re.findall(r"(\w+) = ", self.body)[-len(self.outputs.split()) :]

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(int(axis) for axis in self._value("ax.s").split(","))

    @property
    def ops(self) -> list[str]:
        return self.arguments.split()[0].split(",")

    @property
    def output_dtypes(self) -> list[torch.dtype]:
        return [DTYPES[name] for name in self.outputs.split()]

    @property
    def count(self) -> int | None:
        """A repeat's one count, if it has no tensor of them."""
        return int(self._value("count")) if self._value("count").isdigit() else None

    def _value(self, key: str) -> str:
        return str(re.findall(rf"{key}=(\S+)", self.arguments)[0])

    def make_inputs(self, device: str) -> list[torch.Tensor]:
        divisor = int(self.cpu_divisor) if device == "cpu" else 1
        inputs = []
        first: list[int] = []
        for dtype, extents, view in re.findall(r"(\w+)\[([\d,]+)\](\S*)", self.inputs):
            shape = [int(extent) for extent in extents.split(",")]
            first = first or shape.copy()
            if len(shape) == len(first) and shape[0] // divisor == first[0] // divisor:
                shape[0] = shape[0] // divisor + shape[0] % divisor
            inputs.append(eval("x" + view, {"x": self._random(DTYPES[dtype], shape, device)}))
        if self.operation == "repeat" and self.count is None:
            counts = torch.randint(0, 8, (inputs[0].shape[self.axes[0]],), device=device)
            if self._value("count") == "skewed":
                counts.fill_(1)[len(counts) // 2] = 2**22 if device == "cpu" else 2**26
            inputs.append(counts)
        return inputs

    def _random(self, dtype: torch.dtype, shape: list[int], device: str) -> torch.Tensor:
        if not dtype.is_floating_point:
            return torch.randint(0, 127, shape, dtype=dtype, device=device)
        low, high = (0.999, 1.001) if "prod" in self.arguments else (0.25, 2.0)
        return torch.empty(shape, dtype=dtype, device=device).uniform_(low, high)


def sweep_cases(device: str) -> Iterator[Case]:
    """Each id is family/dtype/width. The input has 256 MB on a GPU, and 16 MB on a CPU."""
    total = 2**28 if device == "cuda" else 2**24
    for dtype in ("f32", "bf16", "u8"):
        count = total // DTYPES[dtype].itemsize
        for width in WIDTHS:
            rows = math.ceil(count / width)
            inner = min(256, count // width)
            shapes = {
                "last": (f"{dtype}[{rows},{width}]", 1),
                "middle": (f"{dtype}[{math.ceil(rows / inner)},{width},{inner}]", 1),
            }
            for place, (x, axis) in shapes.items() if dtype != "u8" else ():
                yield Case(f"softmax_{place}/{dtype}/{width}", "softmax", x, f"axis={axis}", dtype)
                for op in ("sum", "max"):
                    yield Case(
                        f"{op}_{place}/{dtype}/{width}", "reduce", x, f"{op} axes={axis}", dtype
                    )
            for name, shape in (("tall", f"{rows},{width}"), ("wide", f"{width},{rows}")):
                x = f"{dtype}[{shape}].T"
                yield Case(f"transpose_{name}/{dtype}/{width}", "element", x, "y = a", dtype)
        for times in range(2, 9):
            x = f"{dtype}[{count // times}]"
            yield Case(f"repeat/{dtype}/{times}", "repeat", x, f"axis=0 count={times}", dtype)
        rows = count // 4096
        views = {"dense": "4096]", "sliced": "4352][:,:4096]", "misaligned": "4099][:,1:4097]"}
        for name, view in views.items() if dtype != "u8" else ():
            x = f"{dtype}[{rows},{view}"
            yield Case(f"view_softmax/{dtype}/{name}", "softmax", x, "axis=1", dtype)
            yield Case(f"view_add/{dtype}/{name}", "element", f"{x} {x}", "y = a + b", dtype)
            yield Case(f"view_rows/{dtype}/{name}", "reduce", x, "sum axes=1", dtype)
            yield Case(f"view_columns/{dtype}/{name}", "reduce", x, "sum axes=0", dtype)
