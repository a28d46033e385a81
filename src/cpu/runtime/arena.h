#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/interface/block.h"

namespace tadwise::cpu {

// Cuts a thread's workspace into buffers. Each starts on a cache line, and is followed by a chunk
// of slack for the loops that run past their end. Given no memory, it only adds up their sizes.
class Arena {
 public:
  explicit Arena(std::byte* memory = nullptr) : memory_(reinterpret_cast<uintptr_t>(memory)) {}

  template <class T = std::byte>
  T* take(size_t count) {
    constexpr size_t kSlack = kChunk * sizeof(uint64_t);
    const uintptr_t buffer = memory_ + used_;
    used_ += (count * sizeof(T) + kSlack + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
    return reinterpret_cast<T*>(buffer);
  }

  template <class T>
  std::span<T> take_span(size_t count) {
    return {take<T>(count), count};
  }

  [[nodiscard]] size_t used() const { return used_; }

 private:
  uintptr_t memory_;
  size_t used_ = 0;
};

}  // namespace tadwise::cpu
