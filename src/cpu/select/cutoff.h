// Finds where a prefix of a row's ranking ends, without ranking the row: a radix selection. A
// histogram of the keys shows the bin in which the prefix ends, and that bin gets a histogram of
// its own, until a bin is a single key. The sums are made in the order of the row, by one thread.
#pragma once

#include <bit>
#include <cmath>
#include <numeric>

#include "core/ranking.h"
#include "cpu/select/logit_row.h"

namespace tadwise::cpu {

// A prefix has the elements with lower keys than this one, and the first `ties` that have this one.
struct Cutoff {
  static constexpr int64_t kAll = INT64_MAX;

  uint64_t key;
  int64_t ties = kAll;
};

template <class T>
class CutoffSearch {
 public:
  CutoffSearch(const SelectPlan& plan, LogitRow<T>& row, Arena& arena)
      : loops_(plan.loops()),
        row_(row),
        bits_(bits_of_histogram(plan.length())),
        bins_(arena.take<double>(size_t{1} << bits_)) {}

  // Both give a prefix of the one that `within` ends. `max` is the row's first logit.
  Cutoff by_count(Cutoff within, T max, int64_t count) {
    return search(within, max, false, static_cast<double>(count));
  }
  Cutoff by_share(Cutoff within, T max, double share) { return search(within, max, true, share); }

 private:
  // More bins need fewer passes, but each is cleared and added up in every pass.
  static int bits_of_histogram(uint64_t length) {
    return std::clamp(static_cast<int>(std::bit_width(length)) - 3, 6, 11);
  }

  Cutoff search(Cutoff within, double max, bool weighs, double amount) {
    const double* weighed_by = weighs ? &max : nullptr;
    Histogram histogram{bins_, tw::rank_key<false>(static_cast<T>(max)), within.key, 0};
    std::span<const double> bins = fill(histogram, within, weighed_by);
    // What the prefix still lacks at the histogram's first key.
    double lacking = weighs ? amount * std::accumulate(bins.begin(), bins.end(), 0.0) : amount;
    for (;; bins = fill(histogram, within, weighed_by)) {
      size_t bin = 0;
      while (bin < bins.size() && bins[bin] < lacking) lacking -= bins[bin++];
      if (bin == bins.size()) return up_to(histogram.last_key, within);
      histogram.first_key += bin << histogram.shift;
      if (histogram.shift == 0) break;
      if (bin + 1 < bins.size())
        histogram.last_key = histogram.first_key + (uint64_t{1} << histogram.shift) - 1;
    }
    Cutoff found = up_to(histogram.first_key, within);
    const double ties = std::ceil(lacking / weight_of(found.key, weighed_by));
    if (ties < static_cast<double>(found.ties)) found.ties = static_cast<int64_t>(ties);
    return found;
  }

  static Cutoff up_to(uint64_t key, Cutoff within) {
    return key == within.key ? within : Cutoff{key};
  }

  // Chooses the histogram's shift, and fills its bins with the elements that `within` keeps.
  std::span<const double> fill(Histogram& histogram, Cutoff within, const double* max) {
    const uint64_t span = histogram.last_key - histogram.first_key;
    histogram.shift = std::max(static_cast<int>(std::bit_width(span)) - bits_, 0);
    const std::span<double> bins(bins_, (span >> histogram.shift) + 1);
    std::ranges::fill(bins, 0);
    Histogram whole_keys = histogram;
    if (const Cutoff last = up_to(histogram.last_key, within); last.ties != Cutoff::kAll) {
      bins.back() = static_cast<double>(last.ties) * weight_of(last.key, max);
      if (whole_keys.last_key-- == whole_keys.first_key) return bins;
    }
    row_.for_each_piece([&](const RowPiece& piece) { loops_.add_to_bins(whole_keys, piece, max); });
    return bins;
  }

  [[nodiscard]] double weight_of(uint64_t key, const double* max) const {
    if (max == nullptr) return 1;
    T chunk[kChunk] = {tw::value_of_key<false, T>(static_cast<tw::BitsOf<T>>(key))};
    loops_.weigh(chunk, chunk, 1, *max);
    return chunk[0];
  }

  const SelectLoops& loops_;
  LogitRow<T>& row_;
  int bits_;
  double* bins_;
};

}  // namespace tadwise::cpu
