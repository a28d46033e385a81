package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import org.junit.jupiter.api.Test;
import org.tadwise.OperationsTest.OnEachDevice;

/** Values pass between tensors and Java's arrays and buffers. */
class ArraysTest extends OnStream {
  private static ByteBuffer direct(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
  }

  @OnEachDevice
  void everyKindOfArrayGoesInAndOut(Device device) {
    start(device);
    Tensor t = stream.allocate(DType.F64, 2);
    assertArrayEquals(
        new double[] {1.5, -2}, t.copyFrom(new float[] {1.5F, -2}).copyTo(new double[2]));
    assertArrayEquals(
        new float[] {0.1F, 3}, t.copyFrom(new double[] {0.1, 3}).copyTo(new float[2]));
    assertArrayEquals(new short[] {-7, 8}, t.copyFrom(new byte[] {-7, 8}).copyTo(new short[2]));
    assertArrayEquals(new int[] {-300, 9}, t.copyFrom(new short[] {-300, 9}).copyTo(new int[2]));
    assertArrayEquals(
        new long[] {1 << 30, 0}, t.copyFrom(new int[] {1 << 30, 0}).copyTo(new long[2]));
    assertArrayEquals(
        new boolean[] {true, false}, t.copyFrom(new long[] {1L << 40, 0}).copyTo(new boolean[2]));
    assertArrayEquals(
        new byte[] {0, 1}, t.copyFrom(new boolean[] {false, true}).copyTo(new byte[2]));
    assertEquals(200, stream.allocate(DType.U8).copyFrom(new byte[] {(byte) 200}).getInt());
  }

  @OnEachDevice
  void viewsAreCopiedInRowMajorOrder(Device device) {
    start(device);
    float[] values = new float[6];
    assertSame(values, x.transpose().copyTo(values));
    assertArrayEquals(new float[] {1, -3, 2, 0, 4, 9}, values);
    x.select(1, -1).copyFrom(new int[] {7, 8});
    assertArrayEquals(new float[] {1, 2, 7, -3, 0, 8}, x.toFloatArray());
    x.slice(1, 1, 1).copyFrom(new float[0]);
  }

  @OnEachDevice
  void aCopyFollowsTheWorkOnEveryStream(Device device) {
    start(device);
    int count = 1 << 24;
    Tensor ones = stream.copy(Tensor.scalar(1), stream.allocate(DType.I32, count));
    Tensor totals = stream.copy(Tensor.of(new long[2]));
    stream.synchronize();
    Stream other = OperationsTest.streamOn(device);
    Expression add = new Expression("x, total", "total + sum(x)");
    Tensor first = totals.slice(0, 0, 1);
    for (int turn = 0; turn < 50; turn++)
      other.apply(add, new Tensor[] {ones, first}, new Tensor[] {first});
    stream.copy(Tensor.scalar(5L), totals.select(0, 1));
    assertArrayEquals(new long[] {50L * count, 5}, totals.toLongArray());
  }

  @OnEachDevice
  void aCopyIsNeverRecorded(Device device) {
    start(device);
    Tensor onHost = Tensor.of(new float[] {1, 2});
    Tensor out = stream.copy(onHost);
    Graph graph = stream.recordGraph(() -> {
      onHost.copyFrom(new float[] {3, 4});
      assertThrows(UnsupportedOperationException.class, () -> stream.toHost(out));
      if (device == Device.CUDA)
        assertThrows(IllegalStateException.class, () -> out.copyTo(new float[2]));
    });
    assertArrayEquals(new float[] {3, 4}, onHost.toFloatArray());
    onHost.copyFrom(new float[] {5, 6});
    stream.launch(graph);
    assertArrayEquals(new float[] {5, 6}, onHost.toFloatArray());
  }

  @Test
  void aBadCopyIsRefused() {
    start(Device.CPU);
    expectRefusal("the array has 5 elements, but the tensor has 6", () -> x.copyFrom(new float[5]));
    expectRefusal("the array has 7 elements", () -> x.copyTo(new float[7]));
    expectRefusal("read-only",
        () -> Tensor.wrap(direct(4).asFloatBuffer().asReadOnlyBuffer()).copyFrom(new float[1]));
    expectRefusal("overlap", () -> x.select(0, 0).broadcastTo(2, 3).copyFrom(new float[6]));
    x.close();
    assertThrows(IllegalStateException.class, () -> x.copyTo(new float[6]));
  }

