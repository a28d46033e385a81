// Gathers whose index varies along a row. In general each element is fetched by itself.
//
// If all the rows of a block have the same indices, as they do in a rotary embedding, the indices
// are looked at only once. Where the elements for 16 bytes of a row come from within 16 bytes of
// the table, each row then takes one load and one shuffle. For `index(-1) ^ 1` in f32:
//
//   offsets   1 0 3 2 | 5 4 7 6
//   loads     0 to 3  | 4 to 7
//   shuffles  1 0 3 2 | 1 0 3 2
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
class TableReader {
 public:
  static bool gather(void* dense, const TableBlock& block) {
    TableReader reader(block);
    const bool has_shared_indices = block.index_row_stride == 0 && block.grid.rows > 2;
    reader.by_elements(static_cast<T*>(dense),
                       has_shared_indices ? reader.by_shuffles(static_cast<T*>(dense)) : 0);
    return reader.highest_index_ < static_cast<uint64_t>(block.extent);
  }

 private:
  static constexpr int kWindow = 16 / sizeof(T);

  TADWISE_INLINE explicit TableReader(const TableBlock& block) : block_(block), grid_(block.grid) {}

  // An element's offset from the start of its row.
  TADWISE_INLINE int64_t offset_of(const int64_t* indices, int64_t column) {
    const auto index = static_cast<uint64_t>(indices[column * block_.index_column_stride]);
    highest_index_ = max(highest_index_, index);
    const uint64_t valid = index < static_cast<uint64_t>(block_.extent) ? index : 0;
    return column * grid_.column_stride + static_cast<int64_t>(valid) * block_.stride;
  }

  TADWISE_INLINE void by_elements(T* __restrict out, int first_column) {
    for (int64_t row = 0; row < grid_.rows; ++row, out += grid_.columns) {
      const T* from = static_cast<const T*>(block_.table) + row * grid_.row_stride;
      const int64_t* indices = block_.indices + row * block_.index_row_stride;
      for (int64_t column = first_column; column < grid_.columns; ++column)
        out[column] = from[offset_of(indices, column)];
    }
  }

  // Does columns until it meets some whose elements do not span exactly one window, and returns how
  // many it did. Both ends of such a window are elements, so all of it can be read.
  TADWISE_INLINE int by_shuffles([[maybe_unused]] T* __restrict out) {
    int column = 0;
#if TADWISE_HAS_HIGHWAY
    for (; column + kWindow <= grid_.columns; column += kWindow) {
      int64_t offsets[kWindow];
      int64_t lowest = INT64_MAX;
      int64_t highest = INT64_MIN;
      for (int lane = 0; lane < kWindow; ++lane) {
        offsets[lane] = offset_of(block_.indices, column + lane);
        lowest = min(lowest, offsets[lane]);
        highest = max(highest, offsets[lane]);
      }
      if (highest - lowest != kWindow - 1) break;
      // The shuffle takes a source for each byte. The product repeats the number of an element's
      // first byte in every byte of its lane, and the sum adds 0, 1, 2, ... to those.
      T sources[kWindow];
      for (int lane = 0; lane < kWindow; ++lane) {
        sources[lane] = static_cast<T>((offsets[lane] - lowest) * sizeof(T) * 0x0101010101010101 +
                                       0x0706050403020100);
      }
      const auto bytes_at = [](const T* from) {
        return to_highway(as_lanes_of<uint8_t>(load<T, kWindow>(from)));
      };
      const auto shuffle = bytes_at(sources);
      const T* from = static_cast<const T*>(block_.table) + lowest;
      for (int64_t row = 0; row < grid_.rows; ++row) {
        store(out + row * grid_.columns + column,
              hn::TableLookupBytes(bytes_at(from + row * grid_.row_stride), shuffle).raw);
      }
    }
#endif
    return column;
  }

  const TableBlock block_;
  const Grid grid_;
  uint64_t highest_index_ = 0;  // a negative index counts as a very high one
};

}  // namespace

Gather gather(int element_size) {
  return with_size(element_size, []<class T>(T) -> Gather { return TableReader<T>::gather; });
}

}  // namespace tadwise::cpu::TADWISE_ISA
