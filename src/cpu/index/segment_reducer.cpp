#include "cpu/index/segment_reducer.h"

#include "core/counts.h"
#include "cpu/index/elements.h"
#include "cpu/interpreter/access.h"
#include "cpu/rows/fold.h"
#include "ir/reducers.h"

namespace tadwise::cpu {

SegmentReducer::SegmentReducer(const SegmentsPlan& plan, Arena& arena)
    : plan_(plan),
      problem_(plan.problem),
      kernels_(plan.evaluator.computation.kernels),
      evaluator_(plan.evaluator, arena),
      most_results_(static_cast<int>(
          round_up(plan.segments_at_once * plan.strips.blocks.outputs_per_strip, kChunk))),
      results_bytes_(most_results_ * int64_t{sizeof(uint64_t)}),
      results_(arena.take(problem_.output_count * results_bytes_)),
      bounds_(arena.take<int64_t>(plan.segments_at_once + 1)),
      blocks_(arena.take<Block>(problem_.output_count)),
      states_(arena.take(plan.short_reductions.bytes())),
      fallback_states_(arena.take(plan.short_reductions.bytes())),
      finished_(arena.take<uint64_t>(most_results_)),
      members_pitch_(plan.segments_at_once + kChunk),
      members_(arena.take<uint16_t>((plan.longest_short + 2) * members_pitch_)),
      sources_(arena.take<int64_t>(most_results_)),
      targets_(arena.take<int64_t>(most_results_)),
      columns_(arena.take(std::max(plan.longest_short, 1) * results_bytes_)) {}

void SegmentReducer::set_strip(const Walker& strip) {
  offsets_ = strip.offsets();
  outputs_ = strip.extent();
}

void SegmentReducer::evaluate(Range positions) {
  const MovedOffsets moved(problem_.layout, offsets_, problem_.layout.rank - 1, positions.first);
  const auto length = static_cast<int>(positions.end - positions.first);
  const int rows = plan_.strips.has_columns() ? length : outputs_;
  const int columns = plan_.strips.has_columns() ? outputs_ : length;
  const bool is_viewed = plan_.strips.blocks.is_viewed;
  if (!is_viewed) evaluator_.evaluate(moved.offsets(), rows, columns);
  for (int output = 0; output < problem_.output_count; ++output) {
    blocks_[output] = is_viewed ? evaluator_.view(moved.offsets(), rows, columns)
                                : evaluator_.result_block(output);
  }
}

void SegmentReducer::add(const Reducer& reducer, void* states, const Block& block,
                         int64_t position) const {
  (plan_.strips.has_columns() ? add_columns : add_rows)(reducer, states, block, position);
}

void SegmentReducer::reduce_piece(Range positions, int64_t start, std::byte* states) {
  const int64_t step = plan_.strips.blocks.step;
  plan_.reductions.compute(states, fallback_states_, outputs_, [&](const Reductions::Pass& pass) {
    for (int64_t first = positions.first; first < positions.end; first += step) {
      evaluate({first, std::min(first + step, positions.end)});
      pass.for_each([&](int output, const Reducer& reducer, std::byte* its_states) {
        add(reducer, its_states, blocks_[output], first - start);
      });
    }
  });
}

void SegmentReducer::reduce_whole(Range segments) {
  for (int64_t first = segments.first; first < segments.end; first += plan_.segments_at_once) {
    const auto count =
        static_cast<int>(std::min<int64_t>(plan_.segments_at_once, segments.end - first));
    read_counts(problem_.offsets, first, first + count + 1, bounds_);
    for (int next = 0; next < count;) {
      const int64_t reach = bounds_[next] + plan_.strips.blocks.step;
      const auto end =
          static_cast<int>(std::upper_bound(bounds_ + next, bounds_ + count + 1, reach) - bounds_) -
          1;
      if (end > next) {
        reduce_block(next, end);
      } else {
        reduce_piece(positions_of(next), bounds_[next], states_);
        keep_states(next, positions_of(next), states_);
      }
      next = std::max(end, next + 1);
    }
    store_results(first, count);
  }
}

// Reduces whole segments that fit in one block. Those that are not short share the last list.
void SegmentReducer::reduce_block(int first, int end) {
  const int64_t start = bounds_[first];
  if (bounds_[end] > start) evaluate({start, bounds_[end]});
  // Short segments are read out of order, which the processor cannot foresee.
  if (plan_.longest_short > 0 && bounds_[end] > start && blocks_[0].from_memory) {
    const int64_t bytes =
        (bounds_[end] - start) * outputs_ * size_of(plan_.evaluator.result_type(0));
    prefetch_run(static_cast<const std::byte*>(blocks_[0].data), 0, bytes);
  }
  const int64_t last_list = plan_.longest_short + 1;
  int counts[SegmentsTuning::kLongestShortSegment + 2] = {};
  for (int segment = first; segment < end; ++segment) {
    const int64_t list = std::min(bounds_[segment + 1] - bounds_[segment], last_list);
    members_[list * members_pitch_ + counts[list]++] = static_cast<uint16_t>(segment);
  }
  const auto members = [&](int64_t list) {
    return Numbers(members_ + list * members_pitch_, counts[list]);
  };
  if (counts[0] > 0) fill_empty(members(0));
  for (int length = 1; length < last_list; ++length) {
    if (counts[length] > 0) reduce_side_by_side(members(length), length, start);
  }
  for (const int segment : members(last_list)) reduce_alone(segment, start);
}

void SegmentReducer::reduce_alone(int segment, int64_t block_start) {
  const Range positions = positions_of(segment);
  const bool has_columns = plan_.strips.has_columns();
  plan_.reductions.compute(states_, fallback_states_, outputs_, [&](const Reductions::Pass& pass) {
    pass.for_each([&](int output, const Reducer& reducer, std::byte* states) {
      Block piece = blocks_[output];
      const int64_t skipped = (positions.first - block_start) * (has_columns ? piece.pitch : 1);
      piece.data = static_cast<const std::byte*>(piece.data) +
                   skipped * size_of(plan_.evaluator.result_type(output));
      (has_columns ? piece.rows : piece.columns) =
          static_cast<int>(positions.end - positions.first);
      add(reducer, states, piece, 0);
    });
  });
  keep_states(segment, positions, states_);
}

// The columns are padded to whole chunks with copies of the first, which the reducers take faster.
void SegmentReducer::reduce_side_by_side(Numbers segments, int length, int64_t block_start) {
  const int outputs = outputs_;
  const int count = static_cast<int>(segments.size()) * outputs;
  const auto padded = static_cast<int>(round_up(count, kChunk));
  const auto list_columns = [&](int64_t* list, const auto& entry_of) {
    for (int output = 0; output < outputs; ++output) {
      for (const int segment : segments) *list++ = entry_of(segment, output);
    }
  };
  const Reductions& reductions = plan_.short_reductions;
  reductions.compute(states_, fallback_states_, padded, [&](const Reductions::Pass& pass) {
    pass.for_each([&](int result, const Reducer& reducer, std::byte* states) {
      const Block& block = blocks_[result];
      const int64_t along = plan_.strips.has_columns() ? block.pitch : 1;
      const int64_t across = plan_.strips.has_columns() ? 1 : block.pitch;
      list_columns(sources_, [=, bounds = bounds_](int segment, int output) {
        return (bounds[segment] - block_start) * along + output * across;
      });
      std::fill(sources_ + count, sources_ + padded, sources_[0]);
      const int64_t size = size_of(plan_.evaluator.result_type(result));
      for (int64_t row = 0; row < length; ++row) {
        gather_elements(columns_ + row * padded * size,
                        static_cast<const std::byte*>(block.data) + row * along * size, sources_,
                        padded, size);
      }
      add_columns(reducer, states, {columns_, length, padded, padded}, 0);
    });
  });
  list_columns(targets_, [=](int64_t segment, int output) { return segment * outputs + output; });
  for (int output = 0; output < problem_.output_count; ++output) {
    if (finds_position(problem_.ops[output]))
      list_columns(sources_, [&](int segment, int /*output*/) { return bounds_[segment]; });
    finish_states(columns_, output, reductions.state_at(states_, output), count, length,
                  [&](int column) { return sources_[column]; });
    scatter_elements(results_of(output), targets_, columns_, count, size_of_output(output));
  }
}

void SegmentReducer::fill_empty(Numbers segments) {
  for (int output = 0; output < problem_.output_count; ++output) {
    with_word_of_size(size_of_output(output), [&]<class Word>(Word nothing) {
      kernels_.to_stored(DType::f64, problem_.output(output).dtype)(
          columns_, &problem_.of_nothing[output], 1);
      std::memcpy(&nothing, columns_, sizeof nothing);
      auto* results = reinterpret_cast<Word*>(results_of(output));
      for (int64_t column = 0, outputs = outputs_; column < outputs; column += kChunk) {
        for (const int segment : segments)
          std::fill_n(results + segment * outputs + column,
                      std::min<int64_t>(kChunk, outputs - column), nothing);
      }
    });
  }
}

template <class StartOf>
void SegmentReducer::finish_states(std::byte* to, int output, const std::byte* states, int count,
                                   int64_t length, const StartOf& start_of) const {
  const DType dtype = problem_.output(output).dtype;
  const DType type =
      finish_for(plan_.reductions.reducer(output), dtype, finished_, states, count, length);
  if (finds_position(problem_.ops[output])) {
    for (int at = 0; at < count; ++at) finished_[at] += start_of(at);
  }
  kernels_.to_stored(type, dtype)(to, finished_, count);
}

void SegmentReducer::keep_states(int segment, Range positions, std::byte* states) {
  for (int output = 0; output < problem_.output_count; ++output) {
    finish_states(results_of(output, segment), output, plan_.reductions.state_at(states, output),
                  outputs_, positions.end - positions.first, [&](int) { return positions.first; });
  }
}

void SegmentReducer::store_states(int64_t segment, Range positions, std::byte* states) {
  keep_states(0, positions, states);
  store_results(segment, 1);
}

void SegmentReducer::store_results(int64_t first_segment, int count) const {
  for (int output = 0; output < problem_.output_count; ++output) {
    const int slot = problem_.input_count + output;
    const Operand& operand = problem_.operands[slot];
    const Grid grid{count, outputs_, operand.table.stride,
                    problem_.layout.stride[problem_.layout.kept_rank - 1][slot]};
    const int64_t size = size_of(operand.dtype);
    std::byte* to = operand.data + (offsets_[slot] + first_segment * grid.row_stride) * size;
    if (is_one_run(grid)) {
      kernels_.copy(to, results_of(output), size * count * outputs_);
    } else if (has_long_runs(grid)) {
      for (int64_t row = 0; row < count; ++row)
        kernels_.copy(to + row * grid.row_stride * size, results_of(output, row), size * outputs_);
    } else {
      kernels_.unpack(static_cast<int>(size))(to, results_of(output), grid);
    }
  }
}

}  // namespace tadwise::cpu
