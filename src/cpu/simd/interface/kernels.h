// The loops that simd/ compiles once for each instruction set.
//
// They work on values: arrays of i32 (bools too, as 0 and 1), i64, u64, f32 or f64. Unless a count
// is called exact, a loop may read and write on to the next multiple of kChunk elements in each
// row.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/problem.h"
#include "ir/operators.h"

namespace tadwise::cpu {

inline constexpr int kChunk = 16;

using LinkCode = void (*)();

// Element i is at data[i & mask] in whole chunks, so a mask of 0 repeats one chunk.
struct Argument {
  const void* data;
  size_t mask;
  int64_t ahead = 0;        // if not 0, how many bytes past its accesses a chain should prefetch
  LinkCode sink = nullptr;  // if set, a chain saves the value through this
};

using Primitive = void (*)(void* out, const Argument& a, const Argument& b, const Argument& c,
                           size_t count);
// The count is exact.
using Conversion = void (*)(void* out, const void* in, size_t count);

// A chain runs float operators on an accumulator that stays in the processor's registers: a group
// of vectors. Each link's other operand is a value, which it converts as it loads it, or a
// temporary, which holds one group.
inline constexpr int kGroupVectors = 8;
inline constexpr int kLargestGroup = 128;  // in elements
inline constexpr int kTemporaries = 8;

constexpr bool can_chain(Op op) {
  for (const Op linked :
       {Op::add, Op::subtract, Op::multiply, Op::divide, Op::min, Op::max, Op::negate, Op::abs,
        Op::sqrt, Op::rsqrt, Op::exp, Op::tanh, Op::sigmoid, Op::silu}) {
    if (op == linked) return true;
  }
  return false;
}

constexpr bool chain_converts(DType dtype, DType type) {
  return dtype == type || (type == DType::f32 &&
                           (dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::u8));
}

struct LinkKind {
  // To apply Op::load is to take the operand.
  enum class Verb : uint8_t { apply, apply_reversed, save, end } verb;
  enum class Operand : uint8_t { accumulator, value, temporary } operand;
  Op op;
  DType dtype;  // of a value
};

struct Link {
  LinkCode code;
  int operand;  // the value's number, or the temporary's
};

struct ChainLoops {
  int group;  // in elements
  LinkCode (*code_of)(const LinkKind& kind);
  // Writes straight to an output, or is null. One that streams takes only whole cache lines.
  LinkCode (*sink)(DType dtype, bool streams);
  // The count is exact, or a whole group if that is more. No value is both read and saved to.
  void (*run)(const Link* links, const Argument* values, size_t count);
};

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

// Memory that will soon be read, laid out like the block that a loop is working on. A loop that
// computes much asks for it bit by bit.
struct Upcoming {
  uintptr_t address;
  int64_t element_bytes;
  int64_t row_bytes;
};

// Values whose columns are consecutive.
struct Block {
  const void* data;
  int rows;
  int columns;
  int64_t pitch;
  bool is_far = false;    // from the caches, so that prefetching gains more than it costs
  bool is_large = false;  // the same by the shapes alone, so that the order of a sum may go by it
  const void* row_bias = nullptr;  // a value to add to each row, for the loops that take one
};

enum class SoftmaxForm : uint8_t { plain, log, gradient, log_gradient };

// Along dense rows. `x` holds the logits, or y beside `dy`, and `peaks`, `sums` and `factors` hold
// a value for each row. These are exact, but for rows that it `spreads`.
using PeaksLoop = void (*)(void* peaks, const Block& x);
// The same, where it first makes dense logits from rows of x and of a bias as those are stored. The
// rows must have a chunk.
using LogitsLoop = void (*)(void* logits, void* peaks, const Block& x, const Block& bias);

// For results narrower than f32, it does the work of that and of the plain `sum` in one pass. Each
// row's exponentials are taken from a base that is one of its logits, but need not be the peak. So
// a row whose sum is not at most kHighestSum must be done again.
using TermsLoop = void (*)(float* kept, float* bases, float* sums, const Block& x,
                           const Block& bias, Upcoming upcoming);
inline constexpr float kHighestSum = 0x1p100F;

// The plain gradient along rows of y and dy as those are stored, which must have a chunk.
struct GradientLoops {
  void (*sum)(float* sums, const Block& y, const Block& dy);
  void (*finish)(float* out, const Block& y, const Block& dy, const float* sums);
};

// A row, or a piece of one, has at most this many elements.
inline constexpr int kLongestPiece = 4096;

// In the plain form `sum` leaves exponentials in `kept`, and `finish` takes those for `x`. Where
// they are exact, both may work in place.
struct RowLoops {
  void (*sum)(void* kept, void* sums, const Block& x, const void* dy, const void* peaks,
              Upcoming upcoming);
  void (*factors)(void* factors, const void* sums, int count, bool zero_masked);
  void (*finish)(void* out, const Block& x, const void* dy, const void* peaks, const void* factors);
};

// A sum for each column. When the terms are f64, `left_out` holds the rounding error that Kahan's
// summation has yet to add to `total`.
struct ColumnSums {
  double* total;
  double* left_out;
};

// The gradient of log-softmax sums dy, and that sum may be out of f32's range although the results
// are not. So the sum is divided by this scale before it is stored as f32. A gradient has no peak,
// so the loops receive the scale in their `peaks` argument.
[[gnu::always_inline]] constexpr double scale_of_sum(double sum) {
  return sum > 0x1p127 || sum < -0x1p127 ? 0x1p48 : 1;
}

// The same down columns. `raise_peaks` copies x to `kept` if that has data, and then the later
// steps may be told that x `is_kept`.
struct ColumnLoops {
  void (*raise_peaks)(const Block& kept, void* peaks, const Block& x);
  // Moves sums that are taken from `bases` to the peaks that are more than `margin` above those.
  void (*follow_peaks)(void* bases, ColumnSums sums, const void* peaks, int count, double margin);
  void (*sum_columns)(ColumnSums sums, const Block& x, bool is_kept, const void* dy,
                      const void* peaks, Upcoming upcoming);
  void (*column_factors)(void* factors, const double* sums, int count, bool zero_masked);
  void (*finish_columns)(void* out, const Block& x, bool is_kept, const void* dy, const void* peaks,
                         const void* factors, Upcoming upcoming);
  // All those steps at once, for whole chunks of columns that are at most kShortColumn high.
  void (*whole_columns)(void* out, const Block& x, const void* dy, bool zero_masked,
                        Upcoming upcoming);
};

// Works on arrays of states, one for each row or each column of a block. `position` is that of the
// block's first element among those reduced; blocks come in rising order, and are read exactly.
struct Reducer {
  int state_size;
  DType result_type;
  void (*reset)(void* states, int count);
  void (*add_rows)(void* states, const Block& block, int64_t position);
  void (*add_columns)(void* states, const Block& block, int64_t position);
  void (*merge)(void* states, const void* later, int count);
  void (*finish)(void* results, const void* states, int count, int64_t length);
  // Does without states for a block that has all of each row or column, if it can. It may be null.
  bool (*whole)(void* results, const Block& block, bool by_column);
  // Some fast loops can overflow or underflow on the way. If `is_out_of_range` finds such a state,
  // the states must be computed again by the slower `fallback`, whose states have the same layout.
  // Both are null for a reducer that needs no fallback.
  bool (*is_out_of_range)(const void* states, int count);
  const Reducer* fallback;
};

// The start of a cache line that a streamed output has not filled yet.
struct PartialLine {
  alignas(64) std::byte bytes[64];
  std::byte* end;  // of what they stand for; null if there are none
};

// Multiplies floats by a factor, converts them and writes exactly `count`, in one pass. With a
// `partial` line it streams; if it `fetches`, it asks for the lines ahead instead.
using Writer = void (*)(void* out, const void* values, size_t count, double factor,
                        PartialLine* partial, bool fetches);

struct Kernels {
  const ChainLoops& (*chain)(DType type);
  // Null for all but the common pairs.
  Writer (*writer)(DType type, DType dtype);
  // `type` is that of the arguments.
  Primitive (*primitive)(Op op, DType type);
  // From values to a stored dtype, and back.
  Conversion (*to_stored)(DType type, DType dtype);
  Conversion (*to_values)(DType dtype, DType type);
  void (*write_indices)(int64_t* out, int64_t first, const Grid& grid);
  Gather (*gather)(int element_size);
  Scatter (*scatter)(int element_size);
  Expand (*expand)(int element_size);
  // Copies exactly, between places that are the same or apart. glibc's memcpy takes blocks of a few
  // pages by string instructions, which are slow on some CPUs.
  void (*copy)(void* out, const void* in, size_t bytes);
  void (*copy_fetching)(void* out, const void* in,
                        size_t bytes);  // asks for the lines of `out` ahead
  // Copies past the cache, in whole lines, since part of one stalls the core.
  // `finish_streaming` must follow before another thread reads.
  void (*stream)(void* out, const void* in, size_t bytes, PartialLine& partial);
  void (*finish_streaming)(PartialLine* partials, size_t count);
  PeaksLoop (*softmax_peaks)(DType type);
  // Null for all but the common dtypes. `bias` is null if there is none.
  LogitsLoop (*softmax_logits)(DType type, DType dtype, const DType* bias);
  TermsLoop (*softmax_terms)(DType dtype, const DType* bias);
  // Null for all but f16 and bf16.
  const GradientLoops* (*softmax_gradient)(DType dtype);
  const RowLoops& (*softmax_rows)(DType type, SoftmaxForm form);
  const ColumnLoops& (*softmax_columns)(DType type, SoftmaxForm form);
  // The plain form, for f32 logits that are an x of `dtype` plus a row bias; or null. They keep
  // nothing in x, and take whole chunks of columns.
  const ColumnLoops* (*softmax_stored_columns)(DType dtype);
  // `type` may also be a narrow dtype, which only some reducers take as it is; else it gives null.
  const Reducer* (*reducer)(ReduceOp op, DType type);
};

enum class Isa : uint8_t { baseline, avx2, avx512 };
inline constexpr int kIsaCount = 3;

Isa best_isa();
// Call it only for an instruction set that the CPU has.
const Kernels& kernels_for(Isa isa);

// A function of glibc's vector math library, or null where that or the function is missing.
void* find_vector_function(char abi, int lanes, int arity, const char* name, bool is_f32);

}  // namespace tadwise::cpu
