// A map in which some inputs are consecutive along axis A, and the outputs along axis B. A block
// copies a tile of those inputs to shared memory along A, and then evaluates it along B.
//   kWholeA: a tile spans A, and is one consecutive run of each tiled input.
//   kWholeB: a tile spans B, and is one consecutive run of every other operand.
//   kPeeled: the leader's rows are misaligned. A tile is staged from a vector earlier along B, so
//            that each row's vectors can start where they are aligned.
#pragma once

#include "operands.cuh"

namespace tw {

using TileParameters = Parameters<TileGeometry, kSlots, kRank>;

constexpr int kAxisA = kRank - 2;
constexpr int kAxisB = kRank - 1;
constexpr int kHalo = kPeeled ? kVector : 0;

template <int Slot>
constexpr bool kIsTiled = kAccessOf<Slot> == Access::tiled;

template <int Slot>
constexpr int kTiledBefore = kTiledBefore<Slot - 1> + (kIsTiled<Slot - 1> ? 1 : 0);
template <>
inline constexpr int kTiledBefore<0> = 0;

class Tile {
 public:
  TW_METHOD explicit Tile(const TileParameters& p) : p_(p), g_(p.geometry) {
    const Division along_b = divide(static_cast<Index>(block_index()), g_.tiles_along_b);
    const Division along_a = divide(along_b.quotient, g_.tiles_along_a);
    const Index first_a = along_a.remainder * pitch();
    const Index first_b = along_b.remainder * static_cast<Index>(g_.tile_b.value) - kHalo;
    missing_b_ = first_b < 0 ? kHalo : 0;
    corner_ = moved<0, kAxisA>(p, {}, along_a.quotient);
    move_along<kAxisA>(p, corner_, first_a);
    move_along<kAxisB>(p, corner_, first_b);
    extent_a_ = static_cast<int>(lesser<i64>(pitch(), p.axes[kAxisA].extent.value - first_a));
    extent_b_ = static_cast<int>(
        lesser<i64>(g_.tile_b.value + kHalo, p.axes[kAxisB].extent.value - first_b));
  }

  // Loads whole vectors all at once, and then what is left of rows that end in part of one.
  template <int Slot>
  TW_METHOD void stage() const {
    constexpr int kBytes = kVector * kSizeOf<Slot>;
    const Index corner = offset_of<Slot>(p_, corner_);
    Words<kBytes> loaded[kUnroll];
    Index offset[kUnroll];
    int available[kUnroll];
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) {
      const int position = item(turn) * kVector;
      const Division at = divide(position, g_.tile_a);
      offset[turn] = corner + position;
      available[turn] = position < pitch() * missing_b_ ? 0 : pitch() * extent_b_ - position;
      if (!kWholeA && available[turn] > 0) {
        offset[turn] = corner + step_offset<Slot, kAxisB>(p_, at.quotient) + at.remainder;
        available[turn] = extent_a_ - static_cast<int>(at.remainder);
      }
      if (available[turn] >= kVector) {
        load_run<Stored<Slot>, kTilesAligned>(address_of<Slot>(p_, offset[turn]),
                                              loaded[turn].word);
      }
    }
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) {
      const auto group = static_cast<int>(divide(item(turn), g_.tile_a).quotient);
      auto* target = cell<Slot>(item(turn) * kVector, group);
      if (available[turn] >= kVector) {
        *reinterpret_cast<Words<kBytes>*>(target) = loaded[turn];
      } else {
        TW_UNROLL
        for (int i = 0; i < kVector - 1; ++i) {
          if (i < available[turn])
            target[i] = static_cast<BitsOf<Stored<Slot>>>(load_element<Slot>(p_, offset[turn] + i));
        }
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
    TW_METHOD bool has(int i) const { return i >= missing && i < available; }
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
      // Eight lanes go along B, so that a warp spreads over the banks.
      const Division at = divide(item(turn) / 8, g_.tile_a);
      spot.a = static_cast<int>(at.remainder);
      spot.b = (static_cast<int>(at.quotient) * 8 + item(turn) % 8) * kVector;
      spot.available = spot.a < extent_a_ && spot.b < g_.tile_b.value ? extent_b_ - spot.b : 0;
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
    int a = spot.a;
    int b = spot.b;
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) {
      const int group = static_cast<u32>(kWholeB || kPeeled ? b : spot.b) / kVector;
      put_element<Slot>(words, i, *cell<Slot>(b * pitch() + a, group));
      ++b;
      if (kWholeB && b == extent_b_) {
        b = 0;
        ++a;
      }
    }
  }

 private:
  static TW_METHOD int item(int turn) {
    return static_cast<int>(thread_index()) + turn * kMaxThreads;
  }
  TW_METHOD int pitch() const { return static_cast<int>(g_.tile_a.value); }

  template <int Slot>
  TW_METHOD BitsOf<Stored<Slot>>* cell(int position, int group) const {
    return reinterpret_cast<BitsOf<Stored<Slot>>*>(
        shared_memory() + kTiledBefore<Slot> * static_cast<int>(g_.slot_bytes) +
        position * kSizeOf<Slot> + group * static_cast<int>(g_.padding));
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
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) {
    if (!spot.has(i)) continue;
    store_element<Slot>(p, offset_of<Slot>(p, spot.cursor, i), get_element<Slot>(values.words, i));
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
