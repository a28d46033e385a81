package org.tadwise;

/**
 * One device's threads and compiled kernels. Its streams and tensors keep working after it is
 * closed.
 */
public final class Handle implements AutoCloseable {
  /** A rough figure for its workers' stacks and workspaces, to make unclosed handles count. */
  private static final long ESTIMATED_BYTES = 1 << 20;

  final Resource resource;
  final Device device;
  final int id;

  /** Opens the CPU (whose id is 0) or a CUDA device. */
  public Handle(Device device, int id) {
    this.device = device;
    this.id = id;
    try (Frame frame = Frame.open()) {
      long made = frame.reserve(8);
      frame.check(Native.handleCreate(device.code, id, made, frame.error()));
      resource = Scope.adopt(new Resource(
          "handle", frame.longAt(made), Native::handleDestroy, Device.CPU, ESTIMATED_BYTES));
    }
  }

  /** Returns the library's version: major * 1000000 + minor * 1000 + patch. */
  public static int version() {
    return Native.version();
  }

  /**
   * Sets "threads", "isa", "cache_dir" or "batch_invariant", for this handle alone. The environment
   * variable TADWISE_NUM_THREADS gives every handle's default for "threads".
   */
  public void set(String key, String value) {
    try (Frame frame = Frame.forTexts(0, key, value)) {
      frame.check(Native.handleSet(
          frame.hold(resource), frame.text(key), frame.text(value), frame.error()));
    }
  }

  /** Reads a key that can be set, or "name", "kernels_compiled", "launches" or "scratch_peak". */
  public String get(String key) {
    int size = 8192;
    try (Frame frame = Frame.forTexts(size, key)) {
      long value = frame.reserve(size);
      frame.check(
          Native.handleGet(frame.hold(resource), frame.text(key), value, size, frame.error()));
      return frame.textAt(value);
    }
  }

  /** Makes a stream. */
  public Stream newStream() {
    try (Frame frame = Frame.open()) {
      long made = frame.reserve(8);
      frame.check(Native.streamCreate(frame.hold(resource), made, frame.error()));
      return new Stream(this, frame.longAt(made));
    }
  }

  /** Borrows a cudaStream_t, which must outlive the result; 0 is CUDA's default stream. */
  public Stream wrapStream(long cudaStream) {
    try (Frame frame = Frame.open()) {
      long made = frame.reserve(8);
      frame.check(Native.streamWrap(frame.hold(resource), cudaStream, made, frame.error()));
      return new Stream(this, frame.longAt(made));
    }
  }

  /** Makes an event, for any stream of the same device. */
  public Event newEvent() {
    try (Frame frame = Frame.open()) {
      long made = frame.reserve(8);
      frame.check(Native.eventCreate(frame.hold(resource), made, frame.error()));
      return new Event(frame.longAt(made));
    }
  }

  @Override
  public void close() {
    resource.close();
  }
}
