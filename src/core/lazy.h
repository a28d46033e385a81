#pragma once

#include <atomic>

namespace tadwise {

// A global that is made at first use and never destroyed. Unlike a function's static, it holds no
// lock that a fork could leave taken, and it is still there for threads that outlive `exit`.
template <class T>
class Lazy {
 public:
  // `make` returns a unique_ptr. Racing threads may each call it; one result is kept.
  template <class Make>
  T& get(const Make& make) {
    T* existing = value_.load(std::memory_order_acquire);
    if (existing != nullptr) return *existing;
    auto made = make();
    return value_.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
  }

 private:
  std::atomic<T*> value_{nullptr};
};

}  // namespace tadwise
