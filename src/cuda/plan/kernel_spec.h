// One kernel to compile: all that its source depends on.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "cuda/kernels/base/config.h"
#include "cuda/plan/loop_nest.h"

namespace tadwise::cuda {

// The type of the configuration says which family a kernel is of.
using FamilyConfig = std::variant<tw::MapConfig, tw::TiledMapConfig, tw::RowsConfig, tw::ScanConfig,
                                  tw::ReduceConfig, tw::TiledReduceConfig, tw::RaggedConfig,
                                  tw::ScatterConfig, tw::BinsConfig, tw::SegmentsConfig,
                                  tw::KeysConfig, tw::TopKConfig, tw::SampleConfig>;

struct Family {
  const char* kernel_name;      // of the extern "C" entry point
  std::string_view header;      // in kernels/; it defines `run`
  std::string_view config;      // the type of its configuration
  std::string_view parameters;  // the type of its one argument
};

// What a planner expects of one of the kernel's threads.
struct ThreadBudget {
  int evaluations;  // how many copies of the expression it has, once its loops are unrolled
  int max_threads;  // in its block
  int registers;    // that it should make do with, if the expression is small
  int cost = -1;    // of one evaluation, if that is not of the whole program
};

struct KernelSpec {
  const Program* program;
  tw::LoaderConfig loader;
  tw::List<DType, kMaxSlots> dtypes;
  FamilyConfig config;
  int max_threads;  // this and the next are the kernel's __launch_bounds__
  int min_blocks;
  bool is_outlined;  // the expression is a function that is called, and not inlined

  [[nodiscard]] Family family() const;
  // A few plain words on how the kernel works, for TADWISE_VERBOSE.
  [[nodiscard]] std::string method() const;
};

// Equal keys mean equal sources. A warm call looks its kernel up by the key alone.
class KernelKey {
 public:
  explicit KernelKey(const KernelSpec& kernel);

  [[nodiscard]] std::string_view bytes() const { return {bytes_, size_}; }

 private:
  // The program's fingerprint, and then the spec's other fields without their padding.
  char bytes_[sizeof(Program::fingerprint) + sizeof(KernelSpec)];
  size_t size_;
};

KernelSpec make_kernel(const LoopNest& nest, const tw::LoaderConfig& loader,
                       const FamilyConfig& config, const ThreadBudget& budget);

}  // namespace tadwise::cuda
