package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.util.Arrays;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class OperationsTest {
  @Retention(RetentionPolicy.RUNTIME)
  @ParameterizedTest
  @EnumSource(names = {"CPU", "CUDA"})
  @interface OnEachDevice {}

  private Stream stream;
  private Tensor x;

  static Stream streamOn(Device device) {
    assumeTrue(device.count() > 0, "no such device");
    try (Handle handle = new Handle(device, 0)) {
      return handle.newStream();
    }
  }

  private void start(Device device) {
    stream = streamOn(device);
    x = stream.copy(Tensor.of(new float[] {1, 2, 3, 4, 5, 6}, 2, 3));
  }

  private void expect(Tensor got, double... wanted) {
    assertArrayEquals(wanted, stream.toHost(got).toDoubleArray(), 1e-6);
  }

  @OnEachDevice
  void softmaxInEveryForm(Device device) {
    start(device);
    double low = 1 / (1 + Math.exp(3));
    Tensor y = stream.softmaxBias(x.slice(1, 0, 1), null, 0);
    expect(y, low, 1 - low);
    Tensor bias = stream.copy(Tensor.of(new double[] {-1, -2, Double.NEGATIVE_INFINITY}));
    expect(stream.softmaxBias(x, bias, -1), 0.5, 0.5, 0, 0.5, 0.5, 0);
    expect(stream.softmaxGrad(y, x.slice(1, 0, 1), 0), -3 * low * (1 - low), 3 * low * (1 - low));
    Expression masked = new Expression("x", "x if index(1) == 0 else -inf");
    Tensor totals = stream.allocate(DType.F32, 2);
    expect(
        stream.softmaxExpr(masked, new Tensor[] {x}, 1, stream.allocate(DType.F16, 2, 3), totals),
        1, 0, 0, 1, 0, 0);
    expect(totals, 1, 4);
    expect(stream.softmaxExpr(masked, new Tensor[] {x}, 0, SoftmaxFlag.ZERO_MASKED), low, 0, 0,
        1 - low, 0, 0);
  }

  @OnEachDevice
  void expressionsInPlaceAndWithScalars(Device device) {
    start(device);
    Tensor[] results =
        stream.elementApply(new Expression("x, α", "y, big", "y = x * α; big = x > 4"),
            x.transpose(), Tensor.scalar(0.5));
    expect(results[0], 0.5, 2, 1, 2.5, 1.5, 3);
    assertEquals(DType.F32, results[0].dtype());
    assertArrayEquals(new boolean[] {false, false, false, true, false, true},
        stream.toHost(results[1]).toBooleanArray());
    Tensor[] both = {x.slice(1, 0, 3, 2)};
    stream.elementApply(new Expression("x", "x", "x *= -1"), both, both);
    expect(x, -1, 2, -3, -4, 5, -6);
  }

  @OnEachDevice
  void repeatsAndReductions(Device device) {
    start(device);
    expect(stream.repeatTads(x, 1, 2, 0, 1), 1, 1, 3, 4, 4, 6);
    expect(stream.repeatTads(x.reshape(6).slice(0, 0, 2), -1, 2), 1, 1, 2, 2);
    expect(stream.tile(x.slice(0, 1, 2), 1, 2), 4, 5, 6, 4, 5, 6);
    expect(stream.reduceSame(ReduceOp.SUM, x.broadcastTo(10, 2, 3)), 210);
    expect(stream.reduceSame(ReduceOp.MAX, x, 0), 4, 5, 6);
    Tensor[] statistics = stream.reduceExpr(
        new Expression("x", "-x"), new Tensor[] {x}, new int[] {1}, ReduceOp.MEAN, ReduceOp.ARGMIN);
    expect(statistics[0], -2, -5);
    assertArrayEquals(new long[] {2, 2}, stream.toHost(statistics[1]).toLongArray());
  }

  @OnEachDevice
  void aReductionsDtypeDependsOnItsOp(Device device) {
    start(device);
    Tensor[] results = stream.reduceExpr(new Expression("a", "a > 2"), new Tensor[] {x}, null,
        ReduceOp.SUM, ReduceOp.MEAN, ReduceOp.MAX, ReduceOp.ARGMAX);
    // These are NumPy's dtypes and values.
    assertArrayEquals(new DType[] {DType.I64, DType.F64, DType.BOOL, DType.I64},
        Arrays.stream(results).map(Tensor::dtype).toArray());
    expect(results[0], 4);
    expect(results[1], 4.0 / 6);
    expect(results[2], 1);
    expect(results[3], 2);
  }

  @OnEachDevice
  void aCastKeepsTheMeanOfHalfSquaresFinite(Device device) {
    start(device);
    Tensor[] halves = {stream.copy(Tensor.scalar(300), stream.allocate(DType.F16, 8))};
    expect(stream.reduceExpr(new Expression("x", "x * x"), halves, null, ReduceOp.MEAN)[0],
        Double.POSITIVE_INFINITY);
    expect(stream.reduceExpr(new Expression("x", "f32(x) ** 2"), halves, null, ReduceOp.MEAN)[0],
        90_000);
  }

  @OnEachDevice
  void emptyAxesMeanAllOnlyWhereTheyAreVarargs(Device device) {
    start(device);
    int[] none = {};
    expect(stream.reduceSame(ReduceOp.SUM, x, none), 21);
    expect(stream.reduceSame(ReduceOp.SUM, x, none, stream.allocate(DType.F32, 2, 3)), 1, 2, 3, 4,
        5, 6);
    expect(stream.reduceExpr(new Expression("x", "x"), new Tensor[] {x}, none, ReduceOp.SUM)[0], 1,
        2, 3, 4, 5, 6);
  }

  @OnEachDevice
  void refusalsCarryTheLibrarysMessage(Device device) {
    start(device);
    Tensor five = stream.allocate(DType.F32, 5);
    assertEquals("softmax_bias: bias shape [5] does not broadcast to x shape [2, 3]",
        assertThrows(IllegalArgumentException.class, () -> stream.softmaxBias(x, five, 1))
            .getMessage());
    assertTrue(assertThrows(IllegalArgumentException.class, () -> new Expression("a", "a && 😀"))
                   .getMessage()
                   .contains("write 'and'"));
    assertThrows(IllegalArgumentException.class, () -> new Expression("a", "a\0 + 1"));
    assertThrows(IllegalArgumentException.class, () -> stream.repeatTads(x, 0, -1, 2));
    assertThrows(
        IllegalArgumentException.class, () -> stream.reduceSame(ReduceOp.SUM, x, new int[99]));
    assertThrows(
        UnsupportedOperationException.class, () -> new Expression("a", "-".repeat(999) + "a"));
    assertThrows(NullPointerException.class, () -> stream.copy(null, x));
    assertThrows(OutOfMemoryError.class, () -> stream.allocate(DType.U8, 1L << 57));
    assertThrows(DeviceException.class, () -> new Handle(device, 99));
    expect(stream.copy(x), 1, 2, 3, 4, 5, 6);
  }
}
