package org.tadwise;

import java.util.stream.IntStream;

/** A compiled expression, for any dtypes, shapes and device. */
public final class Expression implements AutoCloseable {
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
      resource = new Resource("expression", frame.longAt(made), Native::exprDestroy);
    }
  }

  /** Returns the dtype that each output is allocated with, given these inputs. */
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
