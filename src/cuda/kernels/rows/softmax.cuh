// Softmax of rows or columns that are held on the chip, so that memory is read once. Each lane of a
// team loads its steps of the row (collective/team.cuh) and keeps them. It passes over them for its
// maximum and again for its sum; the team merges those; and a last pass stores the results.
//
// A row of 4,096 f32 values is 1,024 vectors. A block of 128 lanes holds 8 steps in each:
//
//   lane 0     elements 0-3, 512-515, ... 3584-3587
//   lane 1     elements 4-7, 516-519, ... 3588-3591
//
// A longer row is cut into parts for the blocks of a cluster. One that is too long even for that
// spans the grid, and is read twice: one launch sums each part, one merges the sums, and one
// stores.
#pragma once

#include "collective/team.cuh"
#include "core/accumulators.h"
#include "rows/softmax_math.cuh"

namespace tw {

constexpr SoftmaxConfig kSoftmax = kConfig;
constexpr bool kHoldsInputs = kSoftmax.hold != Hold::values;
constexpr bool kHasSharedSteps = kSoftmax.hold == Hold::inputs_and_shared;

using RowStates = PerRow<RowState>;

TW_FN RowStates warp_merge(const RowStates& own, u32 lanes) {
  return {{warp_merge(own.row[0], lanes)}};
}

// One step of a row, held as the values of the expression.
class HeldValues {
 public:
  TW_METHOD void hold(const Fragment& fragment) {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) held_[i] = HeldElement(evaluate_element(fragment, i));
  }
  TW_METHOD void prevent_reuse() {}
  TW_METHOD HeldElement element(int i) const { return held_[i]; }
  TW_METHOD Real term(int i, const RowState& own) { return held_[i].term(own); }
  // Element i as `term` left it.
  TW_METHOD HeldElement summed(int i, const RowState& /*own*/) const { return held_[i]; }

 private:
  HeldElement held_[kVector];
};

// One step of a row, held as its inputs. Narrow inputs take fewer registers than their values
// would, but each pass evaluates them again.
class HeldInputs {
 public:
  TW_METHOD void hold(const Fragment& fragment) { fragment_ = fragment; }
  // Keeps the compiler from saving what the last pass computed, in the registers that this class is
  // there to spare.
  TW_METHOD void prevent_reuse() {
    static_for<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      TW_UNROLL
      for (int i = 0; kIsConsecutive<kSlot> && 4 * i < kVector * kSizeOf<kSlot>; ++i)
        fragment_.words[kSlot][i] = opaque(fragment_.words[kSlot][i]);
    });
  }
  TW_METHOD HeldElement element(int i) const { return HeldElement(evaluate_element(fragment_, i)); }
  TW_METHOD Real term(int i, const RowState& own) const { return element(i).term(own); }
  TW_METHOD HeldElement summed(int i, const RowState& own) const {
    HeldElement held = element(i);
    held.term(own);
    return held;
  }

 private:
  Fragment fragment_;
};

// A thread's steps past those in its registers. Their first input, which is aligned, is held in
// shared memory; any others are numbers or indices.
template <int Slot>
class SharedSteps {
 public:
  TW_METHOD explicit SharedSteps(const TeamParameters& p) : p_(p) {}

  TW_METHOD void start_loading(int number, const Cursor& cursor) const {
    copy_to_shared<sizeof(Vector)>(place(number),
                                   address_of<Slot>(p_, offset_of<Slot>(p_, cursor)));
  }

  TW_METHOD HeldInputs step(int number, const Cursor& cursor) const {
    const Vector vector = *place(number);
    Fragment fragment = load_inputs<Slot + 1>(p_, cursor);
    TW_UNROLL
    for (u32 i = 0; i < sizeof vector / 4; ++i) fragment.words[Slot][i] = vector.word[i];
    HeldInputs inputs;
    inputs.hold(fragment);
    return inputs;
  }

 private:
  using Vector = Words<kVector * kSizeOf<Slot>>;

  TW_METHOD Vector* place(int number) const {
    return reinterpret_cast<Vector*>(shared_memory() +
                                     static_cast<u32>(p_.geometry.shared_steps_byte)) +
           (number * thread_count() + thread_index());
  }

