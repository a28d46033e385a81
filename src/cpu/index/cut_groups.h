// Segments and a scatter's equal indices are both *groups*: runs along an axis that are reduced to
// one result. The axis is cut into parts of about equal work, wherever that falls, so that threads
// can share one long group. A task saves the states of the groups that it has only a piece of:
//
//   group    0 0 1 2 2 | 2 2 2 2 2 | 2 3 3 4 4 | 4 5 5
//   saved          tail  head        head  tail  head
//
// A second launch then merges the pieces of each group in order. The cuts follow from the shape and
// the groups, and not from the threads.
#pragma once

#include "cpu/rows/strip_reducer.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

// Into how many parts to cut the axis of each strip. Each part saves two of `strip_bytes`.
inline int64_t parts_for_groups(int64_t strips, int64_t work, size_t strip_bytes) {
  constexpr int64_t kWantedTasks = 128;
  constexpr int64_t kMostSavedBytes = 2 << 20;
  const int64_t affordable = kMostSavedBytes / (2 * static_cast<int64_t>(strip_bytes));
  const int64_t tasks = std::min({kWantedTasks, work / ThreadTuning::kWorkPerTask, affordable});
  return std::max<int64_t>(tasks / strips, 1);
}

class CutGroups {
 public:
  // A head continues a group of an earlier part. A tail starts one that a later part continues.
  enum class Piece : uint8_t { head, tail };

  CutGroups(const Runner& runner, const Reductions& reductions, int64_t strips, int64_t parts)
      : reductions_(reductions),
        pieces_(2 * parts),
        memory_(runner.scratch(strips * pieces_ * (reductions.bytes() + sizeof(int64_t)))),
        groups_(reinterpret_cast<int64_t*>(states_of(strips * pieces_))) {
    std::fill_n(groups_, strips * pieces_, kNone);
  }

  // Returns where to put the piece's states. Groups have numbers of 0 or more.
  [[nodiscard]] std::byte* save(int64_t strip, int64_t part, Piece piece, int64_t group) const {
    const int64_t number = strip * pieces_ + 2 * part + static_cast<int>(piece);
    groups_[number] = group;
    return states_of(number);
  }

  // Calls `finish(group, states)` for each group of a strip that was cut.
  template <class Finish>
  void merge(int64_t strip, int outputs, const Finish& finish) const {
    const int64_t end = (strip + 1) * pieces_;
    for (int64_t first = strip * pieces_, next = first; first < end; first = next) {
      const int64_t group = groups_[next++];
      if (group == kNone) continue;
      for (; next < end && (groups_[next] == group || groups_[next] == kNone); ++next) {
        if (groups_[next] == group) reductions_.merge(states_of(first), states_of(next), outputs);
      }
      finish(group, states_of(first));
    }
  }

 private:
  static constexpr int64_t kNone = -1;

  [[nodiscard]] std::byte* states_of(int64_t piece) const {
    return memory_.data() + piece * reductions_.bytes();
  }

  const Reductions& reductions_;
  int64_t pieces_;  // that each strip has room for
  HostBuffer memory_;
  int64_t* groups_;
};

}  // namespace tadwise::cpu
