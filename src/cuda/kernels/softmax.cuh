// Each thread holds kHeld steps of a row, and kEdges of its edge elements, in registers; so a row
// that a block or a cluster spans is read once. One that spans the grid is read twice. It has the
// loads of kUnroll steps in flight at once. With kParks, more of them wait in shared memory.
#pragma once

#include "core/accumulators.h"
#include "softmax_math.cuh"
#include "team.cuh"

namespace tw {

using Summaries = PerRow<Summary>;

TW_FN Summaries warp_merge(const Summaries& own, u32 lanes) {
  return {{warp_merge(own.row[0], lanes)}};
}

// One step, between the passes over its row.
class HeldValues {
 public:
  TW_METHOD void hold(const Fragment& fragment) {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) held_[i] = Held(evaluate_element(fragment, i));
  }
  TW_METHOD void forget() {}
  TW_METHOD Held element(int i) const { return held_[i]; }
  TW_METHOD Real term(int i, const Summary& own) { return held_[i].term(own); }
  // As `term` left it.
  TW_METHOD Held summed(int i, const Summary& /*own*/) const { return held_[i]; }

 private:
  Held held_[kVector];
};

// The same in fewer registers, for narrow inputs: each pass evaluates them again.
class HeldInputs {
 public:
  TW_METHOD void hold(const Fragment& fragment) { fragment_ = fragment; }
  // Keeps the compiler from saving what the last pass computed.
  TW_METHOD void forget() {
    for_each<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      TW_UNROLL
      for (int i = 0; kIsConsecutive<kSlot> && 4 * i < kVector * kSizeOf<kSlot>; ++i)
        fragment_.words[kSlot][i] = disguised(fragment_.words[kSlot][i]);
    });
  }
  TW_METHOD Held element(int i) const { return Held(evaluate_element(fragment_, i)); }
  TW_METHOD Real term(int i, const Summary& own) const { return element(i).term(own); }
  TW_METHOD Held summed(int i, const Summary& own) const {
    Held held = element(i);
    held.term(own);
    return held;
  }

 private:
  Fragment fragment_;
};

// A thread's steps past those in its registers. Their first input, which is aligned, waits in
// shared memory; any others are numbers or indices.
template <int Slot>
class Parking {
 public:
  TW_METHOD explicit Parking(const TeamParameters& p) : p_(p) {}

  TW_METHOD void start_loading(int number, const Cursor& cursor) const {
    copy_to_shared<sizeof(Parked)>(place(number),
                                   address_of<Slot>(p_, offset_of<Slot>(p_, cursor)));
  }

  TW_METHOD HeldInputs step(int number, const Cursor& cursor) const {
    const Parked parked = *place(number);
    Fragment fragment = load_inputs<Slot + 1>(p_, cursor);
    TW_UNROLL
    for (u32 i = 0; i < sizeof parked / 4; ++i) fragment.words[Slot][i] = parked.word[i];
    HeldInputs inputs;
    inputs.hold(fragment);
    return inputs;
  }

 private:
  using Parked = Words<kVector * kSizeOf<Slot>>;

  TW_METHOD Parked* place(int number) const {
    return reinterpret_cast<Parked*>(shared_memory() + static_cast<u32>(p_.geometry.parking)) +
           (number * thread_count() + thread_index());
  }

  const TeamParameters& p_;
};

// Past the row's end a thread loads elements that others hold too. They may raise its peak, but
// stay out of its sum. Across a grid they stay out of both: in place, they may be results by now.
class Share {
 public:
  TW_METHOD Share(const TeamParameters& p, const Seat& seat)
      : p_(p),
        seat_(seat),
        run_(seat.run(p)),
        first_(seat.part * static_cast<Index>(p.geometry.steps_per_part) +
               static_cast<Index>(seat.lane)) {
    each_parked([&](const auto& parking, int number) {
      parking.start_loading(number, cursor(kHeld + number));
    });
    TW_UNROLL
    for (int first = 0; first < kHeld; first += kUnroll) {
      Fragment fragments[kUnroll];
      TW_UNROLL
      for (int turn = 0; turn < kUnroll; ++turn)
        fragments[turn] = load_inputs(p, cursor(first + turn));
      TW_UNROLL
      for (int turn = 0; turn < (first == 0 ? kEdges : 0); ++turn)
        edges_[turn] = Held(evaluate_at(p, edge_cursor(turn)));
      TW_UNROLL
      for (int turn = 0; turn < kUnroll; ++turn) steps_[first + turn].hold(fragments[turn]);
    }
    if constexpr (kParks) wait_for_copies();
  }

