#include "cpu/interpreter/evaluator.h"

#include <cstdlib>

#include "cpu/runtime/machine.h"

namespace tadwise::cpu {
namespace {

constexpr size_t kVaries = ~size_t{0};

bool is_one_run(const Grid& grid) {
  if (grid.columns == 1) return grid.rows == 1 || grid.row_stride == 1;
  return grid.column_stride == 1 && (grid.rows == 1 || grid.row_stride == grid.columns);
}

bool is_one_element(const Grid& grid) {
  return (grid.columns == 1 || grid.column_stride == 0) && (grid.rows == 1 || grid.row_stride == 0);
}

// The interpreter reads memory in bursts; asking ahead keeps it busy between them.
void prefetch(const std::byte* start, int64_t ahead, int64_t bytes) {
  const auto first = reinterpret_cast<uintptr_t>(start) + ahead;
  for (int64_t line = 0; line < bytes; line += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(first + line), 0, 2);
}

}  // namespace

Blocking::Blocking(const Runner& runner, const Problem& problem)
    : runner(runner), problem(problem), code(bytecode_of(*problem.program)) {
  const int64_t count = std::min(problem.layout.count(0, problem.layout.rank), int64_t{1} << 40);
  work = count * (problem.program->cost / 2 + problem.output_count + 1);
  for (int input = 0; input < problem.input_count; ++input) {
    for (int output = 0; output < problem.output_count; ++output)
      is_in_place |= problem.operands[input].data == problem.output(output).data;
  }
}

void Blocking::want_capacity(int elements) {
  constexpr int kRegistersThatFit = 32;
  capacity = code.register_count > kRegistersThatFit ? std::min(elements, 256) : elements;
}

bool Blocking::can_view(int64_t columns) const {
  if (!only_loads() || (reads != Reads::exactly && columns % kChunk != 0)) return false;
  const Bytecode::Load& load = code.loads[0];
  // Narrow rows with gaps between them are better gathered.
  return problem.operands[load.slot].source == Source::memory && load.dtype == result_type(0) &&
         stride(column_axis, load.slot) == 1 &&
         (columns >= kChunk || stride(row_axis, load.slot) == columns);
}

void Blocking::consider_caches(double read_share, double read_besides) {
  if (work < runner.cache_bytes / 64) return;
  const Layout& layout = problem.layout;
  double read = read_besides;
  double written = 0;
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    if (problem.operands[slot].source != Source::memory) continue;
    double bytes = size_of(problem.operands[slot].dtype);
    for (int axis = 0; axis < layout.rank; ++axis)
      bytes *= layout.stride[axis][slot] != 0 ? static_cast<double>(layout.extent[axis]) : 1;
    slot < problem.input_count ? read += bytes* read_share : written += bytes;
  }
  const auto cached = static_cast<double>(
      std::min<int64_t>(runner.cache_bytes / 2, kCachedBytesPerThread * runner.threads));
  // In place, a line is in the cache by the time it is written.
  streams = !is_in_place && read + written > cached;
  fetches_runs = streams && !streams_well();
  is_far = read + written > cached * 1.5;
  is_large = read > kLargeBytes;
  // Streaming is the slower way out, so an output that is most of the traffic gets what room is
  // left.
  const double room = cached - read;
  if (streams && written > 1.5 * read && room > written / 3)
    cached_share = static_cast<uint32_t>(room / written * (0x1p32 - 1));
}

Evaluator::Evaluator(const Blocking& blocking, Arena& arena)
    : blocking_(blocking),
      kernels_(blocking.runner.kernels),
      // The odd number of lines keeps registers out of one another's cache sets.
      register_bytes_(round_up(std::max(blocking.capacity + kChunk, kLargestGroup), 32) *
                          blocking.code.widest_value +
                      64),
      registers_(arena.take(register_bytes_ *
                            (blocking.code.register_count + blocking.code.results.size()))),
      staging_(arena.take(static_cast<size_t>(blocking.capacity + kChunk) * 8)),
      values_(arena.take<Argument>(blocking.code.value_count)),
      loaded_(arena.take<Loaded>(blocking.code.loads.size())),
      partial_lines_(arena.take_span<PartialLine>(
          blocking.streams ? blocking.problem.output_count * blocking.continued_rows : 0)) {}

