// Maps whose inputs go through tiles. Axis A is the tiled inputs' consecutive one, and B the last.
#include "cuda/plan/kernel_plan.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

// The least multiple of `unit`, up to `most`, that covers `extent` in as few tiles as `most` does.
int64_t balanced_tile(int64_t extent, int64_t most, int64_t unit) {
  most = std::max(most / unit, int64_t{1}) * unit;
  return round_up(divide_up(extent, divide_up(extent, most)), unit);
}

class TilePlanner {
 public:
  explicit TilePlanner(KernelPlan& plan)
      : plan_(plan),
        spec_(plan.spec),
        axis_a_(spec_.rank - 2),
        axis_b_(spec_.rank - 1),
        extent_a_(plan.extent(axis_a_)),
        extent_b_(plan.extent(axis_b_)),
        // Even the narrowest tiled element must make up a word.
        vector_(std::max(plan.natural_vector(spec_.slot_count), 4)) {}

  void run() {
    spec_.family = Family::transpose;
    spec_.vector = vector_;
    spec_.leader = spec_.input_count;
    plan_.follow_axis(axis_b_);
    choose_tiled_slots();
    choose_threads();
    choose_spanned_axis();
    choose_extents();
    settle_alignment();
    launch();
  }

 private:
  [[nodiscard]] bool is_tiled(int slot) const { return spec_.slots[slot].access == Access::tiled; }
  [[nodiscard]] bool is_of_bytes() const { return vector_ == kVectorBytes; }
  [[nodiscard]] int64_t halo() const { return spec_.peeled ? vector_ : 0; }
  [[nodiscard]] int64_t reach_b() const { return extent_b_ + std::max<int64_t>(halo() - 1, 0); }
  // In vectors.
  [[nodiscard]] int64_t capacity() const { return int64_t{threads_} * spec_.unroll; }
  [[nodiscard]] int lead_vectors() const { return spec_.whole_a || spec_.tiles_aligned ? 0 : 1; }

  // A tile that spans an axis is one run, so that only the outer strides bear on its alignment.
  [[nodiscard]] bool is_aligned(int slot, int along, bool is_one_run) const {
    int64_t phases = plan_.first_element(slot);
    for (int axis = 0; axis < (is_one_run ? axis_a_ : spec_.rank); ++axis) {
      if (axis != along) phases |= plan_.stride(axis, slot);
    }
    return phases % vector_ == 0;
  }

  [[nodiscard]] bool tiles_are_aligned(bool is_one_run) const {
    for (int slot = 0; slot < spec_.input_count; ++slot) {
      if (is_tiled(slot) && !is_aligned(slot, axis_a_, is_one_run)) return false;
    }
    return true;
  }

  void choose_tiled_slots() {
    for (int slot = 0; slot < spec_.slot_count; ++slot) {
      const int size = std::max(widest_, plan_.element_size(slot));
      if (slot < spec_.input_count && plan_.streams(slot) && plan_.stride(axis_a_, slot) == 1 &&
          spec_.slots[slot].access == Access::strided &&
          (tiled_count_ + 1) * size * vector_ <= kTileBytes / kTileThreads) {
        spec_.slots[slot].access = Access::tiled;
        ++tiled_count_;
        widest_ = size;
        tiled_are_dense_ &= plan_.stride(axis_b_, slot) == extent_a_;
      } else if (spec_.slots[slot].access != Access::value) {
        others_are_dense_ &= plan_.is_dense(slot, axis_a_);
      }
    }
    misaligned_b_ = spec_.slots[spec_.leader].access == Access::shifted;
    is_misaligned_ = misaligned_b_ || !tiles_are_aligned(false);
  }

  // A misaligned tile stages more than it uses along its edges, so it should be large.
  void choose_threads() {
    is_light_ = spec_.slot_count <= 3 && plan_.problem().program->cost <= kLightTileCost;
    int vectors = spec_.slot_count > 4 ? 1 : kTileVectorsPerThread;
    const int staged_bytes = vector_ * widest_ * std::max(tiled_count_, 1);
    if (is_light_ && is_misaligned_ && !is_of_bytes() && staged_bytes <= kVectorBytes)
      threads_ *= 2;
    if (is_light_ && is_misaligned_ && is_of_bytes() && spec_.slot_count == 2) {
      const bool is_long_span = extent_b_ > kWholeMisalignedB && extent_b_ <= kWholeMisalignedByteB;
      vectors = is_long_span ? 8 : has_short_byte_rows() ? 4 : 6;
    }
    spec_.unroll = std::clamp(kTileBytes / (threads_ * staged_bytes), 1, vectors);
  }

  [[nodiscard]] bool has_short_byte_rows() const {
    return is_of_bytes() && extent_b_ > kWholeMisalignedByteB && extent_b_ < kShortByteRow;
  }

  void choose_spanned_axis() {
    const int64_t most_b = !misaligned_b_  ? kWholeAlignedB
                           : is_of_bytes() ? kWholeMisalignedByteB
                                           : kWholeMisalignedB;
    spec_.whole_b = others_are_dense_ && extent_b_ <= std::min(most_b, capacity() / 4);
    spec_.short_b = spec_.whole_b && extent_b_ < vector_;
    spec_.peeled = !spec_.whole_b && misaligned_b_;
    spec_.whole_a = !spec_.whole_b && tiled_are_dense_ &&
                    extent_a_ <= std::min<int64_t>(kWholeA, capacity() / 9);
    spec_.tiles_aligned = tiles_are_aligned(spec_.whole_a);
  }

