package org.tadwise;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.function.Executable;

/** What the tests that make calls on one stream have in common. */
abstract class OnStream {
  Stream stream;
  /** This is the F32 matrix [[1, 2, 4], [-3, 0, 9]], on the stream's device. */
  Tensor x;

  void start(Device device) {
    stream = OperationsTest.streamOn(device);
    x = stream.copy(Tensor.of(new float[] {1, 2, 4, -3, 0, 9}, 2, 3));
  }

  Tensor longs(long... values) {
    return stream.copy(Tensor.of(values));
  }

  void expect(Tensor got, DType dtype, long[] shape, double... wanted) {
    assertEquals(dtype, got.dtype());
    assertArrayEquals(shape, got.shape());
    assertArrayEquals(wanted, stream.toHost(got).toDoubleArray(), 1e-6);
  }

  static long[] shape(long... extents) {
    return extents;
  }

  static void expectRefusal(String words, Executable call) {
    String message = assertThrows(IllegalArgumentException.class, call).getMessage();
    assertTrue(message.contains(words), message);
  }

  /** The CPU reports a bad index from the call, and a GPU from the next synchronize. */
  void expectReport(String words, Runnable call) {
    expectRefusal(words, () -> {
      call.run();
      stream.synchronize();
    });
  }
}
