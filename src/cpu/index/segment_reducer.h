// One thread's means to reduce the segments of a strip. segments.h describes the method.
#pragma once

#include "cpu/index/segments.h"

namespace tadwise::cpu {

class SegmentReducer {
 public:
  SegmentReducer(const SegmentsPlan& plan, Arena& arena);
  void start() { evaluator_.start(); }
  void finish() const { evaluator_.finish(); }

  // The walker must stay at this strip while the others are called.
  void set_strip(const Walker& strip);
  // Reduces a range of whole segments, and stores their results.
  void reduce_whole(Range segments);
  // Makes the states of some positions of a segment that begins at `start`.
  void reduce_piece(Range positions, int64_t start, std::byte* states);
  // Stores the results of a segment that covers `positions`.
  void store_states(int64_t segment, Range positions, std::byte* states);

 private:
  using Numbers = std::span<const uint16_t>;

  void evaluate(Range positions);
  void add(const Reducer& reducer, void* states, const Block& block, int64_t position) const;

  // Here segments are numbered from the first of those whose offsets are in `bounds_`.
  [[nodiscard]] Range positions_of(int segment) const {
    return {bounds_[segment], bounds_[segment + 1]};
  }
  void reduce_block(int first, int end);
  void reduce_alone(int segment, int64_t block_start);
  void reduce_side_by_side(Numbers segments, int length, int64_t block_start);
  void fill_empty(Numbers segments);
  void keep_states(int segment, Range positions, std::byte* states);
  void store_results(int64_t first_segment, int count) const;

  [[nodiscard]] int64_t size_of_output(int output) const {
    return size_of(problem_.output(output).dtype);
  }
  [[nodiscard]] std::byte* results_of(int output, int64_t segment = 0) const {
    return results_ + output * results_bytes_ + segment * outputs_ * size_of_output(output);
  }
  // Turns states into elements of an output's dtype. Positions are counted from `start_of(i)`.
  template <class StartOf>
  void finish_states(std::byte* to, int output, const std::byte* states, int count, int64_t length,
                     const StartOf& start_of) const;

  const SegmentsPlan& plan_;
  const SegmentsProblem& problem_;
  const Kernels& kernels_;
  Evaluator evaluator_;
  int most_results_;
  int64_t results_bytes_;
  std::byte* results_;  // for each output, those of each segment in turn, as they are to be stored
  int64_t* bounds_;
  Block* blocks_;  // the last that was evaluated, for each output
  std::byte* states_;
  std::byte* fallback_states_;
  uint64_t* finished_;
  // For sorting a block's segments by length.
  int64_t members_pitch_;
  uint16_t* members_;
  // For short segments: where each column comes from, where its result goes, and the columns.
  int64_t* sources_;
  int64_t* targets_;
  std::byte* columns_;

  const int64_t* offsets_ = nullptr;  // of the strip
  int outputs_ = 0;                   // of the strip
};

}  // namespace tadwise::cpu
