// The loops that the interpreter is made of: operators, conversions, moves and stores.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "cpu/simd/interface/block.h"
#include "ir/operators.h"

namespace tadwise::cpu {

// The code of one link of a chain. Its real signature depends on the instruction set.
using LinkCode = void (*)();

// An operand of a primitive. The chunk that starts at element i is at data[i & mask], so a mask of
// 0 repeats one chunk, which is how a scalar is broadcast.
struct Chunks {
  const void* data;
  size_t mask;
};

// Where one of a block's values lies, which is also how a chain takes its operands. Row r starts at
// data[r * pitch], so a pitch of 0 repeats one row. Within a row, `mask` is as in Chunks.
struct Argument {
  const void* data;
  size_t mask;
  int64_t pitch = 0;
  int64_t prefetch_bytes = 0;  // how far past its accesses a chain prefetches, or 0 for not at all
  LinkCode sink = nullptr;     // if set, a chain saves to `data` through this link
  int sink_size = 0;           // of an element there
  // If set, these are the addresses of the rows, in place of `pitch`. Only a chain takes them.
  const void* const* rows = nullptr;
};

// The mask of an operand that is not broadcast.
inline constexpr size_t kEveryChunk = ~size_t{0};

// Applies one operator. It ignores the arguments past its arity.
using Primitive = void (*)(void* out, const Chunks& a, const Chunks& b, const Chunks& c,
                           size_t count);
// Exact. `out` may be `in`, if the two types have one size.
using Conversion = void (*)(void* out, const void* in, size_t count);

// Exact. Copies the grid's elements to a dense array, whose slack it may overwrite.
using Pack = void (*)(void* dense, const void* strided, const Grid& grid);
// Exact. Copies a dense array to the grid's elements.
using Unpack = void (*)(void* strided, const void* dense, const Grid& grid);
// Exact. Sets out[i][j] = in[j][i], for i below `height` and j below `width`.
using Transpose = void (*)(void* out, int64_t out_pitch, const void* in, int64_t in_pitch,
                           int height, int width);
// The rows of a matrix, which start at any offsets. Those are counted in elements.
struct Lines {
  const int64_t* offsets;
  int count;
};
// Transposes work on squares whose rows have this many bytes.
inline constexpr int kSquareBytes = 16;
// Exact. A Transpose of such matrices, which must each have the rows of at least one square.
using TransposeLines = void (*)(void* out, Lines out_rows, const void* in, Lines in_rows);
// A block's elements in a table: each is at its place in the grid, plus its index times `stride`.
struct TableBlock {
  const void* table;
  Grid grid;
  const int64_t* indices;
  int64_t index_row_stride;
  int64_t index_column_stride;
  int64_t extent;
  int64_t stride;
};
// Exact. Copies the elements to a dense array. An index that is out of range counts as 0, and makes
// the result false.
using Gather = bool (*)(void* dense, const TableBlock& block);
// Writes `values[i]` `counts[i]` times, until the values or the `room` run out, and returns how
// many elements it wrote. It sets `finished` to the number of values that are done, and lowers the
// count of a value that it had to break off.
using Expand = int (*)(void* out, int room, const void* values, int64_t* counts, int count,
                       int& finished);

// How results get to memory.
enum class StoreMode : uint8_t {
  cached,        // ordinary stores
  prefetched,    // ordinary stores, with each line prefetched kStorePrefetchBytes ahead
  non_temporal,  // past the cache, which saves reading each line before it is overwritten
};
inline constexpr int kStorePrefetchBytes = 2048;

// A non-temporal store of part of a cache line stalls the core. So the bytes at the end of a run
// wait here, until the next run completes their line.
struct PartialLine {
  alignas(kCacheLineBytes) std::byte bytes[kCacheLineBytes];
  std::byte* end;  // the output's address after the last waiting byte, or null if none wait
};

// Where and how a run of consecutive results is stored.
struct Destination {
  std::byte* address;
  StoreMode mode;
  PartialLine* partial_line;  // used only by StoreMode::non_temporal
};

// Exact. Multiplies floats by a factor, converts them and stores them, all in one pass. The
// destination may be where the values are.
using Writer = void (*)(const Destination& to, const void* values, size_t count, double factor);

// A *chain* runs several float operators on an accumulator that stays in the processor's registers.
// The accumulator holds a *group* of kGroupVectors vectors. Each operator is a *link*, whose other
// operand is the accumulator itself, a value in memory, or a temporary that holds one group. An
// operator of three arguments takes the first from the accumulator. The other two must have the
// chain's own type, since it does not convert them.
inline constexpr int kGroupVectors = 8;
inline constexpr int kLargestGroup = kGroupVectors * kChunk;  // in elements
inline constexpr int kTemporaries = 8;

// Whether a chain that computes in `type` can load elements of `dtype`, converting as it goes.
constexpr bool chain_converts(DType dtype, DType type) {
  return dtype == type || (type == DType::f32 &&
                           (dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::u8));
}

// The most operators in a chain. There is a limit because each link takes a stack frame where the
// compiler makes no tail calls, as in a debug build.
inline constexpr int kLongestChain = 32;

struct LinkKind {
  enum class Action : uint8_t {
    apply,           // accumulator = accumulator op operand; Op::load just takes the operand
    apply_reversed,  // accumulator = operand op accumulator
    apply_to_self,   // accumulator = accumulator op accumulator, or op accumulator
    take_product,    // accumulator = operand * third operand
    add_product,     // accumulator = accumulator + operand * third operand
    third_operand,   // of the link before it
    save,            // operand = accumulator
    end,             // follows the last save, and has no code
  } action;
  Op op;
  DType dtype;  // in which the operand is stored; or to which a cast rounds
};

struct Link {
  static constexpr int kNoOperand = INT32_MIN;

  const void* variants;  // its code for each way in which its operands may be broadcast
  LinkKind kind;
  int operand;   // the number of a value, or the complement of a temporary's number
  int size = 0;  // of the operand's elements
};

struct ChainLoops {
  int group;  // in elements
  int lanes;
  // A link's code for each way in which its operands may be broadcast, or null for an operator that
  // chains do not have. Op::scaled_exp stands for its exponential alone.
  const void* (*variants_of)(const LinkKind& kind);
  // A link that saves straight to an output of `dtype`, or null if there is none. A non-temporal
  // one takes only whole, aligned cache lines.
  LinkCode (*sink)(DType dtype, StoreMode mode);
  // A link that adds each group's vectors together, and saves the one vector that results.
  LinkCode (*partial_sums)();
  // Exact, except that it does at least one group of each row. A row's last group may overlap the
  // one before it. So unless rows are whole groups, the chain must not save over a value that it
  // takes from outside.
  void (*run)(const Link* links, const Argument* values, int rows, size_t columns);
};

}  // namespace tadwise::cpu