void Evaluator::start() {
  const Bytecode& code = blocking_.code;
  for (size_t index = 0; index < code.literals.size(); ++index)
    values_[index] = {&code.literals[index], 0};
  for (size_t index = 0; index < code.loads.size(); ++index) loaded_[index] = {0, 0, 0};
  for (PartialLine& line : partial_lines_) line.end = nullptr;
}

void Evaluator::finish() const {
  if (blocking_.streams) kernels_.finish_streaming(partial_lines_.data(), partial_lines_.size());
}

bool Evaluator::can_read_in_place(const Bytecode::Load& load, const Grid& grid) const {
  // Stored to in place, an input would change under a later output that is only that input.
  if (blocking_.code.has_loaded_result && blocking_.problem.output_count > 1) return false;
  if (load.feeds_chain &&
      count_ < blocking_.code.chain[static_cast<int>(blocking_.runner.isa)]->group)
    return false;
  const auto reads = blocking_.code.has_loaded_result ? blocking_.reads : Blocking::Reads::exactly;
  if (reads == Blocking::Reads::rows) return grid.columns % kChunk == 0;
  return count_ % kChunk == 0 || (!load.feeds_primitive && reads == Blocking::Reads::exactly);
}

void Evaluator::load(const Bytecode::Load& load, std::byte* target, int64_t offset,
                     const Grid& grid) const {
  const Operand& operand = blocking_.problem.operands[load.slot];
  const int size = size_of(load.dtype);
  const bool converts = !blocking_.is_native && !load.is_converted_by_chain &&
                        (load.dtype != load.type || load.type == DType::boolean);
  const int target_size = converts ? value_size(load.type) : size;
  const auto put = [&](std::byte* to, const void* from, int count) {
    if (converts) return load.convert[static_cast<int>(blocking_.runner.isa)](to, from, count);
    kernels_.copy(to, from, static_cast<size_t>(count) * size);
  };

  Argument& value = values_[load.value];
  value = {target, kVaries};
  if (operand.source == Source::index) {
    return kernels_.write_indices(reinterpret_cast<int64_t*>(target),
                                  static_cast<int64_t>(operand.bits) + offset, grid);
  }
  const std::byte* source = operand.source == Source::value
                                ? reinterpret_cast<const std::byte*>(&operand.bits)
                                : operand.data + offset * size;
  if (is_one_element(grid)) {
    put(target, source, 1);
    repeat_first(target, target_size);
    value.mask = 0;
  } else if (is_one_run(grid)) {
    const bool is_in_place = !converts && can_read_in_place(load, grid);
    const int64_t ahead =
        count_ < 128 || blocking_.consumer_prefetches ? 0 : std::max(kPrefetchBytes, count_ * size);
    if (is_in_place && load.feeds_chain) {
      value.ahead = ahead;
    } else if (ahead != 0) {
      prefetch(source, ahead, int64_t{count_} * size);
    }
    if (!is_in_place) return put(target, source, count_);
    value.data = source;
  } else if (grid.column_stride == 1 && grid.columns >= kChunk) {
    for (int row = 0; row < grid.rows; ++row) {
      const std::byte* from = source + row * grid.row_stride * size;
      if (!blocking_.consumer_prefetches)
        prefetch(from, blocking_.to_next_block(grid) * size, int64_t{grid.columns} * size);
      put(target + static_cast<ptrdiff_t>(row) * grid.columns * target_size, from, grid.columns);
    }
  } else {
    kernels_.gather(size)(converts ? staging_ : target, source, grid);
    if (converts) put(target, staging_, count_);
  }
}

void Evaluator::aim_at_output(Argument& value, int slot, int64_t offset, const Grid& grid) const {
  const ChainLoops& chain = *blocking_.code.chain[static_cast<int>(blocking_.runner.isa)];
  if (count_ < chain.group || !is_one_run(grid)) return;
  // Later links, and a last group that overlaps, would read what had been overwritten.
  if (blocking_.is_in_place && (blocking_.problem.output_count > 1 || count_ % chain.group != 0))
    return;
  const Operand& operand = blocking_.problem.operands[slot];
  const int size = size_of(operand.dtype);
  const std::byte* target = operand.data + offset * size;
  const bool streams = !blocking_.fetches_runs && blocking_.streams_to(target);
  if (streams && (reinterpret_cast<uintptr_t>(target) % 64 != 0 || count_ * size % 64 != 0)) return;
  if (const LinkCode sink = chain.sink(operand.dtype, streams))
    value = {target, kVaries, blocking_.fetches_runs ? kStorePrefetchBytes : 0, sink};
}