  @Test
  void copiesAllocateNothing() {
    start(Device.CPU);
    var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    float[] floats = new float[6];
    double[] doubles = new double[6];
    Tensor turned = x.transpose();
    int turns = 10_000;
    long before = 0;
    for (int turn = -10; turn < turns; turn++) {
      if (turn == 0)
        before = threads.getCurrentThreadAllocatedBytes();
      x.copyFrom(floats);
      turned.copyTo(doubles);
    }
    long bytes = threads.getCurrentThreadAllocatedBytes() - before;
    assertTrue(bytes < turns, bytes + " bytes were allocated");
  }

  @Test
  void typedBuffersAreSharedFromTheirPosition() {
    FloatBuffer floats = direct(20).asFloatBuffer().put(9);
    Tensor matrix = Tensor.wrap(floats, 2, 2).copyFrom(new int[] {1, 2, 3, 4});
    assertEquals(DType.F32, matrix.dtype());
    assertEquals(9, floats.get(0));
    assertEquals(4, floats.get(4));
    assertArrayEquals(shape(4), Tensor.wrap(floats).shape());
    assertEquals(0.1, Tensor.wrap(direct(8).asDoubleBuffer().put(0, 0.1)).getDouble());
    assertEquals(-5, Tensor.wrap(direct(2).asShortBuffer().put(0, (short) -5)).getInt());
    assertEquals(1 << 30, Tensor.wrap(direct(4).asIntBuffer().put(0, 1 << 30)).getInt());
    assertEquals(1L << 62, Tensor.wrap(direct(8).asLongBuffer().put(0, 1L << 62)).getLong());
    assertThrows(IndexOutOfBoundsException.class, () -> Tensor.wrap(floats, 5));
    expectRefusal("heap", () -> Tensor.wrap(FloatBuffer.allocate(4)));
    expectRefusal("byte order", () -> Tensor.wrap(ByteBuffer.allocateDirect(4).asFloatBuffer()));
  }

  @OnEachDevice
  void aByteBufferSharesHostAndPinnedMemory(Device device) {
    start(device);
    Tensor shared =
        stream.allocate(device == Device.CPU ? device : Device.CUDA_HOST, DType.F32, 2, 3);
    stream.copy(x, shared);
    stream.synchronize();
    FloatBuffer row = shared.select(0, 1).asByteBuffer().asFloatBuffer();
    assertEquals(FloatBuffer.wrap(new float[] {-3, 0, 9}), row);
    row.put(1, 6);
    assertEquals(6, shared.getFloat(1, 1));
    assertEquals(0, shared.slice(0, 0, 0).asByteBuffer().capacity());
    expectRefusal("dense", () -> shared.transpose().asByteBuffer());
    if (device == Device.CUDA)
      expectRefusal("Stream.toHost", x::asByteBuffer);
    assertFalse(shared.asByteBuffer().isReadOnly());
    assertTrue(Tensor.wrap(direct(4).asReadOnlyBuffer(), DType.U8, 4).asByteBuffer().isReadOnly());
  }

  /** The tensor is large enough for malloc to unmap it, so an early free would crash the JVM. */
  static final class OutliveTheTensor {
    public static void main(String[] arguments) throws InterruptedException {
      int bytes = 64 << 20;
      Tensor tensor = Tensor.allocate(DType.U8, bytes);
      FloatBuffer floats = tensor.asByteBuffer().asFloatBuffer();
      tensor.close();
      System.gc();
      Thread.sleep(20);
      assertEquals(3, floats.put(1000, 3).get(1000));
      assertThrows(IllegalStateException.class, tensor::asByteBuffer);
      floats = null;
      // The child's deadline ends this loop if the memory is never freed.
      while (NativeMemory.of(Device.CPU).bytes() >= bytes) System.gc();
    }
  }

  @Test
  void aByteBufferKeepsItsMemoryUntilItIsDropped() throws Exception {
    new ChildJvm().run(OutliveTheTensor.class);
  }
}
