package org.tadwise;

import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * A bounded store of idle objects that all threads share, without locks. Each thread starts its
 * search at a slot of its own, so threads do not contend as they would at the head of a queue.
 */
final class Pool<T> {
  /** A power of two, so that a mask wraps a slot's number. */
  private static final int SLOTS =
      Integer.highestOneBit(Math.max(64, 4 * Runtime.getRuntime().availableProcessors()));
  /** Slots lie this many references apart, so that no two share a cache line. */
  private static final int SPACING = 16;

  private final AtomicReferenceArray<T> slots = new AtomicReferenceArray<>(SLOTS * SPACING);

  /** Removes and returns an idle object, or returns null if it finds none. */
  T poll() {
    for (int step = 0; step < SLOTS; step++) {
      int index = indexAt(step);
      T idle = slots.get(index);
      if (idle != null && slots.compareAndSet(index, idle, null))
        return idle;
    }
    return null;
  }

  /** Stores an idle object, or returns false if it finds no room. */
  boolean offer(T idle) {
    for (int step = 0; step < SLOTS; step++) {
      int index = indexAt(step);
      if (slots.get(index) == null && slots.compareAndSet(index, null, idle))
        return true;
    }
    return false;
  }

  private static int indexAt(int step) {
    int home = (int) Thread.currentThread().getId();
    return ((home + step) & (SLOTS - 1)) * SPACING;
  }
}
