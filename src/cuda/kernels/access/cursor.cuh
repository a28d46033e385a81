// From positions in the loop nest to offsets in the operands.
//
// A position counts the nest's elements in row-major order. Dividing it by the extents, from the
// last axis back, gives its coordinates; and an operand's offset is the sum of those times its
// strides. In a nest of extents [4, 6], position 15 has coordinates (2, 3). An operand with strides
// [6, 1] is then at offset 15, a transposed one with [1, 4] at 14, and a bias with [0, 1] at 3.
#pragma once

#include "access/list.cuh"

namespace tw {

// A plain pointer, for scratch memory, counts and offsets. Operands go through
// `load_global` and `store_global` instead.
template <class T>
TW_FN T* global_pointer(u64 address) {
  return reinterpret_cast<T*>(address);
}

template <class T>
struct DivisionOf {
  T quotient;
  T remainder;
};
using Division = DivisionOf<Index>;

// The divisor must have been made for numbers of type T.
template <class T>
TW_FN DivisionOf<T> divide_as(T dividend, const Divisor& divisor) {
  const auto bits = static_cast<BitsOf<T>>(dividend);
  const BitsOf<T> high = multiply_high(bits, static_cast<BitsOf<T>>(divisor.multiplier));
  const auto quotient = static_cast<T>((high + bits) >> static_cast<u32>(divisor.shift));
  return {quotient, dividend - quotient * static_cast<T>(divisor.value)};
}

TW_FN Division divide(Index dividend, const Divisor& divisor) {
  return divide_as<Index>(dividend, divisor);
}

// A place in the loop nest: each operand's offset over the other axes, and the coordinate along the
// axis that vectors follow.
struct Cursor {
  Index offset[kSlots] = {};
  Index along = 0;
};

// What `coordinate` along one axis adds to the operand's offset.
template <int Slot, int Axis, class P>
TW_FN Index step_offset(const P& p, Index coordinate) {
  if constexpr (Slot == 0 && Axis == kLoader.repeated_axis) {
    coordinate = global_pointer<const Index>(p.geometry.table)[coordinate];
  }
  if constexpr (Axis == kVectorAxis &&
                (kIsConsecutive<Slot> || kAccessOf<Slot> == Access::aligned_index))
    return coordinate;
  if constexpr (Axis == kVectorAxis && kAccessOf<Slot> == Access::broadcast) return 0;
  if constexpr (kIsStaged<Slot>) {
    return coordinate * static_cast<Index>(p.buffers[kBufferOf<Slot>].stride[Axis]);
  } else {
    return coordinate * static_cast<Index>(p.axes[Axis].stride[Slot]);
  }
}

template <int Axis, class P>
TW_FN void move_along(const P& p, Cursor& cursor, Index coordinate) {
  if constexpr (Axis == kVectorAxis) {
    cursor.along = coordinate;
  } else {
    static_for<0, kSlots>([&](auto slot) {
      cursor.offset[TW_VALUE_OF(slot)] += step_offset<TW_VALUE_OF(slot), Axis>(p, coordinate);
    });
  }
}

// The cursor moved to the row-major `position` among axes First to End - 1.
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

struct VectorPlace {
  Cursor cursor;
  Index position;  // of its first element
  Index repeated;  // how many of its elements the vector before it has too
};

// Finds vector `number`, in row-major order, of axes First to End - 1. Vectors
// follow the last of those axes.
template <int First, int End, class P>
TW_FN VectorPlace place_vector(const P& p, const Cursor& start, Index number) {
  if constexpr (kLoader.tail == Tail::none) {
    return {moved<First, End>(p, start, number * kVector), number * kVector, 0};
  } else {
    constexpr bool kStripes = kLoader.tail == Tail::striped;
    const Division split =
        End - First > 1 ? divide(number, p.geometry.vectors) : Division{0, number};
    const auto extent = static_cast<Index>(p.axes[End - 1].extent.value);
    const Index wanted = split.remainder * (kStripes ? 1 : kVector);
    Cursor cursor = moved<First, End - 1>(p, start, split.quotient);
    cursor.along = kStripes ? wanted : min_of(wanted, extent - kVector);
    return {cursor, split.quotient * extent + cursor.along, wanted - cursor.along};
  }
}

// The offset of element `ahead` of the vector at the cursor.
template <int Slot, class P>
TW_FN Index offset_of(const P& p, const Cursor& cursor, Index ahead = 0) {
  Index along = cursor.along + ahead;
  if constexpr (kLoader.tail == Tail::striped) {
    // An element past the axis's end is replaced by the vector's first. No other thread has that
    // one, so a call in place stays safe.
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

// Consecutive elements, cut into aligned vectors and the single elements ("edges") that are peeled
// off the two ends. With vectors of 4, a length of 13 and a head of 3, the vectors start at 3 and
// 7, and the edges are 0, 1, 2, 11 and 12.
struct PeeledRange {
  Index head;
  Index vectors;
  Index edges;

  TW_METHOD PeeledRange(Index length, Index head_wanted)
      : head(min_of(head_wanted, length)),
        vectors(static_cast<Index>(static_cast<Unsigned>(length - head) / kVector)),
        edges(length - vectors * kVector) {}

  TW_METHOD Index vector_position(Index vector) const { return head + vector * kVector; }
  TW_METHOD Index edge_position(Index edge) const {
    return edge < head ? edge : edge + vectors * kVector;
  }
};

}  // namespace tw
