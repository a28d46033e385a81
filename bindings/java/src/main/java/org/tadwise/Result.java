package org.tadwise;

import java.util.Arrays;

/**
 * The dtype and shape to allocate for one output, as the library gives them. A null expression
 * stands for its single input.
 */
record Result(DType dtype, long[] shape) {
  /** The size of a tadwise_result: a dtype, a rank and 32 extents. */
  private static final int BYTES = 4 + 4 + 32 * 8;

  static Result[] ofApply(Expression expr, Tensor[] inputs, int[] axes, long[] shape) {
    try (Frame frame = Frame.open()) {
      long first = frame.reserve(BYTES * expr.outputCount);
      frame.check(Native.applyResults(frame.hold(expr.resource), frame.tensors(inputs),
          inputs.length, frame.axes(axes), Frame.axisCount(axes), frame.longs(shape), shape.length,
          first, expr.outputCount, frame.error()));
      return read(frame, first, expr.outputCount);
    }
  }

  static Result[] ofElements(Expression expr, Tensor[] inputs) {
    int count = expr == null ? 1 : expr.outputCount;
    try (Frame frame = Frame.open()) {
      long first = frame.reserve(BYTES * count);
      frame.check(Native.elementResults(
          frame.optional(expr), frame.tensors(inputs), inputs.length, first, count, frame.error()));
      return read(frame, first, count);
    }
  }

  /** The reduced axes are dropped. */
  static Result[] ofReductions(Expression expr, Tensor[] inputs, int[] axes, ReduceOp... ops) {
    try (Frame frame = Frame.open()) {
      long codes = frame.integers(ReduceOp.codesOf(ops));
      long first = frame.reserve(BYTES * ops.length);
      frame.check(Native.reduceResults(frame.optional(expr), frame.tensors(inputs), inputs.length,
          frame.axes(axes), Frame.axisCount(axes), codes, first, ops.length, frame.error()));
      return read(frame, first, ops.length);
    }
  }

  private static Result[] read(Frame frame, long first, int count) {
    Result[] results = new Result[count];
    for (int at = 0; at < count; at++) {
      long result = first + (long) BYTES * at;
      long[] extents = new long[frame.intAt(result + 4)];
      Arrays.setAll(extents, axis -> frame.longAt(result + 8 + 8L * axis));
      results[at] = new Result(DType.of(frame.intAt(result)), extents);
    }
    return results;
  }

  Result withExtent(int axis, long extent) {
    long[] changed = shape.clone();
    changed[Layout.axisOf(axis, shape.length)] = extent;
    return new Result(dtype, changed);
  }
}
