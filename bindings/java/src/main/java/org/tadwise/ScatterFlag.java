package org.tadwise;

/** A variation of scatter. */
public enum ScatterFlag {
  /** An index out of range drops its value, and is no error. */
  SKIP_OUT_OF_RANGE,
  /** The caller promises that no two values meet. If two do, that element is unspecified. */
  UNIQUE
}
