"""Calls that run as they always have, but that probably do not mean what they say."""

import numpy as np
import pytest
import tadwise

pytestmark = pytest.mark.filterwarnings("error")
X = np.array([[0.0, 0.0], [1.0, 1.0]])


@pytest.mark.parametrize(
    ("call", "words", "wanted"),
    [
        (lambda: tadwise.softmax_expr("x", x=X, dim=0), "'dim'.*write axis=", X * 0 + 0.5),
        (lambda: tadwise.reduce_expr("x", "sum", x=X, keepdim=True), "write keepdims=", 2),
        (lambda: tadwise.reduce_expr("x", "variance", x=X, ddof=1), r"n / \(n - ddof\)", 0.25),
        (lambda: tadwise.reduce_expr("x # dim", "sum", x=X, dim=0), "write axis=", 2),
        (lambda: tadwise.element_apply("x", x=X, axis=0), "'axis'.*never uses$", X),
        (lambda: tadwise.element_apply("x", x=X, where=True), "'where'", X),
    ],
)
def test_a_keyword_named_like_an_option_warns_every_time(call, words, wanted):
    for _ in range(2):
        with pytest.warns(UserWarning, match=words) as caught:
            np.testing.assert_array_equal(call(), wanted)
        assert [warning.filename for warning in caught] == [__file__]


def test_used_spare_and_declared_inputs_do_not_warn():
    assert tadwise.reduce_expr("x * dim", "sum", x=X, dim=4, spare=1) == 8
    assert tadwise.Expression("x", "x, dim")(1, dim=0) == 1


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_an_input_used_after_a_comment_does_not_warn(line_end):
    assert tadwise.element_apply(f"# a note{line_end}x * dim", x=3, dim=2) == 6


def test_a_warning_that_is_an_error_comes_before_any_write():
    out = X + 5
    with pytest.raises(UserWarning):
        tadwise.softmax_expr("x", x=X, dim=0, out=out)
    assert out.min() == 5


@pytest.mark.parametrize(("name", "meant"), [("i8", "int8"), ("u8", "uint8")])
def test_a_dtype_of_8_bits_or_8_bytes_warns(name, meant):
    for call in (
        lambda: tadwise.copy(X, dtype=name),
        lambda: tadwise.empty(1, name),
        lambda: tadwise.reduce_expr("x", ["max"], x=X, dtype=[name])[0],
    ):
        with pytest.warns(UserWarning, match=f"ambiguous.*'{meant}' or '{meant[:-1]}64'"):
            assert call().dtype == meant


def test_other_dtype_names_do_not_warn():
    for name in ("i4", "f8", "<i8", "int8", np.dtype("u8")):
        assert tadwise.copy(X, dtype=name).dtype == np.dtype(name)
