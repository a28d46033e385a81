#include "cuda/runtime/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <tuple>
#include <vector>

#include "core/error.h"
#include "core/hash.h"

namespace tadwise::cuda {
namespace {

constexpr std::string_view kFormat = "tadwise kernel 1\n";
constexpr std::string_view kSuffix = ".kernel";
constexpr int64_t kLargestEntry = int64_t{64} << 20;

std::string hex_digest(std::string_view bytes) {
  std::string text;
  for (const uint64_t word : Hash().add(bytes).digest()) {
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[word >> shift & 15];
  }
  return text;
}

class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

bool is_ours_alone(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void make_directories(const std::string& path) {
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = path.find('/', slash + 1);
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
}

}  // namespace

std::string encode_entry(std::string_view identity, std::string_view image) {
  const std::string content = concat(identity.size(), '\n', identity, image);
  return concat(kFormat, hex_digest(content), content);
}

std::optional<std::string_view> decode_entry(std::string_view entry, std::string_view identity) {
  constexpr size_t kDigestLength = 32;
  if (!entry.starts_with(kFormat) || entry.size() < kFormat.size() + kDigestLength)
    return std::nullopt;
  const std::string_view content = entry.substr(kFormat.size() + kDigestLength);
  const std::string heading = concat(identity.size(), '\n', identity);
  if (entry.substr(kFormat.size(), kDigestLength) != hex_digest(content) ||
      !content.starts_with(heading)) {
    return std::nullopt;
  }
  return content.substr(heading.size());
}

DiskCache::DiskCache(std::string directory, int64_t capacity)
    : directory_(std::move(directory)), capacity_(capacity) {}

bool DiskCache::is_private() const {
  struct stat status {};
  return stat(directory_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_ours_alone(status);
}

std::string DiskCache::path_of(std::string_view identity) const {
  return concat(directory_, '/', hex_digest(identity), kSuffix);
}

std::optional<std::string> DiskCache::find(std::string_view identity) const {
  if (!is_private()) return std::nullopt;
  const File file(open(path_of(identity).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode) ||
      !is_ours_alone(status) || status.st_size > kLargestEntry) {
    return std::nullopt;
  }
  std::string entry(status.st_size, '\0');
  if (read(file.descriptor(), entry.data(), entry.size()) != status.st_size) return std::nullopt;
  const auto image = decode_entry(entry, identity);
  if (!image) return std::nullopt;
  futimens(file.descriptor(), nullptr);  // the least recently used go first
  return std::string(*image);
}

void DiskCache::store(std::string_view identity, std::string_view image) const {
  if (directory_.empty()) return;
  make_directories(directory_);
  const std::string entry = encode_entry(identity, image);
  // Writing past the host's limit on file sizes would raise a signal.
  rlimit size_limit{};
  if (!is_private() || getrlimit(RLIMIT_FSIZE, &size_limit) != 0 ||
      entry.size() > size_limit.rlim_cur)
    return;

  const std::string path = path_of(identity);
  std::string draft = path + "XXXXXX";
  const File file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.descriptor() < 0) return;
  if (write(file.descriptor(), entry.data(), entry.size()) != std::ssize(entry) ||
      rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
  trim();
}

// Drafts that a killed process left behind count too. Files of other names are not ours.
void DiskCache::trim() const {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(directory_.c_str()), closedir);
  if (directory == nullptr) return;
  std::vector<std::tuple<int64_t, int64_t, int64_t, std::string>> entries;
  int64_t total = 0;
  while (const dirent* item = readdir(directory.get())) {
    struct stat status {};
    if (std::string_view(item->d_name).find(kSuffix) != 32 ||
        fstatat(dirfd(directory.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size,
                         item->d_name);
    total += status.st_size;
  }
  if (total <= capacity_) return;
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, size, name] : entries) {
    if (total <= capacity_ / 4 * 3) break;
    unlinkat(dirfd(directory.get()), name.c_str(), 0);
    total -= size;
  }
}

}  // namespace tadwise::cuda
