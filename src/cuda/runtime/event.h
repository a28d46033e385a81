#pragma once

#include <atomic>

#include "cuda/runtime/device.h"

namespace tadwise::cuda {

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const std::shared_ptr<CudaDevice>& gpu)
      : Event(gpu), context_(gpu->context()) {
    check(ContextScope(context_)->cuEventCreate(&native_, CU_EVENT_DEFAULT), "creating an event");
  }
  ~CudaEvent() override {
    release_in(context_, [&](const ContextScope& api) { api->cuEventDestroy(native_); });
  }

  void record(CUstream stream) {
    check(ContextScope(context_)->cuEventRecord(native_, stream), "recording an event");
    was_recorded_ = true;
  }

  [[nodiscard]] bool was_recorded() const override { return was_recorded_; }

  bool is_done() override {
    const CUresult result = ContextScope(context_)->cuEventQuery(native_);
    if (result != CUDA_ERROR_NOT_READY) check(result, "asking about an event");
    return result == CUDA_SUCCESS;
  }

  void wait() override {
    check(ContextScope(context_)->cuEventSynchronize(native_), "waiting for an event");
  }

  double seconds_until(Event& end) override {
    float milliseconds = 0;
    check(ContextScope(context_)->event_elapsed_time(&milliseconds, native_,
                                                     static_cast<CudaEvent&>(end).native_),
          "measuring the time between events");
    return milliseconds / 1000.0;
  }

 private:
  CUcontext context_;
  CUevent native_ = nullptr;
  std::atomic<bool> was_recorded_{false};
};

}  // namespace tadwise::cuda
