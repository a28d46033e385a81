package org.tadwise;

/**
 * Which tokens {@code Stream.sample} may draw, as in {@code NONE.withTopK(50).withTopP(0.9)}. The
 * filters apply in the order top-k, top-p, min-p, and the likeliest token always stays. It is
 * immutable.
 *
 * <p>A filter's tensor has rank 0, or one element for each row. It stays the caller's to close.
 */
public final class SampleFilters {
  /** Keeps every token. */
  public static final SampleFilters NONE = new SampleFilters(null, null, null);

  final Tensor topK;
  final Tensor topP;
  final Tensor minP;

  private SampleFilters(Tensor topK, Tensor topP, Tensor minP) {
    this.topK = topK;
    this.topP = topP;
    this.minP = minP;
  }

  /** Keeps the k likeliest tokens; 0 or less keeps all. */
  public SampleFilters withTopK(long k) {
    return withTopK(Scope.outside(() -> Tensor.scalar(k)));
  }

  /** Takes top-k from a tensor of integers, or with null leaves it out. */
  public SampleFilters withTopK(Tensor k) {
    return new SampleFilters(k, topP, minP);
  }

  /** Keeps the fewest of the likeliest tokens whose share of the probability reaches p. */
  public SampleFilters withTopP(double p) {
    return withTopP(Scope.outside(() -> Tensor.scalar(p)));
  }

  /** Takes top-p from a tensor, or with null leaves it out. */
  public SampleFilters withTopP(Tensor p) {
    return new SampleFilters(topK, p, minP);
  }

  /** Keeps the tokens that are at least p times as likely as the likeliest. */
  public SampleFilters withMinP(double p) {
    return withMinP(Scope.outside(() -> Tensor.scalar(p)));
  }

  /** Takes min-p from a tensor, or with null leaves it out. */
  public SampleFilters withMinP(Tensor p) {
    return new SampleFilters(topK, topP, p);
  }
}
