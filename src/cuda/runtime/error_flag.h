// A stream's word of pinned memory, which a kernel sets when it finds bad counts. The next
// synchronize reads it, so that no call has to wait for the GPU to check them.
#pragma once

#include <atomic>
#include <cstdint>

#include "cuda/runtime/pinned.h"

namespace tadwise::cuda {

// The word is taken from the handle's pinned memory at its first use. It goes back with the stream
// only if no kernel can still write it: every launch that had it has finished, and no graph has
// captured one.
class ErrorFlag {
 public:
  explicit ErrorFlag(PinnedMemory& pinned) : pinned_(pinned) {}

  // The word's address, for the launches that are queued while this lives.
  class Use {
   public:
    Use(ErrorFlag& flag, bool is_captured) : flag_(flag) {
      if (uint32_t* none = nullptr; flag.word_ == nullptr) {
        uint32_t* taken = flag.pinned_.take_flag();
        if (!flag.word_.compare_exchange_strong(none, taken)) flag.pinned_.give_back(taken);
      }
      if (is_captured) flag.is_captured_ = true;
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { ++flag_.queued_uses_; }

    [[nodiscard]] uint32_t* word() const { return flag_.word_; }

   private:
    ErrorFlag& flag_;
  };

  // Calls `wait`, which waits for the stream, and notes that the uses before it have finished.
  template <class Wait>
  void finish_uses(const Wait& wait) {
    const uint64_t queued = queued_uses_;
    wait();
    finished_uses_ = queued;
  }

  // Returns whether a kernel has set the word, and clears it.
  bool test_and_clear() {
    uint32_t* word = word_;
    return word != nullptr && std::atomic_ref(*word).exchange(0) != 0;
  }

  // For when the stream is destroyed.
  void give_back_if_unused() noexcept {
    if (word_ != nullptr && !is_captured_ && queued_uses_ == finished_uses_)
      pinned_.give_back(word_);
  }

 private:
  PinnedMemory& pinned_;
  std::atomic<uint32_t*> word_{nullptr};
  std::atomic<bool> is_captured_{false};
  std::atomic<uint64_t> queued_uses_{0};
  std::atomic<uint64_t> finished_uses_{0};
};

}  // namespace tadwise::cuda
