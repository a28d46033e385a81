#include "cuda/runtime/fault_record.h"

#include "core/out_of_range.h"

namespace tadwise::cuda {
namespace {

void take_range_fault(tw::RangeFault& record, tw::RangeFault& found) {
  const tw::i64 value = std::atomic_ref(record.value).load();
  if (const tw::i64 extent_plus_1 = std::atomic_ref(record.extent_plus_1).exchange(0))
    found = {value, extent_plus_1};
}

void fail_if_out_of_range(Checked what, const tw::RangeFault& fault) {
  if (fault.extent_plus_1 != 0) fail_out_of_range(what, fault.value, fault.extent_plus_1 - 1);
}

}  // namespace

void take_faults(tw::Faults& record, tw::Faults& found) {
  take_range_fault(record.gather_index, found.gather_index);
  take_range_fault(record.scatter_index, found.scatter_index);
  take_range_fault(record.offset, found.offset);
  found.bad_counts |= std::atomic_ref(record.bad_counts).exchange(0);
}

void fail_if_any(const tw::Faults& faults) {
  fail_if_out_of_range(Checked::gather_index, faults.gather_index);
  fail_if_out_of_range(Checked::scatter_index, faults.scatter_index);
  fail_if_out_of_range(Checked::offset, faults.offset);
  if (faults.bad_counts != 0) {
    refuse("repeat_tads was given counts on the GPU that were negative, or that did not add up to ",
           "out's extent along the axis");
  }
}

}  // namespace tadwise::cuda
