// Compiled kernels, kept between processes. It is only ever a shortcut: whatever goes wrong with
// it, a lookup misses and a store does nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tadwise::cuda {

class DiskCache {
 public:
  static constexpr int64_t kDefaultCapacity = int64_t{256} << 20;

  // An empty `directory` means no cache. One that another user owns or may write to is not used.
  explicit DiskCache(std::string directory, int64_t capacity = kDefaultCapacity);

  [[nodiscard]] std::optional<std::string> find(std::string_view identity) const;
  void store(std::string_view identity, std::string_view image) const;

 private:
  [[nodiscard]] bool is_private() const;
  [[nodiscard]] std::string path_of(std::string_view identity) const;
  void trim() const;

  std::string directory_;
  int64_t capacity_;
};

// An entry is a format tag, a checksum of the rest, the identity's length, the identity and the
// image.
std::string encode_entry(std::string_view identity, std::string_view image);
std::optional<std::string_view> decode_entry(std::string_view entry, std::string_view identity);

}  // namespace tadwise::cuda
