package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The program's threads cost the binding little, and the binding starts no workers of its own. */
class ThreadsTest {
  /** Makes a call on each of many threads, which all stay alive until the last has made it. */
  static final class ManyThreads {
    public static void main(String[] arguments) throws Exception {
      String factory = arguments[0];
      int count = Integer.parseInt(arguments[1]);
      // Virtual threads came after Java 17, so the executor is found by its name.
      ExecutorService executor = (ExecutorService) Executors.class.getMethod(factory).invoke(null);
      Stream stream = OperationsTest.streamOn(Device.CPU);
      CountDownLatch calling = new CountDownLatch(count);
      List<Future<Integer>> sums = new ArrayList<>();
      for (int number = 0; number < count; number++) {
        int[] terms = {number, 1};
        sums.add(executor.submit(() -> {
          try (Tensor x = Tensor.of(terms); Tensor sum = stream.reduceSame(ReduceOp.SUM, x)) {
            return sum.toIntArray()[0];
          } finally {
            calling.countDown();
            calling.await();
          }
        }));
      }
      executor.shutdown();
      for (int number = 0; number < count; number++)
        assertEquals(number + 1, sums.get(number).get());
    }
  }

  @Test
  void tenThousandVirtualThreadsFitInASmallHeap() throws Exception {
    assumeTrue(Runtime.version().feature() >= 21, "no virtual threads");
    new ChildJvm("-Xmx256m").run(ManyThreads.class, "newVirtualThreadPerTaskExecutor", "10000");
  }

  /** Containers often limit platform threads, so this has fewer of them, and less memory. */
  @Test
  void platformThreadsTakeNoDirectMemory() throws Exception {
    new ChildJvm("-Xmx32m", "-XX:MaxDirectMemorySize=16m")
        .run(ManyThreads.class, "newCachedThreadPool", "400");
  }

  /** Opens as many frames as 10,000 threads would if they were all inside a call. */
  static final class ManyOpenFrames {
    public static void main(String[] arguments) {
      List<Frame> frames = new ArrayList<>();
      for (int turn = 0; turn < 10_000; turn++) frames.add(Frame.open());
      assertEquals(frames.size(), frames.stream().map(Frame::error).distinct().count());
      long whileOpen = NativeMemory.of(Device.CPU).bytes();
      frames.forEach(Frame::close);
      assertTrue(NativeMemory.of(Device.CPU).bytes() < whileOpen / 4, "closed frames were kept");
      try (Frame again = Frame.open()) {
        assertTrue(frames.contains(again), "no frame was reused");
      }
    }
  }

  @Test
  void thePoolKeepsOnlyAFewFramesAfterABurst() throws Exception {
    new ChildJvm("-Xmx256m").run(ManyOpenFrames.class);
  }

  /** Converts large tensors to arrays with one thread allowed, and looks for workers. */
  static final class ConvertOnOneThread {
    public static void main(String[] arguments) throws IOException {
      Handle handle = new Handle(Device.CPU, 0);
      handle.set("threads", "1");
      Stream stream = handle.newStream();
      float[] ones = new float[1 << 22];
      Arrays.fill(ones, 1);
      Tensor x = stream.copy(Tensor.of(ones, 2048, 2048));
      assertArrayEquals(ones, x.toFloatArray());
      assertArrayEquals(ones, x.transpose().toFloatArray());
      assertEquals(ones.length, Arrays.stream(stream.toHost(x).toDoubleArray()).sum());
      assertEquals(0, workers());

      // This shows that a worker would have been seen. It names itself as it starts, so wait.
      handle.set("threads", "2");
      while (workers() == 0) stream.copy(x).close();
    }

    private static int workers() throws IOException {
      int count = 0;
      for (File thread : new File("/proc/self/task").listFiles()) {
        if (Files.readString(thread.toPath().resolve("comm")).equals("tadwise\n"))
          count++;
      }
      return count;
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"0", "4"})
  void conversionsStartNoWorker(String defaultThreads) throws Exception {
    // With a fixed set of compiler threads, none can end while the child lists them.
    new ChildJvm(List.of("-XX:-UseDynamicNumberOfCompilerThreads"),
        Map.of("TADWISE_NUM_THREADS", defaultThreads))
        .run(ConvertOnOneThread.class);
  }

  /** Expects a new handle to have the given number of threads. */
  static final class ExpectThreads {
    public static void main(String[] arguments) {
      assertEquals(arguments[0], new Handle(Device.CPU, 0).get("threads"));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"1", "3"})
  void theEnvironmentGivesEveryHandlesDefault(String threads) throws Exception {
    new ChildJvm(List.of(), Map.of("TADWISE_NUM_THREADS", threads))
        .run(ExpectThreads.class, threads);
  }
}
