// A map in which some inputs are consecutive along axis A, and the outputs along axis B. A block
// copies a tile of those inputs to shared memory along A, and then evaluates it along B.
//   kWholeA: a tile spans A, and is one consecutive run of each tiled input.
//   kWholeB: a tile spans B, and is one consecutive run of every other operand.
//   kPeeled: the leader's rows are misaligned. A tile is staged from a vector earlier along B, so
//            that each row's vectors can start where they are aligned.
//   kLeads:  the tiled inputs' rows are misaligned. Each is staged from the aligned vector that
//            holds its first element.
//   kShortB: a tile spans B, which is shorter than a vector.
//   kPadded: each group of kVector staged rows is followed by a gap, against bank conflicts.
#pragma once

#include "operands.cuh"

namespace tw {

using TileParameters = Parameters<TileGeometry, kSlots, kRank>;

constexpr int kAxisA = kRank - 2;
constexpr int kAxisB = kRank - 1;
constexpr int kHalo = kPeeled ? kVector : 0;
constexpr bool kLeads = !kWholeA && !kTilesAligned;

template <int Slot>
constexpr bool kIsTiled = kAccessOf<Slot> == Access::tiled;

template <int Slot>
constexpr int kTiledBefore = kTiledBefore<Slot - 1> + (kIsTiled<Slot - 1> ? 1 : 0);
template <>
inline constexpr int kTiledBefore<0> = 0;

// The offsets from an operand's first element in memory to its last.
template <int Slot>
struct Reach {
  Index lowest = 0;
  Index highest = 0;

  TW_METHOD explicit Reach(const TileParameters& p) {
    TW_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const Index last = static_cast<Index>(p.axes[axis].stride[Slot]) *
                         static_cast<Index>(p.axes[axis].extent.value - 1);
      lowest += last < 0 ? last : 0;
      highest += last < 0 ? 0 : last;
    }
  }

  TW_METHOD bool holds(Index offset, int count) const {
    return offset >= lowest && offset <= highest - (count - 1);
  }
};

class Tile {
 public:
  TW_METHOD explicit Tile(const TileParameters& p) : p_(p), g_(p.geometry) {
    const Division inner = divide(static_cast<Index>(block_index()), g_.inner_tiles);
    const Division outer = divide(inner.quotient, g_.outer_tiles);
    const bool a_is_inner = g_.a_is_inner != 0;
    const Index first_a = (a_is_inner ? inner : outer).remainder * tile_a();
    const Index first_b =
        (a_is_inner ? outer : inner).remainder * static_cast<Index>(g_.tile_b.value) - kHalo;
    missing_b_ = first_b < 0 ? kHalo : 0;
    corner_ = moved<0, kAxisA>(p, {}, outer.quotient);
    move_along<kAxisA>(p, corner_, first_a);
    move_along<kAxisB>(p, corner_, first_b);
    extent_a_ = static_cast<int>(lesser<i64>(tile_a(), p.axes[kAxisA].extent.value - first_a));
    extent_b_ = static_cast<int>(
        lesser<i64>(g_.tile_b.value + kHalo, p.axes[kAxisB].extent.value - first_b));
  }

