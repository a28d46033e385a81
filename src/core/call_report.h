// What one call did. It feeds the handle's counters, and the line that TADWISE_VERBOSE prints.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tadwise {

struct CallReport {
  // Whether to note methods. Building their text takes too long for an ordinary call.
  bool is_verbose = false;
  std::string methods;
  int64_t launches = 0;      // kernels on a GPU, or passes over memory on the CPU
  size_t scratch_bytes = 0;  // the most that the back end held at one time
  int kernels_compiled = 0;

  // Adds a few words on how a problem is solved, unless they are there already.
  void note_method(std::string_view method) {
    if (methods.find(method) != std::string::npos) return;
    if (!methods.empty()) methods += "; ";
    methods += method;
  }
  void note_scratch(size_t bytes) { scratch_bytes = std::max(scratch_bytes, bytes); }
};

}  // namespace tadwise
