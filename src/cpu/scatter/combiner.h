// Joins a scatter's values with the old ones in its output, by the rules of core/combine.h, or
// stores them if there is no op.
//
// The vector loops take only the types of values. So for any other dtype, the old elements are
// first widened, which loses nothing, and the results are converted back, which rounds once.
#pragma once

#include <optional>

#include "core/problem.h"
#include "cpu/runtime/arena.h"
#include "cpu/simd/interface/kernels.h"

namespace tadwise::cpu {

class Combiner {
 public:
  // One thread's room for the elements on their way.
  struct Buffers {
    Buffers(Arena& arena, int capacity);

    void* gathered;
    void* widened;
    void* converted;
    void* between;
  };

  // The values have `type`.
  Combiner(const Kernels& kernels, const ScatterProblem& problem, DType type);

  // The elements are consecutive, from an offset in the output on.
  void combine_run(int64_t offset, const void* values, int count, const Buffers& buffers) const;
  // If there is an op, the offsets must differ.
  void combine_at(const int64_t* offsets, const void* values, int count,
                  const Buffers& buffers) const;

 private:
  // Up to two conversions, one after the other.
  struct Conversions {
    Conversion first = nullptr;
    Conversion second = nullptr;

    // Returns `from` itself if there are none.
    const void* apply(void* to, const void* from, int count, void* between) const;
  };

  void combine_dense(void* elements, const void* values, int count, const Buffers& buffers) const;

  std::byte* out_;
  int64_t size_;  // of its elements
  Conversions of_values_;
  Conversions of_old_;
  Combine combine_ = nullptr;
  Conversion to_stored_;
};

}  // namespace tadwise::cpu
