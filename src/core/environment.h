// The environment variables that give a new handle its settings. A bad value is refused.
#pragma once

#include <string>
#include <string_view>

namespace tadwise {

// Under XDG_CACHE_HOME or HOME; or "" if neither is set.
std::string default_cache_dir();
// From TADWISE_NUM_THREADS; 0 stands for every core.
int default_threads();
// From TADWISE_VERBOSE.
bool is_verbose_by_default();

// Reads a thread count. `what` tells the message where the text came from.
int parse_threads(std::string_view text, const char* what);

}  // namespace tadwise
