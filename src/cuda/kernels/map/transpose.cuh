// A map in which some inputs are consecutive along axis A, and the outputs along axis B. A block
// copies ("stages") a tile of those inputs to shared memory in vectors along A. It then evaluates
// the tile in vectors along B, so that both its loads and its stores are coalesced.
//
// For a tile of 8 by 8 elements and vectors of 4, these threads hold the elements:
//
//   staging      a: 0-3  4-7      evaluating   b: 0-3  4-7
//        b = 0       0    1            a = 0       0    1
//        b = 1       2    3            a = 1       2    3
//        ...                           ...
//        b = 7      14   15            a = 7      14   15
//
// So thread 1 stages (a = 4 to 7, b = 0), and stores (a = 0, b = 4 to 7), which it reads from
// shared memory one element at a time. A staged row is all that the tile has at one b. Each group
// of kVector staged rows may be followed by a gap, so that a warp's reads fall in different banks.
//
// Misaligned rows stay in whole vectors too. A misaligned input's row is staged from the aligned
// vector that contains its first element. For misaligned outputs the tile has a halo, one vector
// wide, before its start along B, and each output row shifts its vectors into
// that until they are aligned.
#pragma once

#include "access/evaluate.cuh"

namespace tw {

constexpr TransposeConfig kTile = kConfig;
using TransposeParameters = ParametersOf<TransposeGeometry>;

constexpr int kAxisA = kRank - 2;
constexpr int kAxisB = kRank - 1;
constexpr int kFirstOutput = kInputs;
constexpr int kHalo = kTile.peeled ? kVector : 0;
// Whether each row is staged from the aligned vector that contains its first element.
constexpr bool kStartsEarly = !kTile.spans_a && !kTile.tiles_aligned;

template <int Slot>
constexpr bool kIsTiled = kAccessOf<Slot> == Access::tiled;

// How many tiled operands come before this one, in the slots and in shared memory.
template <int Slot>
constexpr int kTiledBefore = kTiledBefore<Slot - 1> + (kIsTiled<Slot - 1> ? 1 : 0);
template <>
inline constexpr int kTiledBefore<0> = 0;

// The offsets from an operand's first element in memory to its last.
template <int Slot>
struct Bounds {
  Index lowest = 0;
  Index highest = 0;

  TW_METHOD explicit Bounds(const TransposeParameters& p) {
    TW_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      const Index last = static_cast<Index>(p.axes[axis].stride[Slot]) *
                         static_cast<Index>(p.axes[axis].extent.value - 1);
      lowest += last < 0 ? last : 0;
      highest += last < 0 ? 0 : last;
    }
  }

  TW_METHOD bool contains(Index offset, int count) const {
    return offset >= lowest && offset <= highest - (count - 1);
  }
};

class Tile {
 public:
  TW_METHOD explicit Tile(const TransposeParameters& p) : p_(p), g_(p.geometry) {
    const Division inner = divide(static_cast<Index>(own_block(p)), g_.inner_tiles);
    const Division outer = divide(inner.quotient, g_.outer_tiles);
    const bool a_is_inner = g_.a_is_inner != 0;
    const Index first_a = (a_is_inner ? inner : outer).remainder * tile_a();
    const Index first_b =
        (a_is_inner ? outer : inner).remainder * static_cast<Index>(g_.tile_b.value) - kHalo;
    missing_b_ = first_b < 0 ? kHalo : 0;
    corner_ = moved<0, kAxisA>(p, {}, outer.quotient);
    move_along<kAxisA>(p, corner_, first_a);
    move_along<kAxisB>(p, corner_, first_b);
    extent_a_ = static_cast<int>(min_of<i64>(tile_a(), p.axes[kAxisA].extent.value - first_a));
    extent_b_ = static_cast<int>(
        min_of<i64>(g_.tile_b.value + kHalo, p.axes[kAxisB].extent.value - first_b));
  }

