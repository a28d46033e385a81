package org.tadwise;

import java.lang.ref.PhantomReference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Counts the bytes that Java objects own in one kind of native memory, and asks for a garbage
 * collection when they grow. The collector sees only the heap, where a tensor of any size takes a
 * few hundred bytes, so left to itself it would run far too late.
 */
final class NativeMemory {
  /** The count may always grow by this much between two collections. */
  private static final long MIN_GROWTH = 256L << 20;
  /** Roughly what alignment and the library's records add to each allocation. */
  private static final long OVERHEAD_BYTES = 512;
  private static final int FILLER_BYTES = 64 << 10;

  /** The kinds are counted apart, so that a full GPU does not raise the limit for the host. */
  private static final NativeMemory[] KINDS =
      Arrays.stream(Device.values()).map(kind -> new NativeMemory()).toArray(NativeMemory[] ::new);

  /** Filler is stored here so that the JIT compiler cannot remove its allocation. */
  private static volatile byte[] filler;

  /** Its lock also guards every allocation's index, and the writes to the count. */
  private final List<Allocation> allocations = new ArrayList<>();
  private volatile long count;
  private volatile long limit = MIN_GROWTH;

  /** Native memory whose owner is a Java object. */
  final class Allocation extends PhantomReference<Object> {
    private final long bytes;
    private final Runnable destroy;
    /** This is its place in the list, which is used because a hash set slows small calls. */
    private int index;
    private boolean isFreed;

    private Allocation(Object owner, long bytes, Runnable destroy) {
      super(owner, null);
      this.bytes = bytes;
      this.destroy = destroy;
    }

    /** Only the first caller frees it. Another waits, so that the memory is free on return. */
    synchronized void free() {
      if (isFreed)
        return;
      isFreed = true;
      destroy.run();
      remove(this);
    }
  }

  private NativeMemory() {}

  static NativeMemory of(Device kind) {
    return KINDS[kind.ordinal()];
  }

  /** Returns how many bytes have not been freed, those of unreachable owners included. */
  long bytes() {
    return count;
  }

  /** Counts an owner's bytes until they are freed. It may run a collection first. */
  Allocation track(Object owner, long bytes, Runnable destroy) {
    if (count > limit)
      reclaimIfOverLimit();
    Allocation allocation = new Allocation(owner, bytes + OVERHEAD_BYTES, destroy);
    synchronized (allocations) {
      allocation.index = allocations.size();
      allocations.add(allocation);
      count += allocation.bytes;
    }
    return allocation;
  }

  /** Moves the last allocation into this one's place, so that the rest need not shift. */
  private void remove(Allocation allocation) {
    synchronized (allocations) {
      Allocation last = allocations.remove(allocations.size() - 1);
      if (last != allocation) {
        last.index = allocation.index;
        allocations.set(last.index, last);
      }
      count -= allocation.bytes;
    }
  }

  private List<Allocation> unreachableAllocations() {
    synchronized (allocations) {
      return allocations.stream().filter(allocation -> allocation.refersTo(null)).toList();
    }
  }

  /** Several threads may pass the limit together, and one collection serves them all. */
  private synchronized void reclaimIfOverLimit() {
    if (count > limit)
      reclaim();
  }

  /** Runs a collection, and frees the memory of every owner that it finds unreachable. */
  synchronized void reclaim() {
    collectGarbage();
    // The cleaner's thread would free these too, but it can fall behind the threads that allocate.
    unreachableAllocations().forEach(Allocation::free);
    // When many threads allocate, malloc keeps several times the limit in blocks it does not reuse.
    Native.trimMalloc();
    // The limit rises with the live bytes, so that a program that needs them is seldom paused. It
    // also rises with the heap in use, because a larger heap takes longer to collect.
    long live = count;
    long heap = Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
    limit = live + Math.max(MIN_GROWTH, Math.max(live / 2, heap));
  }

  private void collectGarbage() {
    WeakReference<Object> sentinel = new WeakReference<>(new Object());
    System.gc();
    // Under -XX:+DisableExplicitGC that call does nothing, and the sentinel survives. Garbage on
    // the heap then stands in for the native bytes, until the collector runs of its own accord.
    long left = Math.min(count, Runtime.getRuntime().maxMemory());
    for (; left > 0 && !sentinel.refersTo(null); left -= FILLER_BYTES)
      filler = new byte[FILLER_BYTES];
    filler = null;
  }
}
