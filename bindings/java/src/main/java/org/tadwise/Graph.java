package org.tadwise;

/**
 * Calls that {@link Stream#recordGraph} has recorded, for {@link Stream#launch} to run.
 *
 * <p>The memory of their tensors stays until the graph is closed, even if they are closed first.
 * Memory that was wrapped by its address is still the caller's to keep.
 */
public final class Graph implements AutoCloseable {
  /** A rough figure for its plans and scratch memory, to make unclosed graphs count. */
  private static final long ESTIMATED_BYTES = 1 << 20;

  final Resource resource;
  final Recording recording;

  private Graph(long pointer, Recording recording) {
    this.recording = recording;
    resource = Scope.adopt(new Resource("graph", pointer, graph -> {
      Native.graphDestroy(graph);
      recording.release();
    }, Device.CPU, ESTIMATED_BYTES));
  }

  static Graph record(Stream stream, Runnable calls) {
    Recording recording = new Recording();
    // The recording is in place before the stream records, and until it has stopped.
    if (!stream.recording.compareAndSet(null, recording))
      throw new UnsupportedOperationException("the stream is recording another graph");
    stream.borrowing.asWriteLock().lock();
    Graph graph = null;
    try (Frame frame = Frame.open()) {
      long queue = frame.hold(stream.resource);
      long made = frame.reserve(8);
      frame.check(Native.graphBegin(queue, frame.error()));
      try {
        calls.run();
      } catch (Throwable failure) {
        if (Native.graphEnd(queue, made, frame.error()) == 0)
          Native.graphDestroy(frame.longAt(made));
        throw failure;
      }
      frame.check(Native.graphEnd(queue, made, frame.error()));
      graph = new Graph(frame.longAt(made), recording);
      return graph;
    } finally {
      stream.borrowing.tryUnlockWrite();
      stream.recording.set(null);
      if (graph == null)
        recording.release();
    }
  }

  /** Launches that are queued still run. */
  @Override
  public void close() {
    resource.close();
  }
}
