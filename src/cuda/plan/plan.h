// What the GPU is to do for one call, as a value. Making a plan touches no CUDA API and no
// operand's memory, so the planners can be tested with no GPU. runtime/executor.h runs one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "core/small_vector.h"
#include "cuda/plan/kernel_spec.h"

namespace tadwise::cuda {

struct LaunchShape {
  int64_t blocks = 1;  // grids and blocks are one-dimensional
  int threads = 1;
  int shared_bytes = 0;  // dynamic; the kernels have no static shared memory
  int cluster = 1;
  // Lets it start before the previous launch ends (sm_90), since it waits for that one itself.
  bool dependent = false;
};

struct Launch {
  size_t kernel;  // which of the plan's
  LaunchShape shape;
  size_t first_argument;  // its tw::Parameters, among the plan's words
  size_t argument_count;
  size_t first_operand;  // where the operands' addresses begin, among those words
};

inline constexpr int kScratchAlignment = 256;  // in bytes

// An address that is not known until the plan runs.
struct LateAddress {
  enum class Base : uint8_t {
    scratch,  // the plan's scratch memory
    faults,   // the stream's tw::Faults
  } base;
  size_t offset = 0;
};

// A word of the arguments that the executor fills in.
struct ArgumentSlot {
  size_t word;
  LateAddress address;
};

// Counts or offsets in host memory, which the executor copies to scratch memory as dense i64.
struct IntegersUpload {
  IntegerList integers;
  size_t scratch_offset;
};

// Counts or offsets as a kernel reads them. Those from host memory are at `uploaded`.
struct DeviceIntegers : IntegerList {
  std::optional<LateAddress> uploaded;
};

// It refers to the problems' programs and host integers, which must outlive it. An ordinary plan
// fits its inline storage, so a warm call allocates nothing for it.
struct Plan {
  SmallVector<KernelSpec, 2> kernels;
  SmallVector<Launch, 4> launches;  // in order
  SmallVector<uint64_t, 256> arguments;
  SmallVector<ArgumentSlot, 8> argument_slots;
  SmallVector<IntegersUpload, 1> uploads;
  size_t scratch_bytes = 0;

  // Returns the kernel's number.
  size_t add_kernel(const KernelSpec& kernel) {
    kernels.push_back(kernel);
    return kernels.size() - 1;
  }

  // Appends a launch, whose tw::Parameters are the geometry and then the nest's operands and axes.
  template <class Geometry>
  void add_launch(size_t kernel, const LaunchShape& shape, const LoopNest& nest,
                  const Geometry& geometry) {
    add_launch_bytes(kernel, shape, nest, std::as_bytes(std::span(&geometry, 1)));
  }

  // Appends a struct of 8-byte fields to the last launch's parameters.
  template <class Fields>
  void extend_launch(const Fields& fields) {
    static_assert(sizeof fields % 8 == 0);
    std::memcpy(arguments.grow(sizeof fields / 8), &fields, sizeof fields);
    launches[launches.size() - 1].argument_count += sizeof fields / 8;
  }

  // Has the executor write `address` at that byte of the last launch's tw::Parameters.
  void set_late_address(size_t byte, LateAddress address);

  // Has the executor write `address` as the address of that slot's operand in that launch.
  void set_late_operand(size_t launch, int slot, LateAddress address);

  // Reserves uninitialised device memory.
  LateAddress add_scratch(size_t bytes);

  // Has integers in host memory uploaded, and describes them as they will be on the device.
  DeviceIntegers on_device(const IntegerList& integers);

 private:
  void add_launch_bytes(size_t kernel, const LaunchShape& shape, const LoopNest& nest,
                        std::span<const std::byte> geometry);
};

// Plans the problems to run in order. It is a pure function of its arguments. A problem that would
// have clusters above `largest_cluster`, unless that is 0, is planned again with that limit.
Plan make_plan(const DeviceProperties& device, std::span<const AnyProblem> problems,
               int largest_cluster = 0);

// How many blocks the problem's clusters would have: 1 if it needs none, and 0 if it should not be
// fused. Only a problem with more than 0 may be planned.
int cluster_for_rows(const DeviceProperties& device, const RowsProblem& problem);

}  // namespace tadwise::cuda
