// Scans one State for each lane of a team: by shuffles within a warp, and through shared memory
// between the warps.
//
// Within a warp it is the butterfly of collective/warp.cuh. At each step, the lanes of the upper
// half also add the lower half's total to what comes before them. For 4 lanes:
//
//   lane                    0     1     2      3
//   before, after mask 1    -     a     -      c
//   before, after mask 2    -     a    a+b   a+b+c
#pragma once

#include "collective/team.cuh"

namespace tw {

constexpr ScanConfig kScan = kConfig;

// Where a thread is among the warps that its team spans.
struct WarpPlace {
  static constexpr u32 kLanes = kScan.warp_lanes;  // a power of two

  u32 lane;
  u32 number;  // of the warp in the team

  TW_METHOD explicit WarpPlace(const ThreadCoordinates& thread)
      : lane(thread.lane % kLanes), number(thread.lane / kLanes) {}
};

// Returns the total of the team's earlier lanes in this warp, and of all its lanes in this warp.
// The whole warp calls it.
template <class State>
TW_FN Scanned<State> scan_warp(const State& own, const WarpPlace& warp) {
  Scanned<State> scanned{{}, own};
  TW_UNROLL
  for (u32 mask = 1; mask < WarpPlace::kLanes; mask *= 2) {
    const State other = shuffle_xor(scanned.total, mask * kScan.spacing);
    if ((warp.lane & mask) != 0) scanned.before = scanned.before.merged(other);
    scanned.total = scanned.total.merged(other);
  }
  return scanned;
}

template <class State>
class TeamScanner {
 public:
  TW_METHOD TeamScanner(const ThreadCoordinates& thread, const WarpPlace& warp)
      : thread_(thread), warp_(warp) {}

  // Returns the total of the team's earlier warps, and of the whole team. The whole block calls it.
  // Calls take two buffers in turn, so one barrier is enough for each.
  TW_METHOD Scanned<State> scan_warps(const State& own) {
    const State of_warp = scan_warp(own, warp_).total;
    const u32 warps = thread_.lanes / WarpPlace::kLanes;
    if (warps == 1) return {{}, of_warp};

    const u32 states = warps * thread_.teams;
    const SharedStates<State> first{reinterpret_cast<u32*>(shared_memory()), states};
    const SharedStates<State> shared = calls_++ % 2 == 0 ? first : first.next(states);
    if (warp_.lane == 0) shared.put(warp_.number * thread_.teams + thread_.team, of_warp);
    sync_block();
    Scanned<State> scanned;
    TW_ROLLED
    for (u32 other = 0; other < warps; ++other) {
      if (other == warp_.number) scanned.before = scanned.total;
      scanned.total = scanned.total.merged(shared.get(other * thread_.teams + thread_.team));
    }
    return scanned;
  }

 private:
  const ThreadCoordinates& thread_;
  const WarpPlace& warp_;
  u32 calls_ = 0;
};

}  // namespace tw
