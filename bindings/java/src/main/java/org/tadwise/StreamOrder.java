package org.tadwise;

import java.util.ArrayList;
import java.util.List;

/**
 * The streams that have used some GPU memory. A free, or a copy to or from a Java array, is queued
 * on the latest of them, after that one has been made to wait for the others.
 */
final class StreamOrder {
  /** Memory that outlives many streams must not keep them all from the garbage collector. */
  private static final int MOST_STREAMS = 16;

  private final List<Stream> streams = new ArrayList<>(2);
  private volatile Stream latest;
  private boolean hasForgottenSome;
  private boolean isAddressShared;

  void noteUse(Stream stream) {
    if (stream != latest)
      add(stream);
  }

  private synchronized void add(Stream stream) {
    streams.remove(stream);
    if (streams.size() == MOST_STREAMS) {
      streams.remove(0);
      hasForgottenSome = true;
    }
    streams.add(stream);
    latest = stream;
  }

  /** Notes that code outside the binding has the memory's address, and may use it on any stream. */
  synchronized void noteAddressShared() {
    isAddressShared = true;
  }

  /**
   * Returns the latest stream, borrowed, once it waits for the work on the others. It
   * returns null if one of them is closed or is recording a graph, or if there are none or too
   * many.
   */
  synchronized Stream borrowAfterTheRest() {
    Stream last = latest;
    if (last == null || hasForgottenSome || !last.tryBorrow())
      return null;
    for (int at = 0; at < streams.size() - 1; at++) {
      if (!tryWait(last, streams.get(at))) {
        last.giveBack();
        return null;
      }
    }
    return last;
  }

  private static boolean tryWait(Stream borrowed, Stream other) {
    if (!other.tryBorrow())
      return false;
    int status = Native.streamWait(borrowed.resource.pointer, other.resource.pointer, 0);
    other.giveBack();
    return status == 0;
  }

  /** Frees the memory after all its uses. Where no stream can order that, it waits for the GPU. */
  synchronized void free(long data) {
    Stream stream = isAddressShared ? null : borrowAfterTheRest();
    boolean isFreed = stream != null && Native.free(stream.resource.pointer, data) == 0;
    if (stream != null)
      stream.giveBack();
    if (!isFreed)
      Native.free(0, data);
  }
}
