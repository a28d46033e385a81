"""Results of the calls since 1.1 lie in memory as NumPy's would. The others' are row-major."""

import itertools

import numpy as np
import pytest
import tadwise
from devices import need_device

RANDOM = np.random.default_rng(0)


def in_order(shape, order):
    """Random values, whose axes lie in memory in that order, from the outermost."""
    return RANDOM.normal(size=[shape[axis] for axis in order]).transpose(np.argsort(order))


def steps(array):
    return [stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1]


def test_any_mix_of_orders_and_broadcasts_follows_numpy():
    orders = list(itertools.permutations(range(3)))
    shapes = [(2, 3, 4), (2, 1, 4), (1, 3, 4), (2, 3, 1), (1, 3, 1)]
    for first, second, shape, other in itertools.product(orders, orders, shapes, shapes):
        a, b = in_order(shape, first)[::-1], in_order(other, second)
        got, wanted = tadwise.apply("a - b", a=a, b=b), a - b
        assert steps(got) == steps(wanted), (a.strides, a.shape, b.strides, b.shape)
        np.testing.assert_array_equal(got, wanted)


def test_each_new_function_keeps_fortran_order():
    x = in_order((6, 5, 4), (2, 1, 0))
    y, total = tadwise.apply("s = sum(x); y = x / s * w", x=x, w=np.full(4, 2.0), outputs="y, s")
    values, indices = tadwise.top_k(x, 2, axis=1)
    segments = tadwise.reduce_segments(x, "max", [0, 2, 6])
    first, second = tadwise.apply_each("-x", x=[x, x.copy()])
    for got, wanted in [
        (y, x / x.sum(-1, keepdims=True) * 2),
        (total, x.sum(-1, keepdims=True)),
        (values, -np.sort(-x, 1)[:, :2]),
        (indices, np.argsort(-x, 1)[:, :2]),
        (segments, np.maximum.reduceat(x, [0, 2])),
        (first, -x),
    ]:
        assert got.flags.f_contiguous and got.flags.owndata
        np.testing.assert_allclose(got, wanted, rtol=1e-11)
    assert second.flags.c_contiguous


def test_the_functions_of_1_0_stay_row_major():
    x = in_order((3, 4), (1, 0))
    for got in (tadwise.element_apply("x", x=x), tadwise.softmax_bias(x), tadwise.copy(x)):
        assert got.flags.c_contiguous


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorchs_channels_last_is_kept(device):
    torch = pytest.importorskip("torch")
    need_device(device)
    x = torch.rand(2, 3, 4, 5, device=device).contiguous(memory_format=torch.channels_last)
    y = tadwise.apply("x - mean(x, axis=(2, 3))", x=x)
    assert y.stride() == x.stride()
    torch.testing.assert_close(y, (x.double() - x.double().mean((2, 3), keepdim=True)).float())


def test_cupys_fortran_order_is_kept():
    need_device("cuda")
    cupy = pytest.importorskip("cupy")
    x = in_order((3, 4), (1, 0))
    y = tadwise.apply("x + 1", x=cupy.asarray(x, order="F"))
    assert y.flags.f_contiguous
    np.testing.assert_array_equal(y.get(), x + 1)
