package org.tadwise;

import java.util.Arrays;

/** The bodies of Stream.applyEach, whose arrays have one array of tensors for each item. */
final class Items {
  private Items() {}

  /** Lays the items' tensors end to end, as the library takes them. */
  private static Tensor[] flattened(Tensor[][] items, String name) {
    int each = items[0].length;
    Tensor[] all = new Tensor[Math.multiplyExact(items.length, each)];
    for (int item = 0; item < items.length; item++) {
      if (items[item].length != each) {
        throw new IllegalArgumentException("item " + item + " has " + items[item].length + " "
            + name + ", but item 0 has " + each);
      }
      System.arraycopy(items[item], 0, all, item * each, each);
    }
    return all;
  }

  static Tensor[][] apply(
      Stream stream, Expression expr, Tensor[][] inputs, int[] axes, Tensor[][] outputs) {
    int count = inputs.length;
    if (outputs.length != count) {
      throw new IllegalArgumentException(
          "inputs has " + count + " items, but outputs has " + outputs.length);
    }
    if (count == 0)
      return outputs;
    Tensor[] read = flattened(inputs, "inputs");
    Tensor[] written = Stream.writable(flattened(outputs, "outputs"));
    try (Frame frame = Frame.forTensors(read, written)) {
      frame.check(Native.applyEach(frame.on(stream), frame.hold(expr.resource),
          frame.anyNumberOfTensors(read), read.length / count, frame.axes(axes),
          Frame.axisCount(axes), frame.anyNumberOfTensors(written), written.length / count, count,
          frame.error()));
      return outputs;
    }
  }

  static Tensor[][] apply(Stream stream, Expression expr, Tensor[][] inputs, int[] axes) {
    int each = expr.outputCount;
    Result[] results = new Result[Math.multiplyExact(inputs.length, each)];
    for (int item = 0; item < inputs.length; item++) {
      try {
        System.arraycopy(
            Result.ofApply(expr, inputs[item], axes, new long[0]), 0, results, item * each, each);
      } catch (IllegalArgumentException refusal) {
        throw new IllegalArgumentException("item " + item + ": " + refusal.getMessage(), refusal);
      }
    }
    Tensor[][] outputs = new Tensor[inputs.length][];
    stream.filled(results, all -> {
      Arrays.setAll(outputs, item -> Arrays.copyOfRange(all, item * each, (item + 1) * each));
      apply(stream, expr, inputs, axes, outputs);
    });
    return outputs;
  }
}
