#include "cpu/runtime/system_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace tadwise::cpu {
namespace {

constexpr int64_t kNoQuota = INT32_MAX;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

bool lists_cpu(std::string_view controllers) {
  return std::ranges::count(split(controllers, ','), "cpu") > 0;
}

// Both versions give a quota and a period, and a quota of "max" or -1 means none.
int64_t cores_in_group(const std::string& folder, bool is_version_2) {
  const std::string text = is_version_2 ? read_file(folder + "/cpu.max")
                                        : read_file(folder + "/cpu.cfs_quota_us") +
                                              read_file(folder + "/cpu.cfs_period_us");
  char* rest = nullptr;
  const int64_t quota = std::strtoll(text.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  return quota > 0 && period > 0 ? (quota + period - 1) / period : kNoQuota;
}

// Our group's path in one hierarchy. The lines of `groups` are "number:controllers:path", and the
// line of version 2 lists no controllers.
std::string_view own_group(std::string_view groups, bool is_version_2) {
  for (const std::string_view line : split(groups, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() >= 3 && (is_version_2 ? fields[1].empty() : lists_cpu(fields[1])))
      return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return "";
}

}  // namespace

std::string read_file(const std::string& path, size_t enough_bytes) {
  std::string text;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &file, [](const int* opened) { close(*opened); });
  char piece[4096];
  while (text.size() < enough_bytes) {
    const ssize_t count = read(file, piece, sizeof piece);
    if (count <= 0) break;
    text.append(piece, count);
  }
  return text;
}

int64_t cores_in_cgroups(const std::string& root) {
  const std::string groups = read_file(root + "/proc/self/cgroup");
  const std::string mounts = read_file(root + "/proc/self/mountinfo");
  int64_t cores = kNoQuota;
  for (const std::string_view line : split(mounts, '\n')) {
    // Field 3 is the group that is mounted and field 4 is where. The last three fields are the file
    // system's type, its source and its options.
    if (line.find(" - cgroup") == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const bool is_version_2 = fields[fields.size() - 3] == "cgroup2";
    if (!is_version_2 && !lists_cpu(fields.back())) continue;

    // A container mounts only its own part of the hierarchy.
    std::string_view group = own_group(groups, is_version_2);
    if (fields[3] != "/" && group.starts_with(fields[3])) group.remove_prefix(fields[3].size());
    // Any group above ours may set a quota too.
    while (true) {
      cores = std::min(cores, cores_in_group(concat(root, fields[4], group), is_version_2));
      if (group.find('/') == std::string_view::npos) break;
      group = group.substr(0, group.rfind('/'));
    }
  }
  return cores;
}

}  // namespace tadwise::cpu
