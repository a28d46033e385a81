// Merges the plans of independent calls into one with few launches. kernels/access/list.cuh shows
// how a launch takes several problems.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cuda/plan/plan.h"

namespace tadwise::cuda {

// The first launches of all the plans come first, then their second ones, and so on. Within one
// such round, launches with the same kernel and the same shape of block become one.
class ListPlanner {
 public:
  explicit ListPlanner(const DeviceProperties& device) : device_(device) {
    device_.is_for_list = true;
  }

  // Plans one call's problems, as `make_plan` does, and copies all that it needs of them. They must
  // have no counts or offsets.
  void add(std::span<const AnyProblem> problems, int largest_cluster = 0);

  // It refers to programs that this planner owns.
  [[nodiscard]] Plan merged_plan() const;

 private:
  // What launches must share to be merged.
  struct Kind {
    size_t round;
    size_t kernel;
    int threads;
    int cluster;

    auto operator<=>(const Kind&) const = default;
  };

  // A launch of one of the plans. Its argument slots count their words from its first.
  struct Item {
    LaunchShape shape;
    size_t first_argument;
    size_t argument_count;
    size_t first_slot;
    size_t slot_count;
  };

  size_t kernel_number(const KernelSpec& kernel);
  void add_arguments(Plan& plan, const Item& item) const;
  void add_single_launch(Plan& plan, const KernelSpec& kernel, const Item& item) const;
  // Adds a launch of as many of the first items as one takes, and returns their number.
  size_t add_list_launch(Plan& plan, KernelSpec kernel, std::span<const Item> items) const;

  DeviceProperties device_;
  std::map<std::string, size_t, std::less<>> kernel_numbers_;  // by key
  std::vector<KernelSpec> kernels_;
  std::vector<std::unique_ptr<Program>> programs_;  // of those kernels
  std::map<Kind, std::vector<Item>> items_;
  std::vector<uint64_t> arguments_;
  std::vector<ArgumentSlot> argument_slots_;
  size_t scratch_bytes_ = 0;
};

}  // namespace tadwise::cuda
