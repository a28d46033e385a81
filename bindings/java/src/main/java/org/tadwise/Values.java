package org.tadwise;

/**
 * What a top-k, a draw, a scatter or a reduction of segments works on: an expression with its
 * inputs, or with a null expression one tensor. These are the bodies of Stream's methods for them.
 */
record Values(Stream stream, Expression expr, Tensor[] inputs) {
  Values(Stream stream, Tensor x) {
    this(stream, null, new Tensor[] {x});
  }

  TopK topK(int axis, Tensor values, Tensor indices, TopKFlag[] flags) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.topK(frame.on(stream), frame.optional(expr), frame.tensors(inputs),
          inputs.length, axis, Frame.bits(flags), frame.optionalOutput(values),
          frame.optionalOutput(indices), frame.error()));
      return new TopK(values, indices);
    }
  }

  TopK topK(int axis, int k, TopKFlag[] flags) {
    Result values = Result.ofElements(expr, inputs)[0];
    long[] shape = values.shape();
    int along = Layout.axisOf(axis, shape.length);
    if (k < 0 || k > shape[along]) {
      throw new IllegalArgumentException("k is " + k + ", but must be from 0 to " + shape[along]
          + ", the length of axis " + along);
    }
    Result best = values.withExtent(axis, k);
    Result[] results = {best, new Result(DType.I64, best.shape())};
    Tensor[] both = stream.filled(results, outs -> topK(axis, outs[0], outs[1], flags));
    return new TopK(both[0], both[1]);
  }

  Tensor sample(int axis, SampleFilters filters, Tensor seed, Tensor tokens, Tensor logprobs) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.sample(frame.on(stream), frame.optional(expr), frame.tensors(inputs),
          inputs.length, axis, frame.optional(filters.topK), frame.optional(filters.topP),
          frame.optional(filters.minP), frame.tensor(seed), frame.tensor(tokens.writable()),
          frame.optionalOutput(logprobs), frame.error()));
      return tokens;
    }
  }

  Tensor sample(int axis, SampleFilters filters, Tensor seed) {
    // Like an argmax, a draw gives one position for each row.
    Result[] tokens = Result.ofReductions(expr, inputs, new int[] {axis}, ReduceOp.ARGMAX);
    return stream.filled(tokens, outs -> sample(axis, filters, seed, outs[0], null))[0];
  }

  Tensor scatter(Tensor index, int axis, ScatterOp op, Tensor out, ScatterFlag[] flags) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.scatter(frame.on(stream), frame.optional(expr), frame.tensors(inputs),
          inputs.length, frame.tensor(index), axis, op.code, Frame.bits(flags),
          frame.tensor(out.writable()), frame.error()));
      return out;
    }
  }

  Tensor[] reduceSegments(int axis, Tensor offsets, ReduceOp[] ops, Tensor[] outputs) {
    int[] codes = ReduceOp.codesFor(ops, outputs);
    try (Frame frame = Frame.open()) {
      frame.check(Native.reduceSegments(frame.on(stream), frame.optional(expr),
          frame.tensors(inputs), inputs.length, axis, frame.tensor(offsets), frame.integers(codes),
          frame.tensors(Stream.writable(outputs)), outputs.length, frame.error()));
      return outputs;
    }
  }

  Tensor[] reduceSegments(int axis, Tensor offsets, ReduceOp[] ops) {
    Layout.require(offsets.rank() == 1 && offsets.count() > 0,
        "offsets must have the shape [n + 1], for n segments");
    Result[] results = Result.ofReductions(expr, inputs, new int[0], ops);
    for (int at = 0; at < results.length; at++)
      results[at] = results[at].withExtent(axis, offsets.count() - 1);
    return stream.filled(results, outs -> reduceSegments(axis, offsets, ops, outs));
  }
}
