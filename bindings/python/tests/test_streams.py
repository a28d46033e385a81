"""Calls on a stream that is not the arrays' current one. Holding one up exposes each race."""

import numpy as np
import pytest
import tadwise

if tadwise.device_count("cuda") == 0:
    pytest.skip("no GPU", allow_module_level=True)
torch = pytest.importorskip("torch")
COUNT = 1 << 22


def hold_up(native):
    """Keeps the stream busy for about 0.1 s."""
    stream = torch.cuda.ExternalStream(native) if native else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)


class Torch:
    full = staticmethod(lambda value: torch.full((COUNT,), value, device="cuda"))
    array = staticmethod(lambda values: torch.tensor(values, device="cuda"))
    fill = staticmethod(lambda array, value: array.fill_(value))
    stream = staticmethod(torch.cuda.Stream)
    making_current = staticmethod(torch.cuda.stream)


class TorchWithoutTable(Torch):
    class Tensor(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    full = staticmethod(lambda value: Torch.full(value).as_subclass(TorchWithoutTable.Tensor))
    array = staticmethod(lambda values: Torch.array(values).as_subclass(TorchWithoutTable.Tensor))


class Cupy:
    def __init__(self):
        cupy = pytest.importorskip("cupy")
        self.full = lambda value: cupy.full(COUNT, value, "f4")
        self.array = cupy.asarray
        self.fill = lambda array, value: array.fill(value)
        self.stream = lambda: cupy.cuda.Stream(non_blocking=True)
        self.making_current = lambda stream: stream


def native_of(stream):
    return tadwise.Stream.wrap(stream).native


@pytest.fixture(params=[Torch, TorchWithoutTable, Cupy])
def library(request):
    """The library, on a current stream of its own, and with the kernels that tests use loaded."""
    library = request.param()
    library.current = library.stream()
    with library.making_current(library.current):
        x = library.full(1.0)
        library.fill(x, 1.0)
        tadwise.element_apply("x + 1", x=x)
        tadwise.element_apply("x + 1", x=x[1:])
        tadwise.element_apply("x + 1", x=x[:-1], out=library.full(0.0)[1:])
        extremes(x)
        hold_up(0)
        del x
        torch.cuda.synchronize()
        yield library
        torch.cuda.synchronize()


@pytest.fixture(params=["the library's", "ours", "an integer"])
def side(request, library):
    if request.param == "the library's":
        yield library.stream()
    else:
        ours = tadwise.Stream("cuda")
        yield ours if request.param == "ours" else ours.native


def extremes(array):
    torch.cuda.synchronize()
    return float(array.min()), float(array.max())


def test_a_dropped_result_overwrites_nothing(library, side):
    x = library.full(1.0)
    hold_up(native_of(side))
    tadwise.element_apply("x + 1", x=x, stream=side)
    unrelated = [library.full(7.0) for _ in range(4)]
    assert [extremes(array) for array in unrelated] == [(7, 7)] * 4


def test_every_input_is_ready_before_it_is_read(library, reader, values):
    call, wanted = reader
    side = library.stream()
    x, right = library.array(values * 0), library.array(values)
    others = {}

    def make(array):
        """Making an array would wait for the stream, so the second call reuses the first's."""
        if not others:
            others["array"] = library.array(array)
        return others["array"]

    call(x, make, stream=side)
    x[...] = library.array(values * 0)
    torch.cuda.synchronize()
    hold_up(native_of(library.current))
    x[...] = right
    got = call(x, make, stream=side)
    torch.cuda.synchronize()
    np.testing.assert_allclose(got.tolist(), wanted, rtol=1e-5)


def test_an_output_is_not_written_before_earlier_work_on_it(library, side):
    x, out = library.full(1.0), library.full(0.0)
    hold_up(native_of(library.current))
    library.fill(out, 7.0)
    tadwise.element_apply("x + 1", x=x, out=out, stream=side)
    assert extremes(out) == (2, 2)


def test_a_dropped_input_or_output_is_not_reused_early(library, side):
    hold_up(native_of(side))
    result = tadwise.element_apply("x + 1", x=library.full(1.0)[1:], stream=side)
    tadwise.element_apply("x + 1", x=result, out=library.full(0.0)[1:], stream=side)
    unrelated = [library.full(7.0) for _ in range(4)]
    assert extremes(result) == (2, 2)
    assert [extremes(array) for array in unrelated] == [(7, 7)] * 4


def test_the_current_stream_is_neither_changed_nor_held_up(library, side):
    x = library.full(1.0)
    tadwise.element_apply("x + 1", x=x, stream=side)
    torch.cuda.synchronize()
    hold_up(native_of(side))
    result = tadwise.element_apply("x + 1", x=x, stream=side)
    assert tadwise.current_stream(x).native == native_of(library.current)
    library.current.synchronize()
    assert not torch.cuda.ExternalStream(native_of(side)).query()
    assert extremes(result) == (2, 2)


def test_the_default_stream_can_be_named(library):
    x = library.full(0.0)
    hold_up(native_of(library.current))
    library.fill(x, 1.0)
    assert extremes(tadwise.element_apply("x + 1", x=x, stream=0)) == (2, 2)


def test_our_own_tensor_is_ready_before_it_is_read():
    home, side = tadwise.Stream("cuda"), tadwise.Stream("cuda")
    x = tadwise.copy(0.0, out=tadwise.empty(4, stream=home))
    tadwise.copy(x, stream=side).numpy()
    hold_up(home.native)
    tadwise.copy(3.0, out=x)
    assert tadwise.copy(x, stream=side).numpy().tolist() == [3] * 4


def test_an_output_of_another_library_is_ordered_on_its_own_stream():
    x, out = Torch.full(1.0), tadwise.empty(COUNT, stream=tadwise.Stream("cuda"))
    tadwise.element_apply("x + 1", x=x, out=out).numpy()
    x.fill_(4)
    hold_up(torch.cuda.current_stream().cuda_stream)
    assert tadwise.element_apply("x + 1", x=x, out=out).numpy().min() == 5


def test_a_side_stream_joins_a_graph():
    x, side, graph = Torch.full(1.0), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        y = tadwise.element_apply("x + 1", x=x * 2, stream=side)
        torch.cuda.current_stream().wait_stream(side)
    x.fill_(3)
    graph.replay()
    assert extremes(y) == (7, 7)


def test_a_stream_that_is_not_current_is_captured():
    library = Cupy()
    x, out, side = library.full(1.0), library.full(0.0), library.stream()
    torch.cuda.synchronize()
    side.begin_capture()
    tadwise.element_apply("x + 1", x=x, out=out, stream=side)
    graph = side.end_capture()
    assert extremes(out) == (0, 0)
    graph.launch(side)
    assert extremes(out) == (2, 2)
