package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Native memory that a program drops without closing it is freed before it piles up. */
class CollectionTest {
  private static final int MIB = 1 << 20;
  private static final ChildJvm SMALL_HEAP = new ChildJvm("-Xmx256m");

  /** Reads one of this process's sizes from Linux, which knows nothing of the binding's counts. */
  private static long processBytes(String field) throws IOException {
    for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
      if (line.startsWith(field + ":"))
        return 1024 * Long.parseLong(line.replaceAll("\\D", ""));
    }
    throw new IOException("Linux does not report " + field);
  }

  private static void expectPeakBelow(long mebibytes) throws IOException {
    long peak = processBytes("VmHWM") / MIB;
    assertTrue(peak < mebibytes, peak + " MiB were resident");
  }

  private static long collections() {
    return ManagementFactory.getGarbageCollectorMXBeans()
        .stream()
        .mapToLong(GarbageCollectorMXBean::getCollectionCount)
        .sum();
  }

  /** Drops 2 GiB of tensors, from 16 threads. */
  static final class DropTensors {
    public static void main(String[] arguments) throws Exception {
      float[] image = new float[MIB / 4];
      Arrays.fill(image, 7);
      Stream stream = OperationsTest.streamOn(Device.CPU);
      Tensor kept = Tensor.of(image).reshape(1, image.length);
      Expression twice = new Expression("x", "2 * x");
      Map<String, Runnable> sources = new HashMap<>();
      sources.put("of", () -> Tensor.of(image));
      sources.put("copy", () -> stream.copy(kept));
      sources.put("toHost", () -> stream.toHost(kept));
      sources.put("elementApply", () -> stream.elementApply(twice, kept));
      Runnable dropOne = sources.get(arguments[0]);
      ExecutorService threads = Executors.newFixedThreadPool(16);
      List<Future<?>> drops = new ArrayList<>();
      for (int turn = 0; turn < 2048; turn++) drops.add(threads.submit(dropOne));
      threads.shutdown();
      for (Future<?> drop : drops) drop.get();
      expectPeakBelow(1200);
      assertArrayEquals(image, kept.toFloatArray(), "a view must keep its source's memory");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"of", "copy", "toHost", "elementApply"})
  void droppedTensorsDoNotPileUp(String source) throws Exception {
    SMALL_HEAP.run(DropTensors.class, source);
  }

  @ParameterizedTest
  @ValueSource(strings = {"-XX:+DisableExplicitGC", "-XX:+ExplicitGCInvokesConcurrent", "-Xmx16g"})
  void droppedTensorsDoNotPileUpUnderOtherFlags(String flag) throws Exception {
    new ChildJvm("-Xmx256m", "-XX:+UseG1GC", flag).run(DropTensors.class, "of");
  }

  /** Drops eight tensors of 128 MiB in one kind of memory. */
  static final class DropOfOneKind {
    public static void main(String[] arguments) {
      Device kind = Device.valueOf(arguments[0]);
      Stream stream = OperationsTest.streamOn(kind == Device.CPU ? Device.CPU : Device.CUDA);
      long before = NativeMemory.of(kind).bytes();
      Tensor counted = stream.allocate(kind, DType.F32, 32 * MIB);
      assertEquals(128, (NativeMemory.of(kind).bytes() - before) / MIB);
      counted.close();
      assertTrue(NativeMemory.of(kind).bytes() <= before);
      for (int turn = 0; turn < 8; turn++) {
        stream.allocate(kind, DType.F32, 32 * MIB);
        assertTrue(NativeMemory.of(kind).bytes() < 512 * MIB);
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void everyKindOfMemoryIsCountedAndReclaimed(Device kind) throws Exception {
    assumeTrue(kind == Device.CPU || Device.CUDA.count() > 0, "no GPU");
    SMALL_HEAP.run(DropOfOneKind.class, kind.name());
  }

  /** Keeps 512 MiB alive, while it allocates and closes 64 GiB. No page is ever touched. */
  static final class CloseEverything {
    public static void main(String[] arguments) {
      List<Tensor> kept = new ArrayList<>();
      for (int turn = 0; turn < 512; turn++) kept.add(Tensor.allocate(DType.U8, MIB));
      for (int turn = 0; turn < 1024; turn++) Tensor.allocate(DType.U8, 64 * MIB).close();
      assertTrue(collections() < 8, collections() + " collections ran");
      kept.forEach(Tensor::close);
    }
  }

  @Test
  void aProgramThatClosesItsTensorsIsSeldomPaused() throws Exception {
    SMALL_HEAP.run(CloseEverything.class);
  }

  /** Drops tensors in an address space that has room for only one of them. */
  static final class DropUnderACap {
    static final Path PRLIMIT = Path.of("/usr/bin/prlimit");

    public static void main(String[] arguments) throws Exception {
      Tensor.allocate(DType.U8, 1).close();
      // Starting a process starts a thread, whose memory must be mapped before it is measured.
      capAddressSpace("unlimited");
      capAddressSpace(Long.toString(processBytes("VmSize") + 380 * MIB));
      for (int turn = 0; turn < 4; turn++) Tensor.allocate(DType.U8, 200 * MIB);
      assertThrows(OutOfMemoryError.class, () -> Tensor.allocate(DType.U8, 800 * MIB));
    }

    private static void capAddressSpace(String bytes) throws Exception {
      String pid = "--pid=" + ProcessHandle.current().pid();
      new ProcessBuilder(PRLIMIT.toString(), pid, "--as=" + bytes + ":").start().waitFor();
    }
  }

  @Test
  void anAllocationThatFailsIsTriedAgainAfterACollection() throws Exception {
    assumeTrue(Files.isExecutable(DropUnderACap.PRLIMIT), "no prlimit");
    new ChildJvm("-Xmx256m", "-XX:+UseSerialGC").run(DropUnderACap.class);
  }

  /** Drops tensors that wrap direct buffers, of eight times the JVM's limit in all. */
  static final class DropWrappedBuffers {
    public static void main(String[] arguments) {
      for (int turn = 0; turn < 128; turn++)
        Tensor.wrap(ByteBuffer.allocateDirect(MIB), DType.U8, MIB);
    }
  }

  @Test
  void aDroppedTensorDoesNotHoldBackItsBuffer() throws Exception {
    new ChildJvm("-XX:MaxDirectMemorySize=16m").run(DropWrappedBuffers.class);
  }

  @Test
  void aTensorKeepsItsBufferAlive() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(4);
    WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
    try (Tensor tensor = Tensor.wrap(buffer.put(0, (byte) 9), DType.U8, 1)) {
      buffer = null;
      System.gc();
      assertFalse(watched.refersTo(null));
      assertArrayEquals(new byte[] {9}, tensor.toByteArray());
    }
  }
}
