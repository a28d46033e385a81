"""Fixtures that make every call, so that a test of one kind of array covers every argument."""

import numpy as np
import pytest
import tadwise
from devices import Arrays

VALUES = np.array([1.0, 2.0, 0.0, 3.0], np.float32)
SOFTMAX = np.exp(VALUES) / np.exp(VALUES).sum()
ZEROS = np.zeros(4, np.float32)

# Each takes an array that holds VALUES, and a function that makes the call's other arrays.
READERS = {
    "copy": (lambda a, make, **k: tadwise.copy(a, **k), VALUES),
    "tile": (lambda a, make, **k: tadwise.tile(a, 2, **k), np.tile(VALUES, 2)),
    "repeat": (lambda a, make, **k: tadwise.repeat_tads(a, 2, **k), np.repeat(VALUES, 2)),
    "reduce_same": (lambda a, make, **k: tadwise.reduce_same(a, "sum", **k), 6),
    "softmax": (lambda a, make, **k: tadwise.softmax_bias(a, **k), SOFTMAX),
    "bias": (lambda a, make, **k: tadwise.softmax_bias(make(ZEROS), a, **k), SOFTMAX),
    "y": (lambda a, make, **k: tadwise.softmax_grad(a, make(ZEROS + 1), **k), VALUES * -5),
    "dy": (
        lambda a, make, **k: tadwise.softmax_grad(make(ZEROS + 0.25), a, **k),
        VALUES / 4 - 0.375,
    ),
    "element": (
        lambda a, make, **k: tadwise.element_apply("z - a", z=make(ZEROS), a=a, **k),
        -VALUES,
    ),
    "Expression": (lambda a, make, **k: tadwise.Expression("a * 2", "a")(a, **k), VALUES * 2),
    "softmax_expr": (lambda a, make, **k: tadwise.softmax_expr("a", a=a, **k), SOFTMAX),
    "reduce_expr": (lambda a, make, **k: tadwise.reduce_expr("a", "mean", a=a, **k), 1.5),
    "apply": (lambda a, make, **k: tadwise.apply("a - mean(a)", a=a, **k), VALUES - 1.5),
    "table": (lambda a, make, **k: tadwise.apply("gather(a, 3)", a=a, **k), [3]),
    "apply_each": (lambda a, make, **k: tadwise.apply_each("-a", a=[a, a], **k)[1], -VALUES),
    "top_k": (lambda a, make, **k: tadwise.top_k(a, 2, **k)[0], [3, 2]),
    "sample": (lambda a, make, **k: tadwise.sample(a, seed=1, top_k=1, **k), 3),
    "scatter": (
        lambda a, make, **k: tadwise.scatter(a, 0, out=make(ZEROS[:1].copy()), op="max", **k),
        [3],
    ),
    "segments": (
        lambda a, make, **k: tadwise.reduce_segments(a, "sum", make(np.array([0, 2, 3])), **k),
        [3, 0],
    ),
}

# Each takes an array x that holds VALUES, and an output of the same shape.
WRITERS = {
    "copy": lambda x, out: tadwise.copy(x, out=out),
    "tile": lambda x, out: tadwise.tile(x, 1, out=out),
    "repeat": lambda x, out: tadwise.repeat_tads(x, 1, out=out),
    "reduce_same": lambda x, out: tadwise.reduce_same(x[None], "sum", 0, out=out),
    "softmax": lambda x, out: tadwise.softmax_bias(x, out=out),
    "softmax_grad": lambda x, out: tadwise.softmax_grad(x, x, out=out),
    "element": lambda x, out: tadwise.element_apply("x", x=x, out=out),
    "list": lambda x, out: tadwise.Expression("a = x; b = x", "x", "a, b")(x, out=[None, out]),
    "dict": lambda x, out: tadwise.element_apply("a = x; b = x", x=x, out={"a": None, "b": out}),
    "apply": lambda x, out: tadwise.apply("a = sum(x); b = x / a", x=x, out={"a": None, "b": out}),
    "apply_each": lambda x, out: tadwise.apply_each("x", x=[x, x], out=[out, None]),
    "top_k": lambda x, out: tadwise.top_k(x, 4, out=(out, None)),
    "logprobs": lambda x, out: tadwise.sample(x[:, None], seed=1, logprobs=out),
    "scatter": lambda x, out: tadwise.scatter(x, 0, out=out),
    "segments": lambda x, out: tadwise.reduce_segments(x, "sum", [0, 1, 2, 3, 4], out=out),
    "softmax_expr": lambda x, out: tadwise.softmax_expr("x", x=x, out=out),
    "logsumexp": lambda x, out: tadwise.softmax_expr("x", x=x[:, None], logsumexp=out),
    "reduce_expr": lambda x, out: tadwise.reduce_expr(
        "x", ["min", "max"], x=x[None], axis=0, out=(None, out)
    ),
}


@pytest.fixture
def values():
    return VALUES.copy()


@pytest.fixture(params=["numpy-cpu", "torch-cpu", "tadwise-cuda", "torch-cuda"])
def arrays(request):
    return Arrays(*request.param.split("-"))


@pytest.fixture(params=READERS)
def reader(request):
    """A call that reads an array of `values`, and its right result."""
    return READERS[request.param]


@pytest.fixture(params=WRITERS)
def writer(request):
    return WRITERS[request.param]
