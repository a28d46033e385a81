"""Each library that is installed, on each device that there is."""

import numpy as np
import pytest
import tadwise

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
needs_gpu = pytest.mark.skipif(tadwise.device_count("cuda") == 0, reason="no GPU")


def _torch(device):
    return pytest.importorskip("torch").tensor(VALUES, device=device), lambda x: x.cpu().numpy()


def _cupy(device):
    return pytest.importorskip("cupy").asarray(VALUES), lambda x: x.get()


def _jax(device):
    jax = pytest.importorskip("jax")
    return jax.device_put(VALUES, jax.devices(device)[0]), np.asarray


@pytest.mark.parametrize(
    ("make", "device"),
    [
        (_torch, "cpu"),
        (_jax, "cpu"),
        *(pytest.param(make, "cuda", marks=needs_gpu) for make in (_torch, _cupy, _jax)),
    ],
)
def test_results_are_of_the_callers_kind(make, device):
    x, to_numpy = make(device)
    exact = np.exp(VALUES) / np.exp(VALUES).sum(1, keepdims=True)
    counts = tadwise.element_apply("i32(2 - index(0))", shape=3, like=x)
    for got, wanted in [
        (tadwise.softmax_bias(x), exact),
        (tadwise.element_apply("a * b + 1", a=x.T, b=2.0), VALUES.T * 2 + 1),
        (tadwise.repeat_tads(x, [2, 0, 1], axis=1), VALUES[:, [0, 0, 2]]),
        (tadwise.repeat_tads(x, counts, axis=1), VALUES[:, [0, 0, 1]]),
        (tadwise.reduce_same(x, "sum", axis=0), VALUES.sum(0)),
    ]:
        assert type(got) is type(x) and got.device == x.device
        np.testing.assert_allclose(to_numpy(got), wanted, rtol=1e-5)


def test_gradients_and_immutable_outputs_are_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="weights requires gradients"):
        tadwise.element_apply("weights", weights=torch.ones(2, requires_grad=True))
    with pytest.raises(ValueError, match="out is read-only"):
        tadwise.copy(VALUES, out=_jax("cpu")[0])


@needs_gpu
def test_work_is_ordered_on_torchs_current_stream():
    torch = pytest.importorskip("torch")
    x = torch.zeros(1 << 20, dtype=torch.bfloat16, device="cuda")
    tadwise.reduce_same(x, "max")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert tadwise.current_stream(x).native == torch.cuda.current_stream().cuda_stream
        torch.cuda._sleep(100_000_000)
        assert tadwise.reduce_same(x.fill_(3), "max").item() == 3


@needs_gpu
def test_work_is_ordered_on_cupys_current_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(1 << 24, "f4")
        assert tadwise.current_stream(x).native == stream.ptr
        assert tadwise.reduce_same(x, "sum").get() == 1 << 24


@needs_gpu
def test_inside_a_torch_cuda_graph():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    x = torch.zeros(4, 500_000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    # Once JAX is in use, a thread of its own polls streams, which breaks a global capture.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        y = tadwise.softmax_bias(tadwise.element_apply("x * 1.25 + 7", x=x))
        peak = tadwise.reduce_same(tadwise.repeat_tads(y, 2, axis=0), "max")
    for _ in range(2):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(
            peak, torch.softmax(x.double() * 1.25, -1).max().float(), rtol=2e-5, atol=0
        )


@needs_gpu
@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "i8"])
def test_cupys_negative_strides(dtype):
    cupy = pytest.importorskip("cupy")
    host = np.arange(24, dtype=dtype).reshape(4, 6)
    for view in (np.s_[::-1], np.s_[:, ::-2], np.s_[::-1, ::-1], np.s_[1, ::-1]):
        assert tadwise.copy(cupy.asarray(host)[view]).tolist() == host[view].tolist()
    out = cupy.zeros((4, 6), dtype)
    tadwise.copy(cupy.asarray(host), out=out[::-1, ::-1])
    assert out.tolist() == host[::-1, ::-1].tolist()
    repeated = tadwise.repeat_tads(cupy.asarray(host[0, :3]), cupy.arange(3)[::-1])
    assert repeated.tolist() == [0, 0, 1]


@needs_gpu
def test_a_cupy_stride_of_part_of_an_element_is_refused():
    cupy = pytest.importorskip("cupy")
    with pytest.raises(ValueError, match="whole number"):
        tadwise.copy(cupy.ndarray((2,), "f4", cupy.zeros(4, "f4").data, strides=(6,)))


class Copying:
    """An array that DLPack exports as a copy, and marks as one."""

    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()

    def __dlpack__(self, max_version):
        return self.values.__dlpack__(max_version=max_version, copy=True)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1")
def test_an_exported_copy_is_read_but_never_written(writer, values):
    assert tadwise.copy(Copying(values), out=values * 0).tolist() == values.tolist()
    with pytest.raises(ValueError, match="exported as a copy"):
        writer(values, Copying(values))
