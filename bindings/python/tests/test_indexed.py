"""`tadwise.scatter` and `tadwise.reduce_segments`."""

import itertools

import numpy as np
import pytest
import tadwise
from hypothesis import given
from hypothesis import strategies as st
from test_numpy import seeded, views

X = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
ROWS = np.array([[2], [0], [2]])
COMBINE = {"set": lambda old, new: new, "sum": np.add, "max": max, "min": min}


@seeded
@given(st.data(), views(), st.sampled_from(sorted(COMBINE)))
def test_scatter_matches_a_plain_loop(data, x, op):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    index = random.integers(0, 4, [data.draw(st.sampled_from([1, extent])) for extent in x.shape])
    shape = list(x.shape)
    shape[axis] = 4
    out = random.integers(0, 9, shape).astype(float)
    wanted = out.copy()
    for source, place in np.ndenumerate(np.broadcast_to(index, x.shape)):
        target = list(source)
        target[axis] = place
        wanted[tuple(target)] = COMBINE[op](wanted[tuple(target)], x[source])
    assert tadwise.scatter(x, index, out=out, axis=axis, op=op) is out
    np.testing.assert_array_equal(out, wanted)


def test_scatter_of_an_array_a_number_and_a_text(arrays):
    x, rows, table = arrays.put(X), arrays.put(ROWS), arrays.put(np.ones((4, 2), np.float32))
    tadwise.scatter(x, rows, out=table, axis=0, op="sum")
    arrays.expect(table, [[4, 5], [1, 1], [7, 9], [1, 1]])
    tadwise.scatter("x * k", index=rows, x=x, k=-1, out=table, axis=0)
    arrays.expect(table, [[-3, -4], [1, 1], [-5, -6], [1, 1]])
    tadwise.scatter(0.5, 3, out=table, axis=0, unique=True)
    arrays.expect(table, [[-3, -4], [1, 1], [-5, -6], [0.5, 0.5]])
    counts = tadwise.scatter(1, arrays.put([2, 0, 2]), out=arrays.put([0, 0, 0]), op="sum")
    arrays.expect(counts, [1, 0, 2])


def test_an_index_out_of_range_is_reported_or_skipped(arrays):
    x, index, out = arrays.put([1.0, 2.0]), arrays.put([1, -1]), arrays.put([0.0, 0.0])
    arrays.expect(tadwise.scatter(x, index, out=out, skip_out_of_range=True), [0, 1])
    arrays.expect_report(
        lambda: tadwise.scatter(x, index, out=out), "index -1.*pass skip_out_of_range=True"
    )


def test_set_keeps_the_bits_and_no_indices_change_nothing():
    signalling_nan = np.array([0x7C01], np.uint16)
    out = tadwise.scatter(signalling_nan.view(np.float16), [0], out=np.zeros(1, np.float16))
    assert tadwise.scatter([], [], out=out).view(np.uint16) == signalling_nan


@seeded
@given(st.data(), views())
def test_reduce_segments_matches_slices(data, x):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    offsets = sorted(data.draw(st.lists(st.integers(0, x.shape[axis]), min_size=2, max_size=6)))
    parts = [np.take(x, np.arange(*ends), axis) for ends in itertools.pairwise(offsets)]
    wanted = np.concatenate([part.sum(axis, keepdims=True) for part in parts], axis)
    got = tadwise.reduce_segments(x, "sum", offsets, axis=axis)
    np.testing.assert_array_equal(got, wanted, strict=True)


def test_segments_by_several_ops_with_offsets_on_either_side(arrays):
    for offsets in ([0, 1, 1, 3], arrays.put([0, 1, 1, 3], np.int32)):
        means, places = tadwise.reduce_segments(arrays.put(X), ["mean", "argmax"], offsets)
        arrays.expect(means, [[1, 2], [np.nan, np.nan], [4, 5]], np.float32)
        arrays.expect(places, [[0, 0], [-1, -1], [2, 2]], np.int64)


def test_segments_of_an_expression_with_named_outputs(arrays):
    given_sums = arrays.put(np.zeros((2, 2)))
    sums, counts = tadwise.reduce_segments(
        "a = gather(x, i, axis=0); b = a > 4",
        op="sum",
        offsets=[0, 1, 3],
        x=arrays.put(X),
        i=arrays.put(ROWS),
        out={"a": given_sums, "b": None},
    )
    assert sums is given_sums
    arrays.expect(sums, [[5, 6], [6, 8]])
    arrays.expect(counts, [[1, 1], [1, 1]], np.int64)


def test_bad_offsets_are_reported(arrays):
    x, offsets = arrays.put(X), arrays.put([0, 2, 1])
    arrays.expect_report(lambda: tadwise.reduce_segments(x, "sum", offsets), "offset 1")


OUT = np.zeros((4, 2))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tadwise.scatter(OUT, ROWS, X), TypeError, "needs out="),
        (lambda: tadwise.scatter(X, ROWS, out=OUT), TypeError, "needs axis="),
        (lambda: tadwise.scatter(X, ROWS, out=OUT, dim=0), TypeError, "write axis="),
        (lambda: tadwise.scatter(X, ROWS, out=OUT, axis=0, reduce="sum"), TypeError, "write op="),
        (lambda: tadwise.scatter(X, ROWS, out=OUT, axis=0, op="mean"), ValueError, "takes 'set'"),
        (lambda: tadwise.scatter(X, ROWS[:, 0], out=OUT, axis=0), ValueError, r"\[n, 1\]"),
        (lambda: tadwise.scatter(X, ROWS > 0, out=OUT, axis=0), ValueError, "not an integer"),
        (lambda: tadwise.scatter(1, [0], out=[0]), ValueError, "read-only"),
        (lambda: tadwise.reduce_segments(X, "set", [0, 1]), ValueError, "unknown op"),
        (lambda: tadwise.reduce_segments(X, "sum", []), ValueError, r"\(n \+ 1,\)"),
        (lambda: tadwise.reduce_segments(X, "sum", [0.0, 1.0]), ValueError, "not an integer"),
        (lambda: tadwise.reduce_segments(X, "sum", [0, 1], axis=2), ValueError, "axis 2"),
        (lambda: tadwise.reduce_segments(X, "sum", [0, 1], out=OUT), ValueError, r"\[1, 2\]"),
        (lambda: tadwise.reduce_segments(X, "sum", [0], outputs="y"), TypeError, "'outputs'"),
    ],
)
def test_bad_input_raises(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
    assert not OUT.any()
