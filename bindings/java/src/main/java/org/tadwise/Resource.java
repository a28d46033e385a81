package org.tadwise;

import java.lang.ref.Cleaner;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;

/** A native pointer, destroyed once it is closed or unreachable and no call is using it. */
final class Resource {
  private static final Cleaner CLEANER = Cleaner.create();
  /** The sign bit of the count of users says that the resource is closed. */
  private static final int CLOSED = Integer.MIN_VALUE;

  /** What the cleaner holds: it must not refer to the resource. */
  private record Closer(AtomicInteger users, Runnable destroy) implements Runnable {
    @Override
    public void run() {
      if (users.getAndUpdate(count -> count | CLOSED) == 0)
        destroy.run();
    }
  }

  /** It is valid only between {@link #acquire} and {@link #release}. */
  final long pointer;
  private final String kind;
  private final AtomicInteger users = new AtomicInteger();
  private final Runnable destroy;
  private final Cleaner.Cleanable cleanable;
  /** The buffer that a borrowed pointer points into, which this reference keeps alive; or null. */
  private final Buffer lender;

  /** Owns a pointer that stands for so many bytes of the given kind of memory. */
  Resource(String kind, long pointer, LongConsumer destructor, Device memory, long bytes) {
    this.kind = kind;
    this.pointer = pointer;
    lender = null;
    destroy = NativeMemory.of(memory).track(this, bytes, () -> destructor.accept(pointer))::free;
    cleanable = CLEANER.register(this, new Closer(users, destroy));
  }

  /**
   * Borrows a pointer. The cleaner is not involved, because a buffer that it held would outlive one
   * collection, and the JDK runs only one before it reports that direct memory is full.
   */
  Resource(String kind, long pointer, Buffer lender) {
    this.kind = kind;
    this.pointer = pointer;
    this.lender = lender;
    destroy = () -> {};
    cleanable = new Closer(users, destroy)::run;
  }

  long acquire() {
    if (!tryAcquire())
      throw new IllegalStateException("the " + kind + " is closed");
    return pointer;
  }

  /** Adds a user, unless it is closed. */
  boolean tryAcquire() {
    int count;
    do {
      count = users.get();
      if (count < 0)
        return false;
    } while (!users.compareAndSet(count, count + 1));
    return true;
  }

  /** Returns a buffer over some of the memory, which is a user for as long as it is reachable. */
  ByteBuffer share(long offset, int bytes) {
    if (bytes == 0)
      return ByteBuffer.allocateDirect(0);
    ByteBuffer buffer = Native.bufferAt(pointer + offset, bytes);
    acquire();
    CLEANER.register(buffer, this::release);
    return buffer;
  }

  boolean isClosed() {
    return users.get() < 0;
  }

  /** Adds a user on behalf of one that has it now, which works even if it has been closed since. */
  void acquireAgain() {
    users.incrementAndGet();
  }

  void release() {
    if (users.decrementAndGet() == CLOSED)
      destroy.run();
  }

  void close() {
    cleanable.clean();
  }
}
