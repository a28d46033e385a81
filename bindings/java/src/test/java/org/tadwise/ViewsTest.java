package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.tadwise.OperationsTest.OnEachDevice;

/** Views that add, drop and infer axes; single elements; and a tensor as text. */
class ViewsTest extends OnStream {
  @Test
  void reshapeInfersOneExtent() {
    start(Device.CPU);
    assertArrayEquals(shape(6), x.reshape(-1).shape());
    assertArrayEquals(shape(3, 2, 1), x.reshape(3, -1, 1).shape());
    assertArrayEquals(shape(0, 3), x.slice(0, 0, 0).reshape(-1, 3).shape());
    expectRefusal("[-1, 4] has another number of elements", () -> x.reshape(-1, 4));
    expectRefusal("only one", () -> x.reshape(-1, -1));
    expectRefusal("beside one of 0", () -> x.slice(0, 0, 0).reshape(0, -1));
    expectRefusal("negative", () -> x.reshape(-2, -3));
  }

  @OnEachDevice
  void selectDropsAnAxisAndUnsqueezeAddsOne(Device device) {
    start(device);
    expect(x.select(0, 1), DType.F32, shape(3), -3, 0, 9);
    expect(x.select(-1, -3), DType.F32, shape(2), 1, -3);
    expect(x.select(1, 2).unsqueeze(-1), DType.F32, shape(2, 1), 4, 9);
    expect(x.transpose().unsqueeze(1), DType.F32, shape(3, 1, 2), 1, -3, 2, 0, 4, 9);
    assertArrayEquals(shape(6), x.unsqueeze(0).reshape(-1).shape());
    assertThrows(IndexOutOfBoundsException.class, () -> x.select(0, 2));
    assertThrows(IndexOutOfBoundsException.class, () -> x.select(0, -3));
    expectRefusal("axis 2", () -> x.select(2, 0));
    expectRefusal("axis 3", () -> x.unsqueeze(3));
  }

  @OnEachDevice
  void gettersReadOneElement(Device device) {
    start(device);
    assertEquals(9, x.getFloat(1, 2));
    assertEquals(-3, x.getLong(-1, 0));
    assertFalse(x.getBoolean(1, 1));
    Tensor total = stream.apply(new Expression("x", "sum(x)"), new Tensor[] {x}, (int[]) null)[0];
    assertEquals(13, total.getDouble());
    expectRefusal("needs an index for each axis, but got 0", x::getInt);
    expectRefusal("needs an index for each axis, but got 1", () -> x.getInt(0));
    assertThrows(IndexOutOfBoundsException.class, () -> x.getInt(0, 3));
  }

  @OnEachDevice
  void toStringShowsValues(Device device) {
    start(device);
    String heading = "F32[2, 3] in " + device + " memory";
    assertEquals(heading + ": [[1.0, 2.0, 4.0], [-3.0, 0.0, 9.0]]", x.toString());
    x.close();
    assertEquals(heading + " (the tensor is closed)", x.toString());
  }

  @OnEachDevice
  void toStringLeavesABadIndexToBeReported(Device device) {
    start(device);
    Expression lookup = new Expression("x", "gather(x, 7)");
    expectReport("7", () -> stream.apply(lookup, x)[0].toString());
  }

  @Test
  void toStringIsExactAndShort() {
    assertEquals("F64[] in CPU memory: 0.1", Tensor.scalar(0.1).toString());
    assertEquals("U64[1] in CPU memory: [18446744073709551615]",
        Tensor.of(new long[] {-1}).reinterpret(DType.U64).toString());
    assertEquals(
        "BOOL[2] in CPU memory: [true, false]", Tensor.of(new boolean[] {true, false}).toString());
    assertEquals("I32[1000] in CPU memory: [0, 1, 2, ..., 997, 998, 999]",
        Tensor.of(IntStream.range(0, 1000).toArray()).toString());
    assertEquals("I8[1099511627776, 0] in CPU memory: []",
        Tensor.allocate(DType.I8, 1L << 40, 0).toString());
    long[] twos = new long[32];
    Arrays.fill(twos, 2);
    assertTrue(Tensor.scalar(1).broadcastTo(twos).toString().length() < 2000);
  }
}
