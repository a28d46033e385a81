// The loops that simd/ compiles once for each instruction set.
//
// They work on values: arrays of i32 (bools too, as 0 and 1), i64, u64, f32 or f64. Unless a count
// is called exact, a loop may read and write on to the next multiple of kChunk elements in each
// row.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/problem.h"
#include "expr/operators.h"

namespace tadwise::cpu {

inline constexpr int kChunk = 16;

// Element i is at data[i & mask] in whole chunks, so a mask of 0 repeats one chunk.
struct Argument {
  const void* data;
  size_t mask;
};

using Primitive = void (*)(void* out, const Argument& a, const Argument& b, const Argument& c,
                           size_t count);
// The count is exact.
using Conversion = void (*)(void* out, const void* in, size_t count);

// Rows and columns of elements; the strides are in elements too.
struct Grid {
  int rows;
  int columns;
  int64_t row_stride;
  int64_t column_stride;
};
// A gather reads exactly the grid, and writes it densely; a scatter does the reverse.
using Gather = void (*)(void* out, const void* in, const Grid& grid);
using Scatter = void (*)(void* out, const void* in, const Grid& grid);
// Writes `values[i]` `counts[i]` times, until they or `room` run out. Takes what it writes off
// `counts`, sets `used` to the number of values that it finished, and returns how many it wrote.
using Expand = int (*)(void* out, int room, const void* values, int64_t* counts, int count,
                       int& used);

// Values whose columns are consecutive.
struct Block {
  const void* data;
  int rows;
  int columns;
  int64_t pitch;
};

// A softmax's knowledge of part of a row: the sum of exp(x - peak), or for the gradient a plain
// sum.
struct Summary {
  double peak;
  double sum;
};

enum class SoftmaxForm : uint8_t { plain, log, gradient, log_gradient };

// `x` holds the logits, or y beside `dy`. In the plain form `summarize` leaves exponentials in
// `kept`, and `finish` takes those for `x`.
struct SoftmaxLoops {
  Summary (*summarize)(void* kept, const void* x, const void* dy, int count);
  void (*finish)(void* out, const void* x, const void* dy, int count, double peak, double factor);
  // Both steps for each of some dense rows.
  void (*whole_rows)(void* out, Summary* summaries, const Block& x, const void* dy,
                     bool zero_masked);

  // The same down columns, where `peaks` and `factors` hold a value for each.
  void (*raise_peaks)(void* peaks, const Block& x);
  void (*sum_columns)(void* kept, double* sums, const Block& x, const void* dy, const void* peaks);
  void (*column_factors)(void* factors, const double* sums, int count, bool zero_masked);
  void (*finish_columns)(void* out, const Block& x, const void* dy, const void* peaks,
                         const void* factors);
};

// Works on arrays of states, one for each row or each column of a block. `position` is that of the
// block's first element among those reduced; blocks come in rising order.
struct Reducer {
  int state_size;
  DType result_type;
  void (*reset)(void* states, int count);
  void (*add_rows)(void* states, const Block& block, int64_t position);
  void (*add_columns)(void* states, const Block& block, int64_t position);
  void (*merge)(void* states, const void* later, int count);
  void (*finish)(void* results, const void* states, int count, int64_t length);
};

// The start of a cache line that a streamed output has not filled yet.
struct PartialLine {
  alignas(64) std::byte bytes[64];
  std::byte* end;  // of what they stand for; null if there are none
};

struct Kernels {
  // `type` is that of the arguments.
  Primitive (*primitive)(Op op, DType type);
  // From values to a stored dtype, and back.
  Conversion (*to_stored)(DType type, DType dtype);
  Conversion (*to_values)(DType dtype, DType type);
  Gather (*gather)(int element_size);
  Scatter (*scatter)(int element_size);
  Expand (*expand)(int element_size);
  // Copies 64 bytes or more past the cache, in whole lines, since part of one stalls the core.
  // `finish_streaming` must follow before another thread reads.
  void (*stream)(void* out, const void* in, size_t bytes, PartialLine& partial);
  void (*finish_streaming)(PartialLine& partial);
  const SoftmaxLoops& (*softmax)(DType type, SoftmaxForm form);
  // `type` may also be i8 or u8, for max and min.
  const Reducer& (*reducer)(ReduceOp op, DType type);
};

enum class Isa : uint8_t { baseline, avx2, avx512 };
inline constexpr int kIsaCount = 3;

Isa best_isa();
// Call it only for an instruction set that the CPU has.
const Kernels& kernels_for(Isa isa);

// A function of glibc's vector math library, or null where that or the function is missing.
void* find_vector_function(char abi, int lanes, int arity, const char* name, bool is_f32);

}  // namespace tadwise::cpu
