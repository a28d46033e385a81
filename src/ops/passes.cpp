#include "ops/passes.h"

#include <algorithm>

#include "core/simplify.h"
#include "core/small_vector.h"
#include "ops/shapes.h"
#include "ops/slots.h"

namespace tadwise {
namespace {

// The problems of one call's passes. Where the stream cannot fuse a pass, they are its fallback's.
class StatedPasses {
 public:
  StatedPasses(Call& call, const Schedule& schedule, const Shape& shape)
      : call_(call), schedule_(schedule), shape_(shape) {
    const size_t count = schedule.temporaries.size();
    std::fill_n(temporaries_.grow(count), count, nullptr);
  }

  // States every problem afresh, from the operands' present addresses and layouts.
  void state() {
    problems_.clear();
    passes_.clear();
    later_problems_.clear();
    add(schedule_.passes);
  }

  [[nodiscard]] std::span<const AnyProblem> problems() const {
    return {problems_.begin(), problems_.size()};
  }

  // Whether the output may be written over the input. If the output's pass reads the input, the
  // output must span that pass's whole domain, so that each element is read just before it is
  // written. No later pass may read the input at all.
  [[nodiscard]] bool may_overwrite(int input, int output) const {
    bool is_written = false;
    for (const Pass* pass : passes_) {
      const bool writes = (pass->writes >> output & 1) != 0;
      const bool conflicts =
          is_written || (writes && (pass->writes_each_element >> output & 1) == 0);
      if (conflicts && (pass->reads >> input & 1) != 0) return false;
      is_written |= writes;
    }
    return true;
  }

 private:
  void add(const Passes& passes) {
    for (const auto& pass : passes) {
      switch (pass->kind) {
        case Pass::Kind::map: add_map(*pass); break;
        case Pass::Kind::reduce: add_reduce(*pass); break;
        case Pass::Kind::rows: add_rows(*pass); break;
        case Pass::Kind::scan: add_scan(*pass); break;
      }
    }
  }

  void add_map(const Pass& pass) {
    auto& problem = start<Problem>(pass);
    simplify(problem, problem.input_count);
    finish(pass, &problem);
  }

  void add_reduce(const Pass& pass) {
    auto& problem = start<ReduceProblem>(pass);
    std::ranges::copy(pass.reducers, problem.ops);
    problem.primary_input = largest_input(problem);
    simplify_rows(pass, problem, problem.primary_input);
    finish(pass, &problem);
  }

  void add_rows(const Pass& pass) {
    auto& problem = start<RowsProblem>(pass);
    problem.primary =
        pass.first_element_slot >= 0 ? pass.first_element_slot : largest_input(problem);
    simplify_rows(pass, problem, problem.primary);
    call_.stream().can_fuse(problem) ? finish(pass, &problem) : add(pass.fallback);
  }

  void add_scan(const Pass& pass) {
    auto& problem = start<ScanProblem>(pass);
    simplify(problem, problem.input_count, true, kKeepOrder);
    finish(pass, &problem);
  }

  static void simplify_rows(const Pass& pass, Problem& problem, int primary) {
    simplify(problem, primary, true, pass.keeps_row_order ? kKeepOrder : primary);
  }

  // A problem with the pass's program and operands, over its kept axes and then its row's.
  template <class KindOfProblem>
  KindOfProblem& start(const Pass& pass) {
    allocate_temporaries(pass);
    KindOfProblem& problem = new_problem<KindOfProblem>();
    Layout& layout = problem.layout;
    problem.program = &pass.program;
    problem.is_batch_invariant = call_.is_batch_invariant_along(pass.row, shape_);
    problem.input_count = pass.input_count;
    layout.slot_count = static_cast<int>(pass.slots.size());
    problem.output_count = layout.slot_count - pass.input_count;

    const SlotFiller filler{call_.inputs(),
                            call_.outputs(),
                            shape_,
                            {temporaries_.begin(), temporaries_.size()},
                            schedule_.temporaries};
    for (int slot = 0; slot < layout.slot_count; ++slot)
      problem.operands[slot] = filler.operand_of(pass.slots[slot]);
    layout.rank = 0;
    for (AxisSet axes : {pass.kept, pass.row}) {
      layout.kept_rank = layout.rank;
      for (; axes != 0; axes &= axes - 1, ++layout.rank) {
        const int axis = std::countr_zero(axes);
        layout.extent[layout.rank] = shape_.extent[axis];
        for (int slot = 0; slot < layout.slot_count; ++slot)
          layout.stride[layout.rank][slot] = filler.stride_of(pass.slots[slot], axis);
      }
    }
    return problem;
  }