  // Only a vector that sticks out of the operand's reach is loaded an element at a time.
  template <int Slot>
  TW_METHOD void stage() const {
    using Vector = Words<kVector * kSizeOf<Slot>>;
    const Reach<Slot> reach(p_);
    Vector loaded[kUnroll];
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) {
      const Piece piece = piece_of<Slot>(turn);
      if (piece.is_wanted && reach.holds(piece.offset, kVector)) {
        load_run<Stored<Slot>, kTilesAligned || kLeads>(address_of<Slot>(p_, piece.offset),
                                                        loaded[turn].word);
      }
    }
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) {
      const Piece piece = piece_of<Slot>(turn);
      if (!piece.is_wanted) continue;
      if (reach.holds(piece.offset, kVector)) {
        *reinterpret_cast<Vector*>(shared_memory() + piece.byte) = loaded[turn];
        continue;
      }
      TW_ROLLED
      for (int i = 0; i < kVector; ++i) {
        if (!reach.holds(piece.offset + i, 1)) continue;
        cell<Slot>(piece.byte + i * kSizeOf<Slot>) =
            static_cast<BitsOf<Stored<Slot>>>(load_element<Slot>(p_, piece.offset + i));
      }
    }
  }

  // One vector of the outputs. Its elements from `missing` up to `available` exist.
  struct Spot {
    Cursor cursor;
    int a;
    int b;
    int missing;
    int available;

    TW_METHOD bool is_whole() const { return missing <= 0 && available >= kVector; }
    // A bit for each element that exists.
    TW_METHOD u32 mask() const {
      const int end = available < 0 ? 0 : lesser(available, kVector);
      return ((1U << end) - 1) & (~0U << (missing < 0 ? 0 : missing));
    }
    TW_METHOD bool has(int i) const { return (mask() >> i & 1) != 0; }
  };

  TW_METHOD Spot spot(int turn) const {
    Spot spot{corner_, 0, 0, 0, 0};
    if constexpr (kWholeB) {
      const int position = item(turn) * kVector;
      const Division at = divide(position, g_.tile_b);
      spot.a = static_cast<int>(at.quotient);
      spot.b = static_cast<int>(at.remainder);
      spot.available = extent_a_ * extent_b_ - position;
    } else {
      const Division at = divide(item(turn), g_.vectors_along_b);
      spot.a = static_cast<int>(at.quotient);
      spot.b = static_cast<int>(at.remainder) * kVector;
      spot.available = spot.a < extent_a_ ? extent_b_ - spot.b : 0;
    }
    if (spot.available <= 0) return spot;
    move_along<kAxisA>(p_, spot.cursor, spot.a);
    if constexpr (kPeeled) {
      const int shift =
          (head_length<kLeader>(p_, spot.cursor.offset[kLeader]) + kVector - 1) % kVector + 1;
      spot.b += shift;
      spot.available -= shift;
      spot.missing = missing_b_ - spot.b;
    }
    spot.cursor.along += spot.b;
    return spot;
  }

  template <int Slot>
  TW_METHOD void read_staged(const Spot& spot, u32* words) const {
    if constexpr (kShortB) {
      int a = spot.a;
      int b = spot.b;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        put_element<Slot>(words, i, cell<Slot>(byte_at<Slot>(a, b, 0)));
        a += ++b == extent_b_ ? 1 : 0;
        b = b == extent_b_ ? 0 : b;
      }
    } else {
      // The elements are a row apart, but for a jump at the next group and one at the end of B.
      const int row_bytes = pitch<Slot>() * kSizeOf<Slot>;
      const int to_next_group = kVector - static_cast<u32>(spot.b) % kVector;
      const int to_end = extent_b_ - spot.b;
      const int first = byte_at<Slot>(spot.a, spot.b, static_cast<u32>(spot.b) / kVector);
      const int in_next_group = first + padding();
      const int past_end = byte_at<Slot>(spot.a + 1, -to_end, 0);
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        int start = (kWholeB || kPeeled) && i >= to_next_group ? in_next_group : first;
        if (kWholeB && i >= to_end) start = past_end;
        put_element<Slot>(words, i, cell<Slot>((i == 0 ? first : start) + i * row_bytes));
      }
    }
  }

 private:
  // A vector to stage: where it is in its operand, and where it goes in shared memory.
  struct Piece {
    Index offset;
    int byte;
    bool is_wanted;
  };

  template <int Slot>
  TW_METHOD Piece piece_of(int turn) const {
    const Index corner = offset_of<Slot>(p_, corner_);
    const Division at = divide(item(turn), g_.staged_vectors);
    const auto row = static_cast<int>(at.quotient);
    if constexpr (kWholeA) {
      const int position = item(turn) * kVector;
      return {corner + position, byte_at<Slot>(position, 0, row),
              position >= tile_a() * missing_b_ && position < tile_a() * extent_b_};
    } else {
      const bool has_row = row >= missing_b_ && row < extent_b_;
      const Index start = corner + step_offset<Slot, kAxisB>(p_, has_row ? row : 0);
      const int a = static_cast<int>(at.remainder) * kVector - lead<Slot>(start);
      return {start + a, byte_at<Slot>(a, row, static_cast<u32>(row) / kVector),
              has_row && a < extent_a_};
    }
  }

  static TW_METHOD int item(int turn) {
    return static_cast<int>(thread_index()) + turn * kMaxThreads;
  }
  TW_METHOD int tile_a() const { return static_cast<int>(g_.tile_a); }
  TW_METHOD int padding() const { return kPadded ? static_cast<int>(g_.padding) : 0; }

  // How far into an aligned vector the element at `offset` is.
  template <int Slot>
  TW_METHOD int lead(Index offset) const {
    return kLeads ? static_cast<u32>(p_.base[Slot] / kSizeOf<Slot> + offset) % kVector : 0;
  }

  // In elements. With leads it is the operand's own modulo a vector, so that what is aligned there
  // is aligned here.
  template <int Slot>
  TW_METHOD int pitch() const {
    const auto stride = static_cast<u32>(p_.axes[kAxisB].stride[Slot]);
    return kLeads ? static_cast<int>(g_.staged_vectors.value) * kVector + stride % kVector
                  : tile_a();
  }

  template <int Slot>
  TW_METHOD int byte_at(int a, int b, int group) const {
    const int position = lead<Slot>(offset_of<Slot>(p_, corner_)) + b * pitch<Slot>() + a;
    return kTiledBefore<Slot> * static_cast<int>(g_.slot_bytes) + position * kSizeOf<Slot> +
           group * padding();
  }

  template <int Slot>
  static TW_METHOD BitsOf<Stored<Slot>>& cell(int byte) {
    return *reinterpret_cast<BitsOf<Stored<Slot>>*>(shared_memory() + byte);
  }

  const TileParameters& p_;
  const TileGeometry& g_;
  Cursor corner_;
  int extent_a_;
  int extent_b_;
  int missing_b_;
};

