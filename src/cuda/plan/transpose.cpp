// Plans maps whose inputs go through tiles in shared memory; kernels/map/transpose.cuh draws one.
// The tiled inputs are consecutive along axis A, which is the last but one. The outputs are
// consecutive along axis B, which is the last.
//
// The choices are made in this order, and each depends only on those before it: which inputs to
// tile, the block's size, whether a tile spans an axis, the tile's extents, and
// its place in shared memory.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/loader.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tuning/map.h"

namespace tadwise::cuda {
namespace {

// The least multiple of `unit`, up to `most`, that covers `extent` in as few tiles as `most` does.
int64_t balanced_tile(int64_t extent, int64_t most, int64_t unit) {
  most = std::max(most / unit, int64_t{1}) * unit;
  return round_up(divide_up(extent, divide_up(extent, most)), unit);
}

class TransposePlanner {
 public:
  explicit TransposePlanner(const LoopNest& nest) : nest_(nest) {}

  void add_to(Plan& plan) const {
    const tw::TransposeConfig config{.threads = block_.threads,
                                     .unroll = block_.unroll,
                                     .spans_a = spans_.a,
                                     .spans_b = spans_.b,
                                     .short_b = has_short_b(),
                                     .peeled = spans_.peeled,
                                     .tiles_aligned = spans_.tiles_aligned,
                                     .padded = shared_.padding != 0};
    const bool needs_few_registers =
        is_light() && block_.unroll <= (config.peeled && config.padded ? 4 : 6);
    const ThreadBudget budget{.evaluations = block_.unroll * vector_,
                              .max_threads = block_.threads,
                              .registers = needs_few_registers ? 64 : 80};

    const int64_t tiles_a = divide_up(extent_a_, tile_.a);
    const int64_t tiles_b = divide_up(covered_b(), tile_.b);
    const bool a_is_inner = extent_b_ >= kTransposeTuning.longer_axis_ratio * extent_a_;
    plan.add_launch(
        plan.add_kernel(make_kernel(nest_, loader(), config, budget)),
        {.blocks = nest_.count() / (extent_a_ * extent_b_) * tiles_a * tiles_b,
         .threads = block_.threads,
         .shared_bytes = static_cast<int>(shared_.slot_bytes * tiled_.count)},
        nest_,
        tw::TransposeGeometry{.inner_tiles = nest_.divisor(a_is_inner ? tiles_a : tiles_b),
                              .outer_tiles = nest_.divisor(a_is_inner ? tiles_b : tiles_a),
                              .a_is_inner = a_is_inner ? 1 : 0,
                              .staged_vectors = nest_.divisor(tile_.staged_vectors),
                              .vectors_along_b = nest_.divisor(divide_up(tile_.b, vector_)),
                              .tile_a = tile_.a,
                              .tile_b = nest_.divisor(tile_.b),
                              .padding = shared_.padding,
                              .slot_bytes = shared_.slot_bytes});
  }

 private:
  struct TiledInputs {
    uint64_t slots = 0;  // a bit for each
    int count = 0;
    int widest = 1;                // the size of their widest element
    bool are_dense = true;         // each is one run over the two axes, along A first
    bool others_are_dense = true;  // every other operand is one run over them, along B first
  };

  struct Block {
    int threads;
    int unroll;
  };

  // The fields are those of tw::TransposeConfig.
  struct Spans {
    bool a;
    bool b;
    bool peeled;
    bool tiles_aligned;
  };

  struct Tile {
    int64_t a;
    int64_t b;
    int64_t staged_vectors;  // in a staged row; if the tile spans A, in a group of rows
  };

  struct SharedLayout {
    int64_t padding;     // bytes after each group of rows
    int64_t slot_bytes;  // for each tiled input
  };

  [[nodiscard]] bool is_tiled(int slot) const { return (tiled_.slots >> slot & 1) != 0; }
  [[nodiscard]] bool is_of_bytes() const { return vector_ == kVectorBytes; }
  [[nodiscard]] bool is_light() const {
    return nest_.slot_count() <= 3 && nest_.program().cost <= kTransposeTuning.light_cost;
  }
  [[nodiscard]] bool has_misaligned_outputs() const {
    return untiled_.operands.at[nest_.first_output()].access == Access::misaligned;
  }
  [[nodiscard]] bool has_short_byte_rows() const {
    return is_of_bytes() && extent_b_ > kTransposeTuning.spanned_misaligned_byte_b &&
           extent_b_ < kTransposeTuning.short_byte_row;
  }
  // How many vectors a block stages.
  [[nodiscard]] int64_t capacity() const { return int64_t{block_.threads} * block_.unroll; }
  [[nodiscard]] bool has_short_b() const { return spans_.b && extent_b_ < vector_; }
  [[nodiscard]] int64_t halo() const { return spans_.peeled ? vector_ : 0; }
  // What the tiles must cover of B, since peeling shifts a row's vectors back by up to a halo.
  [[nodiscard]] int64_t covered_b() const { return extent_b_ + std::max<int64_t>(halo() - 1, 0); }
  // A misaligned row is staged from the aligned vector that holds its start, so it takes one more.
  [[nodiscard]] int extra_vectors() const { return spans_.a || spans_.tiles_aligned ? 0 : 1; }

