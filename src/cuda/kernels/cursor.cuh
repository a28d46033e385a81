// From positions in the loop nest to offsets in the operands. The generated source before it
// defines Index, the constants and tables that start with k, StoredType, ResultType and evaluate.
#pragma once

namespace tw {

using Unsigned = BitsOf<Index>;

template <int Slot>
using Stored = typename StoredType<Slot>::Type;
template <int Number>
using Result = typename ResultType<Number>::Type;
template <int Slot>
constexpr Access kAccessOf = kAccess[Slot];
template <int Slot>
constexpr bool kIsConsecutive =
    kAccessOf<Slot> == Access::aligned || kAccessOf<Slot> == Access::shifted;
// A flat operand's offset is the position itself.
template <int Slot>
constexpr bool kIsFlat = kFlat[Slot];

template <int Value>
struct Constant {
  static constexpr int kValue = Value;
};

template <int First, int End, class Body>
TW_FN void for_each(const Body& body) {
  if constexpr (First < End) {
    body(Constant<First>{});
    for_each<First + 1, End>(body);
  }
}
#define TW_VALUE_OF(constant) decltype(constant)::kValue

template <class T>
TW_FN T lesser(T a, T b) {
  return a < b ? a : b;
}

struct Division {
  Index quotient;
  Index remainder;
};

TW_FN Division divide(Index dividend, const Divisor& divisor) {
  const auto bits = static_cast<Unsigned>(dividend);
  const Unsigned high = multiply_high(bits, static_cast<Unsigned>(divisor.multiplier));
  const auto quotient = static_cast<Index>((high + bits) >> static_cast<u32>(divisor.shift));
  return {quotient, dividend - quotient * static_cast<Index>(divisor.value)};
}

// A place in the loop nest: each operand's offset over the other axes, and the coordinate along the
// axis that vectors follow.
struct Cursor {
  Index offset[kSlots] = {};
  Index along = 0;
};

template <int Slot, int Axis, class P>
TW_FN Index step_offset(const P& p, Index coordinate) {
  if constexpr (Slot == 0 && Axis == kRepeatedAxis) {
    coordinate = global_pointer<const Index>(p.table)[coordinate];
  }
  if constexpr (Axis == kVectorAxis && kIsConsecutive<Slot>) return coordinate;
  if constexpr (Axis == kVectorAxis && kAccessOf<Slot> == Access::broadcast) return 0;
  return coordinate * static_cast<Index>(p.axes[Axis].stride[Slot]);
}

template <int Axis, class P>
TW_FN void move_along(const P& p, Cursor& cursor, Index coordinate) {
  if constexpr (Axis == kVectorAxis) {
    cursor.along = coordinate;
  } else {
    for_each<0, kSlots>([&](auto slot) {
      cursor.offset[TW_VALUE_OF(slot)] += step_offset<TW_VALUE_OF(slot), Axis>(p, coordinate);
    });
  }
}

// The cursor moved to the row-major `position` among axes First to End.
template <int First, int End, class P>
TW_FN Cursor moved(const P& p, Cursor cursor, Index position) {
  if constexpr (End - First > 1) {
    const Division split = divide(position, p.axes[End - 1].extent);
    move_along<End - 1>(p, cursor, split.remainder);
    return moved<First, End - 1>(p, cursor, split.quotient);
  } else {
    if constexpr (End > First) move_along<First>(p, cursor, position);
    return cursor;
  }
}

// The offset of element `ahead` of the vector at the cursor.
template <int Slot, class P>
TW_FN Index offset_of(const P& p, const Cursor& cursor, Index ahead = 0) {
  Index along = cursor.along + ahead;
  if constexpr (kCover == Cover::spaced) {
    // Past the end, the first element stands in. One thread then has both, so in place is safe.
    along = cursor.along + ahead * static_cast<Index>(p.geometry.vectors.value);
    if (along >= static_cast<Index>(p.axes[kVectorAxis].extent.value)) along = cursor.along;
  }
  return cursor.offset[Slot] + step_offset<Slot, kVectorAxis>(p, along);
}

template <int Slot, class P>
TW_FN u64 address_of(const P& p, Index offset) {
  return p.base[Slot] + static_cast<u64>(static_cast<i64>(offset) * i64{sizeof(Stored<Slot>)});
}

// How many elements from `offset` come before the operand's first aligned vector.
template <int Slot, class P>
TW_FN Index head_length(const P& p, Index offset) {
  const auto element = static_cast<u32>(p.base[Slot] / sizeof(Stored<Slot>) + offset);
  return static_cast<Index>((0U - element) % kVector);
}

// A run of elements as whole vectors, with an edge of single elements at each end.
struct Run {
  Index head;
  Index vectors;
  Index edges;

  TW_METHOD Run(Index length, Index head_wanted)
      : head(lesser(head_wanted, length)),
        vectors(static_cast<Index>(static_cast<Unsigned>(length - head) / kVector)),
        edges(length - vectors * kVector) {}

  TW_METHOD Index vector_position(Index vector) const { return head + vector * kVector; }
  TW_METHOD Index edge_position(Index edge) const {
    return edge < head ? edge : edge + vectors * kVector;
  }
};

}  // namespace tw
