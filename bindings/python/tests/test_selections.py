"""`tadwise.top_k` and `tadwise.sample`."""

import numpy as np
import pytest
import tadwise
from hypothesis import given
from hypothesis import strategies as st
from philox import uniform
from test_numpy import seeded, views

X = np.array([[1, 7, 3, 7], [0, -2, 5, 4]], np.float32)


@seeded
@given(st.data(), views(), st.booleans())
def test_top_k_is_the_start_of_a_stable_sort(data, x, smallest):
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    k = data.draw(st.integers(0, x.shape[axis]))
    order = np.argsort(x.astype(float) * (1 if smallest else -1), axis, kind="stable")
    wanted = np.take(order, np.arange(k), axis)
    values, indices = tadwise.top_k(x, k, axis=axis, smallest=smallest)
    np.testing.assert_array_equal(indices, wanted.astype(np.int64), strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, wanted, axis), strict=True)


def test_top_k_of_an_array_a_text_and_an_expression(arrays):
    x = arrays.put(X)
    for values, indices in (
        tadwise.top_k(arrays.put(X * 2), k=2),
        tadwise.top_k("x * t", 2, x=x, t=2),
        tadwise.top_k(tadwise.Expression("x * k", "x, k"), 2, x, 2),
    ):
        arrays.expect(values, [[14, 14], [10, 8]], np.float32)
        arrays.expect(indices, [[1, 3], [2, 3]], np.int64)
    values, _ = tadwise.top_k("gather(x, i)", 1, x=x, i=arrays.put([[0, 2], [1, 0]]), dtype="f16")
    arrays.expect(values, [[3], [0]], np.float16)


def test_top_k_fills_either_given_output(arrays):
    given_indices = arrays.put(np.zeros((1, 4), np.int16))
    values, indices = tadwise.top_k(arrays.put(X), 1, axis=0, out=(None, given_indices))
    assert indices is given_indices
    arrays.expect(values, [[1, 7, 5, 7]])
    arrays.expect(indices, [[0, 0, 1, 0]])


def plain_draw(logits, noise, top_k=0, top_p=1.0, min_p=0.0):
    """One row's token and its log-probability."""
    kept = np.argsort(-logits, kind="stable")[: top_k or None]
    weights = np.exp(logits[kept] - logits.max())
    is_kept = (np.cumsum(weights) - weights < top_p * weights.sum()) & (weights >= min_p)
    kept, weights = kept[is_kept], weights[is_kept]
    winner = np.argmax(logits[kept] - np.log(-np.log(noise[kept])))
    return kept[winner], np.log(weights[winner] / weights.sum())


@pytest.mark.parametrize(
    "filters",
    [{}, {"top_k": 5}, {"top_p": 0.8}, {"min_p": 0.1}, {"top_k": 40, "top_p": 0.9, "min_p": 0.02}],
)
@pytest.mark.parametrize("seed", [7, -1, 2**64 - 2])
def test_sample_draws_the_documented_tokens(arrays, filters, seed):
    z = np.random.default_rng(0).normal(0, 2, (20, 300)).astype(np.float32)
    noise = uniform(seed, np.arange(z.size).reshape(z.shape))
    wanted = [plain_draw(2.0 * row, own, **filters) for row, own in zip(z, noise, strict=True)]
    tokens, logprobs = tadwise.sample(
        "z / t", z=arrays.put(z), t=0.5, seed=seed, logprobs=True, **filters
    )
    arrays.expect(tokens, [token for token, _ in wanted], np.int64)
    arrays.expect(logprobs, [logprob for _, logprob in wanted], np.float32)


def test_each_row_may_have_its_own_seed_and_filters(arrays):
    z = np.random.default_rng(1).normal(0, 1, (3, 50))
    seeds, top_k, top_p = [5, 6, 7], [0, 1, 9], [0.5, 1.0, 0.9]
    rows = zip(z, seeds, top_k, top_p, strict=True)
    wanted = [plain_draw(row, uniform(seed, np.arange(50)), k, p) for row, seed, k, p in rows]
    tokens, logprobs = tadwise.sample(
        arrays.put(z.T),
        axis=0,
        seed=arrays.put(seeds),
        top_k=arrays.put([top_k]),
        top_p=arrays.put(top_p),
        logprobs=True,
        keepdims=True,
        dtype="int32",
    )
    arrays.expect(tokens, [[token for token, _ in wanted]], np.int32)
    arrays.expect(logprobs, [[logprob for _, logprob in wanted]], np.float64)


def test_sample_fills_given_outputs_and_marks_invalid_rows(arrays):
    tokens, logprobs = arrays.put([9, 9], np.int16), arrays.put([9, 9], np.float16)
    z = arrays.put([[0, 3, 1], [0, np.nan, 1]], np.float32)
    results = tadwise.sample(z, seed=0, top_k=1, out=tokens, logprobs=logprobs)
    assert results[0] is tokens and results[1] is logprobs
    arrays.expect(tokens, [1, -1])
    arrays.expect(logprobs, [0, np.nan])


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tadwise.top_k(X, 5), ValueError, "k is 5, but must be from 0 to 4"),
        (lambda: tadwise.top_k(X, -1), ValueError, "k is -1"),
        (lambda: tadwise.top_k(X, 1.5), TypeError, "integer"),
        (lambda: tadwise.top_k(np.ones(5000), 4097), NotImplementedError, "4096"),
        (lambda: tadwise.top_k(X, 1, axis=2), ValueError, "axis 2 is out of range"),
        (lambda: tadwise.top_k(X, 1, 0), TypeError, "by keyword"),
        (lambda: tadwise.top_k(X, 1, dim=0), TypeError, "'dim'; write axis="),
        (lambda: tadwise.top_k("x", 1, x=X, largest=False), TypeError, "write smallest="),
        (lambda: tadwise.top_k(X, 1, out=X.copy()), TypeError, "pair"),
        (lambda: tadwise.top_k(X, 1, out=(X.copy(), None)), ValueError, "k elements"),
        (lambda: tadwise.top_k(X, 1, out=(None, X.astype(int))), ValueError, "indices shape"),
        (lambda: tadwise.top_k("x - mean(x)", 1, x=X), ValueError, "use tadwise.apply"),
        (lambda: tadwise.sample(X), TypeError, "needs seed="),
        (lambda: tadwise.sample(X, seed=0.5), ValueError, "seed has dtype float64"),
        (lambda: tadwise.sample(X, seed=2**64), OverflowError, "big"),
        (lambda: tadwise.sample(X, seed=0, temperature=2), TypeError, "'z / t'"),
        (lambda: tadwise.sample(X, seed=0, top_k=0.9), ValueError, "top_k has dtype float64"),
        (lambda: tadwise.sample(X, seed=0, top_p=[1.0] * 4), ValueError, r"top_p shape \[4\]"),
        (lambda: tadwise.sample(X, seed=0, axis=(0, 1)), TypeError, "integer"),
        (lambda: tadwise.sample(X, seed=0, dtype="uint32"), ValueError, "signed"),
        (lambda: tadwise.sample(X[:, :0], seed=0), ValueError, "empty"),
    ],
)
def test_bad_input_raises(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
