/** NumPy-style formulas as fused kernels, on NVIDIA GPUs and CPUs. */
module org.tadwise {
  exports org.tadwise;
}