  // Whether the slot's vectors along an axis are aligned. A tile that spans that axis is one run,
  // so that only the outer strides bear on its alignment.
  [[nodiscard]] bool is_aligned_along(int slot, int along, bool is_one_run) const {
    int64_t low_bits = nest_.first_element(slot);
    for (int axis = 0; axis < (is_one_run ? axis_a_ : nest_.rank()); ++axis) {
      if (axis != along) low_bits |= nest_.stride(axis, slot);
    }
    return low_bits % vector_ == 0;
  }

  [[nodiscard]] bool tiles_are_aligned(bool is_one_run) const {
    for (int slot = 0; slot < nest_.input_count(); ++slot) {
      if (is_tiled(slot) && !is_aligned_along(slot, axis_a_, is_one_run)) return false;
    }
    return true;
  }

  // Tiles each large, transposed input, for as long as a vector of each for every thread fits.
  [[nodiscard]] TiledInputs choose_tiled_inputs() const {
    TiledInputs tiled;
    for (int slot = 0; slot < nest_.slot_count(); ++slot) {
      const Access access = untiled_.operands.at[slot].access;
      const int widest = std::max(tiled.widest, nest_.element_size(slot));
      const bool fits = (tiled.count + 1) * widest * vector_ <=
                        kTransposeTuning.tile_bytes / kTransposeTuning.threads;
      if (slot < nest_.input_count() && nest_.is_large(slot) && nest_.stride(axis_a_, slot) == 1 &&
          access == Access::strided && fits) {
        tiled.slots |= uint64_t{1} << slot;
        ++tiled.count;
        tiled.widest = widest;
        tiled.are_dense &= nest_.stride(axis_b_, slot) == extent_a_;
      } else if (access != Access::value) {
        tiled.others_are_dense &= nest_.is_dense(slot, axis_a_);
      }
    }
    return tiled;
  }

  // A misaligned tile stages more than it uses along its edges, so it should be large. Bytes get
  // there by more vectors for each thread, and wider elements by more threads.
  [[nodiscard]] Block choose_block() const {
    const int staged_bytes = vector_ * tiled_.widest * std::max(tiled_.count, 1);
    const bool wants_more = is_light() && is_misaligned_;
    const bool doubles_threads = wants_more && !is_of_bytes() && staged_bytes <= kVectorBytes;
    const int threads = kTransposeTuning.threads * (doubles_threads ? 2 : 1);

    int vectors = nest_.slot_count() > 4 ? 1 : kTransposeTuning.unroll;
    if (wants_more && is_of_bytes() && nest_.slot_count() == 2) {
      const bool is_long_span = extent_b_ > kTransposeTuning.spanned_misaligned_b &&
                                extent_b_ <= kTransposeTuning.spanned_misaligned_byte_b;
      vectors = is_long_span ? 8 : has_short_byte_rows() ? 4 : 6;
    }
    return {threads,
            std::clamp(kTransposeTuning.tile_bytes / (threads * staged_bytes), 1, vectors)};
  }

  // A tile that spans a short axis has no ragged edges along it.
  [[nodiscard]] Spans choose_spans() const {
    const int64_t most_b = !has_misaligned_outputs() ? kTransposeTuning.spanned_aligned_b
                           : is_of_bytes()           ? kTransposeTuning.spanned_misaligned_byte_b
                                                     : kTransposeTuning.spanned_misaligned_b;
    const bool spans_b = tiled_.others_are_dense && extent_b_ <= std::min(most_b, capacity() / 4);
    const bool spans_a = !spans_b && tiled_.are_dense &&
                         extent_a_ <= std::min<int64_t>(kTransposeTuning.spanned_a, capacity() / 9);
    return {.a = spans_a,
            .b = spans_b,
            .peeled = !spans_b && has_misaligned_outputs(),
            .tiles_aligned = tiles_are_aligned(spans_a)};
  }

  // The tile's extent along B that covers that axis evenly, in whole sectors.
  [[nodiscard]] int64_t tile_b_up_to(int64_t most) const {
    return balanced_tile(covered_b(), most, int64_t{2} * vector_);
  }