  // Copies the operand's part of the tile to shared memory. A vector that sticks out of the
  // operand's bounds is loaded an element at a time.
  template <int Slot>
  TW_METHOD void stage() const {
    using Vector = Words<kVector * kSizeOf<Slot>>;
    const Bounds<Slot> bounds(p_);
    Vector loaded[kTile.unroll];
    TW_UNROLL
    for (int item = 0; item < kTile.unroll; ++item) {
      const StagedVector vector = staged_vector<Slot>(item);
      if (vector.is_wanted && bounds.contains(vector.offset, kVector)) {
        load_run<Stored<Slot>, kTile.tiles_aligned || kStartsEarly>(
            address_of<Slot>(p_, vector.offset), loaded[item].word);
      }
    }
    TW_UNROLL
    for (int item = 0; item < kTile.unroll; ++item) {
      const StagedVector vector = staged_vector<Slot>(item);
      if (!vector.is_wanted) continue;
      if (bounds.contains(vector.offset, kVector)) {
        *reinterpret_cast<Vector*>(shared_memory() + vector.byte) = loaded[item];
        continue;
      }
      TW_ROLLED
      for (int i = 0; i < kVector; ++i) {
        if (!bounds.contains(vector.offset + i, 1)) continue;
        cell<Slot>(vector.byte + i * kSizeOf<Slot>) =
            static_cast<BitsOf<Stored<Slot>>>(load_element<Slot>(p_, vector.offset + i));
      }
    }
  }

  // One vector of the outputs, which starts at (a, b) in the tile. Its elements from `missing` up
  // to `available` exist.
  struct OutputVector {
    Cursor cursor;
    int a;
    int b;
    int missing;
    int available;

    TW_METHOD bool is_whole() const { return missing <= 0 && available >= kVector; }
    // A bit for each element that exists.
    TW_METHOD u32 mask() const {
      const int end = available < 0 ? 0 : min_of(available, kVector);
      return ((1U << end) - 1) & (~0U << (missing < 0 ? 0 : missing));
    }
    TW_METHOD bool has(int i) const { return (mask() >> i & 1) != 0; }
  };

  TW_METHOD OutputVector output_vector(int item) const {
    OutputVector out{corner_, 0, 0, 0, 0};
    if constexpr (kTile.spans_b) {
      const int position = vector_number(item) * kVector;
      const Division at = divide(position, g_.tile_b);
      out.a = static_cast<int>(at.quotient);
      out.b = static_cast<int>(at.remainder);
      out.available = extent_a_ * extent_b_ - position;
    } else {
      const Division at = divide(vector_number(item), g_.vectors_along_b);
      out.a = static_cast<int>(at.quotient);
      out.b = static_cast<int>(at.remainder) * kVector;
      out.available = out.a < extent_a_ ? extent_b_ - out.b : 0;
    }
    if (out.available <= 0) return out;
    move_along<kAxisA>(p_, out.cursor, out.a);
    if constexpr (kTile.peeled) {
      const int shift =
          (head_length<kFirstOutput>(p_, out.cursor.offset[kFirstOutput]) + kVector - 1) % kVector +
          1;
      out.b += shift;
      out.available -= shift;
      out.missing = missing_b_ - out.b;
    }
    out.cursor.along += out.b;
    return out;
  }