void Evaluator::evaluate_and_store(const int64_t* offsets, int rows, int columns) {
  run(offsets, rows, columns, true);
  for (int output = 0; output < blocking_.problem.output_count; ++output) {
    if (values_[blocking_.code.results[output]].sink != nullptr) continue;
    store(blocking_.problem.input_count + output, offsets, rows, columns, result(output),
          blocking_.result_type(output));
  }
}

void Evaluator::run(const int64_t* offsets, int rows, int columns, bool may_store) {
  const Bytecode& code = blocking_.code;
  count_ = rows * columns;
  for (int number = 0; const Bytecode::Load& next : code.loads) {
    Loaded& held = loaded_[number];
    const int64_t offset = offsets[next.slot];
    // A broadcast operand is often the same from one block to the next.
    if (held.offset != offset || held.rows != rows || held.columns != columns) {
      held = {offset, rows, columns};
      load(next, register_at(number), offset, grid_of(next.slot, rows, columns));
    }
    ++number;
  }

  const int isa = static_cast<int>(blocking_.runner.isa);
  const size_t padded = static_cast<size_t>(count_ + kChunk - 1) / kChunk * kChunk;
  for (const Bytecode::Step& step : code.steps) {
    if (!step.links[isa].empty()) {
      for (const auto [value, number, result] : step.targets) {
        values_[value] = {register_at(number), kVaries};
        if (!may_store || result < 0) continue;
        const int slot = blocking_.problem.input_count + result;
        aim_at_output(values_[value], slot, offsets[slot], grid_of(slot, rows, columns));
      }
      code.chain[isa]->run(step.links[isa].data(), values_, count_);
      continue;
    }
    const Argument& a = values_[step.arguments[0]];
    const Argument& b = values_[step.arguments[1]];
    const Argument& c = values_[step.arguments[2]];
    const size_t mask = a.mask | b.mask | c.mask;
    std::byte* target = register_at(step.targets[0].register_number);
    if (step.primitive[isa] != nullptr) {
      step.primitive[isa](target, a, b, c, mask == 0 ? kChunk : padded);
    } else {
      step.convert[isa](target, a.data, mask == 0 ? kChunk : padded);
    }
    values_[step.targets[0].value] = {target, mask};
  }
}

const void* Evaluator::result(int index) {
  const Argument& value = values_[blocking_.code.results[index]];
  if (value.mask != 0 || count_ == 1) return value.data;
  std::byte* target = register_at(blocking_.code.register_count + index);
  const DType type = blocking_.result_type(index);
  kernels_.gather(blocking_.is_native ? size_of(type) : value_size(type))(target, value.data,
                                                                          {1, count_, 0, 0});
  return target;
}

Upcoming Evaluator::upcoming(const int64_t* offsets, int64_t rows, int64_t columns) const {
  for (const Bytecode::Load& load : blocking_.code.loads) {
    const Operand& operand = blocking_.problem.operands[load.slot];
    const Grid grid = grid_of(load.slot, 0, 0);
    if (operand.source != Source::memory || grid.column_stride != 1) continue;
    const int64_t size = size_of(load.dtype);
    const int64_t offset = offsets[load.slot] + rows * grid.row_stride + columns;
    return {reinterpret_cast<uintptr_t>(operand.data) + offset * size, size,
            grid.row_stride * size};
  }
  return {reinterpret_cast<uintptr_t>(this), 0, 0};
}

Block Evaluator::view(const int64_t* offsets, int rows, int columns, int load_number) const {
  const Bytecode::Load& load = blocking_.code.loads[load_number];
  return {blocking_.problem.operands[load.slot].data + offsets[load.slot] * size_of(load.dtype),
          rows,
          columns,
          blocking_.stride(blocking_.row_axis, load.slot),
          blocking_.is_far,
          blocking_.is_large};
}

