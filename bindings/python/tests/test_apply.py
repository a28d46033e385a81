"""`tadwise.apply`: random formulas against NumPy, and its own arguments."""

import inspect
import pickle
import re

import numpy as np
import pytest
import tadwise
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from test_numpy import FLOATS, partner_of, seeded, views

X = np.array([[1, 2, 4], [-3, 0, 9]], np.float32)


def numpy_names(rank, default_axis):
    """The language's functions, as NumPy's with keepdims=True on values of the call's rank."""

    def lifted(x):
        return np.reshape(x, (1,) * (rank - np.ndim(x)) + np.shape(x))

    def reduction(function):
        return lambda x, axis=default_axis: function(lifted(x), axis=axis, keepdims=True)

    def scan(function):
        return lambda x, axis: function.accumulate(lifted(x), axis)

    names = {
        name: reduction(getattr(np, name))
        for name in ("sum", "mean", "var", "std", "max", "min", "any", "all")
    }
    total, highest = names["sum"], names["max"]

    def logsumexp(x, axis=default_axis):
        return highest(x, axis) + np.log(total(np.exp(x - highest(x, axis)), axis))

    return {
        **vars(np),
        **names,
        "norm": lambda x, axis=default_axis: np.sqrt(total(x * x, axis)),
        "logsumexp": logsumexp,
        "softmax": lambda x, axis=default_axis: np.exp(x - logsumexp(x, axis)),
        "log_softmax": lambda x, axis=default_axis: x - logsumexp(x, axis),
        "cumsum": scan(np.add),
        "cummax": scan(np.maximum),
        "cummin": scan(np.minimum),
    }


def formulas(rank):
    """Continuous functions only, so that rounding cannot change a result by much."""
    one_axis = st.integers(-rank, rank - 1)
    axes = st.none() | one_axis | npst.valid_tuple_axes(rank, min_size=1)
    keywords = st.just("") | axes.map(", axis={}".format)
    elementwise = ["({} + {})", "({} - {})", "({} * tanh({}))", "maximum({}, {})", "hypot({}, {})"]
    along_axes = [
        "sum",
        "mean",
        "var",
        "std",
        "norm",
        "max",
        "min",
        "logsumexp",
        "softmax",
        "log_softmax",
    ]
    scans = st.sampled_from(["cumsum", "cummax", "cummin"])
    return st.recursive(
        st.sampled_from(["a", "b", "(a * 0.25)"]),
        lambda inner: st.one_of(
            st.builds(str.format, st.sampled_from(elementwise), inner, inner),
            st.builds("{}({}{})".format, st.sampled_from(along_axes), inner, keywords),
            st.builds("({1} - {0}({1}{2}))".format, st.sampled_from(along_axes), inner, keywords),
            st.builds("{}({}, axis={})".format, scans, inner, one_axis),
        ),
        max_leaves=5,
    )


@seeded
@given(st.data(), views(dtypes=FLOATS))
def test_random_formulas(data, a):
    b = data.draw(partner_of(a, FLOATS))
    axis = data.draw(st.none() | npst.valid_tuple_axes(a.ndim, min_size=1))
    bodies = [data.draw(formulas(a.ndim)), data.draw(formulas(a.ndim)), "sum(a * b)"]
    text = "p = {}; q = {}; r = {}".format(*bodies)
    results = tadwise.apply(text, a=a, b=b, axis=axis, outputs="p, q, r", dtype="float64")
    arrays = {"a": a.astype(float), "b": b.astype(float)}
    for body, got in zip(bodies, results, strict=True):
        wanted = eval(body, numpy_names(a.ndim, axis), arrays)
        reduces = re.search(r"\b(sum|mean|var|std|norm|max|min|logsumexp)\(", body)
        assert got.shape == (wanted.shape if reduces else a.shape)
        np.testing.assert_allclose(got, np.broadcast_to(wanted, got.shape), rtol=1e-8, atol=1e-8)


@seeded
@given(st.data(), views())
def test_exact_reductions_and_scans_have_numpys_values_and_dtypes(data, x):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    text = "a = argmax(x); b = argmin(x); c = any(x > 6); d = all(x); e = sum(x > 3); f = cummax(x)"
    wanted = [
        *(function(x, axis, keepdims=True) for function in (np.argmax, np.argmin)),
        np.any(x > 6, axis, keepdims=True),
        np.all(x, axis, keepdims=True),
        np.sum(x > 3, axis, keepdims=True),
        np.maximum.accumulate(x, axis),
    ]
    results = tadwise.apply(text, x=x, axis=axis, outputs=list("abcdef"))
    for got, exact in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, exact, strict=True)


