package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.junit.jupiter.api.Test;
import org.tadwise.OperationsTest.OnEachDevice;

class MemoryTest {
  private static final int LONG = 1 << 22;

  private static void refused(String words, Runnable call) {
    assertTrue(
        assertThrows(IllegalArgumentException.class, call::run).getMessage().contains(words));
  }

  @Test
  void directBuffersAreSharedFromTheirPosition() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(16).order(ByteOrder.nativeOrder());
    Tensor tail = Tensor.wrap(buffer.putInt(7), DType.I32, 3);
    Stream.host().copy(Tensor.of(new short[] {1, 2, 3}), tail);
    assertEquals(7, buffer.getInt(0));
    assertEquals(3, buffer.getInt(12));
    assertThrows(IndexOutOfBoundsException.class, () -> Tensor.wrap(buffer, DType.I32, 4));
    refused("byte order",
        () -> Tensor.wrap(buffer.duplicate().order(ByteOrder.BIG_ENDIAN), DType.I32, 1));
    refused("heap", () -> Tensor.wrap(ByteBuffer.allocate(4), DType.U8, 4));
    refused("read-only",
        () -> Stream.host().copy(tail, Tensor.wrap(buffer.asReadOnlyBuffer(), DType.U8, 3)));
  }

  @Test
  void viewsStayWithinTheirMemory() {
    Tensor x = Tensor.of(new int[] {1, 2, 3, 4}, 2, 2);
    assertArrayEquals(
        new int[] {4, 3, 2, 1}, x.strided(new long[] {4}, new long[] {-1}, 3).toIntArray());
    assertArrayEquals(
        new float[] {1}, Tensor.of(new short[] {0x3F80}).reinterpret(DType.BF16).toFloatArray());
    assertArrayEquals(new byte[] {3, 4},
        Tensor.wrap(x.address() + 8, 8, Device.CPU, 0, DType.I32, 2).toByteArray());
    assertThrows(
        IndexOutOfBoundsException.class, () -> x.strided(new long[] {4}, new long[] {-1}, 2));
    assertThrows(IndexOutOfBoundsException.class, () -> x.slice(0, 1, 3));
    assertThrows(
        ArithmeticException.class, () -> x.strided(new long[] {5}, new long[] {1L << 62}, 0));
    refused("dense", () -> x.transpose().reshape(4));
    refused("each axis once", () -> x.transpose(0, 0));
    refused("broadcast", () -> x.broadcastTo(2, 3));
    x.close();
  }

  @Test
  void wrappingWithNoShapeGivesAScalar() {
    Tensor first = Tensor.wrap(ByteBuffer.allocateDirect(4).put(0, (byte) 5), DType.I8);
    assertEquals(0, first.rank());
    assertArrayEquals(new byte[] {5}, first.toByteArray());
  }

  @Test
  void arraysHoldOnlyTheViewsElements() {
    Tensor x = Tensor.of(new int[] {1, 2, 3, 4, 5, 6}, 3, 2);
    Tensor row = x.slice(0, 1, 2);
    assertArrayEquals(new int[] {3, 4}, row.toIntArray());
    assertArrayEquals(new int[] {2, 4, 6}, x.slice(1, 1, 2).toIntArray());
    assertArrayEquals(new int[] {3, 4, 3, 4}, row.broadcastTo(2, 2).toIntArray());
    assertArrayEquals(new int[] {}, x.slice(1, 2, 2).toIntArray());
    row.close();
    assertThrows(IllegalStateException.class, row::toIntArray);
  }

  @Test
  void aTextLongerThanAPooledFrameCompiles() {
    try (Expression padded = new Expression("x",
             "x + 1 # "
                 + "-".repeat(60_000))) {
      assertArrayEquals(
          new int[] {3}, Stream.host().elementApply(padded, Tensor.scalar(2))[0].toIntArray());
    }
  }

  @OnEachDevice
  void memoryPastFourGibibytes(Device device) {
    long size = (1L << 32) + 16;
    try (Stream stream = OperationsTest.streamOn(device);
         Tensor big = stream.allocate(DType.U8, size)) {
      stream.copy(Tensor.scalar(1), big.slice(0, 0, 16));
      stream.copy(Tensor.scalar(2), big.slice(0, size - 16, size));
      assertArrayEquals(
          new int[] {1, 2}, stream.toHost(big.slice(0, 15, size, 1L << 32)).toIntArray());
      assertThrows(UnsupportedOperationException.class, big::toByteArray);
    }
  }

  @OnEachDevice
  void closingTwiceIsHarmlessAndUseAfterItThrows(Device device) {
    Stream stream = OperationsTest.streamOn(device);
    Tensor x = stream.allocate(DType.F32, 4);
    Tensor view = x.slice(0, 0, 2);
    Expression same = new Expression("x", "x");
    for (int turn = 0; turn < 2; turn++) {
      x.close();
      same.close();
    }
    assertThrows(IllegalStateException.class, () -> stream.copy(view));
    assertThrows(IllegalStateException.class, () -> stream.elementApply(same, Tensor.scalar(1)));
    stream.close();
    assertThrows(IllegalStateException.class, stream::synchronize);
  }

  private static long sumOfOnes(Stream stream, Tensor ones) {
    return stream.toHost(stream.reduceSame(ReduceOp.SUM, ones)).toLongArray()[0];
  }

  @OnEachDevice
  void temporariesSurviveCollectionDuringACall(Device device) {
    Stream stream = OperationsTest.streamOn(device);
    CompletableFuture<Void> calls = CompletableFuture.runAsync(() -> {
      for (int turn = 0; turn < 30; turn++)
        assertEquals(
            LONG, sumOfOnes(stream, stream.tile(stream.copy(Tensor.of(new int[] {1})), LONG)));
    });
    while (!calls.isDone()) {
      System.gc();
      Thread.yield();
    }
    calls.join();
  }

  @OnEachDevice
  void closingDuringACallIsSafe(Device device) throws InterruptedException {
    for (int turn = 0; turn < 10; turn++) {
      Stream stream = OperationsTest.streamOn(device);
      Tensor ones = stream.copy(Tensor.scalar(1), stream.allocate(DType.I32, LONG));
      CompletableFuture<Void> calls = CompletableFuture.runAsync(() -> {
        while (true) assertEquals(LONG, sumOfOnes(stream, ones));
      });
      Thread.sleep(turn * 3L);
      ones.close();
      stream.close();
      assertEquals(IllegalStateException.class,
          assertThrows(ExecutionException.class, calls::get).getCause().getClass());
    }
  }

  private static Object versionInANewLoader() throws Exception {
    URL jar = Handle.class.getProtectionDomain().getCodeSource().getLocation();
    try (URLClassLoader loader = new URLClassLoader(new URL[] {jar}, null)) {
      return loader.loadClass("org.tadwise.Handle").getMethod("version").invoke(null);
    }
  }

  @Test
  void otherClassLoadersAndAnotherFolder() throws Exception {
    assertEquals(Handle.version(), versionInANewLoader());
    System.setProperty("org.tadwise.tmpdir", "/dev/null/missing");
    try {
      assertTrue(assertThrows(Exception.class, MemoryTest::versionInANewLoader)
                     .getCause()
                     .getMessage()
                     .contains("/dev/null/missing"));
    } finally {
      System.clearProperty("org.tadwise.tmpdir");
    }
  }
}
