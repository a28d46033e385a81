package org.tadwise;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** One native call's arguments, in off-heap memory, and the resources that the call holds. */
final class Frame implements AutoCloseable {
  // These four are values of tadwise_status.
  private static final int INVALID_ARGUMENT = 1;
  private static final int BAD_EXPRESSION = 2;
  private static final int UNSUPPORTED = 3;
  static final int OUT_OF_MEMORY = 5;

  private static final int ALL_AXES = -1;
  private static final int ERROR_BYTES = 1024;
  private static final int DESCRIPTOR_BYTES = 48;
  private static final int MOST_ENTRIES = 64;
  /** This is room for the longest lists of tensors of the highest rank. */
  private static final int POOLED_BYTES = 48 << 10;
  private static final Pool<Frame> POOL = new Pool<>();

  private final Resource allocation;
  private final boolean isPooled;
  private final ByteBuffer memory;
  private final long address;
  private Resource[] held = new Resource[2 * MOST_ENTRIES + 4];
  private int heldCount;
  /** This is the memory of the tensors that have been described. */
  private final List<Memory> memories = new ArrayList<>();
  private int used = ERROR_BYTES;
  /**
   * This is the stream of a call that a graph may record, and its recording when the call began.
   */
  private Stream stream;
  private Recording recording;

  private Frame(int bytes) {
    // ByteBuffer.allocateDirect is not used, because the JVM caps that memory and frees it only in
    // a collection. Thousands of threads inside calls at once would reach the cap, and stall.
    memory = Native.mallocBuffer(Math.addExact(bytes, ERROR_BYTES));
    if (memory == null)
      throw new OutOfMemoryError("there is no native memory left for a call's arguments");
    memory.order(ByteOrder.nativeOrder());
    address = Native.addressOf(memory);
    allocation = new Resource("frame", address, Native::freeBuffer, Device.CPU, memory.capacity());
    isPooled = bytes == POOLED_BYTES;
  }

  /** Returns an empty frame, which is the caller's alone until it is closed. */
  static Frame open() {
    Frame idle = POOL.poll();
    return idle != null ? idle : new Frame(POOLED_BYTES);
  }

  /** Returns an empty frame with room for these strings and for `spare` bytes. */
  static Frame forTexts(int spare, String... texts) {
    for (String text : texts)
      spare = Math.addExact(spare, Math.multiplyExact(3, text.length() + 4));
    return spare <= POOLED_BYTES ? open() : new Frame(spare);
  }

  /** Returns an empty frame with room for a list of axes and for all these tensors. */
  static Frame forTensors(Tensor[]... lists) {
    int bytes = 4 * MOST_ENTRIES;
    for (Tensor[] list : lists) {
      for (Tensor tensor : list)
        bytes = Math.addExact(bytes, DESCRIPTOR_BYTES + 16 * tensor.rank());
    }
    return bytes <= POOLED_BYTES ? open() : new Frame(bytes);
  }

  long reserve(int bytes) {
    long start = address + used;
    used += (bytes + 7) & -8;
    return start;
  }

  long error() {
    return address;
  }

  long hold(Resource resource) {
    if (heldCount == held.length)
      held = Arrays.copyOf(held, 2 * heldCount);
    long pointer = resource.acquire();
    held[heldCount++] = resource;
    return pointer;
  }

  /** Holds the stream of a call that computes. A graph that records the call keeps its tensors. */
  long on(Stream stream) {
    this.stream = stream;
    recording = stream.recording.get();
    return hold(stream.resource);
  }

  /** Returns flags whose ordinals are the numbers of their bits in the C header. */
  static int bits(Enum<?>[] flags) {
    int bits = 0;
    for (Enum<?> flag : flags) bits |= 1 << flag.ordinal();
    return bits;
  }

  long text(String text) {
    if (text.indexOf('\0') >= 0)
      throw new IllegalArgumentException("the text holds a NUL character");
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    memory.put(used, bytes).put(used + bytes.length, (byte) 0);
    return reserve(bytes.length + 1);
  }

  long integers(int[] values) {
    checkLength(values.length);
    for (int at = 0; at < values.length; at++) memory.putInt(used + 4 * at, values[at]);
    return reserve(4 * values.length);
  }

