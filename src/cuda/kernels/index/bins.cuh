// A scatter that reduces long rows of values into few bins. Here a row is the scattered axis, and
// the other axes are all kept. Each warp has its own copy of the bins in shared memory, and a fixed
// share of the row, which it takes 32 elements at a time. Lanes with the same index first merge
// their values in a tree, and one of them adds the result to the bin. So there are no atomic
// operations, the order of every sum is fixed, and a hot index takes at most five shuffles more.
//
// The block then merges its warps' bins. If the row is cut into parts for different blocks, a
// second launch merges those, with a warp for each bin.
#pragma once

#include "collective/reducers.cuh"
#include "collective/warp.cuh"
#include "index/scattered_output.cuh"

namespace tw {

constexpr BinsConfig kBinning = kConfig;
using BinsParameters = ParametersOf<BinsGeometry>;

// The bins take one element at a time, and so have no batch. Each also says whether it `is_empty`.
// The output's element is then left alone, since it may be that no index names it.

// A sum of floats starts at -0, the one number that changes no other when it is added.
template <class T>
struct RealSumBin {
  f64 total = -0.0;

  TW_METHOD void add(T x) { total += x; }
  TW_METHOD RealSumBin merged(const RealSumBin& other) const { return {total + other.total}; }
  TW_METHOD f64 result() const { return total; }
  TW_METHOD bool is_empty() const { return to_bits(total) == to_bits(-0.0); }
};

template <>
struct RealSumBin<f64> {
  CompensatedSum sum{-0.0, -0.0};

  TW_METHOD void add(f64 x) { sum = sum.merged({x, 0}); }
  TW_METHOD RealSumBin merged(const RealSumBin& other) const { return {sum.merged(other.sum)}; }
  TW_METHOD f64 result() const { return sum.total + sum.batch; }
  TW_METHOD bool is_empty() const { return to_bits(sum.total) == to_bits(-0.0); }
};

template <class T>
struct IntegerSumBin {
  WideOf<T> total = 0;

  TW_METHOD void add(WideOf<T> x) { total = integer::add(total, x); }
  TW_METHOD IntegerSumBin merged(const IntegerSumBin& other) const {
    return {integer::add(total, other.total)};
  }
  TW_METHOD WideOf<T> result() const { return total; }
  TW_METHOD bool is_empty() const { return total == 0; }
};

// No value of T is neutral in every dtype of the output, so this needs a flag.
template <class T, class Rule>
struct ExtremeBin {
  T value = Rule::template identity<T>();
  BitsOf<T> has_any = 0;

