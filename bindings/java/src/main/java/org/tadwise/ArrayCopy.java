package org.tadwise;

/**
 * Copies between a tensor and a Java array. The array is pinned for the time of one tadwise_copy,
 * which converts and restrides on the way, so there is no second copy.
 */
final class ArrayCopy {
  private ArrayCopy() {}

  static void fromArray(Tensor tensor, Object array, int length, DType arrayType) {
    copy(tensor, array, length, arrayType, false);
  }

  static void toArray(Tensor tensor, Object array, int length, DType arrayType) {
    copy(tensor, array, length, arrayType, true);
  }

  private static void copy(
      Tensor tensor, Object array, int length, DType arrayType, boolean toArray) {
    if (length != tensor.count()) {
      throw new IllegalArgumentException(
          "the array has " + length + " elements, but the tensor has " + tensor.count());
    }
    try (Frame frame = Frame.open()) {
      long descriptor = frame.tensor(tensor);
      if (length == 0)
        return;
      Stream stream = tensor.memory.borrowStreamToCopy();
      try {
        frame.check(Native.copyArray(
            stream.resource.pointer, descriptor, array, arrayType.code, toArray, frame.error()));
      } finally {
        stream.giveBack();
      }
    }
  }
}
