// One thread's share of one row, and its passes over that. rows/rows.cuh has the layout.
//
// A thread's share is its steps and, in a peeled row, its edges; rows/row_steps.cuh numbers both as
// "items". In place of a step past the row's end, a thread loads elements that others hold too,
// which keeps branches from between its loads. Those steps stay out of its reducers, and are not
// stored. Nothing is stored before the last pass, and a thread loads an element before it stores
// that one, so a call in place is safe.
#pragma once

#include "collective/team.cuh"
#include "rows/row_sums.cuh"

namespace tw {

template <class State>
TW_FN PerRow<State> warp_merge(const PerRow<State>& own, u32 lanes) {
  return {{warp_merge(own.at[0], lanes)}};
}

struct IsComputed {
  template <int Slot>
  static constexpr bool kHolds = kIsIndex<Slot> || kAccessOf<Slot> == Access::value;
};
struct IsPacked {
  template <int Slot>
  static constexpr bool kHolds = kPerWord<Slot> > 1;
};

// Indices and scalars cost nothing to make again, so no pass keeps them for the next.
constexpr u64 kComputedSlots = slots_where<IsComputed>();
constexpr u64 kPackedSlots = slots_where<IsPacked>();
constexpr u64 kRowSlots = kProgram.row_slots;
constexpr int kLastPass = kProgram.stages;

// The slots that pass Number loads. They are the indices and scalars that it reads, and the inputs
// that no earlier pass has read; but with `loads_early`, the first pass loads all those inputs.
// Weights that a thread keeps from row to row are left out.
template <int Number>
constexpr u64 kLoadsOf = ~kWeightSlots&((Pass<Number>::kInfo.reads & kComputedSlots) |
                                        (!kRows.loads_early ? Pass<Number>::kInfo.loads
                                         : Number == 0      ? ~kRowSlots
                                                            : 0));

// What a thread holds of Length elements: a step or an edge.
template <int Length>
struct HeldElements {
  Fragment fragment;
  CarriedValues carried[Length];
};

// A thread that has the same columns in each of many rows loads its weights only once.
struct HeldWeights {
  Fragment items[kRows.held_steps + kTeam.edges];

  TW_METHOD void load(const RowsParameters& p, const RowSteps& steps) {
    TW_UNROLL
    for (int item = 0; item < kRows.held_steps; ++item)
      load_direct_inputs<kWeightSlots>(p, steps.cursor(item), items[item]);
    TW_UNROLL
    for (int edge = 0; edge < kTeam.edges; ++edge)
      load_single_inputs<kWeightSlots>(p, steps.edge_cursor(edge),
                                       items[RowSteps::kFirstEdge + edge]);
  }

  // Returns the row's inputs with the weights of one item among them.
  TW_METHOD Fragment added_to(Fragment inputs, int item) {
    if (item < RowSteps::kFirstEdge) prevent_reuse<kWeightSlots & kPackedSlots>(items[item]);
    for_each_slot<kWeightSlots>([&](auto slot) {
      TW_UNROLL
      for (int i = 0; i < 2 * kVector; ++i)
        inputs.words[TW_VALUE_OF(slot)][i] = items[item].words[TW_VALUE_OF(slot)][i];
    });
    return inputs;
  }
};

class HeldRow {
 public:
  TW_METHOD HeldRow(const RowsParameters& p, const ThreadCoordinates& thread, RowSums& sums)
      : p_(&p), thread_(thread), sums_(&sums), steps_of_(p, thread) {}

  // Starts the loads of the first pass. Inputs that have one value for the whole row go first. A
  // gather of such a value has to wait for its index, so it goes last, unless there are gathers for
  // each element, whose indices may read it.
  TW_METHOD void start(HeldWeights& weights) {
    constexpr bool kElementsGather = (kTableSlots & ~kRowSlots) != 0;
    for_each_shared_step([&](auto slot, int number) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      const Cursor cursor = steps_of_.cursor(kRows.held_steps + number);
      copy_to_shared<kVector * kSizeOf<kSlot>>(
          this->template shared_step<kSlot>(number),
          address_of<kSlot>(*p_, offset_of<kSlot>(*p_, cursor)));
    });
    load_direct_inputs<kRowSlots>(*p_, thread_.row_start, row_inputs_);
    if constexpr (kElementsGather) load_tables<kRowSlots>(*p_, thread_.row_start, row_inputs_);
    // NVRTC may leave a loop of such large copies rolled, even if told to unroll it. An index at
    // run time would then move the whole row from registers to local memory.
    static_for<0, kRows.held_steps>([&](auto item) {
      steps_[TW_VALUE_OF(item)].fragment = weights.added_to(row_inputs_, TW_VALUE_OF(item));
    });
    TW_UNROLL
    for (int edge = 0; edge < kTeam.edges; ++edge)
      edges_[edge].fragment = weights.added_to(row_inputs_, RowSteps::kFirstEdge + edge);
    load_round<0>(0);
    if constexpr (!kElementsGather) load_tables<kRowSlots>(*p_, thread_.row_start, row_inputs_);
  }

