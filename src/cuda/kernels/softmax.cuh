// Each thread holds kHeld steps of a row, and kEdges of its edge elements, in registers; so a row
// that a block or a cluster spans is read once. One that spans the grid is read twice. It has the
// loads of kUnroll steps in flight at once.
#pragma once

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
  }

  TW_METHOD Summaries summarize() {
    Summaries own;
    TW_UNROLL
    for (int turn = 0; turn < kEdges; ++turn) {
      if (kSpan != Span::grid || has_edge(turn)) edges_[turn].raise(own.row[0]);
    }
    TW_UNROLL
    for (int turn = 0; turn < kHeld; ++turn) {
      if (kSpan == Span::grid && !has_step(turn)) continue;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) steps_[turn].element(i).raise(own.of_element(i));
    }
    TW_UNROLL
    for (int turn = 0; turn < kEdges; ++turn) {
      const Real term = edges_[turn].term(own.row[0]);
      if (has_edge(turn)) own.row[0].sum += term;
    }
    TW_UNROLL
    for (int turn = 0; turn < kHeld; ++turn) {
      Real of_step = 0;
      steps_[turn].forget();
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        const Real term = steps_[turn].term(i, own.of_element(i));
        of_step = kByColumn || i == 0 ? term : of_step + term;
        if ((kByColumn || i + 1 == kVector) && has_step(turn)) own.of_element(i).sum += of_step;
      }
    }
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
    TW_UNROLL
    for (int turn = 0; turn < kHeld; ++turn) {
      steps_[turn].forget();
      const Converted<kOutput> values([&](int i) {
        const int row = kByColumn ? i : 0;
        return normalizers[row](steps_[turn].summed(i, own.row[row]));
      });
      if (has_step(turn))
        store_vector<kOutput>(p_, seat_.at(p_, Seat::position_of(run_, step(turn))), values.words);
    }
    const Normalizer of_edges(summarized.row[0], rows.row[0], p_.geometry.zero_masked != 0);
    TW_UNROLL
    for (int turn = 0; turn < kEdges; ++turn) {
      if (has_edge(turn)) store_value<kOutput>(p_, edge_cursor(turn), of_edges(edges_[turn]));
    }
  }

 private:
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

// A lane may have thousands of partial results, so it sums them in f64.
TW_FN Summaries merge_partials(const TeamGeometry& g, const Seat& seat) {
  Summaries all;
  f64 sums[kRowsPerTeam] = {};
  for (int pass = 0; pass < 2; ++pass) {
    for (Index part = seat.lane; part < g.parts.value; part += seat.lanes) {
      const Summaries partial = seat.partial<Summaries>(g, part);
      TW_UNROLL
      for (int i = 0; i < kRowsPerTeam; ++i) {
        all.row[i].peak = real::max(all.row[i].peak, partial.row[i].peak);
        if (pass == 1) sums[i] += partial.row[i].sum_below(all.row[i].peak);
      }
    }
  }
  TW_UNROLL
  for (int i = 0; i < kRowsPerTeam; ++i) all.row[i].sum = static_cast<Real>(sums[i]);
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
