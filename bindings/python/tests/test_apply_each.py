import sys

import numpy as np
import pytest
import tadwise

ITEMS = [np.arange(6, dtype=np.float32).reshape(2, 3), np.ones(4, np.float16), np.zeros(0)]


def test_each_item_gets_its_own_shape_and_dtype(arrays):
    results = tadwise.apply_each(
        "y = x * k; s = sum(x)", x=[arrays.put(x) for x in ITEMS], k=2, outputs="y, s", axis=None
    )
    assert type(results) is tuple and type(results[0]) is list
    for x, y, s in zip(ITEMS, *results, strict=True):
        arrays.expect(y, x * 2, x.dtype)
        arrays.expect(s, x.sum(keepdims=True), np.result_type(x, np.float32))


def test_inputs_are_listed_or_shared_and_outputs_given_or_allocated(arrays):
    step = tadwise.Expression("w -= lr * g * clip; n = norm(w)", "w, g, lr, clip", "w, n")
    weights = tuple(arrays.put(np.full(length, 3.0)) for length in (1, 4))
    gradient, clip = arrays.put([2.0]), arrays.put(0.5)
    for out in ({"w": weights}, [weights, None]):
        updated, norms = tadwise.apply_each(
            step, weights, gradient, lr=[1, 0.5], clip=clip, out=out
        )
        assert all(new is old for new, old in zip(updated, weights, strict=True))
    arrays.expect(weights[0], [1])
    arrays.expect(weights[1], [2] * 4)
    arrays.expect(norms[1], [4])


def test_one_output_is_one_list(arrays):
    first = arrays.put([0, 0], np.int8)
    results = tadwise.apply_each(
        "x + 1", x=[arrays.put([1, 2]), arrays.put([3])], out=[first, None]
    )
    assert results[0] is first
    arrays.expect(first, [2, 3])
    arrays.expect(results[1], [4])
    arrays.expect(tadwise.apply_each("7", out=[first])[0], [7, 7])
    arrays.expect(tadwise.apply_each("x", x=[first], dtype="float32")[0], [7, 7], np.float32)


def test_thousands_of_items_keep_their_own_shapes_and_numbers():
    xs = [np.full((1 + item % 3, 2), item)[:, ::-1] for item in range(3000)]
    results = tadwise.apply_each("x + k", x=xs, k=list(range(3000)))
    for x, y in zip(xs, results, strict=True):
        np.testing.assert_array_equal(y, 2 * x, strict=True)


def test_empty_lists_give_empty_lists():
    assert tadwise.apply_each("x", x=[]) == []
    assert tadwise.apply_each("a = x; b = x", x=[], outputs="a, b") == ([], [])


def test_a_term_of_python_integers_is_exact():
    results = tadwise.apply_each("x * n ** 2", x=[np.ones(1), np.full(1, 2.0)], n=10**6)
    assert [y.item() for y in results] == [1e12, 2e12]


def test_it_keeps_no_references():
    x = np.ones(4)
    xs = [x, np.ones(2)]
    before = sys.getrefcount(x)
    tadwise.apply_each("x + 1", x=xs, out=xs)
    with pytest.raises(ValueError):
        tadwise.apply_each("x + 1", x=xs, out=xs[::-1])
    assert sys.getrefcount(x) == before


A, B = np.zeros(3), np.zeros(3)
READ_ONLY = np.broadcast_to(1.0, 3)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tadwise.apply_each("x + 1", x=A), TypeError, "needs a list"),
        (lambda: tadwise.apply_each("x + y", x=[A], y=[A, B]), ValueError, "y has 2 items, but x"),
        (lambda: tadwise.apply_each("x + 1", x=[A, B], out=[A]), ValueError, "out has 1 items"),
        (lambda: tadwise.apply_each("x + 1", x=[A], out=A), TypeError, "a list"),
        (lambda: tadwise.apply_each("x + 1", x=[A, B], out=[B, A]), ValueError, "overlaps"),
        (lambda: tadwise.apply_each("1", out=[A, READ_ONLY]), ValueError, "item 1: out is read-"),
        (lambda: tadwise.apply_each("x + y", x=[A, [1, 2]], y=A), ValueError, "item 1.*broadcast"),
        (lambda: tadwise.apply_each("x + 1", x=[A, [1, 2]], out=[A, B]), ValueError, "item 1"),
        (lambda: tadwise.apply_each("x", x=[A, A + 1j]), TypeError, "item 1.*complex128"),
        (lambda: tadwise.apply_each("sum(x)", x=[A], dim=0), TypeError, "write axis="),
        (lambda: tadwise.apply_each("x * n ** 2", x=A, n=[1, 10**6]), ValueError, "as floats"),
    ],
)
def test_bad_input_raises_and_writes_nothing(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
    assert not A.any() and not B.any()


def test_each_items_result_is_of_its_own_kind():
    jax, torch = pytest.importorskip("jax"), pytest.importorskip("torch")
    xs = [jax.device_put(np.ones(2), jax.devices("cpu")[0]), torch.ones(2), np.ones(2)]
    for x, y in zip(xs, tadwise.apply_each("x + 1", x=xs), strict=True):
        assert type(y) is type(x) and y.tolist() == [2, 2]
