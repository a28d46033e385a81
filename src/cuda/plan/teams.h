// What the planners of rows, reductions and scans share: how vectors run through rows, and how the
// teams of kernels/collective/team.cuh are launched.
#pragma once

#include "cuda/plan/loader.h"
#include "cuda/plan/plan.h"

namespace tadwise::cuda {

// Whether the rows are columns in memory: the primary operand's elements are closer together from
// one row to the next than along a row.
bool rows_are_columns(const LoopNest& nest, int primary);

// Whether the primary operand's elements down a column are a multiple of so many bytes apart.
bool has_pitch_of(const LoopNest& nest, int primary, int bytes);

// How teams step through the rows.
struct RowVectors {
  tw::LoaderConfig loader;
  int aligned_to;       // the slot in which a peeled row's vectors are aligned, or kNoSlot
  int primary;          // the operand whose layout the vectors follow
  bool by_column;       // a vector has one element of each of several rows
  bool peeled;          // each row has edges beside its vectors
  int64_t along_axis;   // how many vectors cover the axis that they follow
  int64_t steps;        // that a team takes over a whole row
  int64_t total_teams;  // one for each row, or for each vector of columns

  [[nodiscard]] int length() const { return loader.vector; }
  // How many teams side by side cover `columns` columns. But if the axis has no more than
  // `whole_columns`, it returns the teams that cover the whole axis.
  [[nodiscard]] int adjacent_teams(int columns, int whole_columns) const;
};

// How vectors may cover an axis that they do not divide. Where they may not, they get shorter.
struct TailPolicy {
  tw::Tail tail = tw::Tail::none;
  int least_vectors = 0;  // that the axis must have for it
};

// The longest vectors, up to `longest`, that cover `axis` with little waste.
Vectors fit_vectors(const LoopNest& nest, int axis, int longest, TailPolicy policy);

// Vectors along the rows, of up to `longest` elements. A row of one axis is peeled if need be, and
// the policy is for one of several.
RowVectors vectors_along_rows(const LoopNest& nest, int primary, int longest,
                              TailPolicy policy = {});

// Vectors of up to `longest` adjacent columns.
RowVectors vectors_across_columns(const LoopNest& nest, int primary, int longest,
                                  TailPolicy policy);

// How many threads and blocks work on a row.
struct TeamShape {
  tw::Team kind;
  tw::Span span = tw::Span::block;
  int lanes = 1;      // in one block
  int teams = 1;      // in one block
  int64_t parts = 1;  // blocks that share a row

  [[nodiscard]] int threads() const { return lanes * teams; }
};

tw::TeamConfig team_config(const RowVectors& vectors, const TeamShape& shape);

// The shared memory in which a block merges its states, of `state_bytes` for each row.
int merging_bytes(const RowVectors& vectors, const TeamShape& shape, int state_bytes);

// The geometry of a kernel whose blocks each take `steps_per_part` of a row.
tw::TeamGeometry team_geometry(const LoopNest& nest, const RowVectors& vectors,
                               const TeamShape& shape, int64_t steps_per_part);

// A launch with a block for each part of each row.
LaunchShape team_launch(const RowVectors& vectors, const TeamShape& shape, int shared_bytes);

// Gives the last launch scratch memory for its partial results, which take `team_bytes` for each
// part of each team. It then turns `launch` and `geometry` into those of the launch that merges the
// parts, and returns the address that this one needs too.
LateAddress prepare_merge(Plan& plan, const LoopNest& nest, const TeamShape& shape,
                          int64_t team_bytes, LaunchShape& launch, tw::TeamGeometry& geometry);

}  // namespace tadwise::cuda
