package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Closing GPU memory comes after the work that uses it, and does not wait for the GPU. */
class StreamOrderTest {
  private static final int COUNT = 1 << 26;
  /** So many slow calls keep any GPU busy for far longer than a close takes. */
  private static final int CALLS = 400;

  private Scope scope;
  private Handle handle;
  private Stream stream;
  private Tensor ones;
  private Tensor total;

  @BeforeEach
  void start() {
    OperationsTest.streamOn(Device.CUDA).close();
    scope = Scope.open();
    handle = new Handle(Device.CUDA, 0);
    stream = handle.newStream();
    ones = stream.copy(Tensor.scalar(1), stream.allocate(DType.F64, COUNT));
    total = stream.copy(Tensor.of(new double[1]));
    stream.copy(Tensor.scalar(0), stream.allocate(DType.F64, COUNT));
    stream.synchronize();
  }

  @AfterEach
  void end() {
    if (scope != null)
      scope.close();
  }

  private void addOnes(Stream on, int calls) {
    Expression add = new Expression("x, total", "total + sum(rint(tan(atan(x))))");
    for (int call = 0; call < calls; call++)
      on.apply(add, new Tensor[] {ones, total}, new Tensor[] {total});
  }

  /** Closes the ones, and says whether the stream's work was done by the time that returned. */
  private boolean closeWaitsFor(Stream busy) {
    Event end = handle.newEvent();
    busy.recordEvent(end);
    ones.close();
    return end.isDone();
  }

  /** The pool gives the freed block out again, so an early free would turn some ones into zeros. */
  private void expectEveryOneCounted() {
    stream.copy(Tensor.scalar(0), stream.allocate(DType.F64, COUNT));
    assertEquals((double) CALLS * COUNT, total.getDouble());
  }

  @Test
  void onItsOwnStream() {
    addOnes(stream, CALLS);
    assertFalse(closeWaitsFor(stream));
    expectEveryOneCounted();
  }

  @Test
  void afterAnotherStream() {
    Stream other = handle.newStream();
    Tensor first = ones.slice(0, 0, 1);
    // The first copy loads its kernel, which takes long enough for the other work to end.
    Tensor copy = stream.copy(first);
    addOnes(other, CALLS);
    stream.copy(first, copy);
    assertFalse(closeWaitsFor(other));
    expectEveryOneCounted();
  }

  @Test
  void afterAGraphOnAnotherStream() {
    Stream other = handle.newStream();
    Graph graph = stream.recordGraph(() -> addOnes(stream, 1));
    for (int call = 0; call < CALLS; call++) other.launch(graph);
    graph.close();
    ones.close();
    expectEveryOneCounted();
  }

  @Test
  void itWaitsOnceOtherCodeHasTheAddress() {
    Stream other = handle.newStream();
    Tensor owner = ones;
    ones = Tensor.wrap(owner.address(), 8L * COUNT, Device.CUDA, 0, DType.F64, COUNT);
    addOnes(other, CALLS);
    ones = owner;
    assertTrue(closeWaitsFor(other));
    expectEveryOneCounted();
  }

  @Test
  void itWaitsOnceAStreamIsClosed() {
    Stream other = handle.newStream();
    addOnes(other, CALLS);
    Event end = handle.newEvent();
    other.recordEvent(end);
    other.close();
    ones.close();
    assertTrue(end.isDone());
    assertEquals((double) CALLS * COUNT, stream.toHost(total).getDouble());
  }

  @Test
  void closingWhileItsStreamRecordsLeavesTheGraphWhole() {
    Tensor unused = stream.copy(total);
    Graph graph = stream.recordGraph(() -> {
      unused.close();
      addOnes(stream, 1);
    });
    stream.launch(graph);
    assertEquals(COUNT, total.getDouble());
  }
}