@seeded
@given(st.data(), views(), st.sampled_from([np.uint8, np.int32, np.int64, np.uint64]))
def test_gather_is_take_along_axis(data, table, dtype):
    axis = data.draw(st.integers(-table.ndim, table.ndim - 1))
    shape = [data.draw(st.sampled_from([1, extent])) for extent in table.shape]
    shape[axis] = data.draw(st.integers(0, 5))
    i = data.draw(npst.arrays(dtype, shape, elements=st.integers(0, table.shape[axis] - 1)))
    wanted = np.take_along_axis(table, i.astype(int), axis)
    for call in (tadwise.apply, tadwise.element_apply):
        got = call(f"gather(t, i, axis={axis})", t=table, i=i)
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_the_older_functions_take_their_shape_from_a_gather():
    table, i = np.arange(20.0).reshape(5, 4), np.array([[4], [0], [4]])
    text, wanted = "gather(t, i, axis=0)", table[[4, 0, 4]]
    assert tadwise.reduce_expr(text, "sum", t=table, i=i, axis=1).tolist() == [70, 6, 70]
    chances = np.exp(wanted) / np.exp(wanted).sum(1, keepdims=True)
    np.testing.assert_allclose(tadwise.softmax_expr(text, t=table, i=i), chances, rtol=1e-12)


def test_the_default_axis_is_the_last():
    assert tadwise.apply("sum(x)", x=X).tolist() == [[7], [6]]
    assert tadwise.apply("sum(x)", x=X, axis=0).tolist() == [[-2, 2, 13]]
    assert tadwise.apply("sum(x)", x=X, axis=None).tolist() == [[13]]
    assert tadwise.apply(tadwise.Expression("cumsum(x)", "x"), X[0]).tolist() == [1, 3, 7]
    assert tadwise.apply("sum(x) * n", x=np.float16(3), n=2.0).tolist() == 6


def test_numbers_do_not_widen_an_array_of_rank_0():
    got = tadwise.apply("x * n", x=np.float16(3), n=2.0)
    assert (got.dtype, got.shape, got) == (np.float16, (), 6)


def test_a_statistic_is_f32_and_does_not_widen_the_others():
    x = np.full((2, 8), 300, np.float16)
    y, squares = tadwise.apply("s = mean(x * x); y = x * rsqrt(s)", x=x, outputs="y, s")
    assert (y.dtype, squares.dtype) == (np.float16, np.float32)
    assert (y == 1).all() and squares.tolist() == [[90000]] * 2


def test_outputs_may_be_given_in_place_or_without_their_1s():
    x, sums = X.copy(), np.empty(2)
    y, s, top = tadwise.apply(
        "s = sum(x); t = max(x); y = x - s", x=x, out={"y": x, "s": sums, "t": None}
    )
    assert y is x and s is sums
    assert (x.tolist(), sums.tolist()) == ([[-6, -5, -3], [-9, -6, 3]], [7, 6])
    assert top.tolist() == [[4], [9]]


def test_shape_or_an_output_gives_the_call_its_shape():
    text, wanted = "y = index(0) + index(1); s = sum(y)", [[3], [6]]
    assert tadwise.apply(text, outputs="y, s", shape=(2, 3))[1].tolist() == wanted
    assert tadwise.apply(text, out={"y": X.copy(), "s": None})[1].tolist() == wanted


def test_random_numbers_are_philox():
    """These are Random123's known answers for a key and a counter of 0."""
    words = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    wanted = (((words >> 9) + 0.5) / 2**23).astype(np.float32)
    for call in (tadwise.apply, tadwise.element_apply):
        np.testing.assert_array_equal(call("uniform(seed)", seed=0, shape=4), wanted, strict=True)


