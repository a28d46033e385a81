// The list of what simd/ offers, as TADWISE_KERNEL(result, name, parameters). It is expanded into
// the members of Kernels, into declarations for each instruction set, and into their tables. So a
// new loop needs only a line here and its definition. Since the file is included several times, it
// has no include guard.
//
// Most entries select a loop. `type` is a type of values, and `dtype` is how elements are stored.

// clang-format off
// chain.cpp
TADWISE_KERNEL(const ChainLoops&, chain, (DType type))

// primitives.cpp. `type` is that of the operator's arguments, and may be that of narrow lanes.
TADWISE_KERNEL(Primitive, primitive, (Op op, DType type))

// conversions.cpp
TADWISE_KERNEL(Conversion, to_stored, (DType type, DType dtype))
TADWISE_KERNEL(Conversion, to_values, (DType dtype, DType type))

// moves.cpp
TADWISE_KERNEL(Pack, pack, (int element_size))
TADWISE_KERNEL(Unpack, unpack, (int element_size))
TADWISE_KERNEL(Transpose, transpose, (int element_size))
TADWISE_KERNEL(TransposeLines, transpose_lines, (int element_size))
TADWISE_KERNEL(Expand, expand, (int element_size))
// Fills a dense array with the offset of each of the grid's elements, counted from `first`.
TADWISE_KERNEL(void, write_indices, (int64_t* out, int64_t first, const Grid& grid))

// runs.cpp
// Exact.
TADWISE_KERNEL(void, copy_runs, (std::byte* to, const std::byte* from, const RunTable& table))
// An Expand whose values are runs of bytes. It may write up to 128 bytes past the room.
TADWISE_KERNEL(int, expand_runs, (std::byte* out, int room, const std::byte* runs, int run_bytes,
                                  int64_t* counts, int count, int& finished))

// gather.cpp
TADWISE_KERNEL(Gather, gather, (int element_size))

// scan.cpp. `type` is that of the elements and of their prefixes.
TADWISE_KERNEL(const ScanLoops*, scan, (ReduceOp op, DType type))

// scatter.cpp. Both types are those of values. A sum of floats takes f32 or f64 for either, a sum of
// integers takes 64-bit `reduced` values, and the other ops take values of the `stored` type.
TADWISE_KERNEL(Combine, combine, (ReduceOp op, DType stored, DType reduced))
// A Combine for sums of f32 that are to be narrowed, which rounds as tw::round_to_odd does. It reads
// and writes `old` to the end of its last chunk.
TADWISE_KERNEL(void, add_rounding_to_odd, (void* old, const void* reduced, size_t count))
// Returns whether every index is in range. Null `origins` are all 0.
TADWISE_KERNEL(bool, find_places, (int64_t* places, const Indices& indices, const int64_t* origins,
                                   const Placement& placement))

// select.cpp
TADWISE_KERNEL(const SelectLoops&, select, (DType type))

// writers.cpp
// Null for all but the common pairs of types.
TADWISE_KERNEL(Writer, writer, (DType type, DType dtype))
// Exact. The two places must be the same or apart. It stands in for glibc's memcpy, which copies
// blocks of a few pages by string instructions that are slow on some CPUs.
TADWISE_KERNEL(void, copy, (void* out, const void* in, size_t bytes))
// Exact. Copies in the destination's mode.
TADWISE_KERNEL(void, write_bytes, (const Destination& to, const void* in, size_t bytes))
// Must follow a thread's non-temporal stores, before another thread reads what they wrote.
TADWISE_KERNEL(void, flush_lines, (PartialLine* lines, size_t count))

// reducers.cpp. `type` may also be a narrow dtype, and the result is then null unless the reducer
// can read that dtype as it is stored.
TADWISE_KERNEL(const Reducer*, reducer, (ReduceOp op, DType type))

// softmax_*.cpp. Those that take a `dtype` give null for all but the common ones. `bias` points to
// the bias's dtype, or is null if there is no bias.
TADWISE_KERNEL(RowMaxLoop, softmax_row_max, (DType type))
TADWISE_KERNEL(const RowLoops&, softmax_rows, (DType type))
TADWISE_KERNEL(LogitsLoop, softmax_logits, (DType type, DType dtype, const DType* bias))
TADWISE_KERNEL(const ColumnLoops&, softmax_columns, (DType type))
// In f32, for logits that are an x of `dtype` plus a Block's `row_bias`. These loops never write to
// x, and the number of columns must be a multiple of kChunk.
TADWISE_KERNEL(const ColumnLoops*, softmax_stored_columns, (DType dtype))
// clang-format on
