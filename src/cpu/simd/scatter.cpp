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

template <class Index, class PlaceOf>
TADWISE_INLINE bool place_each(int64_t* places, const Indices& all, const Placement& placement,
                               const PlaceOf& place_of) {
  using Places = Vector<int64_t>;
  constexpr int kStep = kLanes<int64_t>;
  const auto* indices = static_cast<const Index*>(all.data);
  const int count = all.count;
  const int64_t prefetch_bytes = all.prefetch_bytes;
  const Placement own = placement;
  Places are_in_range = Places{} - 1;
  const auto place = [&](int at, Vector<Index, kStep> given) {
    const Places index = convert_lanes<int64_t>(given);
    const Places is_in_range = (index >= 0) & (index < own.extent);
    // The place of an index out of range may wrap round, and so is computed without a sign.
    store(places + at, is_in_range
                           ? as_lanes_of<int64_t>(place_of(at, as_lanes_of<uint64_t>(index)) +
                                                  static_cast<uint64_t>(own.first))
                           : own.if_out_of_range);
    are_in_range &= is_in_range;
  };
  int at = 0;
  for (; at + kStep <= count; at += kStep) {
    prefetch(indices + at, prefetch_bytes);
    place(at, load<Index, kStep>(indices + at));
  }
  if (at < count) {
    Index last[kStep];
    for (int lane = 0; lane < kStep; ++lane) last[lane] = indices[min(at + lane, count - 1)];
    place(at, load<Index, kStep>(last));
  }
  return !any_true(~are_in_range);
}

// Few instruction sets multiply 64-bit lanes fast, so the plainest placement has a loop of its own.
template <class Index>
TADWISE_FLATTEN bool find_places_of(int64_t* places, const Indices& indices, const int64_t* origins,
                                    const Placement& placement) {
  using Places = Vector<uint64_t>;
  const uint64_t stride = placement.stride;
  if (origins == nullptr && stride == 1)
    return place_each<Index>(places, indices, placement, [](int, Places index) { return index; });
  return place_each<Index>(places, indices, placement, [=](int at, Places index) {
    return origins == nullptr ? index * stride
                              : index * stride + as_lanes_of<uint64_t>(load(origins + at));
  });
}

}  // namespace

Combine combine(ReduceOp op, DType stored, DType reduced) {
  return with_value_type(stored, [&]<class T>(T) -> Combine {
    if (op == ReduceOp::sum) return sum_into<T>(reduced);
    return op == ReduceOp::max ? combine_run<ReduceOp::max, T, T>
                               : combine_run<ReduceOp::min, T, T>;
  });
}

// Knuth's two-sum gives what the rounded sum lacks, exactly; or NaN, if that sum is not finite.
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

bool find_places(int64_t* places, const Indices& indices, const int64_t* origins,
                 const Placement& placement) {
  return indices.dtype == DType::i32 ? find_places_of<int32_t>(places, indices, origins, placement)
                                     : find_places_of<int64_t>(places, indices, origins, placement);
}

}  // namespace tadwise::cpu::TADWISE_ISA
