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

template <int Slot>
constexpr bool kIsIndex =
    kAccessOf<Slot> == Access::index || kAccessOf<Slot> == Access::aligned_index;
template <int Slot>
constexpr bool kIsStaged = kLoader.operands.at[Slot].is_staged;
template <int Slot>
constexpr int kBufferOf = kLoader.operands.at[Slot].buffer;
template <int Slot>
constexpr Gather kGatherOf = kLoader.operands.at[Slot].gather;

// A set of slots is a word with a bit for each.
constexpr u64 kAllSlots = ~0ULL;
constexpr bool has_slot(u64 slots, int slot) { return (slots >> slot & 1) != 0; }

// The inputs for which `Test::kHolds<Slot>` is true, with a bit for each.
template <class Test, int Slot = 0>
constexpr u64 slots_where() {
  if constexpr (Slot == kInputs) {
    return 0;
  } else {
    return (Test::template kHolds<Slot> ? 1ULL << Slot : 0) | slots_where<Test, Slot + 1>();
  }
}

struct IsTable {
  template <int Slot>
  static constexpr bool kHolds = kGatherOf<Slot> != Gather::none;
};
constexpr u64 kTableSlots = slots_where<IsTable>();

struct IsWeight {
  template <int Slot>
  static constexpr bool kHolds = kLoader.operands.at[Slot].is_weight;
};
constexpr u64 kWeightSlots = slots_where<IsWeight>();

constexpr bool kIsList = kLoader.list_capacity > 0;

template <class Geometry>
using UntiledParameters = Either<kTableSlots != 0, ParametersWithTables<Geometry, kSlots, kRank>,
                                 Parameters<Geometry, kSlots, kRank>>;
template <class Geometry>
using ProblemParameters =
    Either<kLoader.tile.is_used,
           ParametersWithTile<UntiledParameters<Geometry>, kRank, kLoader.tile.buffers.size>,
           UntiledParameters<Geometry>>;
// The argument of `run`, in a kernel with that geometry.
template <class Geometry>
using ParametersOf =
    Either<kIsList, ListItem<ProblemParameters<Geometry>>, ProblemParameters<Geometry>>;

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

constexpr int first_slot_of(u64 slots) {
  return slots == 0 ? 64 : has_slot(slots, 0) ? 0 : 1 + first_slot_of(slots >> 1);
}

// Calls `body` with a Constant for each slot from First to End - 1 that is in the set Slots.
template <u64 Slots, int First = 0, int End = kInputs, class Body>
TW_FN void for_each_slot(const Body& body) {
  constexpr int kNext = First < End ? First + first_slot_of(Slots >> First % 64) : End;
  if constexpr (kNext < End) {
    body(Constant<kNext>{});
    for_each_slot<Slots, kNext + 1, End>(body);
  }
}

template <class T>
TW_FN T min_of(T a, T b) {
  return a < b ? a : b;
}

template <class T>
TW_FN T max_of(T a, T b) {
  return a < b ? b : a;
}

}  // namespace tw