const void* Evaluator::column(const int64_t* offsets, int rows, int load_number) {
  const Bytecode::Load& load = blocking_.code.loads[load_number];
  std::byte* target = register_at(load_number);
  Loaded& held = loaded_[load_number];
  // With no columns, it is never taken for a block that `evaluate` has loaded.
  if (held.offset == offsets[load.slot] && held.rows == rows && held.columns == 0) return target;
  held = {offsets[load.slot], rows, 0};
  const int size = size_of(load.dtype);
  kernels_.gather(size)(staging_, blocking_.problem.operands[load.slot].data + held.offset * size,
                        {1, rows, 0, blocking_.stride(blocking_.row_axis, load.slot)});
  load.convert[static_cast<int>(blocking_.runner.isa)](target, staging_, rows);
  return target;
}

void Evaluator::store_run(int slot, int row, std::byte* target, const void* values, int count,
                          DType type, bool fetches) const {
  const DType dtype = blocking_.problem.operands[slot].dtype;
  const size_t bytes = static_cast<size_t>(count) * size_of(dtype);
  PartialLine* partial = fetches ? nullptr : partial_line(slot, row, target);
  const bool streams = partial != nullptr && bytes >= 64;
  if (type != dtype || type == DType::boolean) {
    if (const Writer write = kernels_.writer(type, dtype))
      return write(target, values, count, 1, partial, fetches);
    kernels_.to_stored(type, dtype)(streams || fetches ? staging_ : target, values, count);
    if (!streams && !fetches) return;
    values = staging_;
  }
  if (streams) return kernels_.stream(target, values, bytes, *partial);
  (fetches ? kernels_.copy_fetching : kernels_.copy)(target, values, bytes);
}

void Evaluator::store_rows(int slot, std::byte* target, const Grid& grid, const std::byte* values,
                           DType type) const {
  const int64_t size = size_of(blocking_.problem.operands[slot].dtype);
  const int64_t bytes = grid.columns * size;
  const int64_t ahead = blocking_.to_next_block(grid) * size;
  for (int row = 0; row < grid.rows; ++row, target += grid.row_stride * size) {
    // A line that goes through the cache must be read before it is written.
    if (!blocking_.streams_to(target)) {
      prefetch(target, ahead, bytes);
    } else if (blocking_.continued_rows == 1) {
      for (const int64_t edge : {ahead, ahead + bytes}) {
        if ((reinterpret_cast<uintptr_t>(target) + edge) % 64 != 0) prefetch(target, edge, 1);
      }
    }
    store_run(slot, row, target, values + int64_t{row} * grid.columns * value_size(type),
              grid.columns, type, false);
  }
}

bool Evaluator::store_scaled(int slot, int64_t offset, int count, const void* values, DType type,
                             double factor) const {
  const Operand& operand = blocking_.problem.operands[slot];
  const Writer write = kernels_.writer(type, operand.dtype);
  if (write == nullptr || blocking_.stride(blocking_.column_axis, slot) != 1) return false;
  std::byte* target = operand.data + offset * size_of(operand.dtype);
  const bool fetches = blocking_.fetches_runs;
  write(target, values, count, factor, fetches ? nullptr : partial_line(slot, 0, target), fetches);
  return true;
}

void Evaluator::store(int slot, int64_t offset, const Grid& grid, const void* values,
                      DType type) const {
  const Operand& operand = blocking_.problem.operands[slot];
  const int size = size_of(operand.dtype);
  std::byte* target = operand.data + offset * size;
  const int count = grid.rows * grid.columns;
  if (is_one_run(grid))
    return store_run(slot, 0, target, values, count, type, blocking_.fetches_runs);
  if (grid.column_stride == 1 && grid.columns >= kChunk) {
    return store_rows(slot, target, grid, static_cast<const std::byte*>(values), type);
  }
  if (type != operand.dtype || type == DType::boolean) {
    kernels_.to_stored(type, operand.dtype)(staging_, values, count);
    values = staging_;
  }
  kernels_.scatter(size)(target, values, grid);
}

}  // namespace tadwise::cpu
