import pickle
import sys
import threading

import numpy as np
import pytest
import tadwise
from devices import need_device


def test_an_expression_is_reused_and_updates_in_place():
    step = tadwise.Expression("m = 0.5 * m + g; w -= lr * m", "w, m, g, lr", ["w", "m"])
    w, m = np.ones(3, np.float32), np.full(3, 2, np.float32)
    results = pickle.loads(pickle.dumps(step))(w, m, lr=0.25, g=[1, 2, 3], out={"m": m, "w": w})
    assert results[0] is w and results[1] is m
    assert (w.tolist(), m.tolist()) == ([0.5, 0.25, 0], [2, 3, 4])


def test_python_numbers_do_not_widen_the_result():
    assert tadwise.element_apply("a * b + 1", a=np.ones(2, np.float16), b=2.0).dtype == np.float16
    top = np.array([2**64 - 1], np.uint64)
    assert tadwise.element_apply("a - b", a=top, b=1).tolist() == [2**64 - 2]
    assert tadwise.element_apply("index(0) * 2", shape=3).tolist() == [0, 2, 4]


def test_log_sum_exp_comes_with_the_softmax():
    y, total = tadwise.softmax_expr(
        "x if x > 0 else -inf", x=[[1.0, 1.0], [-1, -2]], logsumexp=True, zero_masked=True
    )
    assert y.tolist() == [[0.5, 0.5], [0, 0]]
    np.testing.assert_allclose(total, [1 + np.log(2), -np.inf])


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (
            lambda: tadwise.softmax_bias(X, np.ones(5)),
            ValueError,
            r"bias shape \[5\] does not broadcast",
        ),
        (lambda: tadwise.softmax_bias(X, axis=2**40), ValueError, "out of range"),
        (
            lambda: tadwise.softmax_bias(X, out=np.broadcast_to(X, (2, 3))),
            ValueError,
            "out is read-only",
        ),
        (
            lambda: tadwise.softmax_bias(X, out=X.copy(), dtype="f16"),
            TypeError,
            "but out has float32",
        ),
        (lambda: tadwise.copy([1], out=[0]), ValueError, "read-only"),
        (lambda: tadwise.copy(X, out=X.astype(">f4")), ValueError, "byte order"),
        (lambda: tadwise.copy(X.astype(complex)), TypeError, "complex128"),
        (lambda: tadwise.copy(np.ma.masked_array(X)), ValueError, "masked"),
        (lambda: tadwise.copy(1, out=np.zeros(3, "f4,i1")["f0"]), ValueError, "stride"),
        (lambda: tadwise.copy("text"), TypeError, "not supported"),
        (lambda: tadwise.element_apply("a && a", a=X), tadwise.ExpressionError, "write 'and'"),
        (lambda: tadwise.element_apply("a\0", a=X), ValueError, "NUL"),
        (lambda: tadwise.element_apply("-" * 999 + "a", a=X), NotImplementedError, "nesting"),
        (lambda: tadwise.element_apply("a", a=2**70), OverflowError, "big"),
        (lambda: tadwise.Expression("a + b", "a, b")(X, c=X), TypeError, "'b' is missing"),
        (lambda: tadwise.reduce_same(X, "total"), ValueError, "unknown op 'total'.*'sum', 'max'"),
        (lambda: tadwise.reduce_expr("x", "var", x=X), ValueError, "'amin', 'mean'.*'argmin'$"),
        (
            lambda: tadwise.reduce_same(X, "mean"),
            ValueError,
            r"write reduce_expr\('x', 'mean', x=x",
        ),
        (lambda: tadwise.reduce_expr("x", "argmax", x=X, dtype="f32"), ValueError, "'argmax'"),
        (lambda: tadwise.repeat_tads(X, [-1, 2], axis=0), ValueError, "negative"),
        (lambda: tadwise.empty(2**57, "uint8"), MemoryError, "bytes"),
        (lambda: tadwise.Handle("cuda:99"), tadwise.DeviceError, "handle_create"),
        (lambda: tadwise.Handle(threads=-1), ValueError, "threads"),
    ],
)
def test_bad_input_raises(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_our_own_tensors_handles_and_streams(device):
    if tadwise.device_count(device) == 0:
        pytest.skip("no GPU")
    stream = tadwise.Stream(tadwise.Handle(device, threads=2))
    assert stream.handle.get("threads") == "2"
    x = tadwise.copy(X, out=tadwise.empty((2, 3), "f16", stream=stream))
    sums = tadwise.reduce_same(tadwise.repeat_tads(x, [2, 0, 3], axis=1), "sum", axis=1)
    assert (sums.dtype, sums.shape, sums.numpy().tolist()) == ("float16", (2,), [5, 5])
    if device == "cpu":
        assert np.from_dlpack(sums).tolist() == [5, 5]


def test_calls_keep_no_references():
    x = np.ones(4)
    before = sys.getrefcount(x)
    for _ in range(10):
        tadwise.element_apply("a + 1", a=x, out=x)
    assert sys.getrefcount(x) == before


def test_the_gil_is_released():
    """With switching off, the other thread can run only if a call lets the GIL go."""
    x, started, progress = np.ones(1 << 20), threading.Event(), []
    thread = threading.Thread(target=lambda: started.wait() and progress.append(1))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread.start()
    started.set()
    for _ in range(100):
        tadwise.softmax_bias(x, out=x)
    ran_meanwhile = bool(progress)
    sys.setswitchinterval(interval)
    thread.join()
    assert ran_meanwhile


def test_numpy_shares_a_host_tensor():
    tensor = tadwise.copy([[1, 2], [3, 4]], out=tadwise.empty((2, 2), "int16"))
    shared = np.asarray(tensor)
    assert shared.dtype == np.int16 and shared.tolist() == [[1, 2], [3, 4]]
    shared[0, 0] = 9
    np.array(tensor)[0, 1] = 7
    assert np.asarray(tensor, np.float64).tolist() == [[9, 2], [3, 4]]
    assert shared.base is tensor
    assert repr(tensor) == "<tadwise.Tensor of shape (2, 2) and dtype int16, on cpu>"
    assert np.asarray(tadwise.empty((0, 3))).shape == (0, 3)


def test_numpy_is_told_how_to_get_a_gpu_tensor():
    need_device("cuda")
    with pytest.raises(TypeError, match=r"\.numpy\(\)"):
        np.asarray(tadwise.empty(2, device="cuda"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tadwise.apply("a + b", a=X, b=[1, 2]), "apply: b shape [2] does not broadcast"),
        (lambda: tadwise.reduce_same(X, "sum", (0, 0)), "axis 0 is repeated in axis"),
        (lambda: tadwise.softmax_bias([1]), "softmax_bias: x has dtype int64, which is not a"),
        (lambda: tadwise.apply("a", a=X, out=X[0].copy()), "apply: out[0] shape [3] has a lower"),
        (lambda: tadwise.Event().seconds_until(tadwise.Event()), "Event.seconds_until: "),
        (lambda: tadwise.Handle().get("NULL"), 'handle_get: unknown key "NULL"'),
        (lambda: tadwise.apply("x & 1", x=X), "apply: line 1"),
        (lambda: tadwise.apply("x + 1", X), "a text takes its inputs by name"),
        (lambda: tadwise.apply("x + 1", x=None), "x is None"),
    ],
)
def test_a_message_has_pythons_names(call, message):
    with pytest.raises((TypeError, ValueError)) as raised:
        call()
    assert str(raised.value).startswith(message)
