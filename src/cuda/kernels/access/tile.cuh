// Moves a tile of the loop nest between memory and shared memory. A tile is a box, with an extent
// along each axis. Each operand is copied ("staged") in its own order, 16 bytes at a time. Threads
// can then take the elements in whatever order their work needs, and memory is still read and
// written in long runs. That serves transposes, short rows, views with gaps, and outputs that
// interleave.
//
// An operand's part of the tile is a set of equally long runs of memory, which go to its buffer.
// For a tile of 3 by 5 f32 values at the corner of a matrix whose rows are 1,001 apart:
//
//   run                     0          1              2
//   offsets in memory       0 - 4      1001 - 1005    2002 - 2006
//   vectors that hold it    0 - 7      1000 - 1007    2000 - 2007
//   offsets in the buffer   0 - 4      9 - 13         18 - 22
//
// An element has the same alignment in its buffer as in memory, and is found there by strides of
// the buffer's own. An input's runs are widened to whole vectors, and may take in the gaps of a
// view, but nothing before its first element or after its last. An output's runs are written
// exactly.
//
// A sector that two blocks each write a part of is costly. So where tiles would cut an output's
// runs within sectors, they overlap by a halo, and each stores its runs from one sector's start to
// another's.
//
// Operands that interleave, such as y[0::2] and y[1::2], share one buffer.
#pragma once

#include "access/inputs.cuh"

namespace tw {

constexpr TileConfig kTile = kLoader.tile;
constexpr u32 kSectorBytes = 32;

// A set of axes is a word with a bit for each.
constexpr bool has_axis(int axes, int axis) { return (axes >> axis & 1) != 0; }
constexpr int kKeptTileAxes = kTile.axes & ((1 << kKeptRank) - 1);
constexpr int kRowTileAxes = kTile.axes - kKeptTileAxes;

// Calls `visit(axis, coordinate)` for each of Axes, with the coordinates in a whole tile that have
// the row-major position `number`.
template <int Axes, int Axis = kRank - 1, class P, class Visit>
TW_FN void for_each_coordinate(const P& p, int number, const Visit& visit) {
  if constexpr (Axes == 0) {
    return;
  } else if constexpr (!has_axis(Axes, Axis)) {
    for_each_coordinate<Axes, Axis - 1>(p, number, visit);
  } else if constexpr (Axes == 1 << Axis) {
    visit(Constant<Axis>{}, number);
  } else {
    const auto split = divide_as<i32>(number, p.tile_axes[Axis].extent);
    visit(Constant<Axis>{}, split.remainder);
    for_each_coordinate<Axes - (1 << Axis), Axis - 1>(p, split.quotient, visit);
  }
}

// Copies bytes `first` to `end` - 1 of shared memory to `address`, which has the alignment of
// `first`. They lie within one aligned vector. It stores ever larger pieces until it is aligned,
// and then ever smaller ones.
template <int ElementSize>
TW_FN void store_part_of_vector(u64 address, int first, int end) {
  const auto store_piece = [&](auto size, bool is_wanted) {
    constexpr int kSize = TW_VALUE_OF(size);
    if (kSize < ElementSize || !is_wanted || first + kSize > end) return;
    store_bits<kSize>(address,
                      *reinterpret_cast<IntegerOfSize<kSize, false>*>(shared_memory() + first));
    address += kSize;
    first += kSize;
  };
  static_for<0, 4>([&](auto power) {
    store_piece(Constant<(1 << TW_VALUE_OF(power))>{}, (first >> TW_VALUE_OF(power) & 1) != 0);
  });
  static_for<0, 4>([&](auto power) { store_piece(Constant<(8 >> TW_VALUE_OF(power))>{}, true); });
}

// A tile at the far end of an axis may be cut short. A place beyond that end does not exist, and
// has the cursor of the nearest one that does.
struct TilePlace {
  Cursor cursor;
  bool exists;
};

template <class P>
class Tile {
 public:
  TW_METHOD Tile(const P& p, Index number) : p_(p) {
    static_for<0, kRank>([&](auto axis) {
      constexpr int kAxis = TW_VALUE_OF(axis);
      const TileAxis& along = p.tile_axes[kAxis];
      const Index extent = has_axis(kTile.axes, kAxis) ? static_cast<Index>(along.extent.value) : 1;
      if constexpr (has_axis(kTile.whole_axes, kAxis)) {
        first_[kAxis] = 0;
        extent_[kAxis] = static_cast<int>(extent);
      } else {
        first_[kAxis] = divide(divide(number, along.spacing).quotient, along.tiles).remainder *
                        static_cast<Index>(along.step);
        extent_[kAxis] = static_cast<int>(min_of(extent, this->left_along(kAxis)));
      }
    });
  }

