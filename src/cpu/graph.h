// A graph on the CPU: the list of the recorded calls' plans. A launch runs them in order, and so is
// spared the checks, the typing and the planning.
//
// A plan refers to its problem, and that to its program and to the call's temporaries. The graph
// owns all of those, so it outlives the expressions and the stream.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "core/graph_buffers.h"
#include "cpu/runtime/runner.h"
#include "ir/program.h"

namespace tadwise::cpu {

class CpuGraph final : public ExecutableGraph {
 public:
  using ExecutableGraph::ExecutableGraph;

  // The next four are for recording, by one thread at a time.

  // The target of `add_call` must report to this.
  BadIndices& bad_indices() { return bad_indices_; }
  // If it throws, the call is left out.
  void add_call(const Target& target, std::span<const AnyProblem> problems, CallReport& report);
  std::byte* lend_temporary(size_t bytes);
  void take_back_temporary(const std::byte* data) noexcept { temporaries_.take_back(data); }

  // A bad index, offset or count ends only its own call, and the first is reported at the end.
  void run(const Runner& runner);

 private:
  class Plan {
   public:
    Plan() = default;
    Plan(const Plan&) = delete;
    Plan& operator=(const Plan&) = delete;
    virtual ~Plan() = default;
    virtual void run(const Runner& runner) const = 0;
  };
  template <class KindOfPlan>
  class PlanOf;

  struct Call {
    std::vector<std::shared_ptr<const void>> problems;
    std::vector<Operand*> host_scalars;  // in those problems
    std::vector<std::unique_ptr<Plan>> plans;
  };

  template <class KindOfProblem>
  AnyProblem keep(const KindOfProblem& problem, Call& call);
  void run(const Runner& runner, const Call& call);

  std::map<decltype(Program::fingerprint), std::unique_ptr<Program>> programs_;
  GraphBuffers temporaries_;
  std::vector<Call> calls_;
  BadIndices bad_indices_;
  std::mutex launch_mutex_;
};

}  // namespace tadwise::cpu
