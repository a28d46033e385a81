package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.tadwise.OperationsTest.OnEachDevice;

class ScopeTest extends OnStream {
  private static void expectClosed(Executable use) {
    assertThrows(IllegalStateException.class, use);
  }

  @OnEachDevice
  void itClosesAllThatWasMadeInIt(Device device) {
    start(device);
    Scope scope = Scope.open();
    Handle handle = new Handle(device, 0);
    Stream own = handle.newStream();
    Event event = handle.newEvent();
    Expression twice = new Expression("x", "2 * x");
    Tensor result = stream.apply(twice, x)[0];
    Tensor viewOfOuter = x.select(0, 0);
    Graph graph = stream.recordGraph(() -> stream.copy(x, result));
    scope.close();
    expectClosed(handle::newStream);
    expectClosed(own::synchronize);
    expectClosed(event::isDone);
    expectClosed(() -> stream.apply(twice, x));
    expectClosed(result::toFloatArray);
    expectClosed(() -> stream.launch(graph));
    assertArrayEquals(new float[] {1, 2, 4}, viewOfOuter.toFloatArray());
  }

  @OnEachDevice
  void whatIsKeptPassesToTheEnclosingScope(Device device) {
    start(device);
    Tensor row;
    Tensor[] sums;
    TopK best;
    try (Scope outer = Scope.open()) {
      try (Scope inner = Scope.open()) {
        row = inner.keep(stream.copy(x).select(0, 1));
        sums = inner.keep(stream.applyEach(new Expression("x", "sum(x)"), new Tensor[][] {{x}}))[0];
        best = inner.keep(stream.topK(x, -1, 1));
        inner.keep(x);
      }
      assertEquals(9, row.getInt(2));
      assertEquals(7, sums[0].getInt(0, 0));
      outer.keep(best);
    }
    expectClosed(row::toFloatArray);
    expectClosed(sums[0] ::toFloatArray);
    assertArrayEquals(new int[] {4, 9}, best.values().toIntArray());
    assertArrayEquals(new int[] {2, 2}, best.indices().toIntArray());
    assertEquals(1, x.getInt(0, 0));
  }

  @Test
  void itLeavesOtherThreadsAndWhatIsMadeOutside() {
    start(Device.CPU);
    Scope scope = Scope.open();
    Tensor ofAnotherThread = CompletableFuture.supplyAsync(() -> Tensor.scalar(1)).join();
    Tensor cached = Scope.outside(() -> Tensor.scalar(2));
    SampleFilters greedy = SampleFilters.NONE.withTopK(1).withTopP(0.5).withMinP(0.1);
    Tensor later = Tensor.scalar(3);
    scope.close();
    assertEquals(3, ofAnotherThread.getInt() + cached.getInt());
    assertArrayEquals(new int[] {2, 2}, stream.sample(x, -1, greedy, cached).toIntArray());
    expectClosed(later::getInt);
  }

  @Test
  void scopesMayBeClosedInAnyOrderAndByAnyThread() {
    Scope outer = Scope.open();
    Scope inner = Scope.open();
    Tensor first = Tensor.scalar(1);
    CompletableFuture.runAsync(inner::close).join();
    expectClosed(first::getInt);
    Tensor second = Tensor.scalar(2);
    inner.close();
    assertEquals(2, second.getInt());
    outer.close();
    expectClosed(second::getInt);
    assertEquals(3, Tensor.scalar(3).getInt());
  }

  /** The binding's own stream is first needed inside a scope, which then sees many tensors. */
  static final class OneLongScope {
    public static void main(String[] arguments) {
      Scope scope = Scope.open();
      Tensor first = Tensor.of(new int[] {1});
      for (int turn = 0; turn < 500_000; turn++) Tensor.allocate(DType.F32, 1).close();
      scope.close();
      expectClosed(first::getInt);
      assertEquals(5, Tensor.of(new int[] {5}).getInt());
    }
  }

  @Test
  void aLongScopeForgetsWhatIsClosed() throws Exception {
    new ChildJvm("-Xmx16m").run(OneLongScope.class);
  }
}
