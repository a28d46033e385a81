#include "cpu/rows/strip_reducer.h"

#include <cstring>

#include "cpu/rows/fold.h"

namespace tadwise::cpu {

bool reduces_as_stored(const Computation& computation, std::span<const ReduceOp> ops) {
  const Bytecode& code = computation.code;
  if (!code.only_loads() || code.results.size() != ops.size()) return false;
  const Bytecode::Load& load = code.loads[0];
  // A half is reduced in f32, and an integer's result does not depend on how wide it is made.
  const bool has_same_result = is_float(load.dtype)
                                   ? load.type == DType::f32
                                   : load.type == DType::i32 || load.type == DType::i64;
  return has_same_result && size_of(load.dtype) < size_of(load.type) &&
         std::ranges::all_of(ops, [&](ReduceOp op) {
           return computation.kernels.reducer(op, load.dtype) != nullptr;
         });
}

Reductions::Reductions(const Computation& computation, const ConsumerNeeds& needs,
                       std::span<const ReduceOp> ops, int64_t outputs)
    : kernels_(computation.kernels),
      length_(computation.problem.layout.reduced_count()),
      count_(static_cast<int>(ops.size())) {
  for (int result = 0; result < count_; ++result) {
    reducers_[result] = kernels_.reducer(ops[result], result_type(computation, needs, result));
    offsets_[result] = bytes_;
    bytes_ += round_up(outputs, kChunk) * reducers_[result]->state_size;
  }
}

void Reductions::reset(std::byte* states, int outputs) const {
  for (int result = 0; result < count_; ++result)
    reducer(result).reset(state_at(states, result), outputs);
}

void Reductions::merge(std::byte* states, std::byte* later, int outputs, int64_t first) const {
  for (int result = 0; result < count_; ++result)
    reducer(result).merge(state_at(states, result, first), state_at(later, result, first), outputs);
}

void Reductions::finish(void* values, DType type, std::byte* states, int result, int outputs,
                        void* spare) const {
  const Reducer& own = reducer(result);
  const bool is_wide = type == DType::f64 && own.finish_wide != nullptr;
  const bool converts = !is_wide && type != own.result_type;
  (is_wide ? own.finish_wide : own.finish)(converts ? spare : values, state_at(states, result),
                                           outputs, length_);
  if (converts) kernels_.to_stored(own.result_type, type)(values, spare, outputs);
}

uint64_t Reductions::find_out_of_range(std::byte* states, int outputs) const {
  uint64_t failed = 0;
  for (int result = 0; result < count_; ++result) {
    const Reducer& own = reducer(result);
    if (own.fallback != nullptr && own.is_out_of_range(state_at(states, result), outputs))
      failed |= uint64_t{1} << result;
  }
  return failed;
}

void Reductions::take_fallback_states(std::byte* states, const Pass& pass, int outputs) const {
  pass.for_each([&](int result, const Reducer& fallback, const std::byte* taken) {
    for (int output = 0; output < outputs; ++output, taken += fallback.state_size) {
      std::byte* state = state_at(states, result, output);
      if (reducer(result).is_out_of_range(state, 1)) std::memcpy(state, taken, fallback.state_size);
    }
  });
}

StripReducer::StripReducer(const Layout& layout, const Strips& strips, const Reductions& reductions,
                           Evaluator& evaluator, Arena& arena)
    : layout_(layout),
      strips_(strips),
      reductions_(reductions),
      evaluator_(evaluator),
      fallback_states_(arena.take(reductions.bytes())) {}

void StripReducer::compute_states(const Walker& strip, Range steps, std::byte* states) {
  const int outputs = strip.count();
  evaluator_.enter(strip);
  const int per_block = strips_.blocks.outputs_per_block;
  reductions_.compute(states, fallback_states_, outputs, [&](const Reductions::Pass& pass) {
    int64_t block_number = steps.first;
    for_each_step(strips_.reduced, steps, strip.offsets(), [&](const Walker& step) {
      evaluator_.set_block_number(block_number++);
      evaluator_.enter(step);
      add_block(step, step.offsets(), pass, 0, std::min(outputs, per_block));
      for (int first = per_block; first < outputs; first += per_block) {
        const MovedOffsets moved(layout_, step.offsets(), layout_.kept_rank - 1, first);
        add_block(step, moved.offsets(), pass, first, std::min(outputs - first, per_block));
      }
    });
  });
}

// Adds one block to the states of so many outputs, from `first` on.
void StripReducer::add_block(const Walker& step, const int64_t* offsets,
                             const Reductions::Pass& pass, int first, int outputs) {
  const StripBlocks& blocks = strips_.blocks;
  const BlockExtents extents = strips_.extents_at(step, outputs);
  const int rows = extents.rows;
  const int columns = extents.columns;
  const bool takes_partial_sums = blocks.output_takes == OutputTakes::a_row && pass.failed == 0;
  if (!blocks.is_viewed) {
    takes_partial_sums ? evaluator_.evaluate_for_sums(offsets, rows, columns)
                       : evaluator_.evaluate(offsets, rows, columns);
  }
  pass.for_each([&](int result, const Reducer& reducer, std::byte* states) {
    const Block block = blocks.is_viewed ? evaluator_.view(offsets, rows, columns)
                                         : evaluator_.result_block(result);
    (strips_.has_columns() ? add_columns : add_rows)(
        reducer, states + int64_t{first} * reducer.state_size, block, step.position());
  });
}

}  // namespace tadwise::cpu
