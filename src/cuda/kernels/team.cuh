// How softmax and reduce share out rows. A team takes one row in steps of a vector or, if kTeam is
// `column`, a vector of rows in steps of one element. A State is empty when default-constructed,
// and has `merged`.
#pragma once

#include "operands.cuh"
#include "warp.cuh"

namespace tw {

using TeamParameters = Parameters<TeamGeometry, kSlots, kRank>;

constexpr bool kByColumn = kTeam == Team::column;
constexpr int kRowsPerTeam = kByColumn ? kVector : 1;

// A State for each row of a team.
template <class State>
struct PerRow {
  State row[kRowsPerTeam];

  TW_METHOD State& of_element(int element) { return row[kByColumn ? element : 0]; }

  TW_METHOD PerRow merged(const PerRow& other) const {
    PerRow both;
    TW_UNROLL
    for (int i = 0; i < kRowsPerTeam; ++i) both.row[i] = row[i].merged(other.row[i]);
    return both;
  }
};

struct VectorPlace {
  Cursor cursor;
  Index position;  // of its first element
  Index repeated;  // how many of its elements the vector before it has too
};

// Vector `number`, in row-major order, of axes First to End. It follows the last of them.
template <int First, int End>
TW_FN VectorPlace place_vector(const TeamParameters& p, const Cursor& start, Index number) {
  if constexpr (kCover == Cover::whole) {
    return {moved<First, End>(p, start, number * kVector), number * kVector, 0};
  } else {
    const Division split =
        End - First > 1 ? divide(number, p.geometry.vectors) : Division{0, number};
    const auto extent = static_cast<Index>(p.axes[End - 1].extent.value);
    const Index wanted = split.remainder * (kCover == Cover::spaced ? 1 : kVector);
    Cursor cursor = moved<First, End - 1>(p, start, split.quotient);
    cursor.along = kCover == Cover::spaced ? wanted : lesser(wanted, extent - kVector);
    return {cursor, split.quotient * extent + cursor.along, wanted - cursor.along};
  }
}

// A thread's place in the work. A team past the last row does the last one again and stores
// nothing.
struct Seat {
  u32 lane;
  u32 lanes;
  u32 team;
  u32 teams;
  Index part;
  Index unit;  // which row, or vector of rows
  bool is_active;
  Cursor start;

  TW_METHOD explicit Seat(const TeamParameters& p) {
    const TeamGeometry& g = p.geometry;
    lanes = static_cast<u32>(g.lanes.value);
    teams = kTeam == Team::block ? 1 : static_cast<u32>(g.teams.value);
    // Threads follow memory: across the teams that are abreast, along the lanes, then the groups.
    const auto thread = static_cast<Index>(thread_index());
    const Division across = kByColumn ? divide(thread, g.abreast) : Division{thread, 0};
    const Division along =
        kTeam == Team::block ? Division{0, thread} : divide(across.quotient, g.lanes);
    lane = static_cast<u32>(along.remainder);
    team = static_cast<u32>(along.quotient * (kByColumn ? static_cast<Index>(g.abreast.value) : 1) +
                            across.remainder);
    Division in_grid{static_cast<Index>(block_index()), 0};
    if (kSpan == Span::cluster || (kSpan == Span::grid && g.phase != Phase::merge)) {
      in_grid = divide(in_grid.quotient, g.parts);
    }
    part = in_grid.remainder;
    const auto units = static_cast<Index>(g.units);
    const Index wanted = in_grid.quotient * static_cast<Index>(teams) + static_cast<Index>(team);
    is_active = kTeam == Team::block || wanted < units;
    unit = is_active ? wanted : units - 1;
    start = kByColumn ? place_vector<0, kKeptRank>(p, {}, unit).cursor
                      : moved<0, kKeptRank>(p, {}, unit);
  }

  // The row's steps, and for kPeeled its edges: vectors start where the leader is aligned.
  TW_METHOD Run run(const TeamParameters& p) const {
    const auto length = static_cast<Index>(p.geometry.length);
    Run steps(length, kPeeled ? head_length<kLeader>(p, start.offset[kLeader]) : 0);
    if constexpr (!kPeeled) steps.vectors = static_cast<Index>(p.geometry.steps);
    return steps;
  }

  static TW_METHOD Index position_of(const Run& run, Index step) {
    return kByColumn ? step : run.vector_position(step);
  }

  TW_METHOD Cursor at(const TeamParameters& p, Index position) const {
    return moved<kKeptRank, kRank>(p, start, position);
  }

  // Where this team's state from `of_part` goes, among a grid's partial results.
  template <class State>
  TW_METHOD State& partial(const TeamGeometry& g, Index of_part) const {
    const i64 index = kByColumn ? of_part * g.units + unit : unit * g.parts.value + of_part;
    return global_pointer<State>(g.partials)[index];
  }
};

// Merges the team's `count` states in `shared`, for all its lanes.
template <class State>
TW_FN State merge_shared(const SharedStates<State>& shared, const Seat& seat, u32 count) {
  if constexpr (kByColumn) {
    while (count > 1) {
      const u32 half = (count + 1) / 2;
      TW_ROLLED
      for (u32 number = seat.lane; number + half < count; number += seat.lanes) {
        const u32 own = number * seat.teams + seat.team;
        shared.put(own, shared.get(own).merged(shared.get(own + half * seat.teams)));
      }
      count = half;
      sync_block();
    }
    return shared.get(seat.team);
  } else {
    const u32 lane = seat.lane % 32;
    return warp_merge(lane < count ? shared.get(lane) : State{}, 32);
  }
}

// Gives every lane the merged state of its team, over the block or the cluster. Call it once.
template <class State>
TW_FN State merge_team(State state, const Seat& seat, const TeamGeometry& g) {
  if constexpr (kTeam == Team::part_of_warp) return warp_merge(state, seat.lanes);

  const SharedStates<State> in_block{reinterpret_cast<u32*>(shared_memory()),
                                     kByColumn ? thread_count() : 32};
  if constexpr (kByColumn) {
    if (seat.lanes == 1 && kSpan != Span::cluster) return state;
    in_block.put(seat.lane * seat.teams + seat.team, state);
  } else {
    state = warp_merge(state, 32);
    if (seat.lane % 32 == 0) in_block.put(seat.lane / 32, state);
  }
  sync_block();
  state = merge_shared(in_block, seat, kByColumn ? seat.lanes : seat.lanes / 32);

  if constexpr (kSpan == Span::cluster) {
    const auto blocks = static_cast<u32>(g.parts.value);
    const SharedStates<State> in_cluster = in_block.next(blocks * seat.teams);
    cluster_wait();  // for the arrival at the kernel's start, which shows that the peers are there
    TW_ROLLED
    for (u32 peer = seat.lane; peer < blocks; peer += seat.lanes) {
      const SharedStates<State> in_peer{static_cast<u32*>(cluster_peer(in_cluster.words, peer)),
                                        in_cluster.capacity};
      in_peer.put(static_cast<u32>(seat.part) * seat.teams + seat.team, state);
    }
    cluster_arrive();
    cluster_wait();
    state = merge_shared(in_cluster, seat, blocks);
  }
  return state;
}

TW_FN void begin_team_kernel(const TeamGeometry& g) {
  if constexpr (kSpan == Span::cluster) cluster_arrive_relaxed();
  if constexpr (kSpan == Span::grid) {
    if (g.phase != Phase::gather) wait_for_previous_kernel();
    let_next_kernel_start();
  }
}

}  // namespace tw
