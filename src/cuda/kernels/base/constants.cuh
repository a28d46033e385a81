// Short names for the generated constants and types that every kernel uses, and loops over them
// that unroll at compile time.
#pragma once

namespace tw {

constexpr int kSlots = kLoader.operands.size;
constexpr int kInputs = kLoader.inputs;
constexpr int kResults = kLoader.results;
constexpr int kRank = kLoader.rank;
constexpr int kKeptRank = kLoader.kept_rank;
constexpr int kVector = kLoader.vector;
constexpr int kVectorAxis = kLoader.vector_axis;

// The type of positions and offsets.
using Index = Either<kLoader.wide_index, i64, i32>;
using Unsigned = BitsOf<Index>;

template <int Number, class List>
struct TypeAt;
template <int Number, class First, class... Rest>
struct TypeAt<Number, TypeList<First, Rest...>> : TypeAt<Number - 1, TypeList<Rest...>> {};
template <class First, class... Rest>
struct TypeAt<0, TypeList<First, Rest...>> {
  using Type = First;
};

template <int Slot>
using Stored = typename TypeAt<Slot, StoredTypes>::Type;
template <int Number>
using Result = typename TypeAt<Number, ResultTypes>::Type;

template <int Slot>
constexpr int kSizeOf = sizeof(Stored<Slot>);
template <int Slot>
constexpr Access kAccessOf = kLoader.operands.at[Slot].access;
template <int Slot>
constexpr bool kIsConsecutive =
    kAccessOf<Slot> == Access::aligned || kAccessOf<Slot> == Access::misaligned;
template <int Slot>
constexpr bool kIsFlat = kLoader.operands.at[Slot].is_flat;

template <int Value>
struct Constant {
  static constexpr int kValue = Value;
};

// Calls `body` with a Constant for each of First to End - 1. Inside it, TW_VALUE_OF gives the
// number in a form that can be a template argument.
template <int First, int End, class Body>
TW_FN void static_for(const Body& body) {
  if constexpr (First < End) {
    body(Constant<First>{});
    static_for<First + 1, End>(body);
  }
}
#define TW_VALUE_OF(constant) decltype(constant)::kValue

template <class T>
TW_FN T min_of(T a, T b) {
  return a < b ? a : b;
}

}  // namespace tw