  // Runs every pass. `merges` counts the kernel's merges.
  TW_METHOD void finish(u32& merges) {
    TW_UNROLL
    for (int i = 0; i < kRowsPerTeam; ++i)
      rows_[i] = start_row(elements_of<kRowSlots>(row_inputs_, i));
    static_for<0, kLastPass>(
        [&](auto number) { this->template run_stage<TW_VALUE_OF(number)>(merges); });
    if (!thread_.is_active) return;
    if (thread_.lane == 0 && thread_.part == 0) store_row_results();
    for_each_held<kLastPass>([&](auto& held, int item) { this->store(held, item); });
  }

 private:
  template <int Number>
  static constexpr int kUnroll = Number == 0 ? kRows.first_unroll : kRows.later_unroll;

  // Loads one round for pass Number: the steps from `first` on whose loads are in flight together.
  // The edges go with the first round.
  template <int Number>
  TW_METHOD void load_round(int first) {
    constexpr u64 kLoads = kLoadsOf<Number>;
    const auto each_step = [&](const auto& load) {
      TW_UNROLL
      for (int item = 0; item < kUnroll<Number>; ++item) {
        if (first + item < kRows.held_steps && steps_of_.may_load(first + item))
          load(steps_of_.cursor(first + item), steps_[first + item].fragment);
      }
    };
    each_step([&](const Cursor& at, Fragment& fragment) {
      load_direct_inputs<kLoads>(*p_, at, fragment);
    });
    each_step(
        [&](const Cursor& at, Fragment& fragment) { load_tables<kLoads>(*p_, at, fragment); });
    TW_UNROLL
    for (int item = 0; item < (first == 0 ? kTeam.edges : 0); ++item)
      load_single_inputs<kLoads>(*p_, steps_of_.edge_cursor(item), edges_[item].fragment);
  }

