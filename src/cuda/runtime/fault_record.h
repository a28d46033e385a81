// A stream's record in pinned memory, which a kernel writes when it finds bad counts or a bad
// index. The next synchronize reads it, so that no call has to wait for the GPU to check them.
#pragma once

#include <atomic>
#include <cstdint>

#include "cuda/runtime/pinned.h"

namespace tadwise::cuda {

// The record is taken from the handle's pinned memory at its first use. It goes back with the
// stream only if no kernel can still write it: every launch that had it has finished, and no graph
// has captured one.
class FaultRecord {
 public:
  explicit FaultRecord(PinnedMemory& pinned) : pinned_(pinned) {}

  // The record's address, for the launches that are queued while this lives.
  class Use {
   public:
    Use(FaultRecord& owner, bool is_captured) : owner_(owner) {
      if (tw::Faults* none = nullptr; owner.record_ == nullptr) {
        tw::Faults* taken = owner.pinned_.take_faults();
        if (!owner.record_.compare_exchange_strong(none, taken)) owner.pinned_.give_back(taken);
      }
      if (is_captured) owner.is_captured_ = true;
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { ++owner_.queued_uses_; }

    [[nodiscard]] tw::Faults* record() const { return owner_.record_; }

   private:
    FaultRecord& owner_;
  };

  // Calls `wait`, which waits for the stream, and notes that the uses before it have finished.
  template <class Wait>
  void finish_uses(const Wait& wait) {
    const uint64_t queued = queued_uses_;
    wait();
    finished_uses_ = queued;
  }

  // Returns what kernels have reported, and clears that.
  tw::Faults take() {
    tw::Faults* record = record_;
    if (record == nullptr) return {};
    const auto take_word = [](tw::i64& word) { return std::atomic_ref(word).exchange(0); };
    return {std::atomic_ref(record->index).load(), take_word(record->extent_plus_1),
            take_word(record->bad_counts)};
  }

  // For when the stream is destroyed.
  void give_back_if_unused() noexcept {
    if (record_ != nullptr && !is_captured_ && queued_uses_ == finished_uses_)
      pinned_.give_back(record_);
  }

 private:
  PinnedMemory& pinned_;
  std::atomic<tw::Faults*> record_{nullptr};
  std::atomic<bool> is_captured_{false};
  std::atomic<uint64_t> queued_uses_{0};
  std::atomic<uint64_t> finished_uses_{0};
};

}  // namespace tadwise::cuda
