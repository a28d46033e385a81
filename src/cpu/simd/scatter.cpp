// The loops of a scatter: finding where values go, and joining them with the old ones there.
#include "core/combine.h"
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <ReduceOp Op, class Stored, class Reduced>
TADWISE_FLATTEN void combine_run(void* old, const void* reduced, size_t count) {
  auto* stored = static_cast<Stored*>(old);
#pragma omp simd
  for (size_t i = 0; i < count; ++i)
    stored[i] = tw::combine_with_old<Op>(stored[i], static_cast<const Reduced*>(reduced)[i]);
}

template <class Stored>
Combine sum_into(DType reduced) {
  if constexpr (tw::kIsReal<Stored>) {
    return reduced == DType::f32 ? combine_run<ReduceOp::sum, Stored, tw::f32>
                                 : combine_run<ReduceOp::sum, Stored, tw::f64>;
  } else {
    return combine_run<ReduceOp::sum, tw::BitsOf<Stored>, tw::u64>;
  }
}

// Few instruction sets multiply 64-bit lanes fast, so a stride of 1 has a loop of its own.
template <bool Multiplies>
TADWISE_INLINE bool find_places_by(int64_t* places, const int64_t* indices, const int64_t* origins,
                                   int count, const Placement& placement) {
  const auto [first, stride, extent, if_out_of_range] = placement;
  int64_t any_bad = 0;
#pragma omp simd reduction(| : any_bad)
  for (int i = 0; i < count; ++i) {
    const auto index = static_cast<uint64_t>(indices[i]);
    // The sign bit of the second term is set from `extent` on.
    const bool is_bad = static_cast<int64_t>(index | (extent - 1 - index)) < 0;
    const auto place =
        static_cast<int64_t>((Multiplies ? index * stride : index) + first + origins[i]);
    places[i] = is_bad ? if_out_of_range : place;
    any_bad |= is_bad ? -1 : 0;
  }
  return any_bad == 0;
}

}  // namespace

Combine combine(ReduceOp op, DType stored, DType reduced) {
  return with_value_type(stored, [&]<class T>(T) -> Combine {
    if (op == ReduceOp::sum) return sum_into<T>(reduced);
    return op == ReduceOp::max ? combine_run<ReduceOp::max, T, T>
                               : combine_run<ReduceOp::min, T, T>;
  });
}

// Knuth's two-sum gives what the rounded sum lacks,
// exactly; or NaN, if that sum is not finite.
void add_rounding_to_odd(void* old, const void* reduced, size_t count) {
  for (size_t i = 0; i < count; i += kLanes<float>) {
    const Vector<float> a = load(static_cast<float*>(old) + i);
    const auto* from = static_cast<const float*>(reduced) + i;
    const Vector<float> b = i + kLanes<float> <= count
                                ? load(from)
                                : load_padded(from, static_cast<int>(count - i), 0.0F);
    const Vector<float> sum = a + b;
    const Vector<float> of_b = sum - a;
    const Vector<float> lacking = (a - (sum - of_b)) + (b - of_b);
    const auto bits = as_lanes_of<tw::i32>(sum);
    const auto is_inexact = abs(lacking) > 0;
    const auto is_too_large = is_inexact & ((bits ^ as_lanes_of<tw::i32>(lacking)) < 0);
    store(static_cast<float*>(old) + i, (bits + is_too_large) | -is_inexact);
  }
}

bool find_places(int64_t* places, const int64_t* indices, const int64_t* origins, int count,
                 const Placement& placement) {
  return placement.stride == 1 ? find_places_by<false>(places, indices, origins, count, placement)
                               : find_places_by<true>(places, indices, origins, count, placement);
}

}  // namespace tadwise::cpu::TADWISE_ISA