  // Calls `visit` with each step and edge, once its inputs for this pass are loaded.
  template <int Number, class Visit>
  TW_METHOD void for_each_held(const Visit& visit) {
    constexpr int kBefore = Number > 0 ? Number - 1 : 0;
    constexpr u64 kHeld = Number > 0 ? Pass<Number>::kInfo.reads & ~Pass<Number>::kInfo.loads : 0;
    // The held inputs from which this pass must compute again, since the compiler would otherwise
    // keep an earlier pass's results. They are all of them under Hold::inputs. Otherwise they are
    // the packed ones, after a merge or if the last pass needs them too: an unpacked copy takes
    // more registers than the input does.
    constexpr u64 kOutlasting =
        Pass<kBefore>::kInfo.merges ? kAllSlots : Pass<kLastPass>::kInfo.reads;
    constexpr u64 kComputedAgain =
        kRows.hold == Hold::inputs ? kHeld : kHeld & kPackedSlots & kOutlasting;
    TW_UNROLL
    for (int item = 0; item < kRows.held_steps; ++item) {
      if (item > 0 && item % kUnroll<Number> == 0) load_round<Number>(item);
      prevent_reuse<kComputedAgain>(steps_[item].fragment);
      visit(steps_[item], item);
    }
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) visit(edges_[item], RowSteps::kFirstEdge + item);
    if constexpr (Number == 0 && kRows.shared_slot >= 0) wait_for_copies();
    for_each_shared_step([&](auto slot, int number) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      const auto vector = *this->template shared_step<kSlot>(number);
      HeldElements<kVector> held{row_inputs_, {}};
      load_direct_inputs<Pass<Number>::kInfo.reads & kComputedSlots>(
          *p_, steps_of_.cursor(kRows.held_steps + number), held.fragment);
      TW_UNROLL
      for (u32 i = 0; i < sizeof vector / 4; ++i) held.fragment.words[kSlot][i] = vector.word[i];
      visit(held, kRows.held_steps + number);
    });
  }

  // Runs the generated pass on one element, and returns its values.
  template <int Number, int Length>
  TW_METHOD auto evaluate(HeldElements<Length>& held, int item, int i) {
    const auto results =
        run_pass(Constant<Number>{}, elements_of<Pass<Number>::kInfo.reads>(held.fragment, i),
                 rows_[kByColumn ? i : 0], held.carried[i]);
    held.carried[i] = results.carried;
    if (thread_.is_active) sums_->add<Pass<Number>::kInfo.sums>(item, i, results.terms);
    return results.values;
  }

  // Adds one step or edge to the thread's own states. A step with several elements of one row is
  // first reduced by itself, which keeps a thread's sums accurate.
  template <int Number, int Length, class State>
  TW_METHOD void reduce(HeldElements<Length>& held, int item, PerRow<State>& own) {
    constexpr bool kHasSubtotal = !kByColumn && Length > 1;
    PerRow<State> next = kHasSubtotal ? empty_states<Number>() : own;
    const Index position = steps_of_.position(item);
    TW_UNROLL
    for (int i = 0; i < Length; ++i)
      next.of_element(i).add(evaluate<Number>(held, item, i), position + (kByColumn ? 0 : i));
    next.end_batch();
    if (!steps_of_.has(item)) return;
    if constexpr (kHasSubtotal) {
      add_step(own.at[0], next.at[0]);
    } else {
      own = next;
    }
  }

  template <int Number>
  TW_METHOD PerRow<typename Pass<Number>::State> empty_states() const {
    PerRow<typename Pass<Number>::State> states;
    TW_UNROLL
    for (int i = 0; i < kRowsPerTeam; ++i) states.at[i] = start_stage(Constant<Number>{}, rows_[i]);
    return states;
  }

  template <int Number>
  TW_METHOD void run_stage(u32& merges) {
    static_assert(sizeof(typename Pass<Number>::State) <= kProgram.state_bytes);
    auto own = empty_states<Number>();
    for_each_held<Number>(
        [&](auto& held, int item) { this->template reduce<Number>(held, item, own); });
    load_round<Number + 1>(0);  // these are in flight while the team merges
    auto all = own;
    if constexpr (Pass<Number>::kInfo.merges) {
      all = merge_team(own, thread_, p_->geometry, merges++,
                       static_cast<u32>(p_->geometry.merge_bytes));
    }
    TW_UNROLL
    for (int i = 0; i < kRowsPerTeam; ++i) {
      finish_stage(Constant<Number>{}, own.at[i], all.at[i],
                   static_cast<Index>(p_->geometry.length), rows_[i]);
    }
  }

  template <int Length>
  TW_METHOD void store(HeldElements<Length>& held, int item) {
    ResultVector results;
    TW_UNROLL
    for (int i = 0; i < Length; ++i) results.at[i] = evaluate<kLastPass>(held, item, i);
    if (!steps_of_.has(item)) return;
    const Cursor cursor = thread_.at(*p_, steps_of_.position(item));
    for_each_slot<kProgram.element_outputs, kInputs, kSlots>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (Length == kVector) {
        store_vector<kSlot>(*p_, cursor, results.converted<kSlot - kInputs>().words);
      } else {
        store_value<kSlot>(*p_, cursor, result_of<kSlot - kInputs>(results.at[0]));
      }
    });
  }

  TW_METHOD void store_row_results() const {
    ResultVector results;
    TW_UNROLL
    for (int i = 0; i < kRowsPerTeam; ++i) results.at[i] = row_results(rows_[i]);
    for_each_slot<kRowSlots, kInputs, kSlots>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (kByColumn) {
        store_vector<kSlot>(*p_, thread_.row_start, results.converted<kSlot - kInputs>().words);
      } else {
        store_value<kSlot>(*p_, thread_.row_start, result_of<kSlot - kInputs>(results.at[0]));
      }
    });
  }

  // Calls `visit(slot, number)` for each step that the thread holds in shared memory. A kernel with
  // such steps reads only one input for each element from memory, and that input is aligned.
  // `visit` is a generic lambda, so that other kernels do not compile it.
  template <class Visit>
  TW_METHOD void for_each_shared_step(const Visit& visit) const {
    for_each_slot<(kRows.shared_slot < 0 ? 0 : 1ULL << (kRows.shared_slot & 63))>([&](auto slot) {
      TW_UNROLL_BY_4
      for (int number = 0; number < static_cast<int>(p_->geometry.shared_steps); ++number)
        visit(slot, number);
    });
  }

  template <int Slot>
  TW_METHOD Words<kVector * kSizeOf<Slot>>* shared_step(int number) const {
    unsigned char* start = shared_memory() + static_cast<u32>(p_->geometry.shared_steps_byte);
    return reinterpret_cast<Words<kVector * kSizeOf<Slot>>*>(start) +
           (number * thread_count() + thread_index());
  }

  const RowsParameters* p_;
  ThreadCoordinates thread_;
  RowSums* sums_;
  RowSteps steps_of_;
  Fragment row_inputs_;
  RowValues rows_[kRowsPerTeam];
  HeldElements<kVector> steps_[kRows.held_steps];
  HeldElements<1> edges_[kTeam.edges > 0 ? kTeam.edges : 1];
};

}  // namespace tw
