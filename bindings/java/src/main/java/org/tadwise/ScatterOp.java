package org.tadwise;

/** How a scatter combines values with an element's old one. With SET, the last value wins. */
public enum ScatterOp {
  SET(64),
  SUM(0),
  MAX(1),
  MIN(2);

  final int code;

  ScatterOp(int code) {
    this.code = code;
  }
}
