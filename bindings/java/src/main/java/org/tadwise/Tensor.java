package org.tadwise;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * A view of memory on the host or a GPU. Views share their source's memory, and keep it from the
 * garbage collector; closing the source frees it, once no call or queued work is using it.
 *
 * <p>A view or a wrapped shape that reaches outside its memory throws IndexOutOfBoundsException.
 */
public final class Tensor implements AutoCloseable {
  /** What views have in common. */
  private record Memory(
      Resource resource, long bytes, Device device, int deviceId, boolean isReadOnly) {}

  final Layout layout;
  private final Memory memory;
  private final DType dtype;
  private final boolean isView;
  private volatile boolean isClosed;

  private Tensor(Memory memory, DType dtype, Layout layout, boolean isView) {
    layout.checkWithin(memory.bytes / dtype.size());
    this.memory = memory;
    this.dtype = dtype;
    this.layout = layout;
    this.isView = isView;
  }

  /** Allocates uninitialised host memory. */
  public static Tensor allocate(DType dtype, long... shape) {
    return Stream.host().allocate(dtype, shape);
  }

  static Tensor allocate(Stream stream, Device device, DType dtype, long[] shape) {
    Layout layout = Layout.dense(shape, 0);
    long bytes = Math.multiplyExact(Layout.count(layout.shape()), dtype.size());
    try (Frame frame = Frame.open()) {
      long data = frame.reserve(8);
      long nativeStream = frame.hold(stream.resource);
      int status = Native.alloc(nativeStream, device.code, bytes, data, frame.error());
      if (status == Frame.OUT_OF_MEMORY) {
        // Tensors that were dropped without being closed may hold the memory that is missing.
        NativeMemory.of(device).reclaim();
        status = Native.alloc(nativeStream, device.code, bytes, data, frame.error());
      }
      frame.check(status);
      Resource resource = new Resource("tensor", frame.longAt(data), Native::free, device, bytes);
      return new Tensor(
          new Memory(resource, bytes, device, device == Device.CPU ? 0 : stream.deviceId, false),
          dtype, layout, false);
    }
  }

  /**
   * Shares a direct buffer in the machine's byte order, from its position to its limit. With no
   * shape, the tensor is a scalar: the first element alone.
   */
  public static Tensor wrap(ByteBuffer buffer, DType dtype, long... shape) {
    Layout.require(buffer.isDirect(), "a heap buffer can move; use a direct one, or Tensor.of");
    Layout.require(dtype.size() == 1 || buffer.order() == ByteOrder.nativeOrder(),
        "the buffer's byte order is " + buffer.order() + "; set it to ByteOrder.nativeOrder()");
    ByteBuffer window = buffer.slice();
    Resource resource = new Resource("tensor", Native.addressOf(window), window);
    return new Tensor(new Memory(resource, window.capacity(), Device.CPU, 0, buffer.isReadOnly()),
        dtype, Layout.dense(shape, 0), false);
  }

  /**
   * Shares `bytes` of another library's memory, which the caller must keep alive and in place. With
   * no shape, the tensor is a scalar: the first element alone.
   */
  public static Tensor wrap(
      long address, long bytes, Device device, int deviceId, DType dtype, long... shape) {
    Memory memory =
        new Memory(new Resource("tensor", address, null), bytes, device, deviceId, false);
    return new Tensor(memory, dtype, Layout.dense(shape, 0), false);
  }

  /** Makes a rank-0 F64 in host memory, which any stream takes by value. */
  public static Tensor scalar(double value) {
    return wrap(
        ByteBuffer.allocateDirect(8).order(ByteOrder.nativeOrder()).putDouble(0, value), DType.F64);
  }

  /** Makes a rank-0 I64 in host memory, which any stream takes by value. */
  public static Tensor scalar(long value) {
    return wrap(
        ByteBuffer.allocateDirect(8).order(ByteOrder.nativeOrder()).putLong(0, value), DType.I64);
  }

  /** Copies an array into host memory, as F32. With no shape, it has one axis. */
  public static Tensor of(float[] values, long... shape) {
    return fromArray(values, values.length, DType.F32, shape);
  }

  /** Copies an array into host memory, as F64. With no shape, it has one axis. */
  public static Tensor of(double[] values, long... shape) {
    return fromArray(values, values.length, DType.F64, shape);
  }

  /** Copies an array into host memory, as I8. With no shape, it has one axis. */
  public static Tensor of(byte[] values, long... shape) {
    return fromArray(values, values.length, DType.I8, shape);
  }

  /** Copies an array into host memory, as I16. With no shape, it has one axis. */
  public static Tensor of(short[] values, long... shape) {
    return fromArray(values, values.length, DType.I16, shape);
  }

  /** Copies an array into host memory, as I32. With no shape, it has one axis. */
  public static Tensor of(int[] values, long... shape) {
    return fromArray(values, values.length, DType.I32, shape);
  }

  /** Copies an array into host memory, as I64. With no shape, it has one axis. */
  public static Tensor of(long[] values, long... shape) {
    return fromArray(values, values.length, DType.I64, shape);
  }

  /** Copies an array into host memory, as BOOL. With no shape, it has one axis. */
  public static Tensor of(boolean[] values, long... shape) {
    return fromArray(values, values.length, DType.BOOL, shape);
  }

