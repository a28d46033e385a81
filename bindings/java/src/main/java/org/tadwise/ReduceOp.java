package org.tadwise;

import java.util.Arrays;

/**
 * A reduction. ASUM, AMAX and AMIN work on magnitudes; those from MEAN on are not for
 * reduceSame.
 */
public enum ReduceOp {
  SUM(0),
  MAX(1),
  MIN(2),
  PROD(3),
  ASUM(4),
  AMAX(5),
  AMIN(6),
  MEAN(32),
  NORM2(33),
  LOGSUMEXP(34),
  VARIANCE(35),
  ARGMAX(36),
  ARGMIN(37);

  final int code;

  ReduceOp(int code) {
    this.code = code;
  }

  static int[] codesOf(ReduceOp[] ops) {
    int[] codes = new int[ops.length];
    Arrays.setAll(codes, at -> ops[at].code);
    return codes;
  }

  static int[] codesFor(ReduceOp[] ops, Tensor[] outputs) {
    Layout.require(ops.length == outputs.length, "there must be one op for each output");
    return codesOf(ops);
  }

  /** Says whether reduceSame refuses it, because its result may need another dtype than x's. */
  boolean needsReduceExpr() {
    return compareTo(MEAN) >= 0;
  }
}
