#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cuda/runtime/disk_cache.h"
// clang-format off
#include "support/cmocka_cpp.h"
// clang-format on

namespace fs = std::filesystem;
using namespace tadwise::cuda;

namespace {

bool disk_is_full = false;

struct Folder {
  Folder() {
    std::string name = fs::temp_directory_path() / "tadwise-cache-XXXXXX";
    root = mkdtemp(name.data());
    path = root / "made" / "on demand";
  }
  ~Folder() { fs::remove_all(root); }

  [[nodiscard]] auto file_count() const { return std::distance(fs::directory_iterator(path), {}); }

  fs::path root;
  fs::path path;
};

TEST(an_entry_is_found_by_its_identity_alone_and_is_private) {
  const Folder folder;
  const DiskCache cache(folder.path);
  cache.store("one", "image");
  assert_true(cache.find("one") == "image");
  assert_false(cache.find("two").has_value());
  assert_true(fs::status(folder.path).permissions() == fs::perms::owner_all);
  fs::permissions(folder.path, fs::perms::all);
  assert_false(cache.find("one").has_value());
}

TEST(any_damage_or_other_version_is_a_miss) {
  const std::string entry = encode_entry("identity", "image");
  assert_true(decode_entry(entry, "identity") == "image");
  assert_false(decode_entry(entry, "identit").has_value());
  for (size_t at = 0; at < entry.size(); ++at) {
    std::string damaged = entry;
    ++damaged[at];
    assert_false(decode_entry(damaged, "identity").has_value());
    assert_false(decode_entry(entry.substr(0, at), "identity").has_value());
  }
}

TEST(it_is_capped_and_leaves_other_files_alone) {
  const Folder folder;
  const DiskCache cache(folder.path, 10000);
  cache.store("first", "image");
  std::ofstream(folder.path / "notes.txt") << "not ours";
  for (int number = 0; number < 100; ++number)
    cache.store(std::to_string(number), std::string(1000, 'x'));
  assert_in_range(folder.file_count(), 6, 11);
  assert_true(fs::exists(folder.path / "notes.txt"));
}

TEST(a_failed_write_leaves_nothing_and_raises_no_signal) {
  const Folder folder;
  const DiskCache cache(folder.path);
  disk_is_full = true;
  cache.store("one", "image");
  disk_is_full = false;
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &none);
  cache.store("one", "image");
  setrlimit(RLIMIT_FSIZE, &usual);
  assert_int_equal(folder.file_count(), 0);
}

TEST(eight_processes_share_an_empty_cache) {
  const Folder folder;
  const std::string image(100000, 'x');
  for (int child = 0; child < 8; ++child) {
    if (fork() != 0) continue;
    const DiskCache cache(folder.path);
    for (int turn = 0; turn < 50; ++turn) {
      cache.store("one", image);
      if (cache.find("one") != image) _exit(1);
    }
    _exit(0);
  }
  for (int status = 0; wait(&status) > 0;) assert_int_equal(status, 0);
  assert_int_equal(folder.file_count(), 1);
}

}  // namespace

// The linker sends the cache's writes here.
extern "C" ssize_t __real_write(int file, const void* bytes, size_t count);
extern "C" ssize_t __wrap_write(int file, const void* bytes, size_t count) {
  return __real_write(file, bytes, disk_is_full ? count / 2 : count);
}

int main() {
  const CMUnitTest tests[] = {
      cmocka_unit_test(an_entry_is_found_by_its_identity_alone_and_is_private),
      cmocka_unit_test(any_damage_or_other_version_is_a_miss),
      cmocka_unit_test(it_is_capped_and_leaves_other_files_alone),
      cmocka_unit_test(a_failed_write_leaves_nothing_and_raises_no_signal),
      cmocka_unit_test(eight_processes_share_an_empty_cache)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
