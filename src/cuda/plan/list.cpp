#include "cuda/plan/list.h"

#include <algorithm>

#include "core/rounding.h"
#include "ir/program_builder.h"

namespace tadwise::cuda {
namespace {

// A launch copies all of its argument, whether that is used or not. So a kernel for lists comes in
// two sizes, of which the second is the most that CUDA allows.
constexpr size_t kShortListBytes = 4096;
constexpr size_t kLongListBytes = 32764;

// What tw::ListItem and tw::ListParameters add to each problem's parameters.
constexpr size_t kWordsAddedToItem = 3;

// How many items with arguments of so many words a launch has room for, if there are `wanted`.
size_t list_capacity(size_t argument_count, size_t wanted) {
  const size_t item_bytes = 8 * (argument_count + kWordsAddedToItem);
  return (wanted * item_bytes <= kShortListBytes ? kShortListBytes : kLongListBytes) / item_bytes;
}

}  // namespace

size_t ListPlanner::kernel_number(const KernelSpec& kernel) {
  const KernelKey key(kernel);
  if (const auto found = kernel_numbers_.find(key.bytes()); found != kernel_numbers_.end())
    return found->second;
  kernels_.push_back(kernel);
  kernels_.back().program = programs_.emplace_back(copy_of(*kernel.program)).get();
  return kernel_numbers_[std::string(key.bytes())] = kernels_.size() - 1;
}

void ListPlanner::add(std::span<const AnyProblem> problems, int largest_cluster) {
  const Plan plan = make_plan(device_, problems, largest_cluster);
  const size_t scratch_start = scratch_bytes_;
  scratch_bytes_ += round_up(static_cast<int64_t>(plan.scratch_bytes), kScratchAlignment);
  for (size_t round = 0; round < plan.launches.size(); ++round) {
    const Launch& launch = plan.launches[round];
    Item item{launch.shape, arguments_.size(), launch.argument_count, argument_slots_.size(), 0};
    // The launch before it may now be another plan's.
    item.shape.dependent = false;
    const uint64_t* words = &plan.arguments[launch.first_argument];
    arguments_.insert(arguments_.end(), words, words + launch.argument_count);
    for (ArgumentSlot slot : plan.argument_slots) {
      if (slot.word < launch.first_argument) continue;
      slot.word -= launch.first_argument;
      if (slot.word >= launch.argument_count) continue;
      if (slot.address.base == LateAddress::Base::scratch) slot.address.offset += scratch_start;
      argument_slots_.push_back(slot);
      ++item.slot_count;
    }
    const size_t kernel = kernel_number(plan.kernels[launch.kernel]);
    items_[{round, kernel, launch.shape.threads, launch.shape.cluster}].push_back(item);
  }
}

void ListPlanner::add_arguments(Plan& plan, const Item& item) const {
  const size_t first_word = plan.arguments.size();
  std::copy_n(&arguments_[item.first_argument], item.argument_count,
              plan.arguments.grow(item.argument_count));
  for (const ArgumentSlot& slot :
       std::span(argument_slots_).subspan(item.first_slot, item.slot_count))
    plan.argument_slots.push_back({first_word + slot.word, slot.address});
}

void ListPlanner::add_single_launch(Plan& plan, const KernelSpec& kernel, const Item& item) const {
  plan.launches.push_back(
      {plan.add_kernel(kernel), item.shape, plan.arguments.size(), item.argument_count, 0});
  add_arguments(plan, item);
}

// Writes a tw::ListParameters.
size_t ListPlanner::add_list_launch(Plan& plan, KernelSpec kernel,
                                    std::span<const Item> items) const {
  const size_t capacity = list_capacity(items.front().argument_count, items.size());
  const size_t first_word = plan.arguments.size();
  const size_t words = capacity * (items.front().argument_count + kWordsAddedToItem);
  std::fill_n(plan.arguments.grow(capacity), capacity, UINT32_MAX);

  LaunchShape shape = items.front().shape;
  shape.blocks = 0;
  size_t count = 0;
  for (const Item& item : items.first(std::min(capacity, items.size()))) {
    if (count > 0 && shape.blocks + item.shape.blocks > device_.index_limit) break;
    plan.arguments[first_word + count++] = shape.blocks;
    add_arguments(plan, item);
    plan.arguments.push_back(shape.blocks);
    plan.arguments.push_back(item.shape.blocks);
    shape.blocks += item.shape.blocks;
    shape.shared_bytes = std::max(shape.shared_bytes, item.shape.shared_bytes);
  }
  const size_t unused_words = first_word + words - plan.arguments.size();
  std::fill_n(plan.arguments.grow(unused_words), unused_words, 0);

  kernel.loader.list_capacity = static_cast<int>(capacity);
  plan.launches.push_back({plan.add_kernel(kernel), shape, first_word, words, 0});
  return count;
}

Plan ListPlanner::merged_plan() const {
  Plan plan;
  plan.scratch_bytes = scratch_bytes_;
  for (const auto& [kind, items] : items_) {
    const KernelSpec& kernel = kernels_[kind.kernel];
    if (items.size() == 1) {
      add_single_launch(plan, kernel, items.front());
      continue;
    }
    for (std::span<const Item> left = items; !left.empty();)
      left = left.subspan(add_list_launch(plan, kernel, left));
  }
  return plan;
}

}  // namespace tadwise::cuda
