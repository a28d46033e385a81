package org.tadwise;

/** A variation of softmax. */
public enum SoftmaxFlag {
  /** Gives the logarithms. */
  LOG,
  /** A row of only negative infinity gives zeros, and not NaN. */
  ZERO_MASKED;

  static int bits(SoftmaxFlag[] flags) {
    int bits = 0;
    for (SoftmaxFlag flag : flags) bits |= 1 << flag.ordinal();
    return bits;
  }
}
