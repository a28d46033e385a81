package org.tadwise;

import java.util.Arrays;

/** The type of a tensor's elements. */
public enum DType {
  BOOL(0x10806),
  I8(0x10800),
  I16(0x11000),
  I32(0x12000),
  I64(0x14000),
  U8(0x10801),
  U16(0x11001),
  U32(0x12001),
  U64(0x14001),
  F8_E4M3FN(0x1080A),
  F8_E5M2(0x1080C),
  F16(0x11002),
  BF16(0x11004),
  F32(0x12002),
  F64(0x14002);

  final int code;

  DType(int code) {
    this.code = code;
  }

  /** Returns an element's size in bytes. */
  public int size() {
    return (code >> 8 & 0xFF) / 8;
  }

  boolean isFloat() {
    return compareTo(F8_E4M3FN) >= 0;
  }

  static DType of(int code) {
    return Arrays.stream(values()).filter(dtype -> dtype.code == code).findFirst().orElseThrow();
  }
}
