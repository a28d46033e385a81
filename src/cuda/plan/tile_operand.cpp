#include "cuda/plan/tile_operand.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/rounding.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {

TileOperand::TileOperand(const LoopNest& nest, int slot)
    : nest_(&nest), slot_(slot), size_(nest.element_size(slot)), slots_(uint64_t{1} << slot) {
  for (int axis = nest.last_axis(); axis >= 0; --axis) {
    if (nest.extent(axis) > 1 && stride(axis) != 0) axes_[axis_count_++] = axis;
  }
  std::sort(axes_.begin(), axes_.begin() + axis_count_, [&](int a, int b) {
    return std::pair(std::abs(stride(a)), b) < std::pair(std::abs(stride(b)), a);
  });
}

bool TileOperand::join(int slot) {
  const int64_t distance = nest_->first_element(slot) - nest_->first_element(slot_);
  const auto has_same_stride = [&](int axis) { return nest_->stride(axis, slot) == stride(axis); };
  bool joins = axis_count_ > 0 && nest_->element_size(slot) == size_ &&
               (slot >= nest_->first_output()) == is_output() &&
               distance < std::abs(stride(axes_[0])) &&
               (distance - width_) * size_ < kTileTuning.widest_step_bytes;
  for (int axis = 0; joins && axis < nest_->rank(); ++axis) joins = has_same_stride(axis);
  if (!joins) return false;
  slots_ |= uint64_t{1} << slot;
  width_ = distance + 1;
  return true;
}

bool TileOperand::has_runs() const {
  if (axis_count_ == 0) return false;
  if (!is_output()) return is_near(axes_[0], width_);
  int64_t length = std::popcount(slots_);
  for (const int axis : axes())
    length *= std::abs(stride(axis)) == length ? nest_->extent(axis) : 1;
  return length > std::popcount(slots_) && length * size_ >= kSectorBytes;
}

bool TileOperand::is_transposed_from(const TileOperand& other, int bytes) const {
  int64_t length = 1;
  size_t next = 0;
  for (const int axis : other.axes()) {
    if (stride(axis) == 0) continue;
    if (axis != axes_[next]) return is_near(axes_[next], length);
    length += (nest_->extent(axis) - 1) * std::abs(stride(axes_[next++]));
    if (length * size_ >= bytes) break;
  }
  return false;
}

// Whether a run of `length` elements ends so near to the next one along the axis that both are
// better read as one.
bool TileOperand::is_near(int axis, int64_t length) const {
  const int64_t gap = std::abs(stride(axis)) - length;
  return std::abs(stride(axis)) * size_ <= kTileTuning.widest_step_bytes ||
         (gap <= length && gap * size_ <= kTileTuning.skipped_bytes);
}

TileOperand::Pieces TileOperand::pieces(const TileShape& shape) const {
  int64_t count = 1;
  int64_t length = width_;
  bool is_cut = false;
  for (const int axis : axes()) {
    is_cut |= !is_near(axis, length);
    count *= is_cut ? shape.extent(axis) : 1;
    length += is_cut ? 0 : (shape.extent(axis) - 1) * std::abs(stride(axis));
    is_cut |= shape.extent(axis) < nest_->extent(axis);
  }
  return {count, length * size_};
}

// The most bytes by which a run can start after a multiple of `alignment`. Any two runs, of one
// tile or of two, start a multiple of `unit` apart.
int64_t TileOperand::most_misalignment(const TileShape& shape, int run_axes, int alignment) const {
  int64_t low_bits = alignment;
  for (const int axis : axes()) {
    const bool rises_in_run = (run_axes >> axis & 1) != 0 && stride(axis) > 0;
    if (rises_in_run && shape.steps[axis] == nest_->extent(axis)) continue;
    low_bits |= stride(axis) * size_ * (rises_in_run ? shape.steps[axis] : 1);
  }
  const int64_t unit = low_bits & -low_bits;
  return (nest_->first_element(slot_) * size_ & (unit - 1)) + alignment - unit;
}

void TileOperand::add_halo(TileShape& shape) const {
  const int run_axes = lay_out(shape).config.run_axes;
  for (const int axis : axes()) {
    if ((run_axes >> axis & 1) == 0 || stride(axis) < 0) return;
    if (shape.steps[axis] == nest_->extent(axis)) continue;
    const int64_t misalignment = most_misalignment(shape, run_axes, kSectorBytes);
    const int64_t halo = divide_up(kSectorBytes / size_ - 1, stride(axis));
    if (misalignment == 0 || shape.steps[axis] + halo >= nest_->extent(axis) ||
        halo * kTileTuning.steps_per_halo > shape.steps[axis] ||
        shape.steps[axis] * stride(axis) * size_ > kTileTuning.longest_run_with_halo)
      return;
    shape.halo_axis = axis;
    shape.halo = static_cast<int>(halo);
    return;
  }
}

BufferLayout TileOperand::lay_out(const TileShape& shape) const {
  BufferLayout buffer{.config = {slot_, 0, 0, 0},
                      .runs = 1,
                      .run_vectors = 0,
                      .is_ragged = false,
                      .bytes = 0,
                      .stride = {}};
  int64_t length = width_;
  int64_t last_length = width_;  // in the last tile
  for (const int axis : axes()) {
    if (shape.extent(axis) == 1) continue;
    const int64_t distance = std::abs(stride(axis));
    const bool extends_run = buffer.config.other_axes == 0 &&
                             (is_output() ? distance == length : is_near(axis, length)) &&
                             distance * size_ % kTileTuning.padded_stride_bytes != 0;
    (extends_run ? buffer.config.run_axes : buffer.config.other_axes) |= 1 << axis;
    if (!extends_run) continue;
    buffer.stride[axis] = stride(axis);
    if (stride(axis) < 0) buffer.config.falling_axes |= 1 << axis;
    length += (shape.extent(axis) - 1) * distance;
    last_length += (nest_->extent(axis) - 1) % shape.steps[axis] * distance;
  }
  const int64_t misalignment = most_misalignment(shape, buffer.config.run_axes, kVectorBytes);
  buffer.run_vectors = divide_up(misalignment + length * size_, kVectorBytes);
  buffer.is_ragged = (misalignment | length * size_ | last_length * size_) % kVectorBytes != 0;

  // No two runs share a vector, and each has the alignment that it has in memory. A pitch of an odd
  // number of vectors starts neighbouring runs in different banks.
  buffer.bytes = buffer.run_vectors * kVectorBytes;
  for (const int axis : axes()) {
    if ((buffer.config.other_axes >> axis & 1) == 0) continue;
    int64_t pitch =
        round_up(buffer.bytes, kVectorBytes) + (stride(axis) * size_ & (kVectorBytes - 1));
    if (pitch % (2 * kVectorBytes) == 0) pitch += kVectorBytes;
    buffer.stride[axis] = pitch / size_;
    buffer.runs *= shape.extent(axis);
    buffer.bytes = shape.extent(axis) * pitch;
  }
  // The first run may start within a vector. With a halo, an output's runs are read from up to a
  // sector further on.
  const bool is_trimmed = is_output() && shape.halo_axis != kNoAxis;
  buffer.bytes =
      round_up(buffer.bytes, kVectorBytes) + kVectorBytes + (is_trimmed ? kSectorBytes : 0);
  return buffer;
}

}  // namespace tadwise::cuda
