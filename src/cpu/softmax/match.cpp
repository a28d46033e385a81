#include "cpu/softmax/match.h"

#include "ir/program_builder.h"
#include "ir/softmax.h"
#include "ir/stages.h"

namespace tadwise::cpu {

// A ProgramBuilder gives the existing node when asked for one that it already has. So this copies
// the program into a builder, and then adds a softmax of the same logits. The program is that
// softmax exactly if the builder gives back the program's own result.
std::unique_ptr<PlainSoftmax> find_plain_softmax(const RowsProblem& problem) {
  const Program& program = *problem.program;
  const Node& first = program.result(0);
  if (first.op != Op::scaled_exp || program.results.size() > 2) return nullptr;
  ProgramBuilder builder;
  std::vector<int> renumbered;
  for (const Node& node : program.nodes) renumbered.push_back(builder.copy(node, renumbered));
  const Stages stages(program);
  if (stages.known_after[first.arguments[0]] != 0) return nullptr;

  const int logits = renumbered[first.arguments[0]];
  if (program.results.size() == 2) {
    const bool is_row_output = (program.row_slots >> (problem.input_count + 1) & 1) != 0;
    if (!is_row_output || renumbered[program.results[1]] !=
                              builder.collect(Op::reduce, ReduceOp::logsumexp, first.type, logits))
      return nullptr;
  }
  for (const bool zero_masked : {false, true}) {
    if (add_softmax(builder, logits, {.log = false, .zero_masked = zero_masked}, 0) !=
        renumbered[program.results[0]])
      continue;
    auto softmax = std::make_unique<PlainSoftmax>();
    builder.finish({logits}, softmax->logits);
    softmax->zero_masked = zero_masked;
    return softmax;
  }
  return nullptr;
}

}  // namespace tadwise::cpu
