package org.tadwise;

/** A variation of top-k. */
public enum TopKFlag {
  /** Selects the smallest values, and ranks NaN last. */
  SMALLEST
}
