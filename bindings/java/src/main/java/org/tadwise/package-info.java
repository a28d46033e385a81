/**
 * NumPy-style formulas as fused kernels, on NVIDIA GPUs and CPUs.
 *
 * <p>Open a {@link org.tadwise.Handle}, make a {@link org.tadwise.Stream} of it, and call the
 * stream's operations on {@link org.tadwise.Tensor}s. Every class is safe to use from several
 * threads, and to close in any order.
 */
package org.tadwise;
