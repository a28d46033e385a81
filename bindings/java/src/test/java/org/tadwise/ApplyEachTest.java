package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import java.util.Arrays;
import org.tadwise.OperationsTest.OnEachDevice;

class ApplyEachTest extends OnStream {
  private final Expression increment = new Expression("x", "x + 1");

  @OnEachDevice
  void eachItemGetsItsOwnDtypesAndShapes(Device device) {
    start(device);
    Expression expr = new Expression("x", "y, s", "y = -x; s = sum(x)");
    Tensor[][] inputs = {{x}, {longs(5, 6)}};
    Tensor[][] results = stream.applyEach(expr, inputs);
    expect(results[0][1], DType.F32, shape(2, 1), 7, 6);
    expect(results[1][0], DType.I64, shape(2), -5, -6);
    expect(results[1][1], DType.I64, shape(1), 11);
    expect(stream.applyEach(expr, inputs, (int[]) null)[0][1], DType.F32, shape(1, 1), 13);
    assertEquals(0, stream.applyEach(expr, new Tensor[0][]).length);
  }

  /** Their descriptors do not fit in a pooled frame. */
  @OnEachDevice
  void thousandsOfItemsAreUpdatedInPlace(Device device) {
    start(device);
    long[] numbers = new long[3000];
    Arrays.setAll(numbers, at -> at);
    Tensor all = longs(numbers);
    Tensor[][] items = new Tensor[numbers.length][];
    Arrays.setAll(items, at -> new Tensor[] {all.slice(0, at, at + 1)});
    assertSame(items, stream.applyEach(increment, items, items));
    expect(all, DType.I64, shape(3000), Arrays.stream(numbers).mapToDouble(at -> at + 1).toArray());
  }

  @OnEachDevice
  void badListsAreRefusedAndWriteNothing(Device device) {
    start(device);
    Tensor a = longs(1);
    Tensor b = longs(2);
    Tensor[][] both = {{a}, {b}};
    expectRefusal("outputs has 1", () -> stream.applyEach(increment, both, new Tensor[][] {{a}}));
    expectRefusal("item 1 has 2 inputs",
        () -> stream.applyEach(increment, new Tensor[][] {{a}, {a, b}}, both));
    expectRefusal("overlaps", () -> stream.applyEach(increment, both, new Tensor[][] {{b}, {a}}));
    expectRefusal("item 1: ", () -> stream.applyEach(increment, new Tensor[][] {{a}, {}}));
    expect(a, DType.I64, shape(1), 1);
    expect(b, DType.I64, shape(1), 2);
  }
}
