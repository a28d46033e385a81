package org.tadwise;

/** Writes a tensor's values as nested lists. Of a large tensor it shows only the edges. */
final class TensorText {
  /** A tensor of more elements than this is cut short, and no more are ever shown. */
  private static final int MOST_ELEMENTS = 216;
  /** This many indices are shown at each end of a long axis. */
  private static final int EDGE = 3;

  private final StringBuilder text = new StringBuilder();
  private final boolean isLarge;
  private int shown;

  private TensorText(Tensor tensor) {
    isLarge = tensor.count() > MOST_ELEMENTS;
  }

  static String of(Tensor tensor) {
    if (tensor.count() == 0)
      return "[]";
    TensorText writer = new TensorText(tensor);
    writer.write(tensor);
    return writer.text.toString();
  }

  private void write(Tensor tensor) {
    if (tensor.rank() == 0) {
      shown++;
      text.append(element(tensor));
      return;
    }
    long extent = tensor.layout.shape()[0];
    text.append('[');
    for (long index = 0; index < extent; index++) {
      text.append(index == 0 ? "" : ", ");
      if (shown == MOST_ELEMENTS) {
        text.append("...");
        break;
      }
      if (isLarge && index == EDGE && extent > 2 * EDGE) {
        text.append("..., ");
        index = extent - EDGE;
      }
      write(tensor.select(0, index));
    }
    text.append(']');
  }

  private static String element(Tensor scalar) {
    DType dtype = scalar.dtype();
    if (dtype == DType.BOOL)
      return Boolean.toString(scalar.getBoolean());
    if (dtype == DType.F64)
      return Double.toString(scalar.getDouble());
    if (dtype.isFloat())
      return Float.toString(scalar.getFloat());
    return dtype == DType.U64 ? Long.toUnsignedString(scalar.getLong())
                              : Long.toString(scalar.getLong());
  }
}
