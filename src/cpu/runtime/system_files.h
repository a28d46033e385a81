// What Linux says of this process in /proc and /sys.
#pragma once

#include <cstdint>
#include <string>

namespace tadwise::cpu {

// The file's text, or an empty string if it cannot be read. Reading stops early once the text has
// at least `enough_bytes`.
std::string read_file(const std::string& path, size_t enough_bytes = SIZE_MAX);

// How many cores the CPU quotas of this process's cgroups allow, rounded up; INT32_MAX if there is
// no quota. `root` stands before every path, so that a test can supply the files.
int64_t cores_in_cgroups(const std::string& root = "");

}  // namespace tadwise::cpu
