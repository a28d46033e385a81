#include "cpu/graph.h"

#include <cstring>
#include <exception>

#include "cpu/planners.h"
#include "cpu/runtime/host_buffer.h"
#include "ir/program_builder.h"

namespace tadwise::cpu {

template <class KindOfPlan>
class CpuGraph::PlanOf final : public Plan {
 public:
  explicit PlanOf(const auto& make_plan) : plan(make_plan()) {}
  void run(const Runner& runner) const override { run_plan(runner, plan); }

  const KindOfPlan plan;
};

// Returns a copy of the problem that the call owns, and that has a program which the graph owns.
template <class KindOfProblem>
AnyProblem CpuGraph::keep(const KindOfProblem& problem, Call& call) {
  const auto copy = std::make_shared<KindOfProblem>(problem);
  call.problems.push_back(copy);
  if constexpr (std::is_base_of_v<Problem, KindOfProblem>) {
    std::unique_ptr<Program>& program = programs_[problem.program->fingerprint];
    if (!program) program = copy_of(*problem.program);
    copy->program = program.get();
    for (Operand& operand : std::span(copy->operands, problem.layout.slot_count)) {
      if (operand.source == Source::value && operand.data != nullptr)
        call.host_scalars.push_back(&operand);
    }
  }
  return copy.get();
}

void CpuGraph::add_call(const Target& target, std::span<const AnyProblem> problems,
                        CallReport& report) {
  Call call;
  const auto keep_plan = [&](const auto& make_plan) {
    auto kept = std::make_unique<PlanOf<decltype(make_plan())>>(make_plan);
    if (report.is_verbose) note_method(report, kept->plan, target.isa);
    call.plans.push_back(std::move(kept));
  };
  for (const AnyProblem& any : problems) {
    const AnyProblem kept = std::visit([&](auto* problem) { return keep(*problem, call); }, any);
    choose_planner(target, kept, keep_plan);
  }
  calls_.push_back(std::move(call));
}

std::byte* CpuGraph::lend_temporary(size_t bytes) {
  return temporaries_.lend(bytes, [&] {
    const auto buffer = std::make_shared<HostBuffer>(bytes);
    return GraphBuffers::Memory(buffer, buffer->data());
  });
}

void CpuGraph::run(const Runner& runner) {
  const std::lock_guard lock(launch_mutex_);
  std::exception_ptr first_error;
  for (const Call& call : calls_) {
    try {
      run(runner, call);
    } catch (const Error& error) {
      if (error.status() != TADWISE_INVALID_ARGUMENT) throw;
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

// As in a direct call, the scalars are read before the call writes anything.
void CpuGraph::run(const Runner& runner, const Call& call) {
  for (Operand* scalar : call.host_scalars)
    std::memcpy(&scalar->bits, scalar->data, size_of(scalar->dtype));
  for (const auto& plan : call.plans) {
    plan->run(runner);
    bad_indices_.fail_if_any();
  }
}

}  // namespace tadwise::cpu
