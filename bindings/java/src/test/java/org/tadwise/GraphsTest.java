package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.tadwise.OperationsTest.OnEachDevice;

class GraphsTest extends OnStream {
  private void add(Tensor total, Tensor term) {
    try (Expression sum = new Expression("a, b", "a + b")) {
      stream.apply(sum, new Tensor[] {total, term}, new Tensor[] {total});
    }
  }

  @OnEachDevice
  void callsAreRecordedAndSeeNewDataAtEachLaunch(Device device) {
    start(device);
    Tensor step = longs(0).reshape();
    Tensor token = longs(-1);
    Tensor history = longs(-1, -1, -1);
    Tensor logits = x.slice(0, 0, 1);
    Graph graph = stream.recordGraph(() -> {
      stream.sample(logits, 1, SampleFilters.NONE.withTopK(1), step, token, null);
      stream.scatter(token, step, 0, ScatterOp.SET, history);
      add(step, Tensor.scalar(1L));
    });
    expect(step, DType.I64, shape(), 0);
    stream.launch(graph);
    stream.copy(Tensor.of(new float[] {0, 5, 0}), logits);
    stream.synchronize();
    Stream other = OperationsTest.streamOn(device);
    other.launch(graph);
    other.synchronize();
    expect(history, DType.I64, shape(3), 2, 1, -1);
    graph.close();
    assertThrows(IllegalStateException.class, () -> stream.launch(graph));
  }

  @OnEachDevice
  void aClosedTensorsMemoryStaysUntilTheGraphIsClosed(Device device) {
    start(device);
    long bytes = 64 << 20;
    Tensor total = longs(1);
    Tensor large = stream.copy(Tensor.scalar(5L), stream.allocate(DType.I64, bytes / 8));
    Graph graph = stream.recordGraph(
        () -> CompletableFuture.runAsync(() -> add(total, large.slice(0, 9, 10))).join());
    large.close();
    NativeMemory.of(device).reclaim();
    stream.launch(graph);
    expect(total, DType.I64, shape(1), 6);
    long before = NativeMemory.of(device).bytes();
    graph.close();
    assertTrue(NativeMemory.of(device).bytes() <= before - bytes);
  }

  @Test
  void aDroppedBufferStaysReachableUntilTheGraphIsClosed() {
    start(Device.CPU);
    Tensor total = longs(1);
    Tensor[] term = {Tensor.wrap(ByteBuffer.allocateDirect(1).put(0, (byte) 7), DType.I8)};
    WeakReference<Resource> memory = new WeakReference<>(term[0].openMemory().resource);
    Graph graph = stream.recordGraph(() -> add(total, term[0]));
    term[0] = null;
    System.gc();
    assertNotNull(memory.get());
    stream.launch(graph);
    expect(total, DType.I64, shape(1), 8);
    graph.close();
    System.gc();
    assertNull(memory.get());
  }

  @OnEachDevice
  void refusalsLeaveTheRecordingUsable(Device device) {
    start(device);
    Tensor total = longs(1);
    Graph empty = stream.recordGraph(() -> {});
    Event event = new Handle(device, 0).newEvent();
    Graph graph = stream.recordGraph(() -> {
      assertThrows(UnsupportedOperationException.class, () -> stream.copy(x));
      assertThrows(UnsupportedOperationException.class, stream::synchronize);
      assertThrows(UnsupportedOperationException.class, () -> stream.launch(empty));
      assertThrows(UnsupportedOperationException.class, () -> stream.recordEvent(event));
      assertThrows(UnsupportedOperationException.class, () -> stream.recordGraph(() -> {}));
      expectRefusal("broadcast", () -> stream.copy(x, total));
      add(total, total);
    });
    stream.launch(graph);
    expect(total, DType.I64, shape(1), 2);
  }

  @OnEachDevice
  void anExceptionEndsTheRecording(Device device) {
    start(device);
    Tensor total = longs(1);
    assertThrows(ArithmeticException.class, () -> stream.recordGraph(() -> {
      add(total, Tensor.scalar(100L));
      throw new ArithmeticException();
    }));
    add(total, total);
    stream.launch(stream.recordGraph(() -> add(total, total)));
    expect(total, DType.I64, shape(1), 4);
  }

  @OnEachDevice
  void eventsMarkPointsInAStreamsWork(Device device) {
    start(device);
    Handle handle = new Handle(device, 0);
    Event first = handle.newEvent();
    Event last = handle.newEvent();
    expectRefusal("never recorded", () -> first.secondsUntil(last));
    stream.recordEvent(first);
    add(x, x);
    stream.recordEvent(last);
    last.synchronize();
    assertTrue(first.isDone() && last.isDone());
    assertTrue(first.secondsUntil(last) > 0 && last.secondsUntil(first) < 0);
    first.close();
    assertThrows(IllegalStateException.class, first::isDone);
  }
}
