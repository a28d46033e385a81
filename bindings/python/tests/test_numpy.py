"""Seeded random shapes, views, dtypes and expressions, against NumPy."""

import numpy as np
import pytest
import tadwise
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
FLOATS = [np.float16, np.float32, np.float64]
DTYPES = [np.bool_, np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, *FLOATS]
shapes = npst.array_shapes(min_dims=1, max_dims=4, max_side=9)


@st.composite
def views(draw, shape=shapes, dtypes=DTYPES):
    """Small whole numbers, so that exact results stay exact, in any arrangement."""
    shape = draw(shape)
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    random = np.random.default_rng(draw(st.integers(0, 99)))
    whole = random.integers(0, 9, [shape[axis] * abs(steps[axis]) for axis in order])
    view = np.asarray(whole, draw(st.sampled_from(dtypes))).transpose(np.argsort(order))
    view = view[(..., *(slice(None, None, step) for step in steps))]
    view.flags.writeable = False
    return view


def partner_of(x, dtypes=DTYPES):
    return views(npst.broadcastable_shapes(x.shape, max_dims=x.ndim, max_side=1), dtypes)


expressions = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.25"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "({} + {})",
                "({} - {})",
                "({} * {})",
                "maximum({}, {})",
                "abs({})",
                "where({} < {}, a, b)",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=8,
)


@seeded
@given(st.data(), views(), expressions)
def test_element_apply(data, a, body):
    b = data.draw(partner_of(a))
    wanted = eval(body, vars(np).copy(), {"a": a.astype(float), "b": b.astype(float)})
    got = tadwise.element_apply(body, a=a, b=b, dtype="float64")
    assert got.shape == a.shape
    np.testing.assert_array_equal(got, np.broadcast_to(wanted, a.shape))


@seeded
@given(views(st.just((3,)), DTYPES[1:]), views(st.just((3,)), DTYPES[1:]))
def test_results_have_numpys_dtypes(a, b):
    assert tadwise.element_apply("a * b + 1", a=a, b=b).dtype == (a * b + 1).dtype


@seeded
@given(st.data(), views(dtypes=FLOATS), st.booleans())
def test_softmax_and_its_gradient(data, x, log):
    bias = data.draw(partner_of(x, FLOATS))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    exact = np.exp(x.astype(float) + bias)
    exact /= exact.sum(axis, keepdims=True)
    y = tadwise.softmax_bias(x, bias, axis, log=log, dtype=np.float32)
    np.testing.assert_allclose(np.exp(y) if log else y, exact, rtol=2e-5)
    dy = x.astype(float)
    wanted = (
        dy - exact * dy.sum(axis, keepdims=True)
        if log
        else exact * (dy - (dy * exact).sum(axis, keepdims=True))
    )
    np.testing.assert_allclose(tadwise.softmax_grad(y, x, axis, log=log), wanted, atol=1e-4)


@seeded
@given(st.data(), views(), st.booleans())
def test_reductions(data, x, keepdims):
    axis = data.draw(st.none() | npst.valid_tuple_axes(x.ndim))
    np.testing.assert_array_equal(
        tadwise.reduce_same(x, "max", axis, keepdims=keepdims),
        x.max(axis, keepdims=keepdims),
        strict=True,
    )
    got = tadwise.reduce_expr(
        "x", ["sum", "mean", "variance"], x=x, axis=axis, keepdims=keepdims, dtype="f64"
    )
    for result, function in zip(got, (np.sum, np.mean, np.var), strict=True):
        np.testing.assert_allclose(
            result, function(x.astype(float), axis, keepdims=keepdims), rtol=1e-12
        )
    np.testing.assert_array_equal(
        tadwise.reduce_expr("x", "argmax", x=x, axis=-1), x.argmax(-1), strict=True
    )


@seeded
@given(st.data(), views())
def test_repeats_and_tiles(data, x):
    axis = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1))
    length = x.size if axis is None else x.shape[axis]
    counts = data.draw(st.integers(0, 3) | st.just([index % 3 for index in range(length)]))
    np.testing.assert_array_equal(
        tadwise.repeat_tads(x, counts, axis), np.repeat(x, counts, axis), strict=True
    )
    reps = data.draw(st.lists(st.integers(0, 3), max_size=5))
    np.testing.assert_array_equal(tadwise.tile(x, reps), np.tile(x, reps), strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_ml_dtypes(name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)
    x = np.linspace(-9, 9, 999, dtype=np.float32)
    narrow = tadwise.copy(x, dtype=dtype)
    assert narrow.tobytes() == x.astype(dtype).tobytes()
    assert tadwise.element_apply("-x", x=narrow).tobytes() == (-narrow).tobytes()