  void choose_extents() {
    const int64_t unit_b = int64_t{2} * vector_;  // a sector
    tile_a_ = extent_a_;
    tile_b_ = extent_b_;
    if (!spec_.whole_a) {
      const int64_t wanted = !is_misaligned_ || has_short_byte_rows() ? kAlignedTileVectors
                             : is_of_bytes()                          ? kMisalignedByteTileVectors
                                                                      : kMisalignedTileVectors;
      if (!spec_.whole_b)
        tile_b_ =
            balanced_tile(reach_b(), std::min(wanted * vector_, capacity() / 3 - halo()), unit_b);
      tile_a_ = balanced_tile(
          extent_a_, (capacity() / (tile_b_ + halo()) - lead_vectors()) * vector_, vector_);
    }
    staged_vectors_ = spec_.whole_a ? tile_a_ : tile_a_ / vector_ + lead_vectors();
    if (spec_.whole_b) return;
    const int64_t rows = capacity() / staged_vectors_ * (spec_.whole_a ? vector_ : 1);
    // Short rows take much padding.
    const int64_t most_group_bytes =
        (tile_a_ + int64_t{2} * lead_vectors() * vector_) * vector_ * widest_ + 16;
    const int64_t rows_that_fit =
        kTileSharedBytes / std::max(tiled_count_, 1) / most_group_bytes * vector_;
    tile_b_ = balanced_tile(reach_b(), std::min(rows, rows_that_fit) - halo(), unit_b);
  }

  void settle_alignment() {
    for (int slot = 0; slot < spec_.slot_count; ++slot) {
      Access& access = spec_.slots[slot].access;
      if (access != Access::aligned && access != Access::shifted) continue;
      const bool aligned = spec_.peeled ? plan_.is_aligned(slot, axis_b_, spec_.leader)
                                        : is_aligned(slot, axis_b_, spec_.whole_b);
      access = aligned ? Access::aligned : Access::shifted;
    }
  }

  void launch() {
    // An odd number of 16-byte units between a warp's lanes puts them in different banks.
    int64_t group_bytes = 0;
    bool is_odd = true;
    for (int slot = 0; slot < spec_.input_count; ++slot) {
      if (!is_tiled(slot)) continue;
      const int64_t pitch = lead_vectors() == 0 ? tile_a_
                                                : staged_vectors_ * vector_ +
                                                      (plan_.stride(axis_b_, slot) & (vector_ - 1));
      group_bytes = std::max(group_bytes, pitch * vector_ * widest_);
      is_odd &= pitch * vector_ * plan_.element_size(slot) / 16 % 2 == 1;
    }
    const int64_t padding = spec_.short_b ? 0 : !is_odd ? 16 : spec_.whole_b ? 32 : 0;
    spec_.padded = padding != 0;
    // A vector's worth of slack, for the lead and for elements that are read but do not exist.
    const int64_t slot_bytes =
        round_up(divide_up((tile_b_ + halo()) * (group_bytes + padding), vector_) + padding +
                     int64_t{2} * vector_ * widest_,
                 16);

    const int64_t tiles_a = divide_up(extent_a_, tile_a_);
    const int64_t tiles_b = divide_up(reach_b(), tile_b_);
    const bool a_is_inner = extent_b_ >= kLongerAxisRatio * extent_a_;
    plan_.budget(spec_.unroll * vector_, threads_,
                 is_light_ && spec_.unroll <= (spec_.peeled && spec_.padded ? 4 : 6) ? 64 : 80);
    plan_.launch({.blocks = plan_.count() / (extent_a_ * extent_b_) * tiles_a * tiles_b,
                  .threads = threads_,
                  .shared_bytes = static_cast<int>(slot_bytes * tiled_count_)},
                 tw::TileGeometry{.inner_tiles = plan_.divisor(a_is_inner ? tiles_a : tiles_b),
                                  .outer_tiles = plan_.divisor(a_is_inner ? tiles_b : tiles_a),
                                  .a_is_inner = a_is_inner ? 1 : 0,
                                  .staged_vectors = plan_.divisor(staged_vectors_),
                                  .vectors_along_b = plan_.divisor(divide_up(tile_b_, vector_)),
                                  .tile_a = tile_a_,
                                  .tile_b = plan_.divisor(tile_b_),
                                  .padding = padding,
                                  .slot_bytes = slot_bytes});
  }

  KernelPlan& plan_;
  Specialization& spec_;
  int axis_a_;
  int axis_b_;
  int64_t extent_a_;
  int64_t extent_b_;
  int vector_;
  int tiled_count_ = 0;
  int widest_ = 1;  // of the tiled elements
  bool tiled_are_dense_ = true;
  bool others_are_dense_ = true;
  bool misaligned_b_ = false;
  bool is_misaligned_ = false;
  bool is_light_ = false;
  int threads_ = kTileThreads;
  int64_t tile_a_ = 0;
  int64_t tile_b_ = 0;
  int64_t staged_vectors_ = 0;
};

}  // namespace

void launch_tiled(KernelPlan& plan, int transposed) {
  plan.move_axis(transposed, plan.spec.rank - 2);
  TilePlanner(plan).run();
}

}  // namespace tadwise::cuda
