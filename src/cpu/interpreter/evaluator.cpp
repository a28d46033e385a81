#include "cpu/interpreter/evaluator.h"

#include <bit>

#include "cpu/interpreter/access.h"

namespace tadwise::cpu {

Evaluator::Evaluator(const EvaluatorPlan& plan, Arena& arena, const Route* routes, KeptValues kept)
    : plan_(plan),
      problem_(plan.computation.problem),
      code_(plan.computation.code),
      kernels_(plan.computation.kernels),
      isa_(plan.computation.isa),
      routes_(routes),
      kept_(kept),
      register_bytes_(register_bytes(plan.shape.capacity, code_.widest_value)),
      registers_(arena.take(register_bytes_ * (code_.register_count + code_.results.size()))),
      staging_(arena.take((plan.shape.capacity + kChunk) * sizeof(uint64_t))),
      values_(arena.take<Argument>(code_.value_sizes.size())),
      loaded_(arena.take<Loaded>(code_.loads.size())),
      counts_(problem_.layout, plan.shape.spanned),
      loader_(plan, runs_, counts_, staging_),
      storer_(plan, staging_, arena) {}

void Evaluator::start() {
  for (size_t index = 0; index < code_.literals.size(); ++index)
    values_[index] = {&code_.literals[index], 0};
  forget_loads();
  storer_.start();
}

void Evaluator::finish() const {
  loader_.finish();
  storer_.finish();
}

void Evaluator::forget_loads() { std::fill_n(loaded_, code_.loads.size(), Loaded{0, 0, 0}); }

std::optional<Grid> Evaluator::grid_in(int slot) const {
  if (plan_.shape.spanned.empty()) return plan_.grid_of(slot, runs_.rows, runs_.columns);
  const BlockPlace place = counts_.place_in(slot);
  return place.is_grid() ? std::optional(place.as_grid()) : std::nullopt;
}

Box Evaluator::box_in(int slot) const {
  if (!plan_.shape.spanned.empty()) return counts_.place_in(slot).whole();
  const Grid grid = plan_.grid_of(slot, runs_.rows, runs_.columns);
  Box box;
  box.add(grid.rows, grid.row_stride);
  box.add(grid.columns, grid.column_stride);
  return box;
}

void Evaluator::run(const int64_t* offsets, int rows, int columns, Sinks sinks) {
  const bool by_rows = plan_.goes_by_rows(columns);
  const BlockRuns before =
      std::exchange(runs_, {rows, columns, by_rows ? rows : 1, by_rows ? columns : rows * columns});
  // In one run, a group could span two rows, whose elements must not be added together.
  if (sinks == Sinks::partial_sums && !by_rows) sinks = Sinks::none;
  const bool is_stale = (load_inputs(offsets) & code_.hoisted_slots) != 0 || runs_ != before;
  for (const Bytecode::Step& step :
       std::span(code_.steps).subspan(is_stale ? 0 : code_.hoisted_steps)) {
    if (step.kind == Bytecode::Step::Kind::chain) {
      run_chain(step, offsets, sinks);
    } else if (step.kind == Bytecode::Step::Kind::gather) {
      loader_.gather(values_[step.table.value], register_at(step.definitions[0].register_number),
                     step.table, offsets[step.table.slot], values_[step.arguments[0]]);
    } else {
      run_loop(step, offsets, sinks);
    }
  }
  if (kept_.places != nullptr) keep_results();
}

// Returns a bit for each slot that it has loaded anew.
uint64_t Evaluator::load_inputs(const int64_t* offsets) {
  uint64_t slots = 0;
  for (int number = 0; number < std::ssize(code_.loads); ++number) {
    const Bytecode::Load& load = code_.loads[number];
    if (load.slot >= kFirstKeptSlot) {
      loader_.load_kept(values_[load.value], register_at(number), load, kept_, block_number_);
      continue;
    }
    // A broadcast operand is often the same from one block to the next.
    const Loaded wanted{offsets[load.slot], runs_.rows, runs_.columns};
    if (loaded_[number] == wanted) continue;
    loaded_[number] = wanted;
    loader_.load(values_[load.value], register_at(number), load, wanted.offset);
    slots |= uint64_t{1} << load.slot;
  }
  return slots;
}

void Evaluator::run_chain(const Bytecode::Step& step, const int64_t* offsets, Sinks sinks) {
  const ChainLoops& chain = *step.chain[isa_];
  auto [mask, rows] = span_of(step);
  // A row that is computed only once gets no partial sums, and so would be added up in another
  // order than a row that is alone in its block.
  if (sinks == Sinks::partial_sums && problem_.is_batch_invariant && mask != 0) rows = runs_.count;
  const int length = mask == 0 ? chain.group : runs_.length;
  // Only a chain that computes every element of the block can save straight to a destination.
  const bool is_whole = mask != 0 && rows == runs_.count;
  for (const Bytecode::Definition& made : step.definitions) {
    values_[made.value] = {register_at(made.register_number), mask,
                           is_whole || rows > 1 ? length : 0};
    if (is_whole && made.result >= 0) redirect(made, chain, offsets, sinks);
  }
  chain.run(step.links[isa_].data(), values_, rows, length);
}

Evaluator::Span Evaluator::span_of(const Bytecode::Step& step) const {
  size_t mask = 0;
  int64_t pitches = 0;
  for (const int argument : step.arguments) {
    mask |= values_[argument].mask;
    pitches |= values_[argument].pitch;
  }
  return {mask, pitches != 0 ? runs_.count : 1};
}

void Evaluator::redirect(const Bytecode::Definition& made, const ChainLoops& chain,
                         const int64_t* offsets, Sinks sinks) {
  Argument& value = values_[made.value];
  const Route route = route_of(made.result);
  if (route.kept != Route::kNone) {
    value.data = kept_.data(route.kept, block_number_);
  } else if (made.is_only_use && sinks == Sinks::partial_sums && route.is_summed) {
    value.pitch = divide_up(runs_.length, chain.group) * chain.lanes;
    value.sink = chain.partial_sums();
    value.sink_size = code_.value_sizes[made.value];
  } else if (sinks == Sinks::outputs && route.output != Route::kNone) {
    const int slot = problem_.input_count + route.output;
    const std::optional<Grid> grid = grid_in(slot);
    if (!grid) return;
    if (made.is_only_use)
      storer_.offer_sink(value, chain, slot, offsets[slot], *grid, runs_.length);
    if (value.sink != nullptr || !can_save_in_place(made, chain, slot, *grid)) return;
    value.data =
        problem_.operands[slot].data + offsets[slot] * size_of(problem_.operands[slot].dtype);
    saved_in_output_ |= uint64_t{1} << made.result;
  }
}

// In place, an output's lines are in the cache already, and it can serve as the result's register.
// But nothing may read the input that it replaces afterwards, as a last group that overlaps would.
bool Evaluator::can_save_in_place(const Bytecode::Definition& made, const ChainLoops& chain,
                                  int slot, const Grid& grid) const {
  const Operand& output = problem_.operands[slot];
  if (!plan_.computation.is_in_place || runs_.length % chain.group != 0 || !is_one_run(grid) ||
      output.dtype != code_.results[made.result].type)
    return false;
  for (uint64_t left = made.slots_read_later; left != 0; left &= left - 1) {
    if (problem_.operands[std::countr_zero(left)].data == output.data) return false;
  }
  return true;
}

// If a result's block can be made where it is to be stored, this notes that and gives the place.
// Otherwise it gives `usual`.
std::byte* Evaluator::output_as_register(int result, const int64_t* offsets, std::byte* usual) {
  const int output = route_of(result).output;
  if (output == Route::kNone) return usual;
  const int slot = problem_.input_count + output;
  const std::optional<Grid> grid = grid_in(slot);
  std::byte* place =
      grid ? storer_.place_for_values(slot, offsets[slot], *grid, plan_.result_type(result))
           : nullptr;
  if (place == nullptr) return usual;
  saved_in_output_ |= uint64_t{1} << result;
  return place;
}

// Runs a primitive or a conversion. If every argument is dense or is a single value, the whole
// block is one run. A primitive takes whole chunks, so a run's last chunk overlaps the one before
// it. Only a run of less than a chunk is read and written past its end.
void Evaluator::run_loop(const Bytecode::Step& step, const int64_t* offsets, Sinks sinks) {
  bool is_one_run = true;
  for (int at = 0; at < 3; ++at) {
    const Argument& argument = values_[step.arguments[at]];
    is_one_run &= is_dense(argument) || (argument.mask == 0 && argument.pitch == 0);
  }
  const auto [mask, rows] = span_of(step);
  const Bytecode::Definition& made = step.definitions[0];
  std::byte* target = register_at(made.register_number);
  const int64_t length = mask == 0 ? kChunk : runs_.length;
  // An output has no slack, so neither this loop nor a later reader may run past the block's end.
  const bool is_exact = mask != 0 && rows == runs_.count && length >= kChunk && made.is_only_use;
  if (sinks == Sinks::outputs && is_exact && !plan_.computation.is_in_place)
    target = output_as_register(made.result, offsets, target);
  values_[made.value] = {target, mask, rows == runs_.count && (mask != 0 || rows > 1) ? length : 0};

  const int64_t count = std::max<int64_t>(is_one_run ? rows * length : length, kChunk);
  for (int64_t row = 0; row < (is_one_run ? 1 : rows); ++row) {
    const auto argument = [&](int at, int64_t first) {
      const Argument& all = values_[step.arguments[at]];
      const int64_t skipped = row * all.pitch + (all.mask != 0 ? first : 0);
      return Chunks{
          static_cast<const std::byte*>(all.data) + skipped * code_.value_sizes[step.arguments[at]],
          all.mask};
    };
    const auto out = [&](int64_t first) {
      return target + (row * length + first) * code_.value_sizes[made.value];
    };
    const auto apply = [&](int64_t first, int64_t elements) {
      step.primitive[isa_](out(first), argument(0, first), argument(1, first), argument(2, first),
                           elements);
    };
    if (step.kind == Bytecode::Step::Kind::conversion) {
      step.convert[isa_](out(0), argument(0, 0).data, count);
      continue;
    }
    apply(0, count / kChunk * kChunk);
    if (count % kChunk != 0) apply(count - kChunk, kChunk);
  }
}

// Copies each kept result to its place, unless a chain has saved it there already.
void Evaluator::keep_results() {
  for (int result = 0; result < std::ssize(code_.results); ++result) {
    if (routes_[result].kept == Route::kNone) continue;
    std::byte* target = kept_.data(routes_[result].kept, block_number_);
    if (values_[code_.results[result].value].data != target) write_dense(target, result);
  }
}

void Evaluator::write_dense(std::byte* target, int result) const {
  const Argument& value = values_[code_.results[result].value];
  const DType type = plan_.result_type(result);
  const int64_t size = plan_.needs.keeps_stored_dtype ? size_of(type) : value_size(type);
  if (value.mask == 0) {
    return kernels_.pack(static_cast<int>(size))(target, value.data,
                                                 {runs_.count, runs_.length, value.pitch, 0});
  }
  for (int64_t run = 0; run < runs_.count; ++run) {
    kernels_.copy(target + run * runs_.length * size,
                  static_cast<const std::byte*>(value.data) + run * value.pitch * size,
                  runs_.length * size);
  }
}

const void* Evaluator::result(int index) {
  const Argument& value = values_[code_.results[index].value];
  if (is_dense(value) || runs_.rows * runs_.columns == 1) return value.data;
  std::byte* target = register_at(code_.register_count + index);
  write_dense(target, index);
  return target;
}

Block Evaluator::result_block(int index) {
  const Argument& value = values_[code_.results[index].value];
  Block block{.data = value.data,
              .rows = runs_.rows,
              .columns = value.sink != nullptr ? static_cast<int>(value.pitch) : runs_.columns,
              .pitch = value.pitch,
              .is_batch_invariant = problem_.is_batch_invariant};
  if (value.sink == nullptr && (value.mask == 0 || runs_.count == 1)) {
    block.data = result(index);
    block.pitch = runs_.columns;
  }
  return block;
}

// Loads a block of a plain copy straight into its output, and returns whether it could.
bool Evaluator::copy_to_output(const int64_t* offsets, int rows, int columns) {
  if (!code_.only_loads() || problem_.output_count != 1 || routes_ != nullptr ||
      plan_.computation.is_in_place)
    return false;
  const Bytecode::Load& load = code_.loads[0];
  const Operand& input = problem_.operands[load.slot];
  const bool converts = load.converts && !plan_.needs.keeps_stored_dtype;
  runs_ = {rows, columns, 1, rows * columns};
  const Box box = box_in(load.slot);
  const bool is_one_run = box.rank() == 1 && box.last_stride() == 1;
  // Packing a broadcast element would write past the block's end. A run that needs no conversion is
  // stored from where it lies.
  if (input.source != Source::memory || box.last_stride() == 0 || (is_one_run && !converts))
    return false;
  std::byte* target = output_as_register(0, offsets, nullptr);
  if (target == nullptr) return false;
  const int size = size_of(input.dtype);
  const std::byte* source = input.data + offsets[load.slot] * size;
  if (!is_one_run) pack_box(kernels_, converts ? staging_ : target, source, box, size);
  if (converts) load.convert[isa_](target, is_one_run ? source : staging_, runs_.length);
  return true;
}

void Evaluator::evaluate_and_store(const int64_t* offsets, int rows, int columns) {
  saved_in_output_ = 0;
  if (copy_to_output(offsets, rows, columns)) return;
  run(offsets, rows, columns, Sinks::outputs);
  for (int index = 0; index < std::ssize(code_.results); ++index) {
    const int output = route_of(index).output;
    if (output == Route::kNone) continue;
    // The step that made it may have stored it already.
    const int slot = problem_.input_count + output;
    const Argument& value = values_[code_.results[index].value];
    if (value.sink != nullptr || (saved_in_output_ >> index & 1) != 0) continue;
    store_block(slot, offsets, rows, columns, result(index), plan_.result_type(index));
  }
}

void Evaluator::store_block(int slot, const int64_t* offsets, int rows, int columns,
                            const void* values, DType type) const {
  if (plan_.shape.spanned.empty())
    return storer_.store(slot, offsets[slot], plan_.grid_of(slot, rows, columns), values, type);
  const BlockPlace place = counts_.place_in(slot);
  place.is_grid() ? storer_.store(slot, offsets[slot], place.as_grid(), values, type)
                  : storer_.store(slot, offsets[slot], place.whole(), values, type);
}

void Evaluator::store_along(bool along_rows, int slot, int64_t offset, int count,
                            const void* values, DType type) const {
  const BlockShape& shape = plan_.shape;
  if (shape.spanned.empty()) {
    const int axis = along_rows ? shape.row_axis : shape.column_axis;
    return storer_.store(slot, offset, {1, count, 0, plan_.computation.stride(axis, slot)}, values,
                         type);
  }
  const BlockPlace place = counts_.place_in(slot);
  storer_.store(slot, offset, along_rows ? place.rows : place.columns, values, type);
}

Block Evaluator::view(const int64_t* offsets, int rows, int columns, int load_number) const {
  const Bytecode::Load& load = code_.loads[load_number];
  return {.data = problem_.operands[load.slot].data + offsets[load.slot] * size_of(load.dtype),
          .rows = rows,
          .columns = columns,
          .pitch = plan_.computation.stride(plan_.shape.row_axis, load.slot),
          .has_rows_below = plan_.shape.row_axis != kNoAxis &&
                            rows < problem_.layout.extent[plan_.shape.row_axis],
          .from_memory = plan_.cache.from_memory,
          .is_large = plan_.cache.is_large,
          .is_batch_invariant = problem_.is_batch_invariant};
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
