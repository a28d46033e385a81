#include "ir/domains.h"

#include "core/error.h"
#include "core/view.h"
#include "ir/program_builder.h"
#include "ir/reducers.h"

namespace tadwise {
namespace {

AxisSet domain_of(const Binding& binding, const CallDomains& call) {
  const auto its_axis = [&] { return only(normalize_axis(binding.axis, call.rank)); };
  switch (binding.kind) {
    case Binding::Kind::input: return call.operands[binding.number];
    case Binding::Kind::table: return call.operands[binding.number] & ~its_axis();
    case Binding::Kind::index: return call.call & its_axis();
    case Binding::Kind::position: return call.call;
    default: return 0;
  }
}

// The domain of a node, given the `domains` of the nodes before it. If the node is a reduction or a
// scan, `reduced` has the axes that it follows.
AxisSet domain_of(const Node& node, std::span<const AxisSet> domains,
                  std::span<const Binding> slots, AxisSet reduced, const CallDomains& call) {
  if (node.op == Op::element_count) return 0;
  const bool reads = node.op == Op::load || node.op == Op::gather;
  AxisSet domain = reads ? domain_of(slots[node.bits], call) : 0;
  for (int at = 0; at < info_of(node.op).arity; ++at) domain |= domains[node.arguments[at]];
  return node.op == Op::reduce ? domain & ~reduced : domain | reduced;
}

// The bits of an integer dtype's lowest or highest value, extended to 64.
uint64_t extreme_of(DType dtype, bool is_highest) {
  const uint64_t highest = ~uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_signed(dtype) ? 1 : 0));
  return is_highest ? highest : is_signed(dtype) ? ~highest : 0;
}

class FormulaFitter {
 public:
  FormulaFitter(const Formula& formula, const CallDomains& call, FittedFormula& fitted)
      : formula_(formula), call_(call), fitted_(fitted) {}

  void run() {
    fitted_.slots = formula_.slots;
    std::vector<AxisSet> axes_of_node;
    for (const Node& node : formula_.program.nodes) {
      const bool has_axes = is_collective(node.op) || node.op == Op::element_count;
      const AxisSet axes = has_axes ? axes_of(node) : 0;
      axes_of_node.push_back(axes);
      renumbered_.push_back(has_axes ? add_along(node, axes) : builder_.copy(node, renumbered_));
      written_domains_.push_back(domain_of(node, written_domains_, formula_.slots, axes, call_));
    }

    std::vector<int> results;
    for (const uint16_t result : formula_.program.results) {
      const Node& node = formula_.program.nodes[result];
      fitted_.result_domains[results.size()] = written_domains_[result];
      if (node.op == Op::reduce && finds_position(node.reducer))
        fitted_.position_axes[results.size()] = axes_of_node[result];
      results.push_back(renumbered_[result]);
    }
    builder_.finish(results, fitted_.program);
    for (const Node& node : fitted_.program.nodes) {
      const AxisSet axes = is_collective(node.op) ? static_cast<AxisSet>(node.bits) : 0;
      fitted_.domains.push_back(domain_of(node, fitted_.domains, fitted_.slots, axes, call_));
    }
  }

 private:
  [[nodiscard]] AxisSet named_axes(const WrittenAxes& written) const {
    if (written.kind == WrittenAxes::Kind::all) return all_axes(call_.rank);
    if (written.kind != WrittenAxes::Kind::listed) {
      if (call_.has_default_axes == 0) {
        refuse("a reduction or a scan names no axis, and the call gives none; write axis= in it, ",
               "or pass axes");
      }
      return call_.default_axes;
    }
    AxisSet axes = 0;
    for (const int given : written.listed) {
      const int axis = normalize_axis(given, call_.rank, "the expression's axis");
      if (contains(axes, axis)) refuse("axis ", axis, " is repeated in the expression's axis=");
      axes |= only(axis);
    }
    return axes;
  }

  // The axes that a reduction, a scan or an element count follows. They are those that it names,
  // less any along which its argument has extent 1, so the set may be empty.
  [[nodiscard]] AxisSet axes_of(const Node& node) const {
    const WrittenAxes& written = formula_.axes[node.bits];
    const AxisSet named = named_axes(written);
    if (node.op == Op::scan && !std::has_single_bit(named))
      refuse("a scan needs exactly one axis, but has ", std::popcount(named),
             "; write axis= in it");
    const bool broadcasts = written.kind == WrittenAxes::Kind::of_call_broadcast;
    return named & (broadcasts ? call_.call : written_domains_[node.arguments[0]]);
  }

  // Adds a reduction, a scan or an element count along `axes`. A count becomes a load. Over no
  // elements or a single one, a reduction or a scan becomes a literal or elementwise operators.
  int add_along(const Node& node, AxisSet axes) {
    const int x = renumbered_[node.arguments[0]];
    if (node.op == Op::element_count) {
      fitted_.slots.push_back({.kind = Binding::Kind::count, .axes = axes});
      return builder_.load(static_cast<int>(fitted_.slots.size()) - 1, DType::i64, node.type);
    }
    const bool is_empty = (axes & call_.empty) != 0;
    if (node.op == Op::scan && (axes == 0 || is_empty)) return x;
    if (is_empty) return reduce_nothing(node);
    if (axes == 0) return reduce_one(node, x);
    return builder_.collect(node.op, node.reducer, node.type, x, axes);
  }

  // Adds the literal that a reduction of no elements gives. For an integer maximum or minimum, that
  // is an extreme of the elements' own dtype, which typing has left in the node's `dtype`.
  int reduce_nothing(const Node& node) {
    if (finds_position(node.reducer)) refuse("argmax and argmin have no result for an empty axis");
    const double identity = info_of(node.reducer).of_nothing;
    if (is_float(node.type)) return builder_.real(identity, node.type);
    const bool is_extreme = node.reducer == ReduceOp::max || node.reducer == ReduceOp::min;
    return builder_.literal(
        is_extreme ? extreme_of(node.dtype, identity > 0) : static_cast<uint64_t>(identity),
        node.type);
  }

  // Adds the reduction of the single element `x`. Its variance is x - x and not 0, so that an
  // infinity or a NaN gives NaN.
  int reduce_one(const Node& node, int x) {
    if (finds_position(node.reducer)) return builder_.literal(0, node.type);
    switch (node.reducer) {
      case ReduceOp::norm2: return builder_.apply(Op::abs, node.type, x);
      case ReduceOp::variance: return builder_.apply(Op::subtract, node.type, x, x);
      case ReduceOp::sum_exp: {
        const int is_masked = builder_.apply(Op::equal, DType::boolean, x,
                                             builder_.real(-ReducerInfo::kInfinity, node.type));
        const int term =
            builder_.apply(Op::scaled_exp, node.type, x, x, builder_.real(1, node.type));
        return builder_.apply(Op::where, node.type, is_masked, builder_.real(0, node.type), term);
      }
      default: return builder_.cast(x, node.type, node.type);
    }
  }

  const Formula& formula_;
  const CallDomains& call_;
  FittedFormula& fitted_;
  ProgramBuilder builder_;
  std::vector<int> renumbered_;
  // The domain of each node of the formula as it was written, which gives that value's shape. The
  // fitted node may span less, since a reduction can become a literal.
  std::vector<AxisSet> written_domains_;
};

}  // namespace

void fit_to_call(const Formula& formula, const CallDomains& call, FittedFormula& fitted) {
  FormulaFitter(formula, call, fitted).run();
}

}  // namespace tadwise
