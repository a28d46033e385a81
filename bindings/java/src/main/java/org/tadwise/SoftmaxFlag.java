package org.tadwise;

/** A variation of softmax. */
public enum SoftmaxFlag {
  /** Gives the logarithms. */
  LOG,
  /** A row of only negative infinity gives zeros, and not NaN. */
  ZERO_MASKED
}
