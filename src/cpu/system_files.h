// What Linux says of this process in /proc and /sys.
#pragma once

#include <cstdint>
#include <string>

namespace tadwise::cpu {

// The file's text, or nothing if it cannot be read.
std::string read_file(const std::string& path);

// How many cores the CPU quotas of this process's cgroups allow, rounded up; INT32_MAX if there is
// no quota. `root` stands before every path, so that a test can supply the files.
int64_t cores_in_cgroups(const std::string& root = "");

}  // namespace tadwise::cpu
