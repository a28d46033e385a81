package org.tadwise;

import java.nio.Buffer;

/** The block of memory that a tensor and its views have in common. */
final class Memory {
  final Resource resource;
  final long bytes;
  final Device device;
  final int deviceId;
  final boolean isReadOnly;
  /** This is null unless the memory is on a GPU. */
  private final StreamOrder order;
  /**
   * The CPU stream that used it last, or null. A stale value does no harm, so races are allowed.
   */
  private Stream cpuStream;

  private Memory(Resource resource, long bytes, Device device, int deviceId, boolean isReadOnly,
      StreamOrder order) {
    this.resource = Scope.adopt(resource);
    this.bytes = bytes;
    this.device = device;
    this.deviceId = deviceId;
    this.isReadOnly = isReadOnly;
    this.order = order;
  }

  static Memory allocate(Stream stream, Device device, long bytes) {
    try (Frame frame = Frame.open()) {
      long made = frame.reserve(8);
      long nativeStream = frame.hold(stream.resource);
      int status = Native.alloc(nativeStream, device.code, bytes, made, frame.error());
      if (status == Frame.OUT_OF_MEMORY) {
        // Tensors that were dropped without being closed may hold the memory that is missing.
        NativeMemory.of(device).reclaim();
        status = Native.alloc(nativeStream, device.code, bytes, made, frame.error());
      }
      frame.check(status);
      StreamOrder order = orderFor(device);
      Resource resource = new Resource("tensor", frame.longAt(made),
          order != null ? order::free : data -> Native.free(0, data), device, bytes);
      Memory memory = new Memory(
          resource, bytes, device, device == Device.CPU ? 0 : stream.deviceId, false, order);
      memory.noteUse(stream);
      return memory;
    }
  }

  /** Shares a direct buffer, from its position to its limit. */
  static Memory of(Buffer buffer, int elementBytes) {
    Layout.require(buffer.isDirect(),
        "a heap buffer can move; use a direct one, or copy its array with Tensor.of or copyFrom");
    Buffer window = buffer.slice();
    return new Memory(new Resource("tensor", Native.addressOf(window), window),
        (long) window.capacity() * elementBytes, Device.CPU, 0, buffer.isReadOnly(), null);
  }

  static Memory at(long address, long bytes, Device device, int deviceId) {
    return new Memory(
        new Resource("tensor", address, null), bytes, device, deviceId, false, orderFor(device));
  }

  private static StreamOrder orderFor(Device device) {
    return device == Device.CUDA ? new StreamOrder() : null;
  }

  void noteUse(Stream stream) {
    if (stream.device == Device.CPU) {
      if (cpuStream != stream)
        cpuStream = stream;
    } else if (order != null) {
      order.noteUse(stream);
    }
  }

  void noteAddressShared() {
    if (order != null)
      order.noteAddressShared();
  }

  /**
   * Returns a borrowed stream for a copy to or from a Java array. For host memory that is the CPU
   * stream that used it last, so that the copy has as many threads as the work beside it.
   */
  Stream borrowStreamToCopy() {
    if (order == null) {
      Stream last = cpuStream;
      if (last != null && last.tryBorrow())
        return last;
      Stream.host().tryBorrow(); // It never records, and is never closed.
      return Stream.host();
    }
    Stream stream = order.borrowAfterTheRest();
    if (stream == null) {
      throw new IllegalStateException(
          "no stream can order this copy, since those that used the GPU tensor "
          + "are closed, recording, unknown or too many; use Stream.copy or Stream.toHost");
    }
    return stream;
  }
}