  TW_METHOD Summaries summarize() {
    Summaries own;
    TW_UNROLL
    for (int turn = 0; turn < kEdges; ++turn) {
      if (kSpan != Span::grid || has_edge(turn)) edges_[turn].raise(own.row[0]);
    }
    each_step(false, [&](int turn, const auto& held) {
      if (kSpan == Span::grid && !has_step(turn)) return;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) held.element(i).raise(own.of_element(i));
    });
    TW_UNROLL
    for (int turn = 0; turn < kEdges; ++turn) {
      const Real term = edges_[turn].term(own.row[0]);
      if (has_edge(turn)) own.row[0].sum += term;
    }
    each_step(true, [&](int turn, auto& held) {
      Real of_step = 0;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        const Real term = held.term(i, own.of_element(i));
        of_step = kByColumn || i == 0 ? term : of_step + term;
        if ((kByColumn || i + 1 == kVector) && has_step(turn)) own.of_element(i).sum += of_step;
      }
    });
    return own;
  }

  TW_METHOD void store(const Summaries& summarized, const Summaries& rows) {
    const Summaries& own = kHoldsInputs ? rows : summarized;
    Normalizer normalizers[kRowsPerTeam];
    TW_UNROLL
    for (int i = 0; i < kRowsPerTeam; ++i) {
      normalizers[i] = Normalizer(own.row[i], rows.row[i], p_.geometry.zero_masked != 0);
      if (seat_.lane == 0 && seat_.part == 0) store_log_sum_exp(p_, seat_.start, rows.row[i], i);
    }
    each_step(true, [&](int turn, auto& held) {
      const Converted<kOutput> values([&](int i) {
        const int row = kByColumn ? i : 0;
        return normalizers[row](held.summed(i, own.row[row]));
      });
      if (has_step(turn))
        store_vector<kOutput>(p_, seat_.at(p_, Seat::position_of(run_, step(turn))), values.words);
    });
    const Normalizer of_edges(summarized.row[0], rows.row[0], p_.geometry.zero_masked != 0);
    TW_UNROLL
    for (int turn = 0; turn < kEdges; ++turn) {
      if (has_edge(turn)) store_value<kOutput>(p_, edge_cursor(turn), of_edges(edges_[turn]));
    }
  }

 private:
  // `visit` is generic, so that a kernel which cannot park does not compile it.
  template <class Visit>
  TW_METHOD void each_parked(const Visit& visit) const {
    for_each<0, kParks ? 1 : 0>([&](auto slot) {
      const Parking<TW_VALUE_OF(slot)> parking(p_);
      TW_UNROLL_BY_4
      for (int number = 0; number < static_cast<int>(p_.geometry.parked); ++number)
        visit(parking, number);
    });
  }

  template <class Visit>
  TW_METHOD void each_step(bool forgets, const Visit& visit) {
    TW_UNROLL
    for (int turn = 0; turn < kHeld; ++turn) {
      if (forgets) steps_[turn].forget();
      visit(turn, steps_[turn]);
    }
    each_parked([&](const auto& parking, int number) {
      auto held = parking.step(number, cursor(kHeld + number));
      visit(kHeld + number, held);
    });
  }

  TW_METHOD Index step(int turn) const { return first_ + turn * static_cast<Index>(seat_.lanes); }
  // Written so that what differs between turns is the same for every thread, and takes no register.
  TW_METHOD bool has_step(int turn) const {
    return turn * static_cast<Index>(seat_.lanes) < run_.vectors - first_;
  }
  TW_METHOD Cursor cursor(int turn) const {
    return seat_.at(p_, Seat::position_of(run_, lesser(step(turn), run_.vectors - 1)));
  }
  TW_METHOD bool has_edge(int turn) const { return step(turn) < run_.edges; }
  TW_METHOD Cursor edge_cursor(int turn) const {
    return seat_.at(p_, has_edge(turn) ? run_.edge_position(step(turn)) : 0);
  }

  const TeamParameters& p_;
  const Seat& seat_;
  Run run_;
  Index first_;
  Either<kHoldsInputs, HeldInputs, HeldValues> steps_[kHeld];
  Held edges_[kEdges > 0 ? kEdges : 1];
};

// A lane may have thousands of partial results, so it sums them in f64, and if they are f64
// themselves, with compensation.
TW_FN Summaries merge_partials(const TeamGeometry& g, const Seat& seat) {
  Summaries all;
  CompensatedSum sums[kRowsPerTeam];
  for (int pass = 0; pass < 2; ++pass) {
    for (Index part = seat.lane; part < g.parts.value; part += seat.lanes) {
      const Summaries partial = seat.partial<Summaries>(g, part);
      TW_UNROLL
      for (int i = 0; i < kRowsPerTeam; ++i) {
        all.row[i].peak = real::max(all.row[i].peak, partial.row[i].peak);
        if (pass == 1) sums[i].add(partial.row[i].sum_below(all.row[i].peak));
        if constexpr (kSame<Real, f64>) sums[i].end_batch();
      }
    }
  }
  TW_UNROLL
  for (int i = 0; i < kRowsPerTeam; ++i)
    all.row[i].sum = static_cast<Real>(sums[i].total + sums[i].batch);
  return merge_team(all, seat, g);
}

TW_FN void run(const TeamParameters& p) {
  const TeamGeometry& g = p.geometry;
  begin_team_kernel(g);
  const Seat seat(p);
  const bool reports = seat.is_active && seat.lane == 0;
  if (kSpan == Span::grid && g.phase == Phase::merge) {
    const Summaries rows = merge_partials(g, seat);
    if (reports) global_pointer<Summaries>(g.totals)[seat.unit] = rows;
    return;
  }

  Share share(p, seat);
  const Summaries own = share.summarize();
  if (kSpan == Span::grid && g.phase == Phase::gather) {
    const Summaries partial = merge_team(own, seat, g);
    if (reports) seat.partial<Summaries>(g, seat.part) = partial;
    return;
  }
  const Summaries rows = kSpan == Span::grid ? global_pointer<Summaries>(g.totals)[seat.unit]
                                             : merge_team(own, seat, g);
  if (seat.is_active) share.store(own, rows);
}

}  // namespace tw
