package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.util.Arrays;
import java.util.Random;
import org.tadwise.OperationsTest.OnEachDevice;

class ApplyTest extends OnStream {
  @OnEachDevice
  void eachOutputGetsItsOwnDtypeAndShape(Device device) {
    start(device);
    Expression expr = new Expression("x", "y, s, best, total",
        "s = sum(x); y = x - s; best = argmax(x); total = sum(x, axis=0)");
    Tensor[] results = stream.apply(expr, stream.copy(x, stream.allocate(DType.BF16, 2, 3)));
    expect(results[0], DType.BF16, shape(2, 3), -6, -5, -3, -9, -6, 3);
    expect(results[1], DType.F32, shape(2, 1), 7, 6);
    expect(results[2], DType.I64, shape(2, 1), 2, 2);
    expect(results[3], DType.F32, shape(1, 3), -2, 2, 13);
  }

  @OnEachDevice
  void theAxesAreTheLastOrThoseGiven(Device device) {
    start(device);
    Expression sum = new Expression("x", "sum(x)");
    Tensor[] inputs = {x};
    expect(stream.apply(sum, x)[0], DType.F32, shape(2, 1), 7, 6);
    expect(stream.apply(sum, inputs, new int[] {0})[0], DType.F32, shape(1, 3), -2, 2, 13);
    expect(stream.apply(sum, inputs, (int[]) null)[0], DType.F32, shape(1, 1), 13);
    expect(stream.apply(sum, Tensor.scalar(2.5))[0], DType.F64, shape(), 2.5);
  }

  @OnEachDevice
  void givenOutputsMayBeInputsOrLeaveOutTheirOnes(Device device) {
    start(device);
    Expression expr = new Expression("x", "x, top", "top = max(x); x = cumsum(x)");
    Tensor[] outputs = {x, stream.allocate(DType.I32, 2)};
    assertSame(outputs, stream.apply(expr, new Tensor[] {x}, outputs));
    expect(x, DType.F32, shape(2, 3), 1, 3, 7, -3, -3, 6);
    expect(outputs[1], DType.I32, shape(2), 4, 9);
  }

  @OnEachDevice
  void aShapeServesAFormulaWhoseInputsGiveNone(Device device) {
    start(device);
    // These are Random123's known answers for Philox with a key and a counter of 0.
    double[] wanted = Arrays.stream(new long[] {0x6627e8d5L, 0xe169c58dL, 0xbc57ac4cL, 0x9b00dbd8L})
                          .mapToDouble(word -> ((word >> 9) + 0.5) / (1 << 23))
                          .toArray();
    Tensor[] seed = {Tensor.scalar(0L)};
    expect(stream.apply(new Expression("seed", "uniform(seed)"), seed, null, shape(2, 2))[0],
        DType.F32, shape(2, 2), wanted);
  }

  @OnEachDevice
  void everyOperationTakesItsShapeFromAGather(Device device) {
    start(device);
    Expression lookup = new Expression("t, i", "gather(t, i, axis=0)");
    Tensor[] inputs = {x, stream.copy(Tensor.of(new int[] {1, 1, 0}, 3, 1))};
    double[] rows = {-3, 0, 9, -3, 0, 9, 1, 2, 4};
    expect(stream.apply(lookup, inputs)[0], DType.F32, shape(3, 3), rows);
    expect(stream.elementApply(lookup, inputs)[0], DType.F32, shape(3, 3), rows);
    expect(stream.reduceExpr(lookup, inputs, new int[] {1}, ReduceOp.SUM)[0], DType.F32, shape(3),
        6, 6, 7);
    assertArrayEquals(shape(3, 3), stream.softmaxExpr(lookup, inputs, 1).shape());
  }

  @OnEachDevice
  void aGatherGivesItsShapeHoweverItIsSpaced(Device device) {
    start(device);
    Tensor[] inputs = {x, stream.copy(Tensor.of(new int[] {1, 1, 0}, 3, 1))};
    String[] spellings = {"gather # c\n", "gather # c\r\n", "# c\rgather", "gather \\\n",
        "gather\u00a0\u200b", "gather".concat(" # c\n".repeat(10000))};
    for (String gather : spellings) {
      Expression lookup = new Expression("t, i", "(" + gather + "(t, i, axis=0))");
      expect(stream.elementApply(lookup, inputs)[0], DType.F32, shape(3, 3), -3, 0, 9, -3, 0, 9, 1,
          2, 4);
    }
  }

  @OnEachDevice
  void anIndexOutOfRangeIsReportedByTheCallOrTheNextWait(Device device) {
    start(device);
    expectRefusal("77", () -> {
      stream.apply(new Expression("t, i", "gather(t, i)"), x, Tensor.scalar(77L));
      stream.synchronize();
    });
  }

  @OnEachDevice
  void refusals(Device device) {
    start(device);
    Expression centred = new Expression("x", "x - mean(x)");
    Tensor[] inputs = {x};
    expectRefusal("axis 2", () -> stream.apply(centred, inputs, new int[] {2}));
    expectRefusal(
        "[5]", () -> stream.apply(centred, inputs, new Tensor[] {stream.allocate(DType.F32, 5)}));
    expectRefusal("limit is 32", () -> stream.apply(centred, inputs, null, new long[9999]));
    expectRefusal("Stream.apply", () -> stream.elementApply(centred, x));
    expect(x, DType.F32, shape(2, 3), 1, 2, 4, -3, 0, 9);
  }

  @OnEachDevice
  void aRowHasTheSameBitsInAnyBatch(Device device) {
    assumeTrue(device.count() > 0, "no such device");
    try (Handle handle = new Handle(device, 0)) {
      handle.set("batch_invariant", "1");
      stream = handle.newStream();
    }
    Tensor values = Tensor.of(new Random(1).doubles(300 * 13).toArray(), 300, 13);
    Expression norm = new Expression("x", "x * rsqrt(mean(x * x))");
    x = stream.copy(values);
    Tensor batch = stream.apply(norm, x)[0];
    for (int row = 0; row < 300; row += 23) {
      assertArrayEquals(stream.toHost(batch.slice(0, row, row + 1)).toDoubleArray(),
          stream.toHost(stream.apply(norm, x.slice(0, row, row + 1))[0]).toDoubleArray());
    }
  }
}
