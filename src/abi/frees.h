// A free with no stream waits for the whole GPU, and CUDA ends any capture in error when that
// happens. Finalizers make such frees at any time, so they are put off while a graph is recorded.
#pragma once

#include <atomic>

namespace tadwise {

// Held by a stream while it records. When the last holder lets go, the postponed frees run.
class FreesOnHold {
 public:
  FreesOnHold() = default;
  FreesOnHold(const FreesOnHold&) = delete;
  FreesOnHold& operator=(const FreesOnHold&) = delete;
  ~FreesOnHold() { let_go(); }

  // It first waits for the frees that are under way. Returns false if it held them already.
  bool hold();
  void let_go() noexcept;

 private:
  std::atomic<bool> is_holding_{false};
};

}  // namespace tadwise