template <int Slot>
TW_FN void load_direct(const TileParameters& p, const Tile::Spot& spot, u32* words) {
  if (spot.is_whole()) return load_vector<Slot>(p, spot.cursor, words);
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) {
    put_element<Slot>(words, i,
                      spot.has(i) ? load_element<Slot>(p, offset_of<Slot>(p, spot.cursor, i)) : 0);
  }
}

template <int Slot>
TW_FN void store_direct(const TileParameters& p, const Tile::Spot& spot,
                        const Converted<Slot>& values) {
  if (spot.is_whole()) return store_vector<Slot>(p, spot.cursor, values.words);
  const u64 first = address_of<Slot>(p, offset_of<Slot>(p, spot.cursor));
  const i64 step = i64{step_offset<Slot, kAxisB>(p, 1)} * kSizeOf<Slot>;
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) {
    if (spot.has(i))
      store_bits<kSizeOf<Slot>>(first + i * step, get_element<Slot>(values.words, i));
  }
}

TW_FN void run(const TileParameters& p) {
  const Tile tile(p);
  Fragment fragments[kUnroll];
  TW_UNROLL
  for (int turn = 0; turn < kUnroll; ++turn) {
    for_each<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (!kIsTiled<kSlot>)
        load_direct<kSlot>(p, tile.spot(turn), fragments[turn].words[kSlot]);
    });
  }
  for_each<0, kInputs>([&](auto slot) {
    if constexpr (kIsTiled<TW_VALUE_OF(slot)>) tile.stage<TW_VALUE_OF(slot)>();
  });
  sync_block();

  TW_UNROLL
  for (int turn = 0; turn < kUnroll; ++turn) {
    const Tile::Spot spot = tile.spot(turn);
    if (spot.available <= 0) continue;
    for_each<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (kIsTiled<kSlot>) tile.read_staged<kSlot>(spot, fragments[turn].words[kSlot]);
    });
    const ResultVector results(fragments[turn]);
    for_each<0, kResults>(
        [&](auto number) { store_direct(p, spot, results.converted<TW_VALUE_OF(number)>()); });
  }
}

}  // namespace tw
