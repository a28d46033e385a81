#include "core/environment.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/error.h"

namespace tadwise {
namespace {

constexpr int kMostThreads = 1024;

// The variable's value without the spaces around it; or "" if it is not set.
std::string_view trimmed_variable(const char* name) {
  constexpr std::string_view kSpace = " \t\r\n";
  const char* value = secure_getenv(name);
  std::string_view text = value != nullptr ? value : "";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace

std::string default_cache_dir() {
  const char* cache_home = secure_getenv("XDG_CACHE_HOME");
  if (cache_home != nullptr && cache_home[0] == '/') return concat(cache_home, "/tadwise");
  const char* home = secure_getenv("HOME");
  return home != nullptr && home[0] == '/' ? concat(home, "/.cache/tadwise") : "";
}

int default_threads() {
  constexpr const char* kVariable = "TADWISE_NUM_THREADS";
  const std::string_view text = trimmed_variable(kVariable);
  return text.empty() ? 0 : parse_threads(text, kVariable);
}

bool is_verbose_by_default() {
  constexpr const char* kVariable = "TADWISE_VERBOSE";
  const std::string_view text = trimmed_variable(kVariable);
  if (!text.empty() && text != "0" && text != "1")
    refuse(kVariable, " is \"", text, "\", but must be 0 or 1");
  return text == "1";
}

int parse_threads(std::string_view text, const char* what) {
  int threads = -1;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), threads);
  if (error != std::errc() || end != text.end() || threads < 0 || threads > kMostThreads) {
    refuse(what, " is \"", text, "\", but must be 1 to ", kMostThreads, ", or 0 for every core");
  }
  return threads;
}

}  // namespace tadwise
