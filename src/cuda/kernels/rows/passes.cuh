// What is generated for a program of rows, and what that code builds on. ir/stages.h explains the
// stages. A thread passes over its elements once for each stage, and once more to store. For
// y = x * rsqrt(mean(x * x)) * w, with x, w and y in slots 0, 1 and 2, the code is about:
//
//   struct RowValues { f32 v3; };   // what is the same for a whole row
//   struct CarriedValues {};        // what an element keeps from one pass for a later one
//   using SumType = f32;            // of the sums over the rows
//   constexpr ProgramInfo kProgram{...};
//   TW_FN RowValues start_row(Elements<2> inputs);   // from the inputs that are in `row_slots`
//   TW_FN Elements<1> row_results(RowValues row);    // for the outputs that are in `row_slots`
//
//   template <> struct Pass<0> {
//     static constexpr PassInfo kInfo{/*reads=*/1, /*loads=*/1, /*sums=*/0, /*merges=*/true};
//     using State = StageReducers<1, void, ReduceOp::mean, f32, f32, false>;
//   };
//   TW_FN Pass<0>::State start_stage(Constant<0>, RowValues row) { return {}; }
//   TW_FN PassResults<...> run_pass(Constant<0>, inputs, row, carried) { ... x * x ... }
//   TW_FN void finish_stage(Constant<0>, own, all, count, row) { row.v3 = rsqrt(...); }
//
//   template <> struct Pass<1> { ... kInfo{/*reads=*/3, /*loads=*/2, ...}; };
//   TW_FN PassResults<...> run_pass(Constant<1>, inputs, row, carried) { ... x * row.v3 * w ... }
//
// `finish_stage` gets the thread's own state, and the merged state of its team.
#pragma once

#include "rows/stage_reducers.cuh"

namespace tw {

struct ProgramInfo {
  int stages;
  int merges;           // how many stages end in a merge of the team's states
  int sums;             // how many outputs are sums over the rows
  u64 row_slots;        // the inputs and outputs that have one value for a whole row
  u64 element_outputs;  // the outputs that have a value for each element
  int state_bytes;      // a bound on the size of any stage's State
};

struct PassInfo {
  u64 reads;    // the slots that it reads for each element
  u64 loads;    // those among them that no earlier pass reads
  u32 sums;     // a bit for each sum over the rows that it gives the terms of
  bool merges;  // its reductions are the team's, and not only each thread's own
};

template <int Number>
struct Pass;

// What a pass gives for one element.
template <int Values, int Sums, class Carried>
struct PassResults {
  Elements<Values> values;  // one for each reducer; or in the last pass, for each output
  Elements<Sums> terms;
  Carried carried;
};

}  // namespace tw
