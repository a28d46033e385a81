package org.tadwise;

/**
 * A point in a stream's work. {@link Handle#newEvent} makes one, and Stream.recordEvent sets it.
 */
public final class Event implements AutoCloseable {
  final Resource resource;

  Event(long pointer) {
    resource = Scope.adopt(new Resource("event", pointer, Native::eventDestroy, Device.CPU, 0));
  }

  /** Says whether the work before it is done. An event that was never recorded is done. */
  public boolean isDone() {
    try (Frame frame = Frame.open()) {
      long isDone = frame.reserve(4);
      frame.check(Native.eventQuery(frame.hold(resource), isDone, frame.error()));
      return frame.intAt(isDone) != 0;
    }
  }

  /** Waits for the work before it. */
  public void synchronize() {
    try (Frame frame = Frame.open()) {
      frame.check(Native.eventSynchronize(frame.hold(resource), frame.error()));
    }
  }

  /** Waits for both events, which must have been recorded, and returns the time between them. */
  public double secondsUntil(Event end) {
    try (Frame frame = Frame.open()) {
      long seconds = frame.reserve(8);
      frame.check(Native.eventElapsed(
          frame.hold(resource), frame.hold(end.resource), seconds, frame.error()));
      return Double.longBitsToDouble(frame.longAt(seconds));
    }
  }

  @Override
  public void close() {
    resource.close();
  }
}
