package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertSame;

import org.tadwise.OperationsTest.OnEachDevice;

class IndexedTest extends OnStream {
  @OnEachDevice
  void everyOpOfAScatter(Device device) {
    start(device);
    Tensor index = longs(1, 0, 1).reshape(1, 3);
    double[][] wanted = {{2, 4, 0, 9}, {4, 7, 2, 8}, {2, 4, 2, 9}, {2, 1, 0, -3}};
    for (ScatterOp op : ScatterOp.values()) {
      Tensor out = longs(2, 2, 2, 2).reshape(2, 2);
      assertSame(out, stream.scatter(x, index, -1, op, out));
      expect(out, DType.I64, shape(2, 2), wanted[op.ordinal()]);
    }
  }

  @OnEachDevice
  void anIndexOutOfRangeIsReportedOrSkipped(Device device) {
    start(device);
    Expression one = new Expression("", "1");
    Tensor[] none = {};
    Tensor index = longs(2, 7, 2, 0);
    Tensor counts = longs(0, 0, 0);
    stream.scatter(one, none, index, 0, ScatterOp.SUM, counts, ScatterFlag.SKIP_OUT_OF_RANGE);
    expect(counts, DType.I64, shape(3), 1, 0, 2);
    expectReport("ScatterFlag.SKIP_OUT_OF_RANGE",
        () -> stream.scatter(one, none, longs(7, 0), 0, ScatterOp.SUM, counts, ScatterFlag.UNIQUE));
  }

  @OnEachDevice
  void segmentsOfATensorWithOffsetsOnEitherSide(Device device) {
    start(device);
    expect(stream.reduceSegments(x, 1, longs(0, 2, 2, 3), ReduceOp.SUM), DType.F32, shape(2, 3), 3,
        0, 4, -3, 0, 9);
    Tensor places = stream.allocate(DType.I8, 2, 2);
    Tensor onHost = Tensor.of(new int[] {1, 1, 3});
    assertSame(places, stream.reduceSegments(x, -1, onHost, ReduceOp.ARGMAX, places));
    expect(places, DType.I8, shape(2, 2), -1, 2, -1, 2);
  }

  @OnEachDevice
  void segmentsOfAnExpressionBySeveralOps(Device device) {
    start(device);
    Expression positive = new Expression("x", "x > 0");
    Tensor[] inputs = {x};
    ReduceOp[] ops = {ReduceOp.SUM, ReduceOp.MEAN};
    Tensor[] results = stream.reduceSegments(positive, inputs, 0, longs(0, 2), ops);
    expect(results[0], DType.I64, shape(1, 3), 1, 1, 2);
    expect(results[1], DType.F64, shape(1, 3), 0.5, 0.5, 1);
    assertSame(results, stream.reduceSegments(positive, inputs, 0, longs(1, 2), ops, results));
    expect(results[0], DType.I64, shape(1, 3), 0, 0, 1);
  }

  @OnEachDevice
  void badArgumentsAreRefused(Device device) {
    start(device);
    expectRefusal("[n, 1]", () -> stream.scatter(x, longs(0, 0), 0, ScatterOp.SET, x));
    expectRefusal("[n + 1]", () -> stream.reduceSegments(x, 0, longs(), ReduceOp.SUM));
    expectRefusal("axis 2", () -> stream.reduceSegments(x, 2, longs(0, 1), ReduceOp.SUM));
    expectReport("offset 4", () -> stream.reduceSegments(x, 1, longs(0, 4), ReduceOp.SUM));
  }
}