  /** Writes a list of axes, where null stands for all of them. */
  long axes(int[] axes) {
    return axes == null ? 0 : integers(axes);
  }

  static int axisCount(int[] axes) {
    return axes == null ? ALL_AXES : axes.length;
  }

  long optional(Expression expr) {
    return expr == null ? 0 : hold(expr.resource);
  }

  long optional(Tensor tensor) {
    return tensor == null ? 0 : tensor(tensor);
  }

  long optionalOutput(Tensor tensor) {
    return tensor == null ? 0 : tensor(tensor.writable());
  }

  long tensor(Tensor tensor) {
    long descriptor = reserve(DESCRIPTOR_BYTES);
    describe(tensor, offsetOf(descriptor));
    return descriptor;
  }

  long tensors(Tensor[] tensors) {
    checkLength(tensors.length);
    return anyNumberOfTensors(tensors);
  }

  /** The frame must be one from {@link #forTensors}. */
  long anyNumberOfTensors(Tensor[] tensors) {
    long first = reserve(DESCRIPTOR_BYTES * tensors.length);
    for (int at = 0; at < tensors.length; at++)
      describe(tensors[at], offsetOf(first) + DESCRIPTOR_BYTES * at);
    return first;
  }

  private static void checkLength(int length) {
    if (length > MOST_ENTRIES / 2)
      throw new IllegalArgumentException("a list has " + length + " entries, and the limit is 32");
  }

  /** Writes a tadwise_tensor. */
  private void describe(Tensor tensor, int at) {
    memory.putLong(at, hold(tensor.openMemory().resource));
    memories.add(tensor.memory);
    memory.putInt(at + 8, tensor.device().code).putInt(at + 12, tensor.deviceId());
    memory.putInt(at + 16, tensor.rank()).putInt(at + 20, tensor.dtype().code);
    memory.putLong(at + 24, longs(tensor.layout.shape()))
        .putLong(at + 32, longs(tensor.layout.strides()));
    memory.putLong(at + 40, tensor.layout.offset() * tensor.dtype().size());
  }

  long longs(long[] values) {
    checkLength(values.length);
    for (int at = 0; at < values.length; at++) memory.putLong(used + 8 * at, values[at]);
    return reserve(8 * values.length);
  }

  private int offsetOf(long pointer) {
    return (int) (pointer - address);
  }

  long longAt(long pointer) {
    return memory.getLong(offsetOf(pointer));
  }

  int intAt(long pointer) {
    return memory.getInt(offsetOf(pointer));
  }

  String textAt(long pointer) {
    int length = 0;
    while (memory.get(offsetOf(pointer) + length) != 0) length++;
    return StandardCharsets.UTF_8.decode(memory.slice(offsetOf(pointer), length)).toString();
  }

  /** Throws what a tadwise_status stands for. */
  void check(int status) {
    if (status == 0)
      return;
    String message = textAt(address);
    if (status == OUT_OF_MEMORY)
      throw new OutOfMemoryError(message);
    // The message for a bad expression quotes the caller's own text, which must stay as it is.
    if (status == BAD_EXPRESSION)
      throw new IllegalArgumentException(Messages.withJavaLabel(message));
    String reworded = Messages.inJavaTerms(message);
    if (status == INVALID_ARGUMENT)
      throw new IllegalArgumentException(reworded);
    throw status == UNSUPPORTED ? new UnsupportedOperationException(reworded)
                                : new DeviceException(reworded);
  }

  /** Notes the stream as a user of the call's memory. A graph that records the call keeps that. */
  private void noteUses() {
    for (int at = 0; at < memories.size(); at++) memories.get(at).noteUse(stream);
    // A recording should not begin or end while another thread is in a call on its stream. If one
    // does, the call may be in the graph, so the graph keeps its memory.
    Recording graph = recording != null ? recording : stream.recording.get();
    if (graph != null)
      memories.forEach(graph::keep);
    stream = null;
    recording = null;
  }

  @Override
  public void close() {
    if (stream != null)
      noteUses();
    memories.clear();
    while (heldCount > 0) {
      held[--heldCount].release();
      held[heldCount] = null;
    }
    used = ERROR_BYTES;
    if (!isPooled || !POOL.offer(this))
      allocation.close();
  }
}
