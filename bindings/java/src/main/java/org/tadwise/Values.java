package org.tadwise;

/**
 * What a top-k, a draw, a scatter or a reduction of segments works on: an expression with its
 * inputs, or with a null expression one tensor. These are the bodies of Stream's methods for them.
 */
record Values(Stream stream, Expression expr, Tensor[] inputs) {
  Values(Stream stream, Tensor x) {
    this(stream, null, new Tensor[] {x});
  }

  private long heldExpression(Frame frame) {
    return expr == null ? 0 : frame.hold(expr.resource);
  }

  private DType[] dtypes() {
    return expr == null ? new DType[] {inputs[0].dtype()} : expr.resultDTypes(inputs);
  }

  private long[] shape() {
    return expr == null ? inputs[0].shape() : expr.shapeOf(inputs);
  }

  TopK topK(int axis, Tensor values, Tensor indices, TopKFlag[] flags) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.topK(frame.on(stream), heldExpression(frame), frame.tensors(inputs),
          inputs.length, axis, Frame.bits(flags), frame.optionalOutput(values),
          frame.optionalOutput(indices), frame.error()));
      return new TopK(values, indices);
    }
  }

  TopK topK(int axis, int k, TopKFlag[] flags) {
    long[] shape = shape();
    int along = Layout.axisOf(axis, shape.length);
    if (k < 0 || k > shape[along]) {
      throw new IllegalArgumentException("k is " + k + ", but must be from 0 to " + shape[along]
          + ", the length of axis " + along);
    }
    shape[along] = k;
    DType[] dtypes = {dtypes()[0], DType.I64};
    Tensor[] both = Stream.filled(2, at -> stream.allocate(dtypes[at], shape), outs -> {
      topK(axis, outs[0], outs[1], flags);
      return outs;
    });
    return new TopK(both[0], both[1]);
  }

  Tensor sample(int axis, SampleFilters filters, Tensor seed, Tensor tokens, Tensor logprobs) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.sample(frame.on(stream), heldExpression(frame), frame.tensors(inputs),
          inputs.length, axis, frame.optional(filters.topK), frame.optional(filters.topP),
          frame.optional(filters.minP), frame.tensor(seed), frame.tensor(tokens.writable()),
          frame.optionalOutput(logprobs), frame.error()));
      return tokens;
    }
  }

  Tensor sample(int axis, SampleFilters filters, Tensor seed) {
    return Stream.filled(stream.allocate(DType.I64, Layout.reducedShape(shape(), new int[] {axis})),
        tokens -> sample(axis, filters, seed, tokens, null));
  }

  Tensor scatter(Tensor index, int axis, ScatterOp op, Tensor out, ScatterFlag[] flags) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.scatter(frame.on(stream), heldExpression(frame), frame.tensors(inputs),
          inputs.length, frame.tensor(index), axis, op.code, Frame.bits(flags),
          frame.tensor(out.writable()), frame.error()));
      return out;
    }
  }

  Tensor[] reduceSegments(int axis, Tensor offsets, ReduceOp[] ops, Tensor[] outputs) {
    int[] codes = ReduceOp.codesFor(ops, outputs);
    try (Frame frame = Frame.open()) {
      frame.check(Native.reduceSegments(frame.on(stream), heldExpression(frame),
          frame.tensors(inputs), inputs.length, axis, frame.tensor(offsets), frame.integers(codes),
          frame.tensors(Stream.writable(outputs)), outputs.length, frame.error()));
      return outputs;
    }
  }

  Tensor[] reduceSegments(int axis, Tensor offsets, ReduceOp[] ops) {
    Layout.require(offsets.rank() == 1 && offsets.count() > 0,
        "offsets must have the shape [n + 1], for n segments");
    DType[] dtypes = dtypes();
    long[] shape = shape();
    shape[Layout.axisOf(axis, shape.length)] = offsets.count() - 1;
    return Stream.filled(ops.length,
        at
        -> stream.allocate(ops[at].resultFor(dtypes[at % dtypes.length]), shape),
        outs -> reduceSegments(axis, offsets, ops, outs));
  }
}