  private static Tensor fromArray(Object values, int length, DType dtype, long[] given) {
    long[] shape = given.length == 0 ? new long[] {length} : given.clone();
    if (Layout.count(shape) != length) {
      throw new IllegalArgumentException(
          "the shape " + Arrays.toString(shape) + " does not hold " + length + " elements");
    }
    Tensor tensor = allocate(dtype, shape);
    tensor.copyArray(values, false);
    return tensor;
  }

  /** Converts to F32, in row-major order. */
  public float[] toFloatArray() {
    return intoArray(new float[arrayLength()], DType.F32);
  }

  /** Converts to F64, in row-major order. */
  public double[] toDoubleArray() {
    return intoArray(new double[arrayLength()], DType.F64);
  }

  /** Converts to I8, in row-major order. */
  public byte[] toByteArray() {
    return intoArray(new byte[arrayLength()], DType.I8);
  }

  /** Converts to I16, in row-major order. */
  public short[] toShortArray() {
    return intoArray(new short[arrayLength()], DType.I16);
  }

  /** Converts to I32, in row-major order. */
  public int[] toIntArray() {
    return intoArray(new int[arrayLength()], DType.I32);
  }

  /** Converts to I64, in row-major order. */
  public long[] toLongArray() {
    return intoArray(new long[arrayLength()], DType.I64);
  }

  /** Converts to BOOL, in row-major order. */
  public boolean[] toBooleanArray() {
    return intoArray(new boolean[arrayLength()], DType.BOOL);
  }

  private int arrayLength() {
    if (count() > Integer.MAX_VALUE - 8)
      throw new UnsupportedOperationException(
          "no Java array holds " + count() + " elements; slice the tensor");
    return (int) count();
  }

  /** A GPU tensor is first brought back with {@link Stream#toHost}, which orders the copy. */
  private <A> A intoArray(A array, DType arrayType) {
    Layout.require(
        device() != Device.CUDA, "the tensor is on a GPU; bring it back with Stream.toHost");
    if (dtype == arrayType && layout.isDense()) {
      copyArray(array, true);
      return array;
    }
    try (Tensor dense = allocate(arrayType, layout.shape())) {
      Stream.host().copy(this, dense).copyArray(array, true);
    }
    return array;
  }

  /** Copies a dense tensor's bytes to or from an array of the same type and length. */
  private void copyArray(Object array, boolean toArray) {
    try (Frame frame = Frame.open()) {
      Native.copyArray(array, addressHeldBy(frame), count() * dtype.size(), toArray);
    }
  }

  /** Returns the indices from start up to end along an axis. */
  public Tensor slice(int axis, long start, long end) {
    return slice(axis, start, end, 1);
  }

  /** Returns every step-th index from start up to end along an axis. */
  public Tensor slice(int axis, long start, long end, long step) {
    return view(dtype, layout.slice(axis, start, end, step));
  }

  /** Returns the axes in this order, or with none given in reverse. */
  public Tensor transpose(int... order) {
    return view(dtype, layout.transpose(order));
  }

  /** Returns a dense tensor's elements in another shape. */
  public Tensor reshape(long... shape) {
    return view(dtype, layout.reshape(shape));
  }

  /** Returns the tensor repeated along its axes of extent 1, and along new leading ones. */
  public Tensor broadcastTo(long... shape) {
    return view(dtype, layout.broadcastTo(shape));
  }

  /**
   * Returns any view of the same memory; the strides, and the offset from its start, are in
   * elements.
   */
  public Tensor strided(long[] shape, long[] strides, long offset) {
    return view(dtype, new Layout(shape.clone(), strides.clone(), offset));
  }

  /** Returns the same bits as another dtype of the same size: shorts as BF16, say. */
  public Tensor reinterpret(DType other) {
    Layout.require(other.size() == dtype.size(), other + " is not of the size of " + dtype);
    return view(other, layout);
  }

  private Tensor view(DType viewType, Layout viewLayout) {
    address();
    return new Tensor(memory, viewType, viewLayout, true);
  }

  /**
   * Returns the address of the element whose indices are all 0. It is valid only while the tensor
   * is open and reachable.
   */
  public long address() {
    try (Frame frame = Frame.open()) {
      return addressHeldBy(frame);
    }
  }

  /** Returns {@link #address}, and keeps the memory from being freed until the frame is closed. */
  private long addressHeldBy(Frame frame) {
    return frame.hold(openMemory()) + layout.offset() * dtype.size();
  }

  /** Returns the type of its elements. */
  public DType dtype() {
    return dtype;
  }

  /** Returns the kind of its memory. */
  public Device device() {
    return memory.device;
  }

  /** Returns its GPU's number, or 0. */
  public int deviceId() {
    return memory.deviceId;
  }

  /** Returns how many axes it has. */
  public int rank() {
    return layout.shape().length;
  }

  /** Returns how many elements it has. */
  public long count() {
    return Layout.count(layout.shape());
  }

  /** Returns its extents. */
  public long[] shape() {
    return layout.shape().clone();
  }

  /** Returns its strides, in elements. */
  public long[] strides() {
    return layout.strides().clone();
  }

  Resource openMemory() {
    if (isClosed)
      throw new IllegalStateException("the tensor is closed");
    return memory.resource;
  }

  Tensor writable() {
    Layout.require(!memory.isReadOnly, "the output is a read-only buffer");
    return this;
  }

  @Override
  public void close() {
    isClosed = true;
    if (!isView)
      memory.resource.close();
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(layout.shape()) + " in " + device() + " memory";
  }
}
