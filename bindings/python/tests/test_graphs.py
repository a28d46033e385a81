"""`tadwise.Graph` and `tadwise.Event`."""

import gc
import threading
import weakref

import numpy as np
import pytest
import tadwise


def increment(x, **options):
    tadwise.apply("x + 1", x=x, out=x, **options)


def test_calls_are_recorded_and_see_new_data_at_each_launch(arrays):
    x, step = arrays.put([1.0, 5.0, 3.0]), arrays.put(0)
    history = arrays.put([-1, -1, -1])
    with tadwise.Graph(arrays.device) as graph:
        token = tadwise.sample("x * k", x=x, k=100, seed=step, keepdims=True)
        tadwise.scatter(token, step, out=history)
        (scaled,) = tadwise.apply_each("x * k", x=[x], k=[0.5])
        increment(step)
    arrays.expect(step, 0)
    graph.launch()
    arrays.expect(scaled, [0.5, 2.5, 1.5])
    tadwise.copy(arrays.put([1.0, 5.0, 9.0]), out=x)
    graph.launch()
    arrays.expect(scaled, [0.5, 2.5, 4.5])
    arrays.expect(history, [1, 2, -1])


def test_every_call_can_be_recorded(arrays, reader, values):
    call, wanted = reader
    x, others = arrays.put(values * 0), []
    # This first call makes the call's other arrays, which a GPU cannot upload while it records.
    call(x, lambda other: others.append(arrays.put(other)) or others[-1])
    with tadwise.Graph(arrays.device) as graph:
        result = call(x, lambda other: others.pop(0))
    tadwise.copy(arrays.put(values), out=x)
    graph.launch()
    arrays.expect(result, wanted)


def test_a_graph_keeps_its_arrays_numbers_and_results_until_it_is_dropped():
    x, out = np.arange(1000.0), np.zeros(1000)
    with tadwise.Graph() as graph:
        between = tadwise.apply("x * a + b + c", x=x, a=1.5, b=[2.0], c=np.float32(1))
        tadwise.apply("x + n ** 2", x=between, n=10**6, out=out)
    references = [weakref.ref(x), weakref.ref(between)]
    del x, between
    gc.collect()
    tadwise.apply("x * a + b + c", x=np.ones(1000), a=-7.0, b=[-7.0], c=np.float32(-7))
    graph.launch()
    np.testing.assert_array_equal(out, np.arange(1000) * 1.5 + 3 + 1e12)
    assert all(reference() is not None for reference in references)
    del graph
    assert all(reference() is None for reference in references)


def test_a_temporary_of_the_bindings_own_is_kept():
    x = np.arange(6.0).reshape(2, 3)
    with tadwise.Graph() as graph:
        repeated = tadwise.repeat_tads(x.T, 2)
    x *= 2
    graph.launch()
    np.testing.assert_array_equal(repeated, np.repeat(x.T, 2))


def test_pytorchs_storage_is_kept_and_its_version_is_bumped_at_each_launch():
    torch = pytest.importorskip("torch")
    x, out = torch.ones(1 << 20), torch.zeros(1 << 20)
    with tadwise.Graph() as graph:
        tadwise.apply("x + 1", x=x, out=out)
    x.data = torch.zeros(1)
    version = out._version
    graph.launch()
    assert bool((out == 2).all()) and out._version > version


def test_another_threads_calls_are_recorded_only_if_they_name_the_stream(arrays):
    direct, recorded = arrays.put([0]), arrays.put([0])
    with tadwise.Graph(arrays.device) as graph:
        work = [lambda: increment(direct), lambda: increment(recorded, stream=graph.stream)]
        for target in work:
            thread = threading.Thread(target=target)
            thread.start()
            thread.join()
    arrays.expect(direct, [1])
    arrays.expect(recorded, [0])
    graph.launch()
    arrays.expect(direct, [1])
    arrays.expect(recorded, [1])


def test_a_launch_on_another_stream_and_a_handle_of_ones_own(arrays):
    handle, x = tadwise.Handle(arrays.device), arrays.put([0])
    with tadwise.Graph(handle) as graph:
        increment(x)
    side = tadwise.Stream(handle)
    increment(x)
    graph.launch(side)
    graph.launch(stream=side)
    side.synchronize()
    arrays.expect(x, [3])


def test_a_bad_index_is_reported_after_the_launch(arrays):
    table, index = arrays.put([1.0, 2.0]), arrays.put([5])
    with tadwise.Graph(arrays.device) as graph:
        tadwise.apply("gather(t, i)", t=table, i=index)
    arrays.expect_report(graph.launch, "index 5")


def test_refusals_leave_the_recording_usable(arrays):
    x = arrays.put([0])
    with tadwise.Graph(arrays.device) as other:
        increment(x)
    event = tadwise.Event(arrays.device)
    with tadwise.Graph(arrays.device) as graph:
        for refused in (
            other.launch,
            tadwise.Graph(arrays.device).__enter__,
            tadwise.current_stream(x).synchronize,
            lambda: event.record(graph.stream),
        ):
            with pytest.raises(NotImplementedError, match=r"capture|another graph"):
                refused()
        with pytest.raises(ValueError, match="has ended"):
            graph.launch()
        with pytest.raises(ValueError, match="axis 3"):
            tadwise.apply("sum(x)", x=x, axis=3)
        with pytest.raises(ValueError, match="output_size="):
            tadwise.repeat_tads(x, x)
        increment(x)
    graph.launch()
    arrays.expect(x, [1])
    with pytest.raises(ValueError, match="only once"), graph:
        pass


def test_an_input_that_must_be_copied_is_refused():
    with tadwise.Graph(), pytest.raises(ValueError, match="x must be copied"):
        tadwise.apply("x + 1", x=np.ones(2, ">f4"))


def test_an_exception_or_a_dropped_graph_ends_the_recording(arrays):
    x = arrays.put([0])
    with pytest.raises(KeyError), tadwise.Graph(arrays.device) as graph:
        increment(x)
        raise KeyError
    with pytest.raises(ValueError, match="recording failed"):
        graph.launch()
    tadwise.Graph(arrays.device).__enter__()
    increment(x)
    arrays.expect(x, [1])


def test_events_mark_points_in_a_streams_work(arrays):
    x = arrays.put(np.zeros(100_000))
    start, end = tadwise.Event(arrays.device), tadwise.Event(arrays.device)
    with pytest.raises(ValueError, match="never recorded"):
        start.seconds_until(end)
    start.record(tadwise.current_stream(x))
    increment(x)
    end.record(tadwise.current_stream(x))
    end.synchronize()
    assert start.query() is True and end.query() is True
    assert start.seconds_until(end) > 0 > end.seconds_until(start)


def test_jax_arrays_are_kept_and_give_a_result_that_a_launch_may_overwrite():
    jax = pytest.importorskip("jax")
    x, k = jax.device_put(np.arange(3.0), jax.devices("cpu")[0]), np.array(1)
    with tadwise.Graph() as graph:
        result = tadwise.apply("x * k", x=x, k=k)
    del x
    k[...] = 2
    graph.launch()
    assert type(result) is tadwise.Tensor and result.numpy().tolist() == [0, 2, 4]
