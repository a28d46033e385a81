#include "cpu/interpreter/evaluator.h"

#include "cpu/interpreter/access.h"

namespace tadwise::cpu {
namespace {

// A block of fewer elements is not worth prefetching for.
constexpr int kLeastPrefetchedElements = 128;

// A register has room for what loops write past a block's end. Its odd number of cache lines keeps
// registers out of one another's cache sets.
size_t register_bytes(const EvaluatorPlan& plan) {
  const int64_t elements = round_up(std::max(plan.shape.capacity + kChunk, kLargestGroup), 32);
  return elements * plan.computation.code.widest_value + kCacheLineBytes;
}

}  // namespace

Evaluator::Evaluator(const EvaluatorPlan& plan, Arena& arena)
    : plan_(plan),
      problem_(plan.computation.problem),
      code_(plan.computation.code),
      kernels_(plan.computation.kernels),
      isa_(plan.computation.isa),
      register_bytes_(register_bytes(plan)),
      registers_(arena.take(register_bytes_ * (code_.register_count + code_.results.size()))),
      staging_(arena.take((plan.shape.capacity + kChunk) * sizeof(uint64_t))),
      values_(arena.take<Argument>(code_.value_count)),
      loaded_(arena.take<Loaded>(code_.loads.size())),
      storer_(plan, staging_, arena) {}

void Evaluator::start() {
  for (size_t index = 0; index < code_.literals.size(); ++index)
    values_[index] = {&code_.literals[index], 0};
  for (size_t index = 0; index < code_.loads.size(); ++index) loaded_[index] = {0, 0, 0};
  storer_.start();
}

// An input can be read where it lies only if none of its readers runs past its end.
bool Evaluator::can_read_in_place(const Bytecode::Load& load, const Grid& grid) const {
  // Storing one output in place would change an input that a later output is a copy of.
  if (code_.has_loaded_result && problem_.output_count > 1) return false;
  if (load.feeds_chain && count_ < code_.chain[isa_]->group) return false;
  const Overread overread = code_.has_loaded_result ? plan_.needs.overread : Overread::none;
  if (overread == Overread::rows) return grid.columns % kChunk == 0;
  return count_ % kChunk == 0 || (!load.feeds_primitive && overread == Overread::none);
}

void Evaluator::load(const Bytecode::Load& load, std::byte* target, int64_t offset,
                     const Grid& grid) const {
  const Operand& operand = problem_.operands[load.slot];
  Argument& value = values_[load.value];
  value = {target, kEveryChunk};
  if (operand.source == Source::index) {
    return kernels_.write_indices(reinterpret_cast<int64_t*>(target),
                                  static_cast<int64_t>(operand.bits) + offset, grid);
  }

  const int size = size_of(load.dtype);
  const bool converts = !plan_.needs.keeps_stored_dtype && !load.is_converted_by_chain &&
                        (load.dtype != load.type || load.type == DType::boolean);
  const int target_size = converts ? value_size(load.type) : size;
  const auto copy_or_convert = [&](std::byte* to, const void* from, int count) {
    if (converts) return load.convert[isa_](to, from, count);
    kernels_.copy(to, from, static_cast<size_t>(count) * size);
  };
  const bool prefetches = !plan_.needs.prefetches_inputs;
  const std::byte* source = operand.source == Source::value
                                ? reinterpret_cast<const std::byte*>(&operand.bits)
                                : operand.data + offset * size;

  if (is_one_element(grid)) {
    copy_or_convert(target, source, 1);
    repeat_first(target, target_size);
    value.mask = 0;
  } else if (is_one_run(grid)) {
    const bool in_place = !converts && can_read_in_place(load, grid);
    if (prefetches && count_ >= kLeastPrefetchedElements) {
      const int64_t ahead = std::max(kPrefetchBytes, count_ * size);
      // A chain prefetches as it goes, which is smoother than a burst here.
      if (in_place && load.feeds_chain) {
        value.prefetch_bytes = ahead;
      } else {
        prefetch_run(source, ahead, int64_t{count_} * size);
      }
    }
    if (!in_place) return copy_or_convert(target, source, count_);
    value.data = source;
  } else if (has_long_runs(grid)) {
    const int64_t to_next_block = plan_.to_next_block(grid) * size;
    for (int64_t row = 0; row < grid.rows; ++row) {
      const std::byte* from = source + row * grid.row_stride * size;
      if (prefetches) prefetch_run(from, to_next_block, int64_t{grid.columns} * size);
      copy_or_convert(target + row * grid.columns * target_size, from, grid.columns);
    }
  } else {
    kernels_.pack(size)(converts ? staging_ : target, source, grid);
    if (converts) copy_or_convert(target, staging_, count_);
  }
}

void Evaluator::run(const int64_t* offsets, int rows, int columns, bool may_store) {
  count_ = rows * columns;
  for (int number = 0; const Bytecode::Load& next : code_.loads) {
    // A broadcast operand is often the same from one block to the next.
    const Loaded wanted{offsets[next.slot], rows, columns};
    if (loaded_[number] != wanted) {
      loaded_[number] = wanted;
      load(next, register_at(number), wanted.offset, plan_.grid_of(next.slot, rows, columns));
    }
    ++number;
  }
  for (const Bytecode::Step& step : code_.steps) {
    step.links[isa_].empty() ? run_loop(step) : run_chain(step, offsets, rows, columns, may_store);
  }
}

void Evaluator::run_chain(const Bytecode::Step& step, const int64_t* offsets, int rows, int columns,
                          bool may_store) {
  for (const auto [value, register_number, result] : step.definitions) {
    values_[value] = {register_at(register_number), kEveryChunk};
    if (!may_store || result < 0) continue;
    const int slot = problem_.input_count + result;
    if (const auto sink = storer_.sink(slot, offsets[slot], plan_.grid_of(slot, rows, columns)))
      values_[value] = *sink;
  }
  code_.chain[isa_]->run(step.links[isa_].data(), values_, count_);
}

// Runs a primitive or a conversion. If all its arguments are broadcast, so is its value.
void Evaluator::run_loop(const Bytecode::Step& step) {
  const Argument& a = values_[step.arguments[0]];
  const Argument& b = values_[step.arguments[1]];
  const Argument& c = values_[step.arguments[2]];
  const size_t mask = a.mask | b.mask | c.mask;
  const size_t count = mask == 0 ? kChunk : round_up(count_, kChunk);
  const Bytecode::Definition& made = step.definitions[0];
  std::byte* target = register_at(made.register_number);
  if (step.primitive[isa_] != nullptr) {
    step.primitive[isa_](target, a, b, c, count);
  } else {
    step.convert[isa_](target, a.data, count);
  }
  values_[made.value] = {target, mask};
}

const void* Evaluator::result(int index) {
  const Argument& value = values_[code_.results[index]];
  if (value.mask != 0 || count_ == 1) return value.data;
  // The value is broadcast, but the consumer wants every element.
  std::byte* target = register_at(code_.register_count + index);
  const DType type = plan_.result_type(index);
  const int size = plan_.needs.keeps_stored_dtype ? size_of(type) : value_size(type);
  kernels_.pack(size)(target, value.data, {1, count_, 0, 0});
  return target;
}

void Evaluator::evaluate_and_store(const int64_t* offsets, int rows, int columns) {
  run(offsets, rows, columns, true);
  for (int output = 0; output < problem_.output_count; ++output) {
    if (values_[code_.results[output]].sink != nullptr) continue;  // a chain has stored it
    storer_.store_block(problem_.input_count + output, offsets, rows, columns, result(output),
                        plan_.result_type(output));
  }
}

Block Evaluator::view(const int64_t* offsets, int rows, int columns, int load_number) const {
  const Bytecode::Load& load = code_.loads[load_number];
  return {.data = problem_.operands[load.slot].data + offsets[load.slot] * size_of(load.dtype),
          .rows = rows,
          .columns = columns,
          .pitch = plan_.computation.stride(plan_.shape.row_axis, load.slot),
          .from_memory = plan_.cache.from_memory,
          .is_large = plan_.cache.is_large};
}

const void* Evaluator::column(const int64_t* offsets, int rows, int load_number) {
  const Bytecode::Load& load = code_.loads[load_number];
  std::byte* target = register_at(load_number);
  // With 0 columns, it is never mistaken for a block that `evaluate` has loaded.
  const Loaded wanted{offsets[load.slot], rows, 0};
  if (loaded_[load_number] == wanted) return target;
  loaded_[load_number] = wanted;
  const int size = size_of(load.dtype);
  kernels_.pack(size)(staging_, problem_.operands[load.slot].data + wanted.offset * size,
                      {1, rows, 0, plan_.computation.stride(plan_.shape.row_axis, load.slot)});
  load.convert[isa_](target, staging_, rows);
  return target;
}

NextBlock Evaluator::next_block(const int64_t* offsets, int64_t rows, int64_t columns) const {
  for (const Bytecode::Load& load : code_.loads) {
    const Operand& operand = problem_.operands[load.slot];
    const Grid grid = plan_.grid_of(load.slot, 0, 0);
    if (operand.source != Source::memory || grid.column_stride != 1) continue;
    const int64_t size = size_of(load.dtype);
    const int64_t offset = offsets[load.slot] + rows * grid.row_stride + columns;
    return {reinterpret_cast<uintptr_t>(operand.data) + offset * size, size,
            grid.row_stride * size};
  }
  // With nothing to prefetch, the loops prefetch one line that is in the cache already.
  return {reinterpret_cast<uintptr_t>(this), 0, 0};
}

}  // namespace tadwise::cpu
