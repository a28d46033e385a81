// The log-sum-exp. The state is the sum of exp(x - origin). Along a row, the softmax's loops find
// each piece's maximum and sum. Down a column, each element takes one scalar exponential.
//
// The origin moves only when an element is far above it, so that rising data does not round the sum
// at every step. It stays finite, so an infinite element makes the sum infinite, and only a NaN
// makes it NaN.
#include "cpu/simd/reducers.h"
#include "cpu/simd/state_reducer.h"
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
struct LogSumExp {
  // A piece is read twice, so it must stay in the first-level cache.
  static constexpr int kPiece = 2048;
  // How far above the origin an element may be before the origin moves.
  static constexpr double kMargin = 8;

  double origin = -tw::real::largest<double>();
  tw::CompensatedSum sum;

  void add_row(const T* x, int count, int64_t /*position*/) {
    for (int first = 0; first < count; first += kPiece) {
      const int length = min(count - first, kPiece);
      const Block piece{x + first, 1, length, length};
      const NextBlock next{reinterpret_cast<uintptr_t>(x + first + length), sizeof(T), 0};
      T piece_max;
      T piece_sum;
      softmax_row_max(kTypeOf<T>)(&piece_max, piece);
      softmax_rows(kTypeOf<T>, SoftmaxForm::log)
          .sum(nullptr, &piece_sum, piece, nullptr, &piece_max, next);
      // An infinite maximum makes the piece's sum NaN, but shows that the piece holds no NaN.
      add_term(piece_max, piece_max == tw::real::infinity<T>() ? 1 : piece_sum);
      end_batch();
    }
  }
  TADWISE_INLINE void add(double x, int64_t /*position*/) { add_term(x, 1); }
  TADWISE_INLINE void end_batch() { sum.end_batch(); }
  void merge(const LogSumExp& later) {
    add_term(later.origin, later.sum.result());
    end_batch();
  }
  [[nodiscard]] double result(int64_t /*length*/) const {
    return origin + __builtin_log(sum.result());
  }

  // Adds weight * exp(x).
  TADWISE_INLINE void add_term(double x, double weight) {
    if (x - origin > kMargin) {
      const double higher = tw::real::min(x, tw::real::largest<double>());
      sum = sum.times(__builtin_exp(origin - higher));
      origin = higher;
    }
    sum.add(weight * __builtin_exp(x - origin));
  }
};

}  // namespace

const Reducer* log_sum_exp_reducer(DType type) {
  if (type == DType::f32) return &kStateReducer<float, LogSumExp<float>>;
  return type == DType::f64 ? &kStateReducer<double, LogSumExp<double>> : nullptr;
}

}  // namespace tadwise::cpu::TADWISE_ISA
