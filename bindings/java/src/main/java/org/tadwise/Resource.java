package org.tadwise;

import java.lang.ref.Cleaner;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;

/** A native pointer, destroyed once it is closed or unreachable and no call is using it. */
final class Resource {
  private static final Cleaner CLEANER = Cleaner.create();
  private static final int CLOSED = Integer.MIN_VALUE;

  /** What the cleaner holds: it must not refer to the resource. */
  private record State(long pointer, LongConsumer destroy, AtomicInteger users)
      implements Runnable {
    @Override
    public void run() {
      if (users.getAndAdd(CLOSED) == 0)
        destroy.accept(pointer);
    }
  }

  private final String kind;
  private final State state;
  private final Cleaner.Cleanable cleanable;

  Resource(String kind, long pointer, LongConsumer destroy) {
    this.kind = kind;
    state = new State(pointer, destroy, new AtomicInteger());
    cleanable = CLEANER.register(this, state);
  }

  long acquire() {
    int users;
    do {
      users = state.users.get();
      if (users < 0)
        throw new IllegalStateException("the " + kind + " is closed");
    } while (!state.users.compareAndSet(users, users + 1));
    return state.pointer;
  }

  void release() {
    if (state.users.decrementAndGet() == CLOSED)
      state.destroy.accept(state.pointer);
  }

  void close() {
    cleanable.clean();
  }
}
