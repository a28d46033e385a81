package org.tadwise;

/**
 * The results of {@code Stream.topK}. Closing it closes both tensors. One is null if the caller
 * passed null for it.
 *
 * @param values the selected values, in order
 * @param indices their positions along the axis
 */
public record TopK(Tensor values, Tensor indices) implements AutoCloseable {
  @Override
  public void close() {
    if (values != null)
      values.close();
    if (indices != null)
      indices.close();
  }
}
