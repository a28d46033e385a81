// tadwise_apply_each. A first loop checks every item, and a second states their problems. Checking
// twice costs less than keeping each item's views and problems, which are large.
#include <algorithm>
#include <exception>

#include "core/error.h"
#include "core/overlap.h"
#include "ops/apply.h"

namespace tadwise {
namespace {

// The range of addresses that holds one operand of one item.
struct Footprint {
  uintptr_t first;
  uintptr_t last;
  const tadwise_tensor* tensor;
  ArgumentName name;
  int32_t item;
  bool is_output;
};

void add_footprints(std::vector<Footprint>& footprints, std::span<const View> views,
                    TensorList tensors, int32_t item, bool are_outputs) {
  for (size_t number = 0; number < views.size(); ++number) {
    const View& view = views[number];
    const auto address = reinterpret_cast<uintptr_t>(view.data);
    if (view.count == 0) continue;
    footprints.push_back({address + view.lowest, address + view.highest, &tensors.tensors[number],
                          view.name, item, are_outputs});
  }
}

void check_apart(const Footprint& output, const Footprint& other) {
  if (output.item == other.item) return;
  View first;
  View second;
  first.read(output.tensor, output.name.text);
  second.read(other.tensor, other.name.text);
  const Overlap overlap = mutual_overlap(first, second);
  if (overlap == Overlap::none) return;
  refuse("item ", output.item, ": ", output.name,
         overlap == Overlap::certain ? " overlaps " : " may overlap ", other.name, " of item ",
         other.item, "; items must not depend on each other");
}

// Sweeps over the addresses, so that only operands whose ranges meet are compared. Inputs are not
// compared with each other, since all the items may share one.
void check_items_apart(std::vector<Footprint>& footprints) {
  std::ranges::sort(footprints, {}, &Footprint::first);
  std::vector<const Footprint*> open_outputs;
  std::vector<const Footprint*> open_inputs;
  for (const Footprint& next : footprints) {
    const auto has_ended = [&](const Footprint* open) { return open->last < next.first; };
    std::erase_if(open_outputs, has_ended);
    for (const Footprint* output : open_outputs) check_apart(*output, next);
    if (next.is_output) {
      std::erase_if(open_inputs, has_ended);
      for (const Footprint* input : open_inputs) check_apart(next, *input);
    }
    (next.is_output ? open_outputs : open_inputs).push_back(&next);
  }
}

TensorList tensors_of_item(TensorList list, int32_t item) {
  if (list.count == 0) return list;
  return {list.tensors + int64_t{item} * list.count, list.count};
}

Error about_item(int32_t item, const Error& error) {
  return {error.status(), concat("item ", item, ": ", error.what())};
}

}  // namespace

void apply_each(Call& call, const Expression* expression, TensorList inputs, AxisList axes,
                TensorList outputs, int32_t item_count) {
  if (item_count < 0) refuse("item_count ", item_count, " is negative");
  if (item_count == 0) return;
  check_list(inputs, "inputs", or_identity(expression).input_count());
  check_list(outputs, "outputs", or_identity(expression).output_count());

  std::vector<Footprint> footprints;
  for (int32_t item = 0; item < item_count; ++item) {
    const TensorList item_inputs = tensors_of_item(inputs, item);
    const TensorList item_outputs = tensors_of_item(outputs, item);
    try {
      call.start_item(/*are_checked=*/false);
      const CheckedApply checked(call, expression, item_inputs, axes, item_outputs);
      call.check_outputs_apart();
    } catch (const Error& error) {
      throw about_item(item, error);
    }
    add_footprints(footprints, call.inputs(), item_inputs, item, false);
    add_footprints(footprints, call.outputs(), item_outputs, item, true);
  }
  check_items_apart(footprints);

  // A GPU collects the items, so that they can share launches. The CPU runs each one at once.
  std::unique_ptr<ProblemList> list;
  if (call.stream().device().type() == TADWISE_CUDA) {
    list = as_gpu(call.stream()).make_list();
    call.defer_to(*list);
  }
  std::exception_ptr first_bad_index;
  for (int32_t item = 0; item < item_count; ++item) {
    try {
      call.start_item(/*are_checked=*/true);
      CheckedApply(call, expression, tensors_of_item(inputs, item), axes,
                   tensors_of_item(outputs, item))
          .run();
    } catch (const Error& error) {
      // The CPU finds a bad index as it runs. As on a GPU, that does not stop the other items.
      if (list || error.status() != TADWISE_INVALID_ARGUMENT) throw about_item(item, error);
      if (!first_bad_index) first_bad_index = std::make_exception_ptr(about_item(item, error));
    }
  }
  if (list) list->run(call.report());
  if (first_bad_index) std::rethrow_exception(first_bad_index);
}

}  // namespace tadwise
