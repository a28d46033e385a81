#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <vector>

namespace tadwise {

// A growing array of plain values that allocates only once it has more than `Inline` of them.
template <class T, size_t Inline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  // Makes room for `count` more values, which the caller sets, and returns the first of them.
  T* grow(size_t count) {
    const size_t old_size = size_;
    if (old_size + count > Inline) resize_heap(old_size + count);
    size_ += count;
    return begin() + old_size;
  }
  void push_back(const T& value) { std::memcpy(static_cast<void*>(grow(1)), &value, sizeof value); }

  void clear() {
    size_ = 0;
    heap_.clear();
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  T* begin() { return size_ > Inline ? heap_.data() : reinterpret_cast<T*>(inline_); }
  [[nodiscard]] const T* begin() const { return const_cast<SmallVector*>(this)->begin(); }
  T* end() { return begin() + size_; }
  [[nodiscard]] const T* end() const { return begin() + size_; }
  T& operator[](size_t index) { return begin()[index]; }
  const T& operator[](size_t index) const { return begin()[index]; }

 private:
  // Out of line, so that `grow` is small enough to be inlined.
  [[gnu::noinline]] void resize_heap(size_t size) {
    if (heap_.empty()) heap_.assign(begin(), end());
    heap_.resize(size);
  }

  size_t size_ = 0;
  std::vector<T> heap_;
  alignas(T) std::byte inline_[Inline * sizeof(T)];
};

}  // namespace tadwise
