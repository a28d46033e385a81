"""Under torch.compile a call gives what it gives outside, which the other tests check."""

import numpy as np
import pytest
import tadwise
from devices import need_device

torch = pytest.importorskip("torch")
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402

PAIR = tadwise.Expression("s = a + b; d = a - b", "a, b", "s, d")
WEIGHT = torch.ones(3, requires_grad=True)
STREAM = tadwise.Stream()


def as_positions(x):
    return (x[:, :1].abs() * 100).long() % x.shape[0]


def update_in_place(x):
    w = x * 2
    tadwise.apply("w -= lr * g", w=w[1:], g=x[1:], lr=0.5, out={"w": w[1:]})
    return w


CALLS = {
    "apply": lambda x: tadwise.apply("x * rsqrt(mean(x * x) + e) * w", x=x, w=x[0], e=1e-6),
    "outputs": lambda x: tadwise.apply(
        "m = mean(x); y = x - m", x=x.half(), outputs="y, m", axis=0
    ),
    "order": lambda x: tadwise.apply("cumsum(x)", x=x.T, dtype=torch.float64),
    "gather": lambda x: tadwise.apply("gather(t, i, axis=0)", t=x, i=as_positions(x)[1:]),
    "shape": lambda x: tadwise.apply("uniform(s)", s=x.shape[0], shape=(x.shape[1] + 2, 2), like=x),
    "in_place": update_in_place,
    "some_outputs": lambda x: tadwise.apply(PAIR, x, b=-float("inf"), out=[None, x + 0]),
    "Expression": lambda x: PAIR(x, b=x[0]),
    "apply_each": lambda x: tadwise.apply_each("x / norm(x)", x=[x, x[0]]),
    "element_apply": lambda x: tadwise.element_apply("x > 0", x=x),
    "softmax_bias": lambda x: tadwise.softmax_bias(x, x[0], 0, log=True),
    "softmax_grad": lambda x: tadwise.softmax_grad(x, x + 1),
    "softmax_expr": lambda x: tadwise.softmax_expr("x * 2", x=x, logsumexp=True),
    "reduce_same": lambda x: tadwise.reduce_same(x, "amax", 0),
    "reduce_expr": lambda x: tadwise.reduce_expr("x > 0", ["sum", "argmax"], x=x, axis=1),
    "repeat": lambda x: tadwise.repeat_tads(x.T, 3),
    "counts": lambda x: tadwise.repeat_tads(
        x, torch.full_like(x[0], 2).int(), 1, output_size=2 * x.shape[1]
    ),
    "tile": lambda x: tadwise.tile(x, (2, 1, 3)),
    "copy": lambda x: tadwise.copy(x, dtype="bfloat16"),
    "top_k": lambda x: tadwise.top_k(x, 3),
    "sample": lambda x: tadwise.sample("z / t", z=x, t=0.7, top_p=0.9, seed=3, logprobs=True),
    "scatter": lambda x: tadwise.scatter(x, as_positions(x), out=x * 0, axis=0, op="sum"),
    "segments": lambda x: tadwise.reduce_segments(
        x, "sum", torch.arange(x.shape[0] - 1, device=x.device)
    ),
}


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need_device(request.param)
    torch.compiler.reset()
    return request.param


def expect_same(compiled, plain, *arguments):
    torch.testing.assert_close(compiled(*arguments), plain(*arguments), check_stride=True)


@pytest.mark.parametrize("name", CALLS)
def test_one_graph_serves_every_size(device, name):
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(CALLS[name], fullgraph=True, dynamic=True, backend=backend)
    for shape in [(17, 29), (23, 11), (8, 40)]:
        expect_same(compiled, CALLS[name], torch.randn(shape, device=device))
    assert backend.frame_count == 1