  const TeamParameters& p_;
};

// One thread's steps and edges of a row.
//
// Past the row's end a thread loads elements that others hold too, which keeps branches from
// between its loads. They may raise its maximum, but they stay out of its sum. If the row spans the
// grid they stay out of both, since in a call in place another block may have overwritten them by
// now.
class HeldRow {
 public:
  TW_METHOD HeldRow(const TeamParameters& p, const ThreadCoordinates& thread)
      : p_(p),
        thread_(thread),
        row_(thread.row_range(p)),
        first_(thread.part * static_cast<Index>(p.geometry.steps_per_part) +
               static_cast<Index>(thread.lane)) {
    for_each_shared_step([&](const auto& shared, int number) {
      shared.start_loading(number, cursor(kSoftmax.held_steps + number));
    });
    TW_UNROLL
    for (int first = 0; first < kSoftmax.held_steps; first += kSoftmax.unroll) {
      Fragment fragments[kSoftmax.unroll];
      TW_UNROLL
      for (int item = 0; item < kSoftmax.unroll; ++item)
        fragments[item] = load_inputs(p, cursor(first + item));
      TW_UNROLL
      for (int item = 0; item < (first == 0 ? kTeam.edges : 0); ++item)
        edges_[item] = HeldElement(evaluate_at(p, edge_cursor(item)));
      TW_UNROLL
      for (int item = 0; item < kSoftmax.unroll; ++item) steps_[first + item].hold(fragments[item]);
    }
    if constexpr (kHasSharedSteps) wait_for_copies();
  }

  // The first two passes: the thread's maximum, and then its sum.
  TW_METHOD RowStates reduce() {
    RowStates own;
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) {
      if (kTeam.span != Span::grid || has_edge(item)) edges_[item].update_max(own.row[0]);
    }
    for_each_step(false, [&](int item, const auto& held) {
      if (kTeam.span == Span::grid && !has_step(item)) return;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) held.element(i).update_max(own.of_element(i));
    });
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) {
      const Real term = edges_[item].term(own.row[0]);
      if (has_edge(item)) own.row[0].sum += term;
    }
    for_each_step(true, [&](int item, auto& held) {
      Real of_step = 0;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        const Real term = held.term(i, own.of_element(i));
        of_step = kByColumn || i == 0 ? term : of_step + term;
        if ((kByColumn || i + 1 == kVector) && has_step(item)) own.of_element(i).sum += of_step;
      }
    });
    return own;
  }

  // The last pass, given what `reduce` returned and the states of the whole rows. Held inputs take
  // their exponentials again, so they take them from the row's maximum.
  TW_METHOD void store(const RowStates& reduced, const RowStates& rows) {
    const RowStates& own = kHoldsInputs ? rows : reduced;
    Normalizer normalizers[kRowsPerTeam];
    TW_UNROLL
    for (int i = 0; i < kRowsPerTeam; ++i) {
      normalizers[i] = Normalizer(own.row[i], rows.row[i], p_.geometry.zero_masked != 0);
      if (thread_.lane == 0 && thread_.part == 0)
        store_log_sum_exp(p_, thread_.row_start, rows.row[i], i);
    }
    for_each_step(true, [&](int item, auto& held) {
      const Converted<kOutput> values([&](int i) {
        const int row = kByColumn ? i : 0;
        return normalizers[row](held.summed(i, own.row[row]));
      });
      if (has_step(item))
        store_vector<kOutput>(p_, thread_.at(p_, ThreadCoordinates::position_of(row_, step(item))),
                              values.words);
    });
    const Normalizer of_edges(reduced.row[0], rows.row[0], p_.geometry.zero_masked != 0);
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) {
      if (has_edge(item)) store_value<kOutput>(p_, edge_cursor(item), of_edges(edges_[item]));
    }
  }

 private:
  // `visit` is generic, so that a kernel with no steps in shared memory does not compile it.
  template <class Visit>
  TW_METHOD void for_each_shared_step(const Visit& visit) const {
    static_for<0, kHasSharedSteps ? 1 : 0>([&](auto slot) {
      const SharedSteps<TW_VALUE_OF(slot)> shared(p_);
      TW_UNROLL_BY_4
      for (int number = 0; number < static_cast<int>(p_.geometry.shared_steps); ++number)
        visit(shared, number);
    });
  }

  template <class Visit>
  TW_METHOD void for_each_step(bool is_later_pass, const Visit& visit) {
    TW_UNROLL
    for (int item = 0; item < kSoftmax.held_steps; ++item) {
      if (is_later_pass) steps_[item].prevent_reuse();
      visit(item, steps_[item]);
    }
    for_each_shared_step([&](const auto& shared, int number) {
      auto held = shared.step(number, cursor(kSoftmax.held_steps + number));
      visit(kSoftmax.held_steps + number, held);
    });
  }

  TW_METHOD Index step(int item) const { return first_ + item * static_cast<Index>(thread_.lanes); }
  // Only the left side differs between a thread's steps. It is the same for every thread, so it
  // takes none of their registers.
  TW_METHOD bool has_step(int item) const {
    return item * static_cast<Index>(thread_.lanes) < row_.vectors - first_;
  }
  TW_METHOD Cursor cursor(int item) const {
    return thread_.at(p_,
                      ThreadCoordinates::position_of(row_, min_of(step(item), row_.vectors - 1)));
  }
  TW_METHOD bool has_edge(int item) const { return step(item) < row_.edges; }
  TW_METHOD Cursor edge_cursor(int item) const {
    return thread_.at(p_, has_edge(item) ? row_.edge_position(step(item)) : 0);
  }

  const TeamParameters& p_;
  const ThreadCoordinates& thread_;
  PeeledRange row_;
  Index first_;
  Either<kHoldsInputs, HeldInputs, HeldValues> steps_[kSoftmax.held_steps];
  HeldElement edges_[kTeam.edges > 0 ? kTeam.edges : 1];
};

