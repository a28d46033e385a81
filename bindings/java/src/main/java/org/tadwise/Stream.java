package org.tadwise;

import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.StampedLock;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;

/**
 * A queue of work on a device, and the operations. A CPU call is finished when it returns.
 *
 * <p>Each operation has a form that fills a given tensor and returns it, and one that allocates its
 * result on the stream's device. Bad arguments throw IllegalArgumentException, and write nothing.
 */
public final class Stream implements AutoCloseable {
  /** Made at first use, for host allocations and conversions. */
  private static final class Host {
    static final Stream STREAM = Scope.outside(() -> {
      try (Handle handle = new Handle(Device.CPU, 0)) {
        // The program cannot reach this handle to limit its threads, so it must start none.
        handle.set("threads", "1");
        return handle.newStream();
      }
    });
  }

  static final int[] LAST_AXIS = {-1};

  final Resource resource;
  final Device device;
  final int deviceId;
  /** This is null unless the stream is recording a graph. */
  final AtomicReference<Recording> recording = new AtomicReference<>();
  /** A recording holds this for writing, and {@link #tryBorrow} for reading. */
  final StampedLock borrowing = new StampedLock();

  Stream(Handle handle, long pointer) {
    resource = Scope.adopt(new Resource("stream", pointer, Native::streamDestroy, Device.CPU, 0));
    device = handle.device;
    deviceId = handle.id;
  }

  static Stream host() {
    return Host.STREAM;
  }

  /**
   * Takes the stream for work of the binding's own, which must never land in a graph. It fails if
   * the stream is closed or recording, and neither can begin before {@link #giveBack}.
   */
  boolean tryBorrow() {
    if (borrowing.tryReadLock() == 0)
      return false;
    if (resource.tryAcquire())
      return true;
    borrowing.tryUnlockRead();
    return false;
  }

  void giveBack() {
    resource.release();
    borrowing.tryUnlockRead();
  }

  /** Returns its cudaStream_t, or 0. */
  public long cudaStream() {
    try (Frame frame = Frame.open()) {
      return Native.streamNative(frame.hold(resource));
    }
  }

  /** Waits for the queued work, and reports bad counts, indices or offsets that a GPU found. */
  public void synchronize() {
    try (Frame frame = Frame.open()) {
      frame.check(Native.streamSynchronize(frame.hold(resource), frame.error()));
    }
  }

  /** Makes later work wait for what is now queued on the other stream. */
  public void waitFor(Stream other) {
    try (Frame frame = Frame.open()) {
      frame.check(
          Native.streamWait(frame.hold(resource), frame.hold(other.resource), frame.error()));
    }
  }

  /** Allocates uninitialised memory on the stream's device. */
  public Tensor allocate(DType dtype, long... shape) {
    return allocate(device, dtype, shape);
  }

  /** Allocates uninitialised memory of the given kind. */
  public Tensor allocate(Device memory, DType dtype, long... shape) {
    return Tensor.allocate(this, memory, dtype, shape);
  }

  /** Runs the call, and frees its new output at once if it fails. */
  static Tensor filled(Tensor out, UnaryOperator<Tensor> call) {
    try {
      return call.apply(out);
    } catch (RuntimeException | OutOfMemoryError failure) {
      out.close();
      throw failure;
    }
  }

  /** Allocates the outputs and runs the call. It frees them at once if either step fails. */
  Tensor[] filled(Result[] results, Consumer<Tensor[]> call) {
    Tensor[] outs = new Tensor[results.length];
    try {
      Arrays.setAll(outs, at -> allocate(results[at].dtype(), results[at].shape()));
      call.accept(outs);
      return outs;
    } catch (RuntimeException | OutOfMemoryError failure) {
      Arrays.stream(outs).filter(out -> out != null).forEach(Tensor::close);
      throw failure;
    }
  }