  TW_METHOD void add(T x) { *this = merged({x, 1}); }
  TW_METHOD ExtremeBin merged(const ExtremeBin& other) const {
    return {Rule::combine(value, other.value), has_any | other.has_any};
  }
  TW_METHOD T result() const { return value; }
  TW_METHOD bool is_empty() const { return has_any == 0; }
};

using Bin = Either<kBinning.op != ReduceOp::sum,
                   ExtremeBin<Result<0>, Extreme<kBinning.op == ReduceOp::max>>,
                   Either<kIsReal<Result<0>>, RealSumBin<Result<0>>, IntegerSumBin<Result<0>>>>;
static_assert(sizeof(Bin) == kBinning.bin_bytes);

// Gives the last of the `alike` lanes their merged bins. In each round, every second one of those
// that are left takes the bin of the one before it.
TW_FN Bin merge_alike(Bin bin, u32 alike) {
  u32 earlier = alike & earlier_lanes();
  u32 from_last = count_ones(alike & later_lanes());
  while (ballot(earlier != 0) != 0) {
    const Bin other = shuffle(bin, bit_width(earlier | 1) - 1);
    if (earlier != 0) bin = other.merged(bin);
    const bool is_taken = from_last % 2 == 1;
    earlier &= ~ballot(is_taken) & (is_taken ? 0 : ~0U);
    from_last /= 2;
  }
  return bin;
}

// Adds the elements from `first` to `end` that are this warp's to its bins.
TW_FN void fill_warp_bins(const BinsParameters& p, const Cursor& row, Index first, Index end,
                          Bin* bins) {
  const ScatteredAxis& target = p.geometry.target;
  const auto threads = static_cast<Index>(thread_count());
  const auto lane = static_cast<Index>(thread_index() % 32);
  TW_ROLLED
  for (Index start = first + static_cast<Index>(thread_index()) - lane; start < end;
       start += kBinning.unroll * threads) {
    const auto position = [&](int item) { return start + lane + item * threads; };
    const auto cursor = [&](int item) {
      return moved<kKeptRank, kRank>(p, row, min_of(position(item), end - 1));
    };
    Fragment fragments[kBinning.unroll];
    i64 indices[kBinning.unroll];
    TW_UNROLL
    for (int item = 0; item < kBinning.unroll; ++item) {
      indices[item] = load_as<i64, kIndexSlot>(p, offset_of<kIndexSlot>(p, cursor(item)));
      load_direct_inputs<kAllSlots>(p, cursor(item), fragments[item]);
    }
    TW_UNROLL
    for (int item = 0; item < kBinning.unroll; ++item)
      load_tables<kAllSlots>(p, cursor(item), fragments[item]);
    TW_UNROLL
    for (int item = 0; item < kBinning.unroll; ++item) {
      const bool counts = check_index(target, indices[item]) && position(item) < end;
      const auto index = static_cast<u32>(indices[item]);
      const u32 alike = matching_lanes<kBinning.index_bits>(index) & ballot(counts);
      Bin own;
      own.add(result_of<0>(evaluate_element(fragments[item], 0)));
      own = merge_alike(own, counts ? alike : 0);
      if (counts && (alike & later_lanes()) == 0) bins[index] = bins[index].merged(own);
      sync_warp();
    }
  }
}

TW_FN void store_bin(const BinsParameters& p, const Cursor& row, Index index, const Bin& bin) {
  if (bin.is_empty()) return;
  update_element<kBinning.op>(p, at_index(row, index, p.geometry.target.stride).offset[kOutSlot],
                              bin.result());
}

TW_FN void reduce_part(const BinsParameters& p) {
  const BinsGeometry& g = p.geometry;
  const auto extent = static_cast<u32>(g.target.extent);
  const u32 warps = thread_count() / 32;
  auto* bins = reinterpret_cast<Bin*>(shared_memory());
  for (u32 bin = thread_index(); bin < warps * extent; bin += thread_count()) bins[bin] = {};
  sync_block();

  const Division block = divide(static_cast<Index>(block_index()), g.parts);
  const Cursor row = moved<0, kKeptRank>(p, {}, block.quotient);
  const Index first = block.remainder * static_cast<Index>(g.part_length);
  const Index left = static_cast<Index>(p.axes[kRank - 1].extent.value) - first;
  fill_warp_bins(p, row, first, first + min_of(static_cast<Index>(g.part_length), left),
                 bins + thread_index() / 32 * extent);
  sync_block();

  for (u32 index = thread_index(); index < extent; index += thread_count()) {
    Bin total = bins[index];
    for (u32 warp = 1; warp < warps; ++warp) total = total.merged(bins[warp * extent + index]);
    if (g.parts.value == 1) {
      store_bin(p, row, static_cast<Index>(index), total);
    } else {
      global_pointer<Bin>(g.partials)[u64{block_index()} * extent + index] = total;
    }
  }
}

TW_FN void merge_parts(const BinsParameters& p) {
  const BinsGeometry& g = p.geometry;
  const auto extent = static_cast<u32>(g.target.extent);
  const auto parts = static_cast<u32>(g.parts.value);
  const u32 number = (block_index() * thread_count() + thread_index()) / 32;
  const u32 row = number / extent;
  const u32 index = number % extent;
  if (row >= g.rows) return;
  Bin total;
  TW_UNROLL_BY_4
  for (u32 part = thread_index() % 32; part < parts; part += 32)
    total = total.merged(global_pointer<Bin>(g.partials)[(row * parts + part) * extent + index]);
  total = warp_merge(total, 32);
  if (thread_index() % 32 == 0)
    store_bin(p, moved<0, kKeptRank>(p, {}, static_cast<Index>(row)), static_cast<Index>(index),
              total);
}

TW_FN void run(const BinsParameters& p) {
  if (p.geometry.phase == Phase::partial) return reduce_part(p);
  wait_for_previous_kernel();
  merge_parts(p);
}

}  // namespace tw
