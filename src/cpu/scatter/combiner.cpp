#include "cpu/scatter/combiner.h"

#include "cpu/index/elements.h"
#include "ir/program_builder.h"

namespace tadwise::cpu {

Combiner::Buffers::Buffers(Arena& arena, int capacity)
    : gathered(arena.take<uint64_t>(capacity)),
      widened(arena.take<uint64_t>(capacity)),
      converted(arena.take<uint64_t>(capacity)),
      between(arena.take<uint64_t>(capacity)) {}

Combiner::Combiner(const Kernels& kernels, const ScatterProblem& problem, DType type)
    : out_(problem.output(0).data),
      size_(size_of(problem.output(0).dtype)),
      to_stored_(kernels.to_stored(type, problem.output(0).dtype)) {
  if (!problem.op) return;
  const DType dtype = problem.output(0).dtype;
  // Bools are combined as integers.
  const DType held = dtype == DType::boolean ? DType::i32 : exact_type_for(dtype);
  const Conversion widen = held == dtype ? nullptr : kernels.to_values(dtype, held);
  DType wide = held;
  if (*problem.op != ReduceOp::sum) {
    // Extremes are compared as the output has them.
    if (type != dtype) of_values_ = {to_stored_, widen};
  } else if (type == DType::f32 && is_float(dtype) && widen != nullptr) {
    combine_ = kernels.add_rounding_to_odd;
  } else if (is_float(type)) {
    if (!is_float(dtype) || widen != nullptr) wide = DType::f64;
  } else {
    // A sum wraps, but a bool must see all of its bits.
    if (dtype == DType::boolean) wide = DType::i64;
    if (type == DType::i32) of_values_.first = kernels.to_stored(type, DType::i64);
  }
  const Conversion widen_further = wide == held ? nullptr : kernels.to_stored(held, wide);
  of_old_ = widen == nullptr ? Conversions{widen_further} : Conversions{widen, widen_further};
  if (combine_ == nullptr) combine_ = kernels.combine(*problem.op, wide, type);
  to_stored_ = kernels.to_stored(wide, dtype);
}

const void* Combiner::Conversions::apply(void* to, const void* from, int count,
                                         void* between) const {
  if (first == nullptr) return from;
  first(second != nullptr ? between : to, from, count);
  if (second != nullptr) second(to, between, count);
  return to;
}

void Combiner::combine_dense(void* elements, const void* values, int count,
                             const Buffers& buffers) const {
  if (combine_ == nullptr) return to_stored_(elements, values, count);
  values = of_values_.apply(buffers.converted, values, count, buffers.between);
  if (of_old_.first == nullptr) return combine_(elements, values, count);
  of_old_.apply(buffers.widened, elements, count, buffers.between);
  combine_(buffers.widened, values, count);
  to_stored_(elements, buffers.widened, count);
}

void Combiner::combine_run(int64_t offset, const void* values, int count,
                           const Buffers& buffers) const {
  combine_dense(out_ + offset * size_, values, count, buffers);
}

void Combiner::combine_at(const int64_t* offsets, const void* values, int count,
                          const Buffers& buffers) const {
  if (combine_ != nullptr) gather_elements(buffers.gathered, out_, offsets, count, size_);
  combine_dense(buffers.gathered, values, count, buffers);
  scatter_elements(out_, offsets, buffers.gathered, count, size_);
}

}  // namespace tadwise::cpu
