#pragma once

#include "binding.h"

namespace binding {

// A point in a stream's work.
class Event {
 public:
  explicit Event(const Handle& handle) {
    tadwise_event* made = nullptr;
    call(tadwise_event_create, handle.handle.get(), &made);
    event_.reset(made, tadwise_event_destroy);
  }

  [[nodiscard]] tadwise_event* get() const { return event_.get(); }

 private:
  std::shared_ptr<tadwise_event> event_;
};

}  // namespace binding