def test_a_large_term_in_a_seed_does_not_widen_the_other_integers():
    a = np.full(3, 2**30, np.int32)
    for seed in (1, 10**6):
        got = tadwise.apply("a * n // n + i32(uniform(seed * 100000))", a=a, n=4, seed=seed)
        np.testing.assert_array_equal(got, a * np.int32(4) // np.int32(4), strict=True)
    np.testing.assert_array_equal(
        tadwise.apply("uniform(seed * 100000)", seed=10**6, shape=4),
        tadwise.apply("uniform(seed)", seed=10**11, shape=4),
    )


@pytest.mark.parametrize(
    "text",
    [
        "(gather # c\n(x, i))",
        "(gather # c\r\n(x, i))",
        "# c\rgather(x, i)",
        "gather \\\n(x, i)",
        "gather\u00a0\u200b(x, i)",
        pytest.param("(gather" + " # c\n" * 10000 + "(x, i))", id="many comments"),
    ],
)
def test_a_gather_gives_its_shape_however_it_is_spaced(text):
    x, i = np.arange(5.0), np.array([4, 0])
    np.testing.assert_array_equal(tadwise.element_apply(text, x=x, i=i), [4, 0])


def test_a_seed_has_64_bits_and_changes_no_types():
    a = np.arange(-50, 50, dtype=np.int8)
    text = "a * n if uniform(seed + step) < 0.5 else 0"
    signed = tadwise.apply(text, a=a, n=2, seed=-5, step=1)
    assert 30 < np.count_nonzero(signed == a * 2) < 70
    for seed in (2**64 - 5, np.uint64(2**64 - 5)):
        got = tadwise.apply(text, a=a, n=2, seed=seed, step=1)
        np.testing.assert_array_equal(got, signed, strict=True)
    with pytest.raises(OverflowError, match="seed is too big"):
        tadwise.apply("uniform(seed)", seed=2**64, shape=1)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("sum(x, axis=(0,)) * n ** 5", 3.0 * 50000**5),
        ("max(x) * power(n, 5)", 2.0 * 50000**5),
        ("mean(x) * fmax(n * n, fmod(-n, 7))", 1.5 * 50000**2),
        ("sum(x) * multiply(absolute(negative(n)), left_shift(n, 9))", 3.0 * 50000**2 * 512),
        ("take_along_axis(x, i8(less(n, n * n)), -1) * (n * n)", 2.0 * 50000**2),
        ("gather(x, n - 49999) * (n * n)", 2.0 * 50000**2),
        ("gather(x, n * n, fill=n ** 5)", float(50000**5)),
        ("sum(x > 0) * (n * n)", 2 * 50000**2),
        ("argmax(x) + max(n * n)", 1 + 50000**2),
    ],
)
def test_terms_of_integers_do_not_wrap_beside_the_new_functions(text, wanted):
    got = tadwise.apply(text, x=np.array([1.0, 2.0]), n=50000)
    assert got.tolist() == [wanted] and type(got.item()) is type(wanted)


@pytest.mark.parametrize(
    ("text", "keywords", "words"),
    [
        ("sum(x)", {"dim": 0}, "'dim'.*write axis="),
        ("sum(x, keepdims=True)", {"keepdims": True}, "always keeps its axes"),
        ("var(x, ddof=0)", {"ddof": 1}, r"var\(x, ddof=1\)"),
        ("sum(x)  # times w", {"w": X}, "'w'"),
        ("w = 2; sum(x * w)", {"w": X}, "'w'"),
        ("sum(x)", {"pi": 3}, "'pi'"),
    ],
)
def test_a_keyword_that_the_text_does_not_read_is_refused_every_time(text, keywords, words):
    out = np.zeros((2, 1))
    for _ in range(2):
        with pytest.raises(TypeError, match=words):
            tadwise.apply(text, x=X, out=out, **keywords)
    assert not out.any()


def test_inputs_may_be_named_like_options_constants_and_functions():
    assert tadwise.apply("mean * pi + dim", mean=2, pi=3, dim=1) == 7
    assert tadwise.apply(tadwise.Expression("axis", "axis, spare"), 4, spare=1) == 4


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tadwise.apply("sum(x, 0)", x=X), tadwise.ExpressionError, "axis="),
        (lambda: tadwise.apply("sum(x)", x=X, axis=2), ValueError, "^apply: .*out of range"),
        (lambda: tadwise.apply("sum(x)", x=X, axis=()), ValueError, "axis"),
        (lambda: tadwise.apply("sum(x)", x=X, out=np.empty(3)), ValueError, r"\[3\]"),
        (lambda: tadwise.apply("sum(uniform(1))", shape=5), ValueError, "shape"),
        (lambda: tadwise.apply("uniform(1)", shape=5, out=np.empty(4)), ValueError, "shape"),
        (lambda: tadwise.apply("x", x=X, out=X.copy(), dtype="f64"), TypeError, "out has float32"),
        (lambda: tadwise.apply("x", x=X, dtype=["f32"] * 2), TypeError, "1 dtypes"),
        (lambda: tadwise.apply("gather(x, i)", x=X, i=77), ValueError, "77"),
        (lambda: tadwise.element_apply("x - mean(x)", x=X), ValueError, r"tadwise\.apply$"),
        (lambda: tadwise.reduce_expr("cumsum(x)", "max", x=X), ValueError, r"tadwise\.apply$"),
    ],
)
def test_bad_input_raises(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_a_handle_can_be_batch_invariant():
    handle = tadwise.Handle(batch_invariant=True)
    assert handle.get("batch_invariant") == "1"
    stream = tadwise.Stream(handle)
    x = np.random.default_rng(0).normal(size=(300, 13)).astype(np.float32)
    batch = tadwise.apply("x * rsqrt(mean(x * x))", x=x, stream=stream)
    for row in range(0, 300, 7):
        alone = tadwise.apply("x * rsqrt(mean(x * x))", x=x[row], stream=stream)
        assert alone.tobytes() == batch[row].tobytes()
    handle.set("batch_invariant", False)
    assert handle.get("batch_invariant") == "0"


def test_it_is_pickled_and_inspected_as_a_function():
    assert pickle.loads(pickle.dumps(tadwise.apply)) is tadwise.apply
    assert inspect.signature(tadwise.apply).parameters["axis"].default == -1
