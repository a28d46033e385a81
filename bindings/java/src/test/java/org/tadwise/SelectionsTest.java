package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import org.tadwise.OperationsTest.OnEachDevice;

class SelectionsTest extends OnStream {
  private static final SampleFilters GREEDY = SampleFilters.NONE.withTopK(1);

  @OnEachDevice
  void topKOfATensorAndOfAnExpression(Device device) {
    start(device);
    TopK largest = stream.topK(x, -1, 2);
    expect(largest.values(), DType.F32, shape(2, 2), 4, 2, 9, 0);
    expect(largest.indices(), DType.I64, shape(2, 2), 2, 1, 2, 1);
    largest.close();
    assertThrows(IllegalStateException.class, () -> largest.values().address());
    assertThrows(IllegalStateException.class, () -> largest.indices().address());

    Expression distance = new Expression("x, k", "abs(x - k)");
    Tensor[] inputs = {x, Tensor.scalar(1.5)};
    TopK nearest = stream.topK(distance, inputs, 1, 2, TopKFlag.SMALLEST);
    expect(nearest.values(), DType.F32, shape(2, 2), 0.5, 0.5, 1.5, 4.5);
    expect(nearest.indices(), DType.I64, shape(2, 2), 0, 1, 1, 0);
  }

  @OnEachDevice
  void topKFillsEitherGivenOutput(Device device) {
    start(device);
    Tensor indices = stream.allocate(DType.I16, 1, 3);
    TopK top = stream.topK(x, 0, null, indices);
    assertNull(top.values());
    assertSame(indices, top.indices());
    expect(indices, DType.I16, shape(1, 3), 0, 0, 1);
    Tensor values = stream.allocate(DType.F64, 2, 1);
    stream.topK(new Expression("x", "-x"), new Tensor[] {x}, 1, values, null);
    expect(values, DType.F64, shape(2, 1), -1, 3);
  }

  /** For the seed 0, Philox's first words are 6627e8d5, e169c58d, bc57ac4c and 9b00dbd8. */
  @OnEachDevice
  void eachFilterLimitsTheDraw(Device device) {
    start(device);
    Tensor logits = stream.copy(Tensor.of(new double[] {0.3, 0, 0.2, 0.1}));
    Tensor seed = Tensor.scalar(0L);
    SampleFilters none = SampleFilters.NONE;
    expect(stream.sample(logits, 0, none, seed), DType.I64, shape(), 1);
    expect(stream.sample(logits, 0, none.withTopK(3), seed), DType.I64, shape(), 2);
    expect(stream.sample(logits, 0, none.withTopP(0.2), seed), DType.I64, shape(), 0);
    expect(stream.sample(logits, 0, none.withMinP(0.2), seed), DType.I64, shape(), 1);

    Tensor token = stream.allocate(DType.I32, 1);
    Tensor logprob = stream.allocate(DType.F32);
    SampleFilters all = none.withMinP(0.85).withTopP(0.99).withTopK(3);
    assertSame(token, stream.sample(logits, 0, all, seed, token, logprob));
    expect(token, DType.I32, shape(1), 2);
    expect(logprob, DType.F32, shape(), -Math.log(1 + Math.exp(0.1)));
  }

  @OnEachDevice
  void eachRowOfAnExpressionMayHaveItsOwnSeedAndFilter(Device device) {
    start(device);
    Expression flat = new Expression("x", "0 * x");
    Tensor[] inputs = {x};
    SampleFilters filters = SampleFilters.NONE.withTopK(longs(0, 1));
    expect(stream.sample(flat, inputs, -1, filters, longs(0, 0)), DType.I64, shape(2), 1, 0);
    Tensor logprobs = stream.allocate(DType.F32, 2);
    stream.sample(flat, inputs, -1, filters, longs(0, 0), longs(9, 9), logprobs);
    expect(logprobs, DType.F32, shape(2), -Math.log(3), 0);
  }

  @OnEachDevice
  void badArgumentsAreRefusedAndLeaveNoMemory(Device device) {
    start(device);
    Tensor seed = Tensor.scalar(0.5);
    Tensor readOnly = Tensor.wrap(ByteBuffer.allocateDirect(2).asReadOnlyBuffer(), DType.I8, 2, 1);
    long before = NativeMemory.of(device).bytes();
    expectRefusal("k is 4", () -> stream.topK(x, 1, 4));
    expectRefusal("k is -1", () -> stream.topK(x, 1, -1));
    expectRefusal("axis 2", () -> stream.topK(x, 2, 1));
    expectRefusal("both null", () -> stream.topK(x, 1, null, null));
    expectRefusal("read-only", () -> stream.topK(x, 1, null, readOnly));
    expectRefusal("seed has dtype F64", () -> stream.sample(x, 1, GREEDY, seed));
    Tensor wide = x.slice(0, 0, 1).slice(1, 0, 1).broadcastTo(1, 5000);
    assertThrows(UnsupportedOperationException.class, () -> stream.topK(wide, 1, 4097));
    assertTrue(NativeMemory.of(device).bytes() <= before);
  }
}
