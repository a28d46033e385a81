"""A warm small call from Python, beside torch.add, on each device."""

import statistics
import timeit

import tadwise
import torch

CALLS = {
    "torch.add": "torch.add(a, b, out=out)",
    "Expression": "add(a, b, out=out)",
    "element_apply": "tadwise.element_apply('a + b', a=a, b=b, out=out)",
    "softmax_bias": "tadwise.softmax_bias(a, b, out=out)",
}

for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
    names = {name: torch.rand(16, device=device) for name in ("a", "b", "out")}
    scope = {
        **names,
        "torch": torch,
        "tadwise": tadwise,
        "add": tadwise.Expression("a + b", "a, b"),
    }
    rounds = [
        [timeit.timeit(call, number=500, globals=scope) for call in CALLS.values()]
        for _ in range(41)
    ]
    for name, seconds in zip(CALLS, zip(*rounds, strict=True), strict=True):
        print(f"{device} {name:14} {statistics.median(seconds) / 500 * 1e6:.2f} us")