  TW_METHOD int extent(int axis) const { return extent_[axis]; }
  // The coordinate in the loop nest at which the tile starts.
  TW_METHOD Index first(int axis) const { return first_[axis]; }

  // The cursor at the tile's first element. A staged operand's offset refers to shared memory.
  TW_METHOD Cursor corner() const {
    Cursor cursor;
    static_for<0, kSlots>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (kIsStaged<kSlot>) {
        constexpr int kFirstSlot = kTile.buffers.at[kBufferOf<kSlot>].slot;
        const Run run = this->template first_run<kBufferOf<kSlot>>();
        cursor.offset[kSlot] =
            run.in_buffer + (this->template corner_of<kFirstSlot>() - run.offset) +
            static_cast<int>(p_.base[kSlot] - p_.base[kFirstSlot]) / kSizeOf<kSlot>;
      } else {
        cursor.offset[kSlot] = this->template corner_of<kSlot>();
      }
    });
    return cursor;
  }

  // The place that has the row-major position `number` among Axes, counted from `from`.
  template <int Axes>
  TW_METHOD TilePlace place(const Cursor& from, int number) const {
    TilePlace place{from, Axes != 0 || number == 0};
    for_each_coordinate<Axes>(p_, number, [&](auto axis, int wanted) {
      constexpr int kAxis = TW_VALUE_OF(axis);
      const int coordinate = min_of(wanted, extent_[kAxis] - 1);
      place.exists &= coordinate == wanted;
      static_for<0, kSlots>([&](auto slot) {
        constexpr int kSlot = TW_VALUE_OF(slot);
        constexpr bool kIsLookedUp = is_looked_up(kSlot, kAxis);
        place.cursor.offset[kSlot] +=
            step_offset<kSlot, kAxis>(p_, coordinate + (kIsLookedUp ? first_[kAxis] : 0));
      });
    });
    return place;
  }

  // The start of strip `number`, among Axes. Threads loop along kVectorAxis, an element at a time.
  // Each line of the tile along that axis is dealt out to `stripes` threads, and one thread's share
  // of it is a strip. Strips are numbered first over a few adjacent stripes, then over the other
  // axes, and then over the remaining stripes.
  template <int Axes>
  TW_METHOD TilePlace strip(const Cursor& from, int number) const {
    const auto adjacent = divide_as<i32>(number, p_.strips.adjacent_stripes);
    const auto across = divide_as<i32>(adjacent.quotient, p_.strips.across);
    TilePlace start = place<Axes & ~(1 << kVectorAxis)>(from, across.remainder);
    start.cursor.along =
        across.quotient * static_cast<int>(p_.strips.adjacent_stripes.value) + adjacent.remainder;
    return start;
  }

  // Stages the inputs, and waits until the whole block has done so.
  TW_METHOD void load() const {
    for_each_buffer<0, kInputs>([&](auto buffer) { this->template load<TW_VALUE_OF(buffer)>(); });
    wait_for_copies();
    sync_block();
  }

  // Waits until the whole block is done with the buffers, and copies the outputs to memory.
  TW_METHOD void store() const {
    sync_block();
    for_each_buffer<kInputs, kSlots>(
        [&](auto buffer) { this->template store<TW_VALUE_OF(buffer)>(); });
  }

  // Has the second-level cache fetch the first run of each input that is marked for that.
  TW_METHOD void prefetch() const {
    for_each_buffer<0, kInputs>([&](auto buffer) {
      constexpr int kSlot = kTile.buffers.at[TW_VALUE_OF(buffer)].slot;
      if constexpr (kLoader.operands.at[kSlot].is_prefetched) {
        const Run run = this->template first_run<TW_VALUE_OF(buffer)>();
        prefetch_range(address_of<kSlot>(p_, run.offset), run.length * kSizeOf<kSlot>);
      }
    });
  }

 private:
  // All in elements. A run that the tile's end cuts off has a length of 0.
  struct Run {
    Index offset;   // of its lowest element, from the address of the buffer's first operand
    int in_buffer;  // of the same element, from the start of shared memory
    int length;
  };

  // Visits the buffers of the operands in slots First to End - 1.
  template <int First, int End, class Visit>
  static TW_METHOD void for_each_buffer(const Visit& visit) {
    static_for<0, kTile.buffers.size>([&](auto buffer) {
      constexpr int kSlot = kTile.buffers.at[TW_VALUE_OF(buffer)].slot;
      if constexpr (kSlot >= First && kSlot < End) visit(buffer);
    });
  }

  // The elements from the tile's start to the end of the axis.
  TW_METHOD Index left_along(int axis) const {
    return static_cast<Index>(p_.axes[axis].extent.value) - first_[axis];
  }

  // Whether the operand looks its coordinate along the axis up in a table. `place` does that.
  static constexpr bool is_looked_up(int slot, int axis) {
    return slot == 0 && axis == kLoader.repeated_axis;
  }

  // The operand's offset in memory at the tile's first element.
  template <int Slot>
  TW_METHOD Index corner_of() const {
    Index offset = 0;
    static_for<0, kRank>([&](auto axis) {
      constexpr int kAxis = TW_VALUE_OF(axis);
      if constexpr (!is_looked_up(Slot, kAxis))
        offset += first_[kAxis] * static_cast<Index>(p_.axes[kAxis].stride[Slot]);
    });
    return offset;
  }

  template <int Buffer>
  TW_METHOD Run first_run() const {
    constexpr BufferConfig kBuffer = kTile.buffers.at[Buffer];
    const auto& buffer = p_.buffers[Buffer];
    Run run{corner_of<kBuffer.slot>(), static_cast<int>(buffer.start),
            static_cast<int>(buffer.width)};
    TW_UNROLL
    for (int axis = 0; axis < kRank; ++axis) {
      if (!has_axis(kBuffer.run_axes, axis)) continue;
      const int reach = (extent_[axis] - 1) * static_cast<int>(buffer.stride[axis]);
      const bool falls = has_axis(kBuffer.falling_axes, axis);
      run.offset += falls ? reach : 0;
      run.length += falls ? -reach : reach;
    }
    run.in_buffer +=
        static_cast<u32>(address_of<kBuffer.slot>(p_, run.offset)) % 16 / kSizeOf<kBuffer.slot>;
    return run;
  }

  template <int Buffer>
  TW_METHOD Run later_run(Run run, int number) const {
    constexpr BufferConfig kBuffer = kTile.buffers.at[Buffer];
    for_each_coordinate<kBuffer.other_axes>(p_, number, [&](auto axis, int coordinate) {
      constexpr int kAxis = TW_VALUE_OF(axis);
      constexpr int kSlot = kTile.buffers.at[Buffer].slot;
      const bool exists = has_axis(kTile.whole_axes, kAxis) || coordinate < extent_[kAxis];
      run.length = exists ? run.length : 0;
      run.offset += (exists ? coordinate : 0) * static_cast<Index>(p_.axes[kAxis].stride[kSlot]);
      run.in_buffer += coordinate * static_cast<int>(p_.buffers[Buffer].stride[kAxis]);
    });
    constexpr bool kIsTrimmed = kTile.halo_axis >= 0 && kTile.buffers.at[Buffer].slot >= kInputs;
    if constexpr (kIsTrimmed) return trimmed<Buffer>(run);
    return run;
  }

  // The part of an output's run that this tile stores, where tiles overlap. It starts on a sector,
  // and ends where the next tile's part starts. Only the ends of the axis are left ragged.
  template <int Buffer>
  TW_METHOD Run trimmed(const Run& run) const {
    constexpr int kSlot = kTile.buffers.at[Buffer].slot;
    constexpr int kAxis = kTile.halo_axis < 0 ? 0 : kTile.halo_axis;
    const auto to_sector = [&](int at) {
      const auto address = static_cast<u32>(address_of<kSlot>(p_, run.offset + at));
      return min_of(at + static_cast<int>((0U - address) % kSectorBytes / kSizeOf<kSlot>),
                    run.length);
    };
    const int first = first_[kAxis] == 0 ? 0 : to_sector(0);
    const int end = to_sector(static_cast<int>(p_.tile_axes[kAxis].step) *
                              static_cast<int>(p_.buffers[Buffer].stride[kAxis]));
    return {run.offset + first, run.in_buffer + first, end - first};
  }

  // Shares out the aligned vectors that hold the buffer's runs. It calls `visit(run, at)`, where
  // the vector starts `at` elements into the run. That may be before the run's start, or after its
  // end.
  template <int Buffer, class Visit>
  TW_METHOD void for_each_vector(const Visit& visit) const {
    constexpr BufferConfig kBuffer = kTile.buffers.at[Buffer];
    constexpr u32 kLength = 16 / kSizeOf<kBuffer.slot>;
    const auto& buffer = p_.buffers[Buffer];
    const Run first = first_run<Buffer>();
    const auto count = static_cast<int>(buffer.runs) * static_cast<int>(buffer.run_vectors.value);
    TW_UNROLL_BY_2
    for (auto number = static_cast<int>(thread_index()); number < count;
         number += static_cast<int>(thread_count())) {
      const auto split = kBuffer.other_axes == 0 ? DivisionOf<i32>{0, number}
                                                 : divide_as<i32>(number, buffer.run_vectors);
      const Run run = later_run<Buffer>(first, split.quotient);
      visit(run, static_cast<int>(split.remainder * kLength - run.in_buffer % kLength));
    }
  }

  template <int Buffer>
  TW_METHOD void load() const {
    constexpr int kSlot = kTile.buffers.at[Buffer].slot;
    constexpr int kLength = 16 / kSizeOf<kSlot>;
    const auto lowest = static_cast<Index>(p_.buffers[Buffer].lowest);
    const auto highest = static_cast<Index>(p_.buffers[Buffer].highest);
    const auto may_read = [&](const Run& run, int at) {
      return run.offset + at >= lowest && run.offset + at <= highest - (kLength - 1);
    };
    bool has_skipped = false;
    for_each_vector<Buffer>([&](const Run& run, int at) {
      const bool is_needed = max_of(at, 0) < run.length;
      has_skipped |= is_needed && !may_read(run, at);
      copy_vector_to_shared(is_needed && may_read(run, at),
                            &staged_element<kSlot>(run.in_buffer + at),
                            address_of<kSlot>(p_, run.offset + at));
    });
    // A vector that reaches past one of the operand's two ends is copied an element at a time.
    if (!has_skipped) return;
    for_each_vector<Buffer>([&](const Run& run, int at) {
      if (may_read(run, at)) return;
      TW_ROLLED
      for (int i = max_of(at, 0); i < min_of(at + kLength, run.length); ++i) {
        staged_element<kSlot>(run.in_buffer + i) = static_cast<BitsOf<Stored<kSlot>>>(
            load_bits<kSizeOf<kSlot>>(address_of<kSlot>(p_, run.offset + i)));
      }
    });
  }

  // Stores the runs' whole vectors. A thread for each end of each run then stores what is left
  // there.
  template <int Buffer>
  TW_METHOD void store() const {
    constexpr int kSlot = kTile.buffers.at[Buffer].slot;
    constexpr int kSize = kSizeOf<kSlot>;
    constexpr int kLength = 16 / kSize;
    for_each_vector<Buffer>([&](const Run& run, int at) {
      copy_vector_from_shared(at >= 0 && at + kLength <= run.length,
                              &staged_element<kSlot>(run.in_buffer + at),
                              address_of<kSlot>(p_, run.offset + at));
    });
    if constexpr (kTile.halo_axis >= 0) {
      constexpr int kAxis = kTile.halo_axis < 0 ? 0 : kTile.halo_axis;
      // A tile that reaches neither end of the axis starts and ends on sectors.
      if (first_[kAxis] > 0 && left_along(kAxis) > extent_[kAxis]) return;
    }
    TW_ROLLED
    for (u32 number = thread_index(); number < static_cast<u32>(p_.buffers[Buffer].ragged_ends);
         number += thread_count()) {
      const Run run = later_run<Buffer>(first_run<Buffer>(), static_cast<int>(number / 2));
      const int head = min_of(-run.in_buffer & (kLength - 1), run.length);
      const int first = number % 2 == 0 ? 0 : head + ((run.length - head) & -kLength);
      const int end = number % 2 == 0 ? head : run.length;
      if (first == end) continue;
      store_part_of_vector<kSize>(address_of<kSlot>(p_, run.offset + first),
                                  (run.in_buffer + first) * kSize, (run.in_buffer + end) * kSize);
    }
  }

  const P& p_;
  Index first_[kRank];
  int extent_[kRank];
};

}  // namespace tw