  /** Broadcasts, restrides and converts, within a device or between the host and the GPU. */
  public Tensor copy(Tensor x, Tensor out) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.copy(
          frame.on(this), frame.tensor(x), frame.tensor(out.writable()), frame.error()));
      return out;
    }
  }

  /** Returns a dense copy on the stream's device. */
  public Tensor copy(Tensor x) {
    return filled(allocate(x.dtype(), x.shape()), out -> copy(x, out));
  }

  /** Returns a dense copy in host memory, once the queued work is done. */
  public Tensor toHost(Tensor x) {
    if (recording.get() != null)
      throw new UnsupportedOperationException("toHost cannot wait for a stream that is recording");
    return filled(Tensor.allocate(x.dtype(), x.shape()), out -> copy(x, out));
  }

  /** Computes softmax(x + bias) along an axis; the bias may be null. */
  public Tensor softmaxBias(Tensor x, Tensor bias, int axis, Tensor out, SoftmaxFlag... flags) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.softmaxBias(frame.on(this), frame.tensor(x), frame.optional(bias), axis,
          Frame.bits(flags), frame.tensor(out.writable()), frame.error()));
      return out;
    }
  }

  /** Returns softmax(x + bias) along an axis; the bias may be null. */
  public Tensor softmaxBias(Tensor x, Tensor bias, int axis, SoftmaxFlag... flags) {
    return filled(allocate(x.dtype(), x.shape()), out -> softmaxBias(x, bias, axis, out, flags));
  }

  /** Computes the gradient of a softmax's input, from its result y and that one's gradient. */
  public Tensor softmaxGrad(Tensor y, Tensor dy, int axis, Tensor dx, SoftmaxFlag... flags) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.softmaxGrad(frame.on(this), frame.tensor(y), frame.tensor(dy), axis,
          Frame.bits(flags), frame.tensor(dx.writable()), frame.error()));
      return dx;
    }
  }

  /** Returns the gradient of a softmax's input. */
  public Tensor softmaxGrad(Tensor y, Tensor dy, int axis, SoftmaxFlag... flags) {
    return filled(allocate(y.dtype(), y.shape()), dx -> softmaxGrad(y, dy, axis, dx, flags));
  }

  /** Computes the softmax of an expression, and unless it is null each row's log-sum-exp. */
  public Tensor softmaxExpr(Expression expr, Tensor[] inputs, int axis, Tensor out,
      Tensor logsumexp, SoftmaxFlag... flags) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.softmaxExpr(frame.on(this), frame.hold(expr.resource),
          frame.tensors(inputs), inputs.length, axis, Frame.bits(flags),
          frame.tensor(out.writable()), frame.optionalOutput(logsumexp), frame.error()));
      return out;
    }
  }

  /** Returns the softmax of an expression. */
  public Tensor softmaxExpr(Expression expr, Tensor[] inputs, int axis, SoftmaxFlag... flags) {
    Result logits = Result.ofElements(expr, inputs)[0];
    return filled(allocate(logits.dtype().isFloat() ? logits.dtype() : DType.F32, logits.shape()),
        out -> softmaxExpr(expr, inputs, axis, out, null, flags));
  }

  static Tensor[] writable(Tensor[] outputs) {
    Tensor[] own = outputs.clone();
    for (Tensor output : own) output.writable();
    return own;
  }

  /** Evaluates an expression over its broadcast inputs, in one pass; an output may be an input. */
  public Tensor[] elementApply(Expression expr, Tensor[] inputs, Tensor[] outputs) {
    try (Frame frame = Frame.open()) {
      frame.check(
          Native.elementApply(frame.on(this), frame.hold(expr.resource), frame.tensors(inputs),
              inputs.length, frame.tensors(writable(outputs)), outputs.length, frame.error()));
      return outputs;
    }
  }

  /** Returns an expression's outputs. */
  public Tensor[] elementApply(Expression expr, Tensor... inputs) {
    return filled(Result.ofElements(expr, inputs), outs -> elementApply(expr, inputs, outs));
  }

  /**
   * Evaluates a formula that may reduce and scan, as NumPy would with keepdims=True. The axes are
   * those of each reduction, softmax and scan that names none; null means all axes. The outputs may
   * differ in shape, and one may be an input.
   */
  public Tensor[] apply(Expression expr, Tensor[] inputs, int[] axes, Tensor[] outputs) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.apply(frame.on(this), frame.hold(expr.resource), frame.tensors(inputs),
          inputs.length, frame.axes(axes), Frame.axisCount(axes), frame.tensors(writable(outputs)),
          outputs.length, frame.error()));
      return outputs;
    }
  }

  /** Evaluates a formula along the last axis. */
  public Tensor[] apply(Expression expr, Tensor[] inputs, Tensor[] outputs) {
    return apply(expr, inputs, LAST_AXIS, outputs);
  }

  /**
   * Returns a formula's outputs along the axes. The shape broadcasts with the inputs', for a
   * formula such as {@code uniform(seed)} whose inputs do not give one.
   */
  public Tensor[] apply(Expression expr, Tensor[] inputs, int[] axes, long[] shape) {
    return filled(
        Result.ofApply(expr, inputs, axes, shape), outs -> apply(expr, inputs, axes, outs));
  }

  /** Returns a formula's outputs along the axes. A reduced axis is kept as 1. */
  public Tensor[] apply(Expression expr, Tensor[] inputs, int[] axes) {
    return apply(expr, inputs, axes, new long[0]);
  }

  /** Returns a formula's outputs along the last axis. A reduced axis is kept as 1. */
  public Tensor[] apply(Expression expr, Tensor... inputs) {
    return apply(expr, inputs, LAST_AXIS);
  }

  /** Repeats each index along an axis; null counts mean the one count that out's extent implies. */
  public Tensor repeatTads(Tensor x, int axis, Tensor counts, Tensor out) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.repeatTads(frame.on(this), frame.tensor(x), axis, frame.optional(counts),
          frame.tensor(out.writable()), frame.error()));
      return out;
    }
  }

  /** Returns x with each index along an axis repeated, by one count or by one for each. */
  public Tensor repeatTads(Tensor x, int axis, long... counts) {
    long[] shape = x.shape();
    int along = Layout.axisOf(axis, shape.length);
    long total = Math.max(Arrays.stream(counts).reduce(0, Math::addExact), 0);
    shape[along] = Math.multiplyExact(total, counts.length == 1 ? shape[along] : 1);
    try (Tensor given = Tensor.of(counts)) {
      return filled(allocate(x.dtype(), shape), out -> repeatTads(x, axis, given, out));
    }
  }

  /** Lays copies of x side by side, as many as out's shape implies. */
  public Tensor tile(Tensor x, Tensor out) {
    try (Frame frame = Frame.open()) {
      frame.check(Native.tile(
          frame.on(this), frame.tensor(x), frame.tensor(out.writable()), frame.error()));
      return out;
    }
  }

  /** Returns copies of x side by side, so many along each of the last axes. */
  public Tensor tile(Tensor x, long... repetitions) {
    long[] shape = new long[Math.max(x.rank(), repetitions.length)];
    Arrays.fill(shape, 1);
    for (long[] factors : new long[][] {x.shape(), repetitions}) {
      for (int at = 0, skipped = shape.length - factors.length; at < factors.length; at++) {
        shape[skipped + at] = Math.multiplyExact(shape[skipped + at], factors[at]);
      }
    }
    return filled(allocate(x.dtype(), shape), out -> tile(x, out));
  }

  /**
   * Reduces over the axes into x's dtype; out has them dropped, or kept as 1. Null means all axes,
   * and an empty array means none.
   */
  public Tensor reduceSame(ReduceOp op, Tensor x, int[] axes, Tensor out) {
    if (op.needsReduceExpr()) {
      throw new IllegalArgumentException("reduceSame does not take ReduceOp." + op
          + "; call reduceExpr with new Expression(\"x\", \"x\")");
    }
    try (Frame frame = Frame.open()) {
      frame.check(Native.reduceSame(frame.on(this), op.code, frame.tensor(x), frame.axes(axes),
          Frame.axisCount(axes), frame.tensor(out.writable()), frame.error()));
      return out;
    }
  }

  /**
   * Returns the reduction over the axes, in x's dtype. Giving no axes, or an empty array, means all
   * of them; in the other reductions an empty array means none.
   */
  public Tensor reduceSame(ReduceOp op, Tensor x, int... axes) {
    int[] chosen = axes.length == 0 ? null : axes;
    long[] shape = Result.ofReductions(null, new Tensor[] {x}, chosen, op)[0].shape();
    return filled(allocate(x.dtype(), shape), out -> reduceSame(op, x, chosen, out));
  }

  /**
   * Reduces an expression's output i, or its only one, by ops[i], over the axes. Null means all
   * axes, and an empty array means none.
   */
  public Tensor[] reduceExpr(
      Expression expr, Tensor[] inputs, int[] axes, ReduceOp[] ops, Tensor[] outputs) {
    int[] codes = ReduceOp.codesFor(ops, outputs);
    try (Frame frame = Frame.open()) {
      frame.check(Native.reduceExpr(frame.on(this), frame.hold(expr.resource),
          frame.tensors(inputs), inputs.length, frame.axes(axes), Frame.axisCount(axes),
          frame.integers(codes), frame.tensors(writable(outputs)), outputs.length, frame.error()));
      return outputs;
    }
  }

  /**
   * Returns an expression's reductions over the axes. Null means all axes, and an empty array means
   * none. Floats keep their dtype, so the MEAN of F16 squares can overflow; for an F32, reduce
   * {@code square(f32(x))}.
   */
  public Tensor[] reduceExpr(Expression expr, Tensor[] inputs, int[] axes, ReduceOp... ops) {
    return filled(Result.ofReductions(expr, inputs, axes, ops),
        outs -> reduceExpr(expr, inputs, axes, ops, outs));
  }

  /**
   * Evaluates a formula for each item, in few launches. Item i has inputs[i] and outputs[i], and
   * the axes are as in {@code apply}. An output that overlaps another item's tensor is refused.
   */
  public Tensor[][] applyEach(Expression expr, Tensor[][] inputs, int[] axes, Tensor[][] outputs) {
    return Items.apply(this, expr, inputs, axes, outputs);
  }

  /** Evaluates a formula for each item, along the last axis. */
  public Tensor[][] applyEach(Expression expr, Tensor[][] inputs, Tensor[][] outputs) {
    return applyEach(expr, inputs, LAST_AXIS, outputs);
  }

  /** Returns each item's outputs of a formula along the axes; null means all axes. */
  public Tensor[][] applyEach(Expression expr, Tensor[][] inputs, int[] axes) {
    return Items.apply(this, expr, inputs, axes);
  }

  /** Returns each item's outputs of a formula along the last axis. */
  public Tensor[][] applyEach(Expression expr, Tensor[][] inputs) {
    return applyEach(expr, inputs, LAST_AXIS);
  }

  /**
   * Selects the k largest values along an axis, in order, and their positions. k is the outputs'
   * extent there, and is at most 4096. Of equal values the first comes first, and NaN counts as the
   * largest. Either output may be null.
   */
  public TopK topK(Tensor x, int axis, Tensor values, Tensor indices, TopKFlag... flags) {
    return new Values(this, x).topK(axis, values, indices, flags);
  }

  /** Returns the k largest values along an axis, and their positions as I64. */
  public TopK topK(Tensor x, int axis, int k, TopKFlag... flags) {
    return new Values(this, x).topK(axis, k, flags);
  }

  /** Selects an expression's k largest values along an axis, and their positions. */
  public TopK topK(Expression expr, Tensor[] inputs, int axis, Tensor values, Tensor indices,
      TopKFlag... flags) {
    return new Values(this, expr, inputs).topK(axis, values, indices, flags);
  }

  /** Returns an expression's k largest values along an axis, and their positions as I64. */
  public TopK topK(Expression expr, Tensor[] inputs, int axis, int k, TopKFlag... flags) {
    return new Values(this, expr, inputs).topK(axis, k, flags);
  }

  /**
   * Draws one position from the softmax of each row of logits, after the filters, and unless
   * logprobs is null gives its log-probability. The seed has rank 0, or one integer for each row;
   * equal seeds give equal draws. A row with NaN or +Infinity, or with only -Infinity, gives -1.
   */
  public Tensor sample(
      Tensor logits, int axis, SampleFilters filters, Tensor seed, Tensor tokens, Tensor logprobs) {
    return new Values(this, logits).sample(axis, filters, seed, tokens, logprobs);
  }

  /** Returns one position for each row of logits, as I64, with the axis dropped. */
  public Tensor sample(Tensor logits, int axis, SampleFilters filters, Tensor seed) {
    return new Values(this, logits).sample(axis, filters, seed);
  }

  /** Draws one position from the softmax of each row of an expression's values. */
  public Tensor sample(Expression expr, Tensor[] inputs, int axis, SampleFilters filters,
      Tensor seed, Tensor tokens, Tensor logprobs) {
    return new Values(this, expr, inputs).sample(axis, filters, seed, tokens, logprobs);
  }

  /** Returns one position for each row of an expression's values, as I64, with the axis dropped. */
  public Tensor sample(
      Expression expr, Tensor[] inputs, int axis, SampleFilters filters, Tensor seed) {
    return new Values(this, expr, inputs).sample(axis, filters, seed);
  }

  /**
   * Combines each value into out, in place, at its own coordinates but at the index along an axis:
   * the inverse of gather. The index has rank 0 or out's, and broadcasts with the values.
   */
  public Tensor scatter(
      Tensor x, Tensor index, int axis, ScatterOp op, Tensor out, ScatterFlag... flags) {
    return new Values(this, x).scatter(index, axis, op, out, flags);
  }

  /** Combines each of an expression's values into out, at the index along an axis. */
  public Tensor scatter(Expression expr, Tensor[] inputs, Tensor index, int axis, ScatterOp op,
      Tensor out, ScatterFlag... flags) {
    return new Values(this, expr, inputs).scatter(index, axis, op, out, flags);
  }

  /**
   * Reduces each range from offsets[i] to offsets[i + 1] along an axis. The offsets may be in host
   * memory. An empty segment gives the op's identity. ARGMAX and ARGMIN count from the start of the
   * axis, and give -1 for an empty one.
   */
  public Tensor reduceSegments(Tensor x, int axis, Tensor offsets, ReduceOp op, Tensor out) {
    return new Values(this, x).reduceSegments(
        axis, offsets, new ReduceOp[] {op}, new Tensor[] {out})[0];
  }

  /** Returns the reduction of each segment, in the dtype that reduceExpr would allocate. */
  public Tensor reduceSegments(Tensor x, int axis, Tensor offsets, ReduceOp op) {
    return new Values(this, x).reduceSegments(axis, offsets, new ReduceOp[] {op})[0];
  }

  /** Reduces each segment of an expression's output i, or of its only one, by ops[i]. */
  public Tensor[] reduceSegments(Expression expr, Tensor[] inputs, int axis, Tensor offsets,
      ReduceOp[] ops, Tensor[] outputs) {
    return new Values(this, expr, inputs).reduceSegments(axis, offsets, ops, outputs);
  }

  /** Returns the reductions of each segment of an expression's values. */
  public Tensor[] reduceSegments(
      Expression expr, Tensor[] inputs, int axis, Tensor offsets, ReduceOp... ops) {
    return new Values(this, expr, inputs).reduceSegments(axis, offsets, ops);
  }

  /**
   * Returns a graph of the calls that are made on this stream while {@code calls} runs. They are
   * checked and recorded, but not run. They must be given their outputs: allocating, synchronizing,
   * events and other graphs throw UnsupportedOperationException meanwhile.
   *
   * <p>A number that changes between launches must be in a tensor on the stream's device.
   */
  public Graph recordGraph(Runnable calls) {
    return Graph.record(this, calls);
  }

  /** Runs a graph of the same device. Launches of one graph run in turn. */
  public void launch(Graph graph) {
    try (Frame frame = Frame.open()) {
      frame.check(
          Native.graphLaunch(frame.hold(resource), frame.hold(graph.resource), frame.error()));
      graph.recording.noteLaunch(this);
    }
  }

  /** Moves an event of the same device to the end of the work that is now queued. */
  public void recordEvent(Event event) {
    try (Frame frame = Frame.open()) {
      frame.check(
          Native.eventRecord(frame.hold(resource), frame.hold(event.resource), frame.error()));
    }
  }

  @Override
  public void close() {
    resource.close();
  }
}
