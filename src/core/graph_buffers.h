#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

namespace tadwise {

// The temporaries of a graph's calls. Those calls run one after another, so a buffer that one has
// given back may serve the next. All are kept for as long as the graph is.
class GraphBuffers {
 public:
  // Frees the memory with its last owner.
  using Memory = std::shared_ptr<std::byte>;

  // Lends the smallest free buffer that is large enough, or else a new one from `allocate()`.
  template <class Allocate>
  std::byte* lend(size_t bytes, const Allocate& allocate) {
    Buffer* smallest = nullptr;
    for (Buffer& buffer : buffers_) {
      if (buffer.is_lent || buffer.bytes < bytes) continue;
      if (smallest == nullptr || buffer.bytes < smallest->bytes) smallest = &buffer;
    }
    if (smallest == nullptr) smallest = &buffers_.emplace_back(Buffer{allocate(), bytes});
    smallest->is_lent = true;
    return smallest->memory.get();
  }

  // Returns false for memory that is not one of these buffers.
  bool take_back(const std::byte* data) noexcept {
    const auto found = std::ranges::find_if(
        buffers_, [&](const Buffer& buffer) { return buffer.memory.get() == data; });
    if (found == buffers_.end()) return false;
    found->is_lent = false;
    return true;
  }

  [[nodiscard]] bool is_empty() const { return buffers_.empty(); }

 private:
  struct Buffer {
    Memory memory;
    size_t bytes;
    bool is_lent = false;
  };

  std::vector<Buffer> buffers_;
};

}  // namespace tadwise
