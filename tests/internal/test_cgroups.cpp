// CPU quotas, in made-up copies of /proc and /sys.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "cpu/runtime/system_files.h"
// clang-format off
#include "support/cmocka_cpp.h"
// clang-format on

namespace {

namespace fs = std::filesystem;

int64_t cores_given(const std::map<std::string, std::string>& files) {
  std::string root = fs::temp_directory_path() / "tadwise-cgroups-XXXXXX";
  assert_non_null(mkdtemp(root.data()));
  for (const auto& [path, text] : files) {
    fs::create_directories(fs::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }
  const int64_t cores = tadwise::cpu::cores_in_cgroups(root);
  fs::remove_all(root);
  return cores;
}

TEST(version_1_with_a_quota_on_a_group_above_ours) {
  const std::string top = "/sys/fs/cgroup/cpu,cpuacct";
  const std::string other_mounts(9000, '\n');
  assert_int_equal(
      cores_given(
          {{"/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/slurm/job_7/step_0\n0::/"},
           {"/proc/self/mountinfo",
            other_mounts + "30 25 0:26 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
                "31 25 0:27 / " + top + " rw shared:9 - cgroup cgroup rw,cpu,cpuacct"},
           {top + "/cpu.cfs_quota_us", "-1"},
           {top + "/cpu.cfs_period_us", "100000"},
           {top + "/other/cpu.cfs_quota_us", "100000"},
           {top + "/other/cpu.cfs_period_us", "100000"},
           {top + "/slurm/job_7/cpu.cfs_quota_us", "250000"},
           {top + "/slurm/job_7/cpu.cfs_period_us", "100000"},
           {top + "/slurm/job_7/step_0/cpu.cfs_quota_us", "-1"},
           {top + "/slurm/job_7/step_0/cpu.cfs_period_us", "100000"}}),
      3);
}

TEST(version_1_in_a_container_that_mounts_its_own_group) {
  assert_int_equal(
      cores_given({{"/proc/self/cgroup", "1:cpu:/docker/abc/worker"},
                   {"/proc/self/mountinfo", "31 25 0:27 /docker/abc /cg ro - cgroup cgroup rw,cpu"},
                   {"/cg/cpu.cfs_quota_us", "800000"},
                   {"/cg/cpu.cfs_period_us", "100000"},
                   {"/cg/worker/cpu.cfs_quota_us", "100000"},
                   {"/cg/worker/cpu.cfs_period_us", "50000"}}),
      2);
}

TEST(version_2_takes_the_lowest_quota_on_the_way_up) {
  assert_int_equal(
      cores_given({{"/proc/self/cgroup", "0::/pods/a:b/main"},
                   {"/proc/self/mountinfo", "31 25 0:27 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw"},
                   {"/sys/fs/cgroup/pods/cpu.max", "900000 100000"},
                   {"/sys/fs/cgroup/pods/a:b/cpu.max", "400000 100000"},
                   {"/sys/fs/cgroup/pods/a:b/main/cpu.max", "max 100000"}}),
      4);
}

TEST(no_files_mean_no_quota) { assert_int_equal(cores_given({}), INT32_MAX); }

}  // namespace

int main() {
  const CMUnitTest tests[] = {cmocka_unit_test(version_1_with_a_quota_on_a_group_above_ours),
                              cmocka_unit_test(version_1_in_a_container_that_mounts_its_own_group),
                              cmocka_unit_test(version_2_takes_the_lowest_quota_on_the_way_up),
                              cmocka_unit_test(no_files_mean_no_quota)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
