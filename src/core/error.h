#pragma once

#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tadwise/tadwise.h"

namespace tadwise {

// Becomes a status and a message at the ABI, which puts the function's name in front.
class Error : public std::runtime_error {
 public:
  Error(tadwise_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] tadwise_status status() const { return status_; }

 private:
  tadwise_status status_;
};

inline void append(std::string& text, std::string_view part) { text += part; }
inline void append(std::string& text, char part) { text += part; }
template <std::integral Integer>
void append(std::string& text, Integer part) {
  text += std::to_string(part);
}

// Joins strings and integers without streams, which would follow the host's locale.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(tadwise_status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  throw Error(TADWISE_INVALID_ARGUMENT, concat(parts...));
}

}  // namespace tadwise
