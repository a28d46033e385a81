// The tuning of fused rows and columns, which are held on the chip.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct RowsTuning {
  // The threads of a usual block, and of a large one. A longer row takes more blocks, except that a
  // program which is not plain may take one block of twice `most_threads`.
  int threads = 256;       // halved 1.00, doubled 1.03
  int most_threads = 512;  // halved 1.00, doubled 1.60
  // A cluster may have any size up to this. Larger ones leave SMs of their GPC idle, unless
  // they have the largest size.
  int small_cluster = 8;  // halved 1.09, doubled 1.04
  // A peeled row of 16-bit floats with several merges takes a single block up to this many threads.
  // A larger block has its SM to itself, which then idles during the merges.
  int most_peeled_threads = 256;
  // The threads in each block of a small cluster, for any peeled row with several merges. Four
  // warps load an SM's four schedulers evenly.
  int peeled_cluster_threads = 128;
  // A problem of at least this many elements is left to the fallback, if a tile cannot hold its
  // rows and an operand is transposed. But the cache serves one whose stride is at most
  // `cached_stride`, or 8 for doubles.
  int least_unfused_count = 1 << 20;
  int cached_stride = 4;
  // A problem is cut into at most this many slices, to do without 64-bit offsets.
  int most_slices = 32;
  // Inputs are held in place of values only if that adds at most this many
  // instructions for each element.
  int repeatable_cost = 14;
  // A program of more instructions than this for each element is not plain, and
  // needs further registers.
  int plain_cost = 24;
  // The most bytes that the computed values of one step may take. It limits the vector's length.
  int step_value_bytes = 64;
  // A thread takes at most this many elements by choice, however few registers they need.
  int usual_elements = 32;
  // The registers for the loads that a later pass has in flight.
  int later_load_registers = 16;

  // The 32-bit registers in which a thread holds its steps, by choice.
  int held_registers = 32;  // halved 1.02, doubled 1.00
  // The most registers in which a thread holds its steps.
  int most_held_registers = 64;  // halved 0.99, doubled 1.34
  // With its steps in so few registers, two of the largest blocks fit an SM.
  int two_block_registers = 40;  // doubled 1.03
  // With its steps in so few registers, three usual blocks fit an SM.
  int three_block_registers = 48;
  // The registers that a thread needs beside its steps.
  int spare_registers = 28;  // halved 1.00, doubled 1.01
  // The further registers that it needs for doubles, edges, columns, or loads in several rounds.
  int extra_registers = 12;  // halved 0.98, doubled 0.98
  // The fewest registers beside its steps with which a plain softmax of a row does not spill.
  int least_spare_registers = 24;  // halved 1.04, doubled 1.06
  // A row longer than this is bound by registers, and not by memory alone. If it is peeled, its
  // vectors are shortened to suit its widest input.
  int long_row = 16384;  // halved 0.88

  // One thread takes a whole column up to this long.
  int short_column = 32;  // halved 0.98, doubled 1.07
  // Where vectors do not divide their axis, columns of 16-bit floats up to
  // this long use striped ones.
  int striped_column_of_halves = 5;  // doubled 1.10
  // Striped vectors are stored an element at a time, which pays only on an axis with at least this
  // many of them.
  int least_striped_vectors = 32;
  // A block takes this many columns.
  int block_columns = 32;  // halved 1.08
  // A thread takes this many columns.
  int column_vector = 4;  // halved 1.04, doubled 1.12
  // A block whose rows are misaligned takes as many columns as make up this many bytes of values.
  int widest_column_bytes = 512;  // halved 1.07, doubled 1.05
  // The most registers in which a thread holds columns, if one input is loaded straight into them.
  int most_column_registers = 80;  // halved 1.30, doubled 1.87
  // Shared memory is carved out of the cache that loads pass through, and they slow down unless
  // this much of it is left.
  int spared_shared_bytes = 31 * 1024;

  // A block prefetches a later row if its own row has at least this many bytes.
  int prefetched_row_bytes = 12 * 1024;
  // The row that it prefetches is this many bytes of input ahead.
  int prefetch_bytes = 4 << 20;

  // The registers in which a thread that sums over the rows holds its steps and their sums.
  int summing_registers = 64;
  // The registers that a thread which sums over the rows needs beside its steps and their sums.
  int summing_spare_registers = 56;
  // Such a thread loads the next row ahead if its steps, their sums and that row
  // fit in this many registers.
  int loading_ahead_registers = 176;
  // Teams that sum over the rows run in one wave, of at most this many threads on each SM.
  int summing_threads_per_sm = 1024;
  // The partial sums over the rows may take this many bytes, plus 1% of the operands' size.
  int partial_sums_bytes = 6 << 20;

  // A row that is not made of whole vectors is staged if it is shorter than `staged_row`; or, if
  // its program is not plain, shorter than `costly_staged_row`.
  int staged_row = 64;
  int costly_staged_row = 100;
  // Columns up to `longest_staged_column` long are staged if fewer than `few_columns` lie side by
  // side.
  int longest_staged_column = 256;
  int few_columns = 8;
  // An operand is not staged if a row's lanes reach this many consecutive bytes of it at a time.
  int unstaged_run_bytes = 64;
  // The threads of a block that stages its rows.
  int staging_threads = 128;
  // Consecutive staged rows of odd length go to different warps if each has
  // at least this many lanes.
  int least_dealt_lanes = 4;
  // The shared memory that a block which stages its rows takes by choice.
  int staged_bytes = 33 * 1024;
  // What it may take if its runs of memory would otherwise be short.
  int largest_staged_bytes = 112 * 1024;
  // The registers in which a lane holds its elements of a staged row.
  int staged_registers = 32;
  // With batch invariance, a row that is not made of whole vectors is staged if a warp can hold it
  // with fewer than this many elements in each lane.
  int most_staged_per_lane = 48;
};

inline constexpr RowsTuning kRowsTuning;

}  // namespace tadwise::cuda
