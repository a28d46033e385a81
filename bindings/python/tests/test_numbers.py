"""Python numbers as inputs. Python's own arithmetic, and NumPy's, give the expected values."""

import numpy as np
import pytest
import tadwise
from hypothesis import given, settings
from hypothesis import strategies as st

X = np.array([1.0, -0.5])


@pytest.mark.parametrize(
    "body",
    [
        "x * n ** 2",
        "x / (n * m)",
        "x + (n << 20)",
        "n ** 5 * x",
        "x * (n ** 7 % 1000003)",
        "x * 2 ** -(n // 10000)",
        "x * (n * n if n > m else m)",
        "x * square(maximum(n, m))",
        "x * sqrt(n ** 6)",
        "x * 0 + (x < n * n)",
        "where(x > 0, n ** 5, x)",
        "x * (n * n) + x * (m * m) - 0.5 * (n * m)",
        "x * (n *\n  n) * (m\n * m)",
    ],
)
@pytest.mark.parametrize(("n", "m"), [(50000, 46341), (30000, -(2**31)), (3, 2), (2**40, 7)])
def test_terms_of_integers_do_not_wrap(body, n, m):
    exact = {
        "square": lambda value: value * value,
        "maximum": max,
        "sqrt": lambda value: value**0.5,
        "where": lambda condition, a, b: a if condition else b,
    }
    wanted = [float(eval(body, exact, {"x": x, "n": n, "m": m})) for x in X.tolist()]
    np.testing.assert_allclose(tadwise.element_apply(body, x=X, n=n, m=m), wanted, rtol=1e-14)


terms = st.recursive(
    st.sampled_from(["n", "m", "(n + 7)"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["({} + {})", "({} - {})", "({} * {})", "({} ^ {})", "min({}, {})", "abs({})", "(-{})"]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)
integers = st.integers(-(2**70), 2**70) | st.sampled_from([2**31 - 1, -(2**31), 2**63, -(2**63)])


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(terms, integers, integers)
def test_random_terms(term, n, m):
    wanted = X * float(eval(term, {"n": n, "m": m}))
    assert tadwise.element_apply(f"x * {term}", x=X, n=n, m=m).tolist() == wanted.tolist()


def test_terms_in_statements_and_in_every_call():
    body = "µ = n * n  # no wrap\n  k = µ * n * n * n; k *= x\r\n y = k; z = µ"
    y, z = tadwise.Expression(body, "x, n", "y, z")(X, 50000)
    assert y.tolist() == (X * float(50000**5)).tolist() and z.tolist() == [50000**2] * 2
    assert tadwise.reduce_expr("x * n ** 2", "sum", x=X, n=50000) == 1.25e9
    assert tadwise.softmax_expr("x * n ** 2", x=X, n=50000).tolist() == [1, 0]
    long_sum = "x * (n * n)" + " + x" * 1500
    assert tadwise.element_apply(long_sum, x=X, n=50000).tolist() == (X * (2.5e9 + 1500)).tolist()


def test_terms_that_stay_integers_have_64_bits():
    assert tadwise.element_apply("n ** 2", n=50000).tolist() == 2500000000
    a = np.array([5], np.int32)
    assert tadwise.element_apply("a < n * n", a=a, n=50000).tolist() == [True]


def test_terms_do_not_widen_the_result():
    for dtype in (np.float16, np.float32):
        got = tadwise.element_apply("x * 1e-20 * n ** 5", x=X.astype(dtype), n=10000)
        np.testing.assert_allclose(got, X.astype(dtype), rtol=1e-6, strict=True)


def test_integer_arrays_still_wrap():
    a, seed = np.array([100000], np.int32), 2**63 + 5
    assert tadwise.element_apply("a * n // 2", a=a, n=100000) == a * 100000 // 2
    mixed = tadwise.element_apply("a ^ seed * seed", a=a.astype(np.uint64), seed=seed)
    assert mixed.tolist() == [100000 ^ seed * seed % 2**64]
    assert tadwise.element_apply("x + n // m", x=X, n=1, m=0).tolist() == X.tolist()


@pytest.mark.parametrize("n", [10**20, -(10**20), 2**64, -(2**63) - 1])
def test_an_integer_past_64_bits_is_taken_where_it_becomes_a_float(n):
    assert tadwise.element_apply("x * n", x=X, n=n).tolist() == (X * float(n)).tolist()
    assert tadwise.element_apply("x", x=X, spare=n).tolist() == X.tolist()
    assert tadwise.reduce_expr("a / n", "max", a=[1], n=n) == 1 / n
    assert tadwise.copy(n, out=X.copy()).tolist() == [float(n)] * 2
    assert tadwise.tile(n, 2, dtype="f64").tolist() == [float(n)] * 2
    with pytest.raises(OverflowError, match="n is too big"):
        tadwise.element_apply("a + n", a=[1], n=n)
    with pytest.raises(OverflowError, match="x is too big"):
        tadwise.copy(n, dtype="int64")


def test_a_term_past_any_float_is_refused():
    with pytest.raises(OverflowError):
        tadwise.element_apply("x * n ** n ** n", x=X, n=99)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "u1", "i8"])
@pytest.mark.parametrize("rank_0", [np.array, lambda value, dtype: np.dtype(dtype).type(value)])
def test_numbers_do_not_widen_an_array_of_rank_0(dtype, rank_0):
    x = rank_0(3, dtype)
    for number in (2, 2.0) if x.dtype.kind == "f" else (2,):
        got = tadwise.element_apply("x * n", x=x, n=number)
        assert (got.dtype, got.shape, got) == (x.dtype, (), 6)
        assert tadwise.reduce_expr("x * n", "max", x=x, n=number).dtype == x.dtype
        if x.dtype.kind == "f":
            assert tadwise.softmax_expr("x * n", x=x, n=number, shape=2).dtype == x.dtype


def test_numbers_alone_and_numpys_f64_give_f64():
    assert tadwise.element_apply("a * b", a=0.1, b=3).tolist() == 0.1 * 3
    assert tadwise.element_apply("a * b", a=np.float32(1), b=np.float64(0.1)).tolist() == 0.1