  // Returns an uninitialised problem, since one is too large to be zeroed. The first is kept in
  // this object, on the stack, so that a call of one pass allocates nothing.
  // Later ones go on the heap.
  template <class KindOfProblem>
  KindOfProblem& new_problem() {
    static_assert(sizeof(KindOfProblem) <= sizeof first_problem_);
    static_assert(std::is_trivially_destructible_v<KindOfProblem>);
    if (problems_.empty()) return *new (first_problem_) KindOfProblem;
    const auto owner = std::make_shared_for_overwrite<KindOfProblem>();
    later_problems_.push_back(owner);
    return *owner;
  }

  void finish(const Pass& pass, AnyProblem problem) {
    problems_.push_back(problem);
    passes_.push_back(&pass);
  }

  void allocate_temporaries(const Pass& pass) {
    for (const Binding& slot : std::span(pass.slots).subspan(pass.input_count)) {
      if (slot.kind != Binding::Kind::temporary || temporaries_[slot.number] != nullptr) continue;
      temporaries_[slot.number] =
          call_.allocate_temporary(static_cast<size_t>(count_along(shape_, slot.axes)) *
                                   size_of(schedule_.temporaries[slot.number]));
    }
  }

  Call& call_;
  const Schedule& schedule_;
  const Shape& shape_;
  SmallVector<std::byte*, 8> temporaries_;  // null until a pass writes one
  alignas(ReduceProblem) std::byte first_problem_[sizeof(ReduceProblem)];
  std::vector<std::shared_ptr<const void>> later_problems_;
  SmallVector<AnyProblem, 4> problems_;
  SmallVector<const Pass*, 4> passes_;  // of those problems
};

}  // namespace

CallDomains domains_of(const Shape& shape, std::span<const View> inputs,
                       std::span<const View> outputs, std::optional<AxisSet> axes,
                       bool is_batch_invariant) {
  const int rank = shape.rank;
  CallDomains domains{.rank = rank,
                      .call = domain_of(shape, rank),
                      .empty = empty_axes(shape),
                      .default_axes = axes.value_or(0),
                      .has_default_axes = axes ? 1U : 0U,
                      .input_count = static_cast<int32_t>(inputs.size())};
  // With batch invariance, a batch of one row must get the same schedule as a larger one, or its
  // bits could differ. So each axis of extent 1 but the last counts as part of the call's domain,
  // and of the domain of every input whose rank reaches it.
  const AxisSet batch_axes = is_batch_invariant ? all_axes(rank) >> 1 & ~domains.call : 0;
  domains.call |= batch_axes;
  AxisSet* next = domains.operands.data();
  for (const View& input : inputs)
    *next++ = domain_of(input.shape, rank) | (batch_axes & ~all_axes(rank - input.shape.rank));
  for (const View& output : outputs)
    *next++ = output.shape.rank == rank ? domain_of(output.shape, rank) : 0;
  return domains;
}

void run_schedule(Call& call, const Schedule& schedule, const Shape& shape) {
  StatedPasses passes(call, schedule, shape);
  // An input that is copied aside gets a new layout, for which other passes may be chosen.
  do {
    passes.state();
  } while (call.resolve_overlap(
      [&](int input, int output) { return passes.may_overwrite(input, output); }));
  call.run(passes.problems());
}

void run_formula(Call& call, const TypedExpression& typed, const Shape& shape,
                 std::optional<AxisSet> axes) {
  const CallDomains domains = domains_of(shape, call.inputs(), call.outputs(), axes,
                                         call.stream().device().is_batch_invariant());
  std::unique_ptr<TypedExpression::Schedules::Entry> uncached;
  run_schedule(call, typed.schedule_for(domains, uncached), shape);
}

}  // namespace tadwise
