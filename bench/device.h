// A device to measure on.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "case.h"

namespace bench {

class Device {
 public:
  // Throws if there is none.
  explicit Device(int32_t type);

  [[nodiscard]] tadwise_handle* handle() const { return handle_.get(); }
  [[nodiscard]] tadwise_stream* stream() const { return stream_.get(); }
  [[nodiscard]] std::string get(const char* key) const;
  void set(const char* key, const char* value) const;

  // Gives the case its memory, for as long as the result lives.
  [[nodiscard]] std::vector<std::shared_ptr<void>> allocate(Case& workload) const;

  // Seconds for each of `calls` calls, with the wait for the last.
  double time(const std::function<void()>& call, int calls) const;
  // A call that replays `calls` calls as one graph.
  [[nodiscard]] std::function<void()> capture(const std::function<void()>& call, int calls) const;
  // A launch of a kernel that does nothing.
  [[nodiscard]] std::function<void()> bare_launch() const;

  // Bytes read and written each second by the platform's own copy, on every core.
  [[nodiscard]] double copy_rate() const;

  int32_t type;

 private:
  std::shared_ptr<tadwise_handle> handle_;
  std::shared_ptr<tadwise_stream> stream_;
};

}  // namespace bench
