#include "cuda/plan/row_program.h"

#include <algorithm>
#include <cfloat>
#include <map>

#include "cuda/plan/reducer_sizes.h"
#include "ir/program_builder.h"
#include "ir/reducers.h"

namespace tadwise::cuda {
namespace {

// Rewrites the reductions that gain by a second pass over a held row. Below, s is the maximum of
// the thread's own elements of x, and the terms are exp(x - s).
//
//   variance(x), in f32   the variance of x - mean(x)
//   sum_exp(x)            the sum of the terms, which the merge rescales to the row's maximum
//   max(x)                if x has a sum_exp, the maximum that its merge finds anyway
//   logsumexp(x)          max(x) + log(sum_exp(x))
//   scaled_exp(x, m, k)   if values are held and m is a row value, the term times exp(s - m) * k
class ReductionRewriter {
 public:
  ReductionRewriter(const Program& source, tw::Hold hold)
      : source_(source), source_stages_(source), hold_(hold) {
    for (const Node& node : source.nodes) {
      if (node.op == Op::reduce &&
          (node.reducer == ReduceOp::sum_exp || node.reducer == ReduceOp::logsumexp))
        terms_[node.arguments[0]] = -1;
    }
  }

  const Program& write(Program& program) {
    for (const Node& node : source_.nodes) renumbered_.push_back(rewritten(node));
    std::vector<int> results;
    results.reserve(source_.results.size());
    for (const uint16_t result : source_.results) results.push_back(renumbered_[result]);
    program.row_slots = source_.row_slots;
    builder_.finish(results, program);
    return program;
  }

 private:
  int reduce(ReduceOp op, int argument, Scope scope = Scope::row) {
    return builder_.collect(Op::reduce, op, builder_.node(argument).type, argument,
                            static_cast<uint64_t>(scope));
  }

  // The node of the terms exp(x - s), given that of x in the source.
  int terms_of(int source_node) {
    int& terms = terms_.at(source_node);
    if (terms >= 0) return terms;
    const int x = renumbered_[source_node];
    const DType type = builder_.node(x).type;
    const int lowest = builder_.real(type == DType::f64 ? -DBL_MAX : -FLT_MAX, type);
    const int shift =
        builder_.apply(Op::max, type, reduce(ReduceOp::max, x, Scope::thread), lowest);
    return terms = builder_.apply(Op::scaled_exp, type, x, shift, builder_.real(1, type));
  }

  // Rewrites a scaled_exp of an x that has terms. Its factor is usually 1 over a sum, for which an
  // approximate reciprocal is close enough.
  int softmax_term(const Node& node) {
    const auto [x, shift, given_factor] = node.arguments;
    const DType type = node.type;
    int factor = renumbered_[given_factor];
    if (const Node quotient = builder_.node(factor);
        quotient.op == Op::divide && quotient.arguments[0] == builder_.real(1, type))
      factor = builder_.apply(Op::fast_reciprocal, type, quotient.arguments[1]);
    // A shift that varies along the row belongs to a softmax along other axes. It may be far below
    // the thread's maximum, and exp(s - m) would then overflow.
    if (hold_ == tw::Hold::inputs || !source_stages_.is_row_value[shift])
      return builder_.apply(Op::scaled_exp, type, renumbered_[x], renumbered_[shift], factor);
    const int terms = terms_of(x);
    const int own_shift = builder_.node(terms).arguments[1];
    return builder_.apply(
        Op::multiply, type, terms,
        builder_.apply(Op::scaled_exp, type, own_shift, renumbered_[shift], factor));
  }

  int rewritten(const Node& node) {
    const int argument = node.arguments[0];
    const DType type = node.type;
    if (node.op == Op::scaled_exp && terms_.contains(argument)) return softmax_term(node);
    if (node.op != Op::reduce) return builder_.copy(node, renumbered_);
    const auto max = [&] { return reduce(ReduceOp::max, terms_of(argument), Scope::max_of_terms); };
    const auto sum = [&] { return reduce(ReduceOp::sum_exp, terms_of(argument)); };
    if (node.reducer == ReduceOp::sum_exp) return sum();
    if (node.reducer == ReduceOp::max && terms_.contains(argument)) return max();
    if (node.reducer == ReduceOp::logsumexp) {
      const int usual = builder_.apply(Op::add, type, max(), builder_.apply(Op::log, type, sum()));
      const int is_infinite = builder_.apply(Op::isinf, DType::boolean, max());
      return builder_.apply(Op::where, type, is_infinite, max(), usual);
    }
    if (node.reducer == ReduceOp::variance && type == DType::f32) {
      const int x = renumbered_[argument];
      return reduce(ReduceOp::variance,
                    builder_.apply(Op::subtract, type, x, reduce(ReduceOp::mean, x)));
    }
    return builder_.copy(node, renumbered_);
  }

