package org.tadwise;

/** A kind of device, or of memory. Pinned (CUDA_HOST) and managed memory serve both devices. */
public enum Device {
  CPU(1),
  CUDA(2),
  CUDA_HOST(3),
  CUDA_MANAGED(13);

  final int code;

  Device(int code) {
    this.code = code;
  }

  /** Returns how many such devices the machine has. */
  public int count() {
    return Native.deviceCount(code);
  }
}
