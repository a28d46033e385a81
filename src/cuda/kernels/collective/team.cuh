// How rows are shared out among threads. A team is the threads ("lanes") that work on one row, and
// they take its steps in rotation. A long row is also cut into parts, one for each block of a
// cluster or of the grid. At the end, the lanes merge their states.
//
// Along a row, a step is one vector. With 4 lanes and vectors of 8:
//
//   element   0-7  8-15  16-23  24-31  32-39  40-47 ...
//   lane       0    1      2      3      0      1
//
// Where the rows are columns in memory, a team takes a vector of adjacent columns, and a step is
// one element of each. With 2 lanes, 3 teams and vectors of 4, neighbouring threads still
// read neighbouring memory:
//
//   column    0-3   4-7   8-11
//   step 0     0     1     2      lane 0 of teams 0, 1 and 2
//   step 1     3     4     5      lane 1
//   step 2     0     1     2      lane 0 again
#pragma once

#include "access/inputs.cuh"
#include "collective/warp.cuh"

namespace tw {

constexpr TeamConfig kTeam = kConfig.team;

constexpr int kLargestCluster = 16;
constexpr bool kByColumn = kTeam.kind == Team::column;
constexpr int kRowsPerTeam = kByColumn ? kVector : 1;
constexpr bool kIsPeeled = kTeam.edges > 0;

// A State for each row of a team.
template <class State>
using PerRow = StateArray<State, kRowsPerTeam>;

// Which share of the work a thread has. A team past the last row does the last one again, so that
// it reaches every barrier, and stores nothing.
struct ThreadCoordinates {
  u32 lane;
  u32 lanes;
  u32 team;  // in its block
  u32 teams;
  Index part;         // of the row
  Index group;        // which `teams` rows the block has
  Index global_team;  // which row, or vector of columns
  bool is_active;
  Cursor row_start;

  // The blocks that share a row are consecutive.
  template <class P>
  TW_METHOD explicit ThreadCoordinates(const P& p) {
    const TeamGeometry& g = p.geometry;
    lanes = static_cast<u32>(g.lanes.value);
    teams = kTeam.kind == Team::block ? 1 : static_cast<u32>(g.teams.value);
    // Thread numbers follow memory: first across adjacent teams, then along the lanes, and then
    // to the next group of teams.
    const auto thread = static_cast<Index>(thread_index());
    const Division across = kByColumn ? divide(thread, g.adjacent_teams) : Division{thread, 0};
    const Division along =
        kTeam.kind == Team::block ? Division{0, thread} : divide(across.quotient, g.lanes);
    lane = static_cast<u32>(along.remainder);
    team = static_cast<u32>(along.quotient *
                                (kByColumn ? static_cast<Index>(g.adjacent_teams.value) : 1) +
                            across.remainder);
    Division in_grid{static_cast<Index>(own_block(p)), 0};
    if (kTeam.span == Span::cluster || (kTeam.span == Span::grid && g.phase != Phase::merge)) {
      in_grid = divide(in_grid.quotient, g.parts);
    }
    part = in_grid.remainder;
    group = in_grid.quotient;
    move_to(p, group * static_cast<Index>(teams) + static_cast<Index>(team));
  }

  // Tells the compiler how many consecutive threads make up a team. A lane's offsets are then
  // constants too.
  TW_METHOD void fix_lanes(u32 constant) {
    lanes = constant;
    lane = thread_index() % lanes;
    team = thread_index() / lanes;
  }

  // Moves the thread to row `wanted`; or, if rows are columns, to the vector of
  // columns with that number.
  template <class P>
  TW_METHOD void move_to(const P& p, Index wanted) {
    const auto total_teams = static_cast<Index>(p.geometry.total_teams);
    is_active = kTeam.kind == Team::block || wanted < total_teams;
    global_team = is_active ? wanted : total_teams - 1;
    row_start = kByColumn ? place_vector<0, kKeptRank>(p, {}, global_team).cursor
                          : moved<0, kKeptRank>(p, {}, global_team);
  }

  // How many of the row's elements come before its first whole vector.
  template <class P>
  TW_METHOD Index head(const P& p) const {
    constexpr int kPrimary = kTeam.primary < 0 ? 0 : kTeam.primary;
    return kIsPeeled && kTeam.primary >= 0 ? head_length<kPrimary>(p, row_start.offset[kPrimary])
                                           : 0;
  }

