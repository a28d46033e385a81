package org.tadwise;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;

/**
 * A view of memory on the host or a GPU. Views share their source's memory, and keep it from the
 * garbage collector; closing the source frees it, once no call or queued work is using it.
 *
 * <p>A view or a wrapped shape that reaches outside its memory throws IndexOutOfBoundsException.
 */
public final class Tensor implements AutoCloseable {
  final Layout layout;
  final Memory memory;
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
    return new Tensor(Memory.allocate(stream, device, bytes), dtype, layout, false);
  }

  /**
   * Shares a direct buffer in the machine's byte order, from its position to its limit. With no
   * shape, the tensor is a scalar: the first element alone.
   */
  public static Tensor wrap(ByteBuffer buffer, DType dtype, long... shape) {
    Memory memory = Memory.of(buffer, 1);
    if (dtype.size() > 1)
      requireNative(buffer.order());
    return new Tensor(memory, dtype, Layout.dense(shape, 0), false);
  }

  /** Shares a direct buffer as F32, from its position. With no shape, it has one axis. */
  public static Tensor wrap(FloatBuffer buffer, long... shape) {
    return wrapTyped(buffer, buffer.order(), DType.F32, shape);
  }

  /** Shares a direct buffer as F64, from its position. With no shape, it has one axis. */
  public static Tensor wrap(DoubleBuffer buffer, long... shape) {
    return wrapTyped(buffer, buffer.order(), DType.F64, shape);
  }

  /** Shares a direct buffer as I16, from its position. With no shape, it has one axis. */
  public static Tensor wrap(ShortBuffer buffer, long... shape) {
    return wrapTyped(buffer, buffer.order(), DType.I16, shape);
  }

  /** Shares a direct buffer as I32, from its position. With no shape, it has one axis. */
  public static Tensor wrap(IntBuffer buffer, long... shape) {
    return wrapTyped(buffer, buffer.order(), DType.I32, shape);
  }

  /** Shares a direct buffer as I64, from its position. With no shape, it has one axis. */
  public static Tensor wrap(LongBuffer buffer, long... shape) {
    return wrapTyped(buffer, buffer.order(), DType.I64, shape);
  }

  private static Tensor wrapTyped(Buffer buffer, ByteOrder order, DType dtype, long[] given) {
    Memory memory = Memory.of(buffer, dtype.size());
    requireNative(order);
    long[] shape = given.length == 0 ? new long[] {buffer.remaining()} : given;
    return new Tensor(memory, dtype, Layout.dense(shape, 0), false);
  }

  private static void requireNative(ByteOrder order) {
    if (order != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("the buffer's byte order is " + order
          + "; call order(ByteOrder.nativeOrder()) on the ByteBuffer before you use it");
    }
  }

  /**
   * Shares so many bytes of another library's memory, which the caller must keep alive and in
   * place. With no shape, the tensor is a scalar: the first element alone.
   */
  public static Tensor wrap(
      long address, long bytes, Device device, int deviceId, DType dtype, long... shape) {
    return new Tensor(
        Memory.at(address, bytes, device, deviceId), dtype, Layout.dense(shape, 0), false);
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
    return allocate(dtype, shape).copyIn(values, length, dtype);
  }

  /**
   * Fills the tensor from an array of as many elements, in row-major order, and returns the tensor.
   * The values are converted to its dtype. It makes one copy, and allocates nothing on the host.
   * For a GPU tensor, it first waits for the streams that have used that.
   */
  public Tensor copyFrom(float[] values) {
    return copyIn(values, values.length, DType.F32);
  }

  /** Fills the tensor from an array, as {@link #copyFrom(float[])} does. */
  public Tensor copyFrom(double[] values) {
    return copyIn(values, values.length, DType.F64);
  }

  /** Fills the tensor from an array, as {@link #copyFrom(float[])} does. */
  public Tensor copyFrom(byte[] values) {
    return copyIn(values, values.length, DType.I8);
  }

  /** Fills the tensor from an array, as {@link #copyFrom(float[])} does. */
  public Tensor copyFrom(short[] values) {
    return copyIn(values, values.length, DType.I16);
  }

  /** Fills the tensor from an array, as {@link #copyFrom(float[])} does. */
  public Tensor copyFrom(int[] values) {
    return copyIn(values, values.length, DType.I32);
  }

  /** Fills the tensor from an array, as {@link #copyFrom(float[])} does. */
  public Tensor copyFrom(long[] values) {
    return copyIn(values, values.length, DType.I64);
  }

  /** Fills the tensor from an array, as {@link #copyFrom(float[])} does. */
  public Tensor copyFrom(boolean[] values) {
    return copyIn(values, values.length, DType.BOOL);
  }

  /**
   * Fills an array of as many elements from the tensor, in row-major order, and returns the array.
   * It is the reverse of {@link #copyFrom(float[])}.
   */
  public float[] copyTo(float[] values) {
    ArrayCopy.toArray(this, values, values.length, DType.F32);
    return values;
  }

  /** Fills an array from the tensor, as {@link #copyTo(float[])} does. */
  public double[] copyTo(double[] values) {
    ArrayCopy.toArray(this, values, values.length, DType.F64);
    return values;
  }

  /** Fills an array from the tensor, as {@link #copyTo(float[])} does. */
  public byte[] copyTo(byte[] values) {
    ArrayCopy.toArray(this, values, values.length, DType.I8);
    return values;
  }

  /** Fills an array from the tensor, as {@link #copyTo(float[])} does. */
  public short[] copyTo(short[] values) {
    ArrayCopy.toArray(this, values, values.length, DType.I16);
    return values;
  }

  /** Fills an array from the tensor, as {@link #copyTo(float[])} does. */
  public int[] copyTo(int[] values) {
    ArrayCopy.toArray(this, values, values.length, DType.I32);
    return values;
  }

  /** Fills an array from the tensor, as {@link #copyTo(float[])} does. */
  public long[] copyTo(long[] values) {
    ArrayCopy.toArray(this, values, values.length, DType.I64);
    return values;
  }

  /** Fills an array from the tensor, as {@link #copyTo(float[])} does. */
  public boolean[] copyTo(boolean[] values) {
    ArrayCopy.toArray(this, values, values.length, DType.BOOL);
    return values;
  }

  private Tensor copyIn(Object values, int length, DType arrayType) {
    ArrayCopy.fromArray(writable(), values, length, arrayType);
    return this;
  }

  /** Converts to F32, in row-major order. */
  public float[] toFloatArray() {
    return copyTo(new float[arrayLength()]);
  }

  /** Converts to F64, in row-major order. */
  public double[] toDoubleArray() {
    return copyTo(new double[arrayLength()]);
  }

  /** Converts to I8, in row-major order. */
  public byte[] toByteArray() {
    return copyTo(new byte[arrayLength()]);
  }

  /** Converts to I16, in row-major order. */
  public short[] toShortArray() {
    return copyTo(new short[arrayLength()]);
  }

  /** Converts to I32, in row-major order. */
  public int[] toIntArray() {
    return copyTo(new int[arrayLength()]);
  }

  /** Converts to I64, in row-major order. */
  public long[] toLongArray() {
    return copyTo(new long[arrayLength()]);
  }

  /** Converts to BOOL, in row-major order. */
  public boolean[] toBooleanArray() {
    return copyTo(new boolean[arrayLength()]);
  }

  private int arrayLength() {
    if (count() > Integer.MAX_VALUE - 8)
      throw new UnsupportedOperationException(
          "no Java array holds " + count() + " elements; slice the tensor");
    return (int) count();
  }

  /**
   * Returns one element, converted to F32. It takes an index for each axis, or none if the tensor
   * has only one element. A negative index counts from the end.
   */
  public float getFloat(long... indices) {
    return view(dtype, layout.element(indices)).copyTo(new float[1])[0];
  }

  /** Returns one element, converted to F64, as {@link #getFloat} does. */
  public double getDouble(long... indices) {
    return view(dtype, layout.element(indices)).copyTo(new double[1])[0];
  }

  /** Returns one element, converted to I32, as {@link #getFloat} does. */
  public int getInt(long... indices) {
    return view(dtype, layout.element(indices)).copyTo(new int[1])[0];
  }

  /** Returns one element, converted to I64, as {@link #getFloat} does. */
  public long getLong(long... indices) {
    return view(dtype, layout.element(indices)).copyTo(new long[1])[0];
  }

  /** Returns one element, converted to BOOL, as {@link #getFloat} does. */
  public boolean getBoolean(long... indices) {
    return view(dtype, layout.element(indices)).copyTo(new boolean[1])[0];
  }

  /**
   * Returns a buffer that shares the elements of a dense tensor in host, pinned or managed memory,
   * in the machine's byte order. The memory is not freed while the buffer is reachable, even if the
   * tensor is closed.
   */
  public ByteBuffer asByteBuffer() {
    Layout.require(
        device() != Device.CUDA, "the tensor is on a GPU; bring it back with Stream.toHost");
    Layout.require(layout.isDense(), "only a dense tensor has a buffer; copy it first");
    long bytes = count() * dtype.size();
    if (bytes > Integer.MAX_VALUE)
      throw new UnsupportedOperationException(
          "no ByteBuffer holds " + bytes + " bytes; slice the tensor");
    Resource resource = openMemory().resource;
    ByteBuffer buffer = resource.share(layout.offset() * dtype.size(), (int) bytes);
    return (memory.isReadOnly ? buffer.asReadOnlyBuffer() : buffer).order(ByteOrder.nativeOrder());
  }

  /** Returns the indices from start up to end along an axis. */
  public Tensor slice(int axis, long start, long end) {
    return slice(axis, start, end, 1);
  }

  /** Returns every step-th index from start up to end along an axis. */
  public Tensor slice(int axis, long start, long end, long step) {
    return view(dtype, layout.slice(axis, start, end, step));
  }

  /** Returns one index along an axis, without that axis. A negative index counts from the end. */
  public Tensor select(int axis, long index) {
    return view(dtype, layout.select(axis, index));
  }

  /** Returns the tensor with a new axis of extent 1, which is the result's axis of that number. */
  public Tensor unsqueeze(int axis) {
    return view(dtype, layout.unsqueeze(axis));
  }

  /** Returns the axes in this order, or with none given in reverse. */
  public Tensor transpose(int... order) {
    return view(dtype, layout.transpose(order));
  }

  /** Returns a dense tensor's elements in another shape. One extent may be -1, to be inferred. */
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
    return new Tensor(openMemory(), viewType, viewLayout, true);
  }

  /**
   * Returns the address of the element whose indices are all 0. It is valid only while the tensor
   * is open and reachable. Other code may then use GPU memory on any stream, so from this call on,
   * closing it waits for the GPU.
   */
  public long address() {
    try (Frame frame = Frame.open()) {
      long start = frame.hold(openMemory().resource);
      memory.noteAddressShared();
      return start + layout.offset() * dtype.size();
    }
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

  Memory openMemory() {
    if (isClosed || memory.resource.isClosed())
      throw new IllegalStateException("the tensor is closed");
    return memory;
  }

  Tensor writable() {
    Layout.require(!memory.isReadOnly, "the output is a read-only buffer");
    return this;
  }

  /** Frees memory that it owns. GPU memory is freed in stream order, with no wait. */
  @Override
  public void close() {
    isClosed = true;
    if (!isView)
      memory.resource.close();
  }

  /** Shows its dtype, shape, kind of memory and values. Of many values it shows only the edges. */
  @Override
  public String toString() {
    String heading = dtype + Arrays.toString(layout.shape()) + " in " + device() + " memory";
    try {
      return heading + ": " + TensorText.of(this);
    } catch (RuntimeException unreadable) {
      return heading + " (" + unreadable.getMessage() + ")";
    }
  }
}
