// Plans softmax and reduction of rows that are too short or too odd for a team each. Such rows are
// staged in shared memory, as kernels/rows/short_rows.cuh draws.
#pragma once

#include "cuda/plan/loader.h"
#include "cuda/plan/plan.h"

namespace tadwise::cuda {

// What is done with the staged rows.
enum class RowUse : uint8_t { reduce, softmax, softmax_gradient };

// Whether staging suits the rows, with vectors of this length.
bool has_short_rows(const LoopNest& nest, int primary, int vector, RowUse use);

// All of a launch but the part of its configuration that is softmax's or reduce's own.
struct ShortRows {
  LoopNest nest;
  tw::LoaderConfig loader;
  tw::ShortRowsConfig config;
  ThreadBudget budget;
  LaunchShape shape;
  tw::ShortRowsGeometry geometry;

  void add_to(Plan& plan, const FamilyConfig& family_config) const {
    plan.add_launch(plan.add_kernel(make_kernel(nest, loader, family_config, budget)), shape, nest,
                    geometry);
  }
};

ShortRows stage_short_rows(const LoopNest& nest, int primary, int vector, RowUse use,
                           bool zero_masked = false);

}  // namespace tadwise::cuda
