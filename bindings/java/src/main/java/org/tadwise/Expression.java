package org.tadwise;

import java.util.stream.IntStream;

/** A compiled expression, for any dtypes, shapes and device. */
public final class Expression implements AutoCloseable {
  // The library does not say how large a compiled expression is. These rough figures make unclosed
  // expressions count towards a collection.
  private static final long ESTIMATED_BASE_BYTES = 4096;
  private static final long ESTIMATED_BYTES_PER_CHARACTER = 128;

  final Resource resource;
  final int outputCount;

  /** Compiles a body whose last statement is the one output, as in ("a, b", "max(a + b, 0)"). */
  public Expression(String inputs, String body) {
    this(inputs, "", body);
  }

  /** Compiles a body that assigns its outputs, as in ("w, g", "w", "w -= 0.1 * g"). */
  public Expression(String inputs, String outputs, String body) {
    try (Frame frame = Frame.forTexts(8, inputs, outputs, body)) {
      long made = frame.reserve(8);
      frame.check(Native.exprCompile(
          frame.text(inputs), frame.text(outputs), frame.text(body), made, frame.error()));
      outputCount = Native.exprOutputCount(frame.longAt(made));
      resource = Scope.adopt(new Resource("expression", frame.longAt(made), Native::exprDestroy,
          Device.CPU, ESTIMATED_BASE_BYTES + ESTIMATED_BYTES_PER_CHARACTER * body.length()));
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

  @Override
  public void close() {
    resource.close();
  }
}
