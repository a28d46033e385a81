// A stream's record in pinned memory, which a kernel writes when it finds bad counts, indices or
// offsets. The next synchronize reads it, so that no call has to wait for the GPU to check them.
#pragma once

#include <atomic>
#include <cstdint>

#include "cuda/runtime/pinned.h"

namespace tadwise::cuda {

// Moves the faults that `record` has into `found`.
void take_faults(tw::Faults& record, tw::Faults& found);

// Fails with the first of the faults, if there is one.
void fail_if_any(const tw::Faults& faults);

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

  // Adds what kernels have reported to `found`, and clears it.
  void take(tw::Faults& found) {
    if (record_ != nullptr) take_faults(*record_.load(), found);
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
