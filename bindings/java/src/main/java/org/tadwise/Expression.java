package org.tadwise;

import java.util.Arrays;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** A compiled expression, for any dtypes, shapes and device. */
public final class Expression implements AutoCloseable {
  // The library does not say how large a compiled expression is. These rough figures make unclosed
  // expressions count towards a collection.
  private static final long ESTIMATED_BASE_BYTES = 4096;
  private static final long ESTIMATED_BYTES_PER_CHARACTER = 128;

  /** The size of a tadwise_result: a dtype, a rank and 32 extents. */
  private static final int RESULT_BYTES = 4 + 4 + 32 * 8;

  private static final Pattern COMMENT = Pattern.compile("#[^\\r\\n]*");

  // Spaces and the backslash of a continued line may come before the bracket. Characters beyond
  // ASCII count as spaces here, because the library refuses a text that has any other kind there.
  private static final Pattern GATHER_CALL =
      Pattern.compile("\\b(gather|take_along_axis)[\\s\\\\\\P{ASCII}]*\\(");

  /** What to allocate for an output of Stream.apply. */
  record Result(DType dtype, long[] shape) {}

  final Resource resource;
  final int outputCount;
  private final boolean hasGather;

  /** Compiles a body whose last statement is the one output, as in ("a, b", "max(a + b, 0)"). */
  public Expression(String inputs, String body) {
    this(inputs, "", body);
  }

  /** Compiles a body that assigns its outputs, as in ("w, g", "w", "w -= 0.1 * g"). */
  public Expression(String inputs, String outputs, String body) {
    hasGather = GATHER_CALL.matcher(COMMENT.matcher(body).replaceAll("")).find();
    try (Frame frame = Frame.forTexts(8, inputs, outputs, body)) {
      long made = frame.reserve(8);
      frame.check(Native.exprCompile(
          frame.text(inputs), frame.text(outputs), frame.text(body), made, frame.error()));
      outputCount = Native.exprOutputCount(frame.longAt(made));
      resource = new Resource("expression", frame.longAt(made), Native::exprDestroy, Device.CPU,
          ESTIMATED_BASE_BYTES + ESTIMATED_BYTES_PER_CHARACTER * body.length());
    }
  }

  /**
   * Returns the dtype that elementApply allocates each output with, given these inputs.
   *
   * <p>It does not suit a reduction, whose dtype also depends on the op: {@code a > 2} is a BOOL,
   * but its SUM needs an I64. The form of reduceExpr that allocates its results allows for that.
   */
  public DType[] resultDTypes(Tensor... inputs) {
    try (Frame frame = Frame.open()) {
      long dtypes = frame.reserve(4 * outputCount);
      frame.check(Native.exprResultDtypes(frame.hold(resource), frame.tensors(inputs),
          inputs.length, dtypes, outputCount, frame.error()));
      return IntStream.range(0, outputCount)
          .mapToObj(at -> DType.of(frame.intAt(dtypes + 4L * at)))
          .toArray(DType[] ::new);
    }
  }

  /**
   * Returns the shape to which the inputs broadcast. A gathered input does not broadcast along the
   * axis that is gathered. Only the library knows which axis that is, so it is asked whenever the
   * text has a gather.
   */
  long[] shapeOf(Tensor[] inputs) {
    return hasGather ? results(inputs, Stream.LAST_AXIS, new long[0])[0].shape()
                     : Layout.broadcastShape(inputs);
  }

  Result[] results(Tensor[] inputs, int[] axes, long[] shape) {
    try (Frame frame = Frame.open()) {
      long first = frame.reserve(RESULT_BYTES * outputCount);
      frame.check(Native.applyResults(frame.hold(resource), frame.tensors(inputs), inputs.length,
          frame.axes(axes), Frame.axisCount(axes), frame.longs(shape), shape.length, first,
          outputCount, frame.error()));
      Result[] results = new Result[outputCount];
      for (int at = 0; at < outputCount; at++) {
        long result = first + (long) RESULT_BYTES * at;
        long[] extents = new long[frame.intAt(result + 4)];
        Arrays.setAll(extents, axis -> frame.longAt(result + 8 + 8L * axis));
        results[at] = new Result(DType.of(frame.intAt(result)), extents);
      }
      return results;
    }
  }

  @Override
  public void close() {
    resource.close();
  }
}