def test_sizes_that_are_equal_by_chance_are_told_apart(device):
    def lookup(table, index):
        return tadwise.top_k(tadwise.apply("gather(t, i, axis=0)", t=table, i=index), 4)

    compiled = torch.compile(lookup, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, count, width in [(4, 4, 4), (6, 6, 5), (9, 5, 7), (5, 4, 9), (3, 1, 6)]:
        index = torch.randint(rows, (count, 1), device=device)
        expect_same(compiled, lookup, torch.randn(rows, width, device=device), index)


def test_the_length_of_a_list_is_not_taken_for_a_batch_size():
    def weigh(x):
        return tadwise.apply("x * w", x=x, w=[1, 2, 3])

    compiled = torch.compile(weigh, fullgraph=True, backend="aot_eager")
    for rows in (2, 3, 5):
        expect_same(compiled, weigh, torch.randn(rows, 1))


@pytest.mark.parametrize(
    ("call", "cases"),
    [
        (lambda x, k: tadwise.apply("sum(x)", x=x, axis=k), [((4, 1, 6), k) for k in range(3)]),
        (lambda x, k: tadwise.reduce_same(x, "sum", k), [((4, 4, 6), k) for k in range(3)]),
        (lambda x, k: tadwise.top_k(x, k), [((4, 5), k) for k in (2, 5, 4, 1)]),
        (lambda x, s: tadwise.sample(x, seed=s), [((9, 9), s) for s in (5, 6, 2**63 + 5, 7)]),
        (lambda x, s: tadwise.apply("x * s", x=x, s=s), [((3,), 1 / np.sqrt(n)) for n in (2, 3)]),
    ],
)
def test_other_arguments_may_change_between_calls(device, call, cases):
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    for shape, argument in cases:
        expect_same(compiled, call, torch.randn(shape, device=device), argument)


@pytest.mark.parametrize("name", ["apply", "reduce_same", "softmax_expr", "top_k"])
def test_an_axis_that_is_marked_dynamic_may_equal_another(device, name):
    x = torch.randn(3, 3, device=device)
    torch._dynamo.mark_dynamic(x, 0)
    expect_same(torch.compile(CALLS[name], fullgraph=True, backend="aot_eager"), CALLS[name], x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_the_old_tracer_is_refused():
    with pytest.raises(NotImplementedError, match=r"use torch\.compile"):
        torch.jit.trace(lambda x: tadwise.apply("x * 2", x=x), torch.ones(2))


def test_inductor_runs_the_operators_between_its_own_kernels(device):
    def step(x, w, seed):
        y = tadwise.apply("x * rsqrt(mean(x * x)) * w", x=(x + 1).T, w=w)
        tadwise.apply("w * 2", w=w, out=w)
        return y + 1, tadwise.sample(y, seed=seed)

    compiled = torch.compile(step, fullgraph=True)
    x = torch.randn(8, 6, device=device)
    ours, theirs = torch.ones(8, device=device), torch.ones(8, device=device)
    # A new seed at each step would pass the limit on recompiling, if each were a constant.
    for seed in range(20, 40):
        torch.testing.assert_close(compiled(x, ours, seed), step(x, theirs, seed))
    assert ours.tolist() == [2.0**20] * 8
    assert torch.ops.tadwise.apply.default._schema.is_mutable


def test_another_expression_compiles_again(device):
    compiled = torch.compile(lambda f, x: f(x), fullgraph=True, backend="aot_eager")
    x = torch.ones(2, device=device)
    for factor in (2, 3):
        assert compiled(tadwise.Expression(f"x * {factor}", "x"), x).tolist() == [factor] * 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: tadwise.apply("x + y", x=x, y=x[1:]), "does not broadcast"),
        (lambda x: tadwise.repeat_tads(x, x.long()), "needs out= or output_size="),
        (lambda x: tadwise.apply("x", x=x, stream=0), "current stream"),
        (lambda x: x + tadwise.apply("uniform(1)", shape=3), "like="),
        (lambda x: tadwise.copy(x * WEIGHT), "requires gradients"),
    ],
)
def test_what_cannot_be_compiled_says_why(call, words):
    with pytest.raises(RuntimeError, match=words):
        torch.compile(call, fullgraph=True, backend="aot_eager")(torch.ones(3))


def test_without_fullgraph_such_calls_run_as_usual():
    def step(x):
        repeated = tadwise.repeat_tads(x + 1, x.long())
        on_stream = tadwise.copy(x, stream=STREAM)
        return repeated, on_stream, tadwise.element_apply("-a", a=np.ones(1))

    repeated, on_stream, negated = torch.compile(step, backend="aot_eager")(torch.arange(3.0))
    assert repeated.tolist() == [2, 3, 3] and on_stream.tolist() == [0, 1, 2]
    assert isinstance(negated, np.ndarray) and negated.tolist() == [-1]
    with pytest.raises(ValueError, match="unknown op"):
        torch.compile(lambda x: tadwise.reduce_same(x + 1, "total"), backend="aot_eager")(
            torch.ones(1)
        )