  const Program& source_;
  Stages source_stages_;
  tw::Hold hold_;
  ProgramBuilder builder_;
  std::vector<int> renumbered_;
  std::map<int, int> terms_;  // by the source's node; -1 until they are made
};

// A bound on the size of a reducer in kernels/rows/stage_reducers.cuh.
int stage_reducer_bytes(const Node& reduction, const Node& argument) {
  const int size = size_of(argument.type);
  const bool is_f32 = argument.type == DType::f32;
  switch (reduction.reducer) {
    case ReduceOp::sum_exp: return 2 * size;
    case ReduceOp::max:
    case ReduceOp::min: return size;
    case ReduceOp::variance: return is_f32 ? 12 : reducer_bytes(ReduceOp::variance, argument.type);
    case ReduceOp::sum:
    case ReduceOp::mean: return is_f32 ? 8 : 16;
    default: return reducer_bytes(reduction.reducer, argument.type);
  }
}

// Finds what each pass computes. A value is computed as late as possible: in the first pass that
// needs it. A sum over the rows takes its terms as early as possible, so
// that they need not be kept.
class PassFinder {
 public:
  PassFinder(RowPasses& found, tw::Hold hold)
      : found_(found),
        nodes_(found.program.nodes),
        stages_(found.stages),
        hold_(hold),
        first_pass_(nodes_.size(), -1),
        last_pass_(nodes_.size(), -1) {}

  void run() {
    found_.passes.resize(stages_.count + 1);
    found_.is_carried.resize(nodes_.size());
    std::vector<bool> is_used_row_value(nodes_.size());
    for (int number = 0; number <= stages_.count; ++number) {
      const std::vector<bool> is_needed = trace(roots_of(number), number);
      for (size_t node = 0; node < nodes_.size(); ++node)
        is_used_row_value[node] =
            is_used_row_value[node] || (is_needed[node] && stages_.is_row_value[node]);
    }
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (is_used_row_value[node] && nodes_[node].op != Op::literal)
        found_.row_value_bytes += std::max(size_of(nodes_[node].type), 4);
      for (int pass = first_pass_[node]; found_.is_carried[node] && pass < last_pass_[node]; ++pass)
        found_.passes[pass].carried_bytes += std::max(size_of(nodes_[node].type), 4);
    }
    add_up();
  }

 private:
  // The nodes whose values the pass gives to its reducers, sums and outputs.
  std::vector<int> roots_of(int number) {
    RowPass& pass = found_.passes[number];
    std::vector<int> roots;
    int state_bytes = 0;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      const Node& reduction = nodes_[node];
      if (reduction.op != Op::reduce || stages_.known_after[node] != number + 1 ||
          scope_of(reduction) == Scope::max_of_terms)
        continue;
      pass.reductions.push_back(node);
      pass.merges |= scope_of(reduction) == Scope::row;
      roots.push_back(reduction.arguments[0]);
      state_bytes += stage_reducer_bytes(reduction, nodes_[reduction.arguments[0]]);
    }
    // If any reducer has 8-byte fields, up to 4 bytes of padding may come before each.
    const int padding = pass.reductions.size() > 1 && has_wide_state(pass)
                            ? 4 * static_cast<int>(pass.reductions.size())
                            : 0;
    found_.state_bytes = std::max(found_.state_bytes, state_bytes + padding);

    int sum = 0;
    const Program& program = found_.program;
    for (int output = 0; output < std::ssize(program.results); ++output) {
      const int result = program.results[output];
      if (nodes_[result].op == Op::sum_rows) {
        if (stages_.known_after[result] == number) {
          pass.sums |= 1U << sum;
          roots.push_back(nodes_[result].arguments[0]);
        }
        ++sum;
      } else if (number == stages_.count) {
        roots.push_back(result);
      }
    }
    return roots;
  }