  // Leaves room for the wanted extent along B, and gives the rest of the capacity to A.
  [[nodiscard]] int64_t choose_tile_a() const {
    if (spans_.a) return extent_a_;
    const int64_t vectors_along_b = !is_misaligned_ || has_short_byte_rows()
                                        ? kTransposeTuning.aligned_vectors
                                    : is_of_bytes() ? kTransposeTuning.misaligned_byte_vectors
                                                    : kTransposeTuning.misaligned_vectors;
    const int64_t wanted_b =
        spans_.b ? extent_b_
                 : tile_b_up_to(std::min(vectors_along_b * vector_, capacity() / 3 - halo()));
    return balanced_tile(extent_a_, (capacity() / (wanted_b + halo()) - extra_vectors()) * vector_,
                         vector_);
  }

  // Given the extent along A, the tile takes as many rows as the threads and shared memory allow.
  [[nodiscard]] Tile choose_tile() const {
    const int64_t tile_a = choose_tile_a();
    const int64_t staged_vectors = spans_.a ? tile_a : tile_a / vector_ + extra_vectors();
    if (spans_.b) return {tile_a, extent_b_, staged_vectors};
    const int64_t rows_for_threads = capacity() / staged_vectors * (spans_.a ? vector_ : 1);
    // Short rows take much padding, so they may fill shared memory first.
    const int64_t most_group_bytes =
        (tile_a + int64_t{2} * extra_vectors() * vector_) * vector_ * tiled_.widest + 16;
    const int64_t rows_that_fit =
        kTransposeTuning.shared_bytes / std::max(tiled_.count, 1) / most_group_bytes * vector_;
    return {tile_a, tile_b_up_to(std::min(rows_for_threads, rows_that_fit) - halo()),
            staged_vectors};
  }

  // A warp's lanes read shared memory a group of rows apart. An odd number of 16-byte units between
  // them puts them in different banks.
  [[nodiscard]] SharedLayout lay_out_shared_memory() const {
    int64_t group_bytes = 0;
    bool is_odd = true;
    for (int slot = 0; slot < nest_.input_count(); ++slot) {
      if (!is_tiled(slot)) continue;
      const int64_t pitch =
          extra_vectors() == 0
              ? tile_.a
              : tile_.staged_vectors * vector_ + (nest_.stride(axis_b_, slot) & (vector_ - 1));
      group_bytes = std::max(group_bytes, pitch * vector_ * tiled_.widest);
      is_odd &= pitch * vector_ * nest_.element_size(slot) / 16 % 2 == 1;
    }
    const int64_t padding = has_short_b() ? 0 : !is_odd ? 16 : spans_.b ? 32 : 0;
    // The slack is for a first row that starts early, and for elements that
    // are read but do not exist.
    const int64_t slack = padding + int64_t{2} * vector_ * tiled_.widest;
    return {padding,
            round_up(divide_up((tile_.b + halo()) * (group_bytes + padding), vector_) + slack, 16)};
  }

  // Marks the tiled inputs, and works out which of the other operands the chosen vectors align.
  [[nodiscard]] tw::LoaderConfig loader() const {
    const Vectors peeled{.axis = axis_b_, .length = vector_, .aligned_to = nest_.first_output()};
    tw::LoaderConfig loader = untiled_;
    for (int slot = 0; slot < nest_.slot_count(); ++slot) {
      Access& access = loader.operands.at[slot].access;
      if (is_tiled(slot)) access = Access::tiled;
      if (access == Access::aligned_index) access = Access::index;  // a tile may start anywhere
      if (!is_consecutive(access)) continue;
      const bool aligned = spans_.peeled ? is_aligned(nest_, peeled, slot)
                                         : is_aligned_along(slot, axis_b_, spans_.b);
      access = aligned ? Access::aligned : Access::misaligned;
    }
    return loader;
  }

  const LoopNest& nest_;
  const int axis_a_ = nest_.rank() - 2;
  const int axis_b_ = nest_.rank() - 1;
  const int64_t extent_a_ = nest_.extent(axis_a_);
  const int64_t extent_b_ = nest_.extent(axis_b_);
  // Even the narrowest tiled element must make up a word.
  const int vector_ = std::max(nest_.natural_vector(nest_.slot_count()), 4);
  const tw::LoaderConfig untiled_ = loader_along_axis(nest_, {.axis = axis_b_, .length = vector_});
  const TiledInputs tiled_ = choose_tiled_inputs();
  const bool is_misaligned_ = has_misaligned_outputs() || !tiles_are_aligned(false);
  const Block block_ = choose_block();
  const Spans spans_ = choose_spans();
  const Tile tile_ = choose_tile();
  const SharedLayout shared_ = lay_out_shared_memory();
};

}  // namespace

void plan_transpose(Plan& plan, const LoopNest& nest) { TransposePlanner(nest).add_to(plan); }

}  // namespace tadwise::cuda