// Merges the states of a row's parts, in one pass for the maximum and one for the sum. A lane may
// have thousands of them, so it sums in f64, with compensation if they are f64 themselves.
TW_FN RowStates merge_partials(const TeamGeometry& g, const ThreadCoordinates& thread) {
  RowStates all;
  CompensatedSum sums[kRowsPerTeam];
  for (int pass = 0; pass < 2; ++pass) {
    for (Index part = thread.lane; part < g.parts.value; part += thread.lanes) {
      const RowStates partial = thread.partial<RowStates>(g, part);
      TW_UNROLL
      for (int i = 0; i < kRowsPerTeam; ++i) {
        all.row[i].max = real::max(all.row[i].max, partial.row[i].max);
        if (pass == 1) sums[i].add(partial.row[i].rescaled_sum(all.row[i].max));
        if constexpr (kSame<Real, f64>) sums[i].end_batch();
      }
    }
  }
  TW_UNROLL
  for (int i = 0; i < kRowsPerTeam; ++i)
    all.row[i].sum = static_cast<Real>(sums[i].total + sums[i].batch);
  return merge_team(all, thread, g);
}

TW_FN void run(const TeamParameters& p) {
  const TeamGeometry& g = p.geometry;
  begin_team_kernel(g);
  const ThreadCoordinates thread(p);
  const bool stores_state = thread.is_active && thread.lane == 0;
  if (kTeam.span == Span::grid && g.phase == Phase::merge) {
    const RowStates rows = merge_partials(g, thread);
    if (stores_state) global_pointer<RowStates>(g.totals)[thread.global_team] = rows;
    return;
  }

  HeldRow held(p, thread);
  const RowStates own = held.reduce();
  if (kTeam.span == Span::grid && g.phase == Phase::partial) {
    const RowStates partial = merge_team(own, thread, g);
    if (stores_state) thread.partial<RowStates>(g, thread.part) = partial;
    return;
  }
  const RowStates rows = kTeam.span == Span::grid
                             ? global_pointer<RowStates>(g.totals)[thread.global_team]
                             : merge_team(own, thread, g);
  if (thread.is_active) held.store(own, rows);
}

}  // namespace tw