  [[nodiscard]] bool has_wide_state(const RowPass& pass) const {
    return std::ranges::any_of(pass.reductions, [&](int node) {
      const ReduceOp op = nodes_[node].reducer;
      return nodes_[nodes_[node].arguments[0]].type != DType::f32 || op == ReduceOp::prod ||
             op == ReduceOp::norm2 || finds_position(op);
    });
  }

  // Walks back from the roots, and lists the nodes that the pass computes. It stops at row values,
  // and under Hold::values at what an earlier pass has computed, which it marks as carried. Returns
  // which nodes the pass uses, whether or not it computes them.
  std::vector<bool> trace(const std::vector<int>& roots, int number) {
    RowPass& pass = found_.passes[number];
    std::vector<bool> is_needed(nodes_.size());
    for (const int root : roots) is_needed[root] = true;
    for (int index = static_cast<int>(nodes_.size()) - 1; index >= 0; --index) {
      const Node& node = nodes_[index];
      if (!is_needed[index] || stages_.is_row_value[index]) continue;
      const bool reads = node.op == Op::load || node.op == Op::gather;
      const bool is_known = first_pass_[index] >= 0;
      last_pass_[index] = number;
      if (is_known && !reads && hold_ == tw::Hold::values) {
        found_.is_carried[index] = true;
        continue;
      }
      if (!is_known) first_pass_[index] = number;
      pass.nodes.push_back(index);
      pass.cost += cost_of(node);
      if (reads) pass.reads |= uint64_t{1} << node.bits;
      // The loader computes a gather's index itself, from its inputs.
      if (node.op == Op::gather && !is_known)
        pass.reads |= found_.program.index_slots[node.bits] & ~found_.program.row_slots;
      for (int at = 0; !reads && at < info_of(node.op).arity; ++at)
        is_needed[node.arguments[at]] = true;
    }
    std::ranges::reverse(pass.nodes);
    return is_needed;
  }

  // Finds which slots each pass loads and which it holds for a later one, and totals the costs.
  void add_up() {
    uint64_t loaded = 0;
    for (RowPass& pass : found_.passes) {
      pass.loads = pass.reads & ~loaded;
      loaded |= pass.reads;
      pass.held_slots = loaded;
      found_.cost += pass.cost;
      found_.most_pass_cost = std::max(found_.most_pass_cost, pass.cost);
      found_.merges += pass.merges ? 1 : 0;
    }
    uint64_t read_later = 0;
    for (auto pass = found_.passes.rbegin(); pass != found_.passes.rend(); ++pass) {
      pass->held_slots &= read_later;
      read_later |= pass->reads;
    }
  }

  RowPasses& found_;
  const std::vector<Node>& nodes_;
  const Stages& stages_;
  tw::Hold hold_;
  std::vector<int> first_pass_;  // for each node, or -1
  std::vector<int> last_pass_;
};

}  // namespace

RowPasses::RowPasses(const Program& source, tw::Hold hold)
    : stages(ReductionRewriter(source, hold).write(program)) {
  PassFinder(*this, hold).run();
}

RowProgram::RowProgram(const Program& source)
    : with_values(source, tw::Hold::values), with_inputs(source, tw::Hold::inputs) {
  for (size_t node = 0; node < with_values.program.nodes.size(); ++node) {
    if (with_values.program.nodes[node].type == DType::f64 &&
        !with_values.stages.is_row_value[node])
      real_size = 8;
  }
  for (int output = 0; output < std::ssize(source.results); ++output) {
    if (source.result(output).op != Op::sum_rows) continue;
    sum_outputs.push_back(output);
    if (source.result(output).type == DType::f64) sum_type = DType::f64;
  }
  ProgramBuilder builder;
  std::vector<int> results;
  const int sums = static_cast<int>(sum_outputs.size());
  for (int sum = 0; sum < sums; ++sum) {
    const int partial = builder.load(sum, sum_type, DType::f64);
    const int factor =
        builder.load(sums + (source.result(sum_outputs[sum]).reducer == ReduceOp::mean ? 1 : 0),
                     DType::f64, DType::f64);
    results.push_back(builder.apply(Op::multiply, DType::f64, partial, factor));
  }
  builder.finish(results, scaled_partial_sums);
}

const RowProgram& row_program_of(const Program& program) {
  return program.for_gpu.get<RowProgram>([&] { return std::make_unique<RowProgram>(program); });
}

}  // namespace tadwise::cuda