  // Collects a tiled input's elements for one vector of the outputs.
  template <int Slot>
  TW_METHOD void read_staged(const OutputVector& out, u32* words) const {
    if constexpr (kTile.short_b) {
      int a = out.a;
      int b = out.b;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        put_element<Slot>(words, i, cell<Slot>(byte_at<Slot>(a, b, 0)));
        a += ++b == extent_b_ ? 1 : 0;
        b = b == extent_b_ ? 0 : b;
      }
    } else {
      // The elements are one staged row apart. They jump over the padding after a group of rows,
      // and to the next a at the end of B.
      const int row_bytes = pitch<Slot>() * kSizeOf<Slot>;
      const int to_next_group = kVector - static_cast<u32>(out.b) % kVector;
      const int to_end = extent_b_ - out.b;
      const int first = byte_at<Slot>(out.a, out.b, static_cast<u32>(out.b) / kVector);
      const int in_next_group = first + padding();
      const int past_end = byte_at<Slot>(out.a + 1, -to_end, 0);
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        int start = (kTile.spans_b || kTile.peeled) && i >= to_next_group ? in_next_group : first;
        if (kTile.spans_b && i >= to_end) start = past_end;
        put_element<Slot>(words, i, cell<Slot>((i == 0 ? first : start) + i * row_bytes));
      }
    }
  }

 private:
  // A vector to stage: where it is in its operand, and where it goes in shared memory.
  struct StagedVector {
    Index offset;
    int byte;
    bool is_wanted;
  };

  template <int Slot>
  TW_METHOD StagedVector staged_vector(int item) const {
    const Index corner = offset_of<Slot>(p_, corner_);
    const Division at = divide(vector_number(item), g_.staged_vectors);
    const auto row = static_cast<int>(at.quotient);
    if constexpr (kTile.spans_a) {
      const int position = vector_number(item) * kVector;
      return {corner + position, byte_at<Slot>(position, 0, row),
              position >= tile_a() * missing_b_ && position < tile_a() * extent_b_};
    } else {
      const bool has_row = row >= missing_b_ && row < extent_b_;
      const Index start = corner + step_offset<Slot, kAxisB>(p_, has_row ? row : 0);
      const int a = static_cast<int>(at.remainder) * kVector - misalignment<Slot>(start);
      return {start + a, byte_at<Slot>(a, row, static_cast<u32>(row) / kVector),
              has_row && a < extent_a_};
    }
  }

  static TW_METHOD int vector_number(int item) {
    return static_cast<int>(thread_index()) + item * kTile.threads;
  }
  TW_METHOD int tile_a() const { return static_cast<int>(g_.tile_a); }
  TW_METHOD int padding() const { return kTile.padded ? static_cast<int>(g_.padding) : 0; }

  // How far into an aligned vector the element at `offset` is.
  template <int Slot>
  TW_METHOD int misalignment(Index offset) const {
    return kStartsEarly ? static_cast<u32>(p_.base[Slot] / kSizeOf<Slot> + offset) % kVector : 0;
  }

  // The elements from one staged row to the next. Where rows start early, it equals the operand's
  // stride modulo a vector, so that what is aligned in memory is aligned in shared memory too.
  template <int Slot>
  TW_METHOD int pitch() const {
    const auto stride = static_cast<u32>(p_.axes[kAxisB].stride[Slot]);
    return kStartsEarly ? static_cast<int>(g_.staged_vectors.value) * kVector + stride % kVector
                        : tile_a();
  }

  // Where element (a, b) is in shared memory, if `group` gaps come before it.
  template <int Slot>
  TW_METHOD int byte_at(int a, int b, int group) const {
    const int position = misalignment<Slot>(offset_of<Slot>(p_, corner_)) + b * pitch<Slot>() + a;
    return kTiledBefore<Slot> * static_cast<int>(g_.slot_bytes) + position * kSizeOf<Slot> +
           group * padding();
  }

  template <int Slot>
  static TW_METHOD BitsOf<Stored<Slot>>& cell(int byte) {
    return *reinterpret_cast<BitsOf<Stored<Slot>>*>(shared_memory() + byte);
  }

  const TransposeParameters& p_;
  const TransposeGeometry& g_;
  Cursor corner_;
  int extent_a_;
  int extent_b_;
  int missing_b_;  // staged rows of the halo that lie before the start of B
};

// Loads an input that is not tiled, straight from memory.
template <int Slot>
TW_FN void load_direct(const TransposeParameters& p, const Tile::OutputVector& out, u32* words) {
  if (out.is_whole()) return load_vector<Slot>(p, out.cursor, words);
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) {
    put_element<Slot>(words, i,
                      out.has(i) ? load_element<Slot>(p, offset_of<Slot>(p, out.cursor, i)) : 0);
  }
}

template <int Slot>
TW_FN void store_direct(const TransposeParameters& p, const Tile::OutputVector& out,
                        const Converted<Slot>& values) {
  if (out.is_whole()) return store_vector<Slot>(p, out.cursor, values.words);
  const u64 first = address_of<Slot>(p, offset_of<Slot>(p, out.cursor));
  const i64 step = i64{step_offset<Slot, kAxisB>(p, 1)} * kSizeOf<Slot>;
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) {
    if (out.has(i)) store_bits<kSizeOf<Slot>>(first + i * step, get_element<Slot>(values.words, i));
  }
}

TW_FN void run(const TransposeParameters& p) {
  const Tile tile(p);
  Fragment fragments[kTile.unroll];
  TW_UNROLL
  for (int item = 0; item < kTile.unroll; ++item) {
    static_for<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (!kIsTiled<kSlot>)
        load_direct<kSlot>(p, tile.output_vector(item), fragments[item].words[kSlot]);
    });
  }
  static_for<0, kInputs>([&](auto slot) {
    if constexpr (kIsTiled<TW_VALUE_OF(slot)>) tile.stage<TW_VALUE_OF(slot)>();
  });
  sync_block();

  TW_UNROLL
  for (int item = 0; item < kTile.unroll; ++item) {
    const Tile::OutputVector out = tile.output_vector(item);
    if (out.available <= 0) continue;
    static_for<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (kIsTiled<kSlot>) tile.read_staged<kSlot>(out, fragments[item].words[kSlot]);
    });
    const ResultVector results = evaluate_vector(fragments[item]);
    static_for<0, kResults>(
        [&](auto number) { store_direct(p, out, results.converted<TW_VALUE_OF(number)>()); });
  }
}

}  // namespace tw