  // The row's steps, as `vectors`. A peeled row has edges too.
  template <class P>
  TW_METHOD PeeledRange row_range(const P& p) const {
    PeeledRange row(static_cast<Index>(p.geometry.length), head(p));
    if constexpr (!kIsPeeled) row.vectors = static_cast<Index>(p.geometry.steps);
    return row;
  }

  static TW_METHOD Index position_of(const PeeledRange& row, Index step) {
    return kByColumn ? step : row.vector_position(step);
  }

  // The cursor at a position in the team's row.
  template <class P>
  TW_METHOD Cursor at(const P& p, Index position) const {
    return moved<kKeptRank, kRank>(p, row_start, position);
  }

  // Where this team's state from `of_part` goes, among a grid's partial results.
  template <class State>
  TW_METHOD State& partial(const TeamGeometry& g, Index of_part) const {
    const i64 index =
        kByColumn ? of_part * g.total_teams + global_team : global_team * g.parts.value + of_part;
    return global_pointer<State>(g.partials)[index];
  }
};

// Merges the `count` states that the team has in shared memory, and gives every lane the result.
// Columns fold the upper half onto the lower until one is left; rows use Most lanes of each warp,
// which is a power of two and no less than `count`.
template <int Most, class State>
TW_FN State merge_shared(const SharedStates<State>& shared, const ThreadCoordinates& thread,
                         u32 count) {
  if constexpr (kByColumn) {
    while (count > 1) {
      const u32 half = (count + 1) / 2;
      TW_ROLLED
      for (u32 number = thread.lane; number + half < count; number += thread.lanes) {
        const u32 own = number * thread.teams + thread.team;
        shared.put(own, shared.get(own).merged(shared.get(own + half * thread.teams)));
      }
      count = half;
      sync_block();
    }
    return shared.get(thread.team);
  } else {
    const u32 lane = thread.lane % Most;
    return warp_merge(lane < count ? shared.get(lane) : State{}, Most);
  }
}

// The first thing that a block of a cluster does. It makes a barrier at the start of each of its
// buffers for merging, and tells its peers that it is there.
TW_FN void join_cluster(int buffers, u32 buffer_bytes) {
  for (int buffer = 0; buffer < buffers && thread_index() == 0; ++buffer)
    make_transaction_barrier(shared_memory() + buffer * buffer_bytes);
  cluster_arrive();
}

// Gives every lane the merged state of its team, over the block or the cluster. In a cluster, each
// block writes its state into the shared memory of every block, and each then merges them all in
// the same order.
//
// `number` counts the kernel's merges, which take two buffers of `buffer_bytes` in turn. A thread
// writes to one only after the barrier of the merge before, by which all have read it.
template <class State>
TW_FN State merge_team(State state, const ThreadCoordinates& thread, const TeamGeometry& g,
                       u32 number = 0, u32 buffer_bytes = 0) {
  if constexpr (kTeam.kind == Team::part_of_warp) return warp_merge(state, thread.lanes);

  unsigned char* buffer = shared_memory() + number % 2 * buffer_bytes;
  const SharedStates<State> in_block{
      reinterpret_cast<u32*>(buffer + (kTeam.span == Span::cluster ? kBarrierBytes : 0)),
      kByColumn ? thread_count() : 32};
  if constexpr (kByColumn) {
    if (thread.lanes == 1 && kTeam.span != Span::cluster) return state;
    in_block.put(thread.lane * thread.teams + thread.team, state);
  } else {
    state = warp_merge(state, 32);
    if (thread.lane % 32 == 0) in_block.put(thread.lane / 32, state);
  }
  sync_block();
  state = merge_shared<(kTeam.warps > 0 ? kTeam.warps : 1)>(
      in_block, thread, kByColumn ? thread.lanes : thread.lanes / 32);

  if constexpr (kTeam.span == Span::cluster) {
    const auto blocks = static_cast<u32>(g.parts.value);
    const SharedStates<State> in_cluster = in_block.next(blocks * thread.teams);
    // Waits for the peers' arrival in `join_cluster`, which shows that their barriers exist.
    if (number == 0) cluster_wait();
    TW_ROLLED
    for (u32 peer = thread.lane; peer < blocks; peer += thread.lanes) {
      in_cluster.send(static_cast<u32>(thread.part) * thread.teams + thread.team, state, buffer,
                      peer);
    }
    wait_for_peers(buffer, blocks * thread.teams * sizeof(State), number / 2);
    state = merge_shared<kLargestCluster>(in_cluster, thread, blocks);
  }
  return state;
}

}  // namespace tw
