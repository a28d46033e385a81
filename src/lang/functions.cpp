#include "lang/functions.h"

#include <algorithm>

#include "lang/spellings.h"

namespace tadwise {
namespace {

// A function that reduces or scans. Several share a reducer, and differ in what is done before or
// after it: `std` is the square root of `var`, for example.
struct Collective {
  std::string_view name;
  Op op;
  ReduceOp reducer;
};
constexpr Collective kCollectives[] = {
    {"sum", Op::reduce, ReduceOp::sum},
    {"prod", Op::reduce, ReduceOp::prod},
    {"mean", Op::reduce, ReduceOp::mean},
    {"var", Op::reduce, ReduceOp::variance},
    {"std", Op::reduce, ReduceOp::variance},
    {"norm", Op::reduce, ReduceOp::norm2},
    {"logsumexp", Op::reduce, ReduceOp::logsumexp},
    {"max", Op::reduce, ReduceOp::max},
    {"min", Op::reduce, ReduceOp::min},
    {"any", Op::reduce, ReduceOp::max},
    {"all", Op::reduce, ReduceOp::min},
    {"argmax", Op::reduce, ReduceOp::argmax},
    {"argmin", Op::reduce, ReduceOp::argmin},
    {"softmax", Op::softmax, ReduceOp::sum_exp},
    {"log_softmax", Op::softmax, ReduceOp::sum_exp},
    {"cumsum", Op::scan, ReduceOp::sum},
    {"cumprod", Op::scan, ReduceOp::prod},
    {"cummax", Op::scan, ReduceOp::max},
    {"cummin", Op::scan, ReduceOp::min},
};

// Finds the operator that a function's name stands for, or returns null. An operator that is
// usually written as a symbol is found only under a name that NumPy has for it, such as `add`.
const OperatorInfo* find_operator(std::string_view written) {
  const std::string_view name =
      written == "minimum" || written == "maximum" ? written.substr(0, 3) : own_name_of(written);
  const auto* info = std::ranges::find(kOperators, name, &OperatorInfo::name);
  if (info == kOperators.end()) return nullptr;
  const bool is_in_numpy = name != written || info->signature == Signature::comparison ||
                           info->op == Op::add || info->op == Op::subtract ||
                           info->op == Op::multiply || info->op == Op::divide ||
                           info->op == Op::floor_divide;
  return info->spelling == Spelling::function || is_in_numpy ? info : nullptr;
}

class CallReader {
 public:
  CallReader(GraphBuilder& builder, const FunctionCall& call) : builder_(builder), call_(call) {}

  int read() {
    if (builder_.is_defined(name_)) {
      reject(place_, *call_.function,
             " names a value here, so it cannot be called; to multiply, write '*'");
    }
    const auto* collective = std::ranges::find(kCollectives, name_, &Collective::name);
    const bool compares = (name_ == "max" || name_ == "min") && arguments_.size() > 1;
    if (collective != std::end(kCollectives) && !compares) return reduce_or_scan(*collective);
    if (own_name_of(name_) == "gather") return gather();
    const int value = elementwise();
    takes_keywords({});
    return value;
  }

 private:
  // Checks how many arguments there are, and returns the first.
  int takes(int arity) const {
    if (std::ssize(arguments_) != arity) {
      reject(place_, name_, " takes ", arity, arity == 1 ? " argument" : " arguments", ", not ",
             arguments_.size());
    }
    return arguments_[0];
  }

  void takes_keywords(std::initializer_list<std::string_view> known) const {
    for (const auto& [keyword, value] : call_.keywords) {
      const std::string_view text = keyword->text;
      if (std::ranges::count(known, text) > 0) continue;
      const std::string_view meant = text == "dim" || text == "dims" || text == "axes" ? "axis"
                                     : text == "keepdim"                               ? "keepdims"
                                     : text == "correction"                            ? "ddof"
                                     : text == "fill_value"                            ? "fill"
                                                                                       : "";
      reject(keyword->place, name_,
             text == "axis" && arguments_.size() > 1 ? " of several values" : "", " takes no '",
             text, "='",
             std::ranges::count(known, meant) > 0 ? concat("; write '", meant, "='") : "");
    }
  }

  [[nodiscard]] const FunctionCall::Keyword* keyword(std::string_view name) const {
    const auto found = std::ranges::find_if(
        call_.keywords, [&](const auto& keyword) { return keyword.name->text == name; });
    return found == call_.keywords.end() ? nullptr : &*found;
  }

  [[nodiscard]] Constant literal_keyword(std::string_view name, Constant otherwise) const {
    const FunctionCall::Keyword* given = keyword(name);
    if (given == nullptr) return otherwise;
    const Term& term = builder_.term(given->value);
    if (term.op != Op::literal) reject(given->name->place, "'", name, "=' takes a literal");
    return term.constant;
  }

  int number(int value) { return builder_.literal(Constant::of_integer(value), place_); }
  int apply(Op op, std::initializer_list<int> arguments) {
    return builder_.apply(op, place_, arguments);
  }
  int load(const Binding& binding) {
    return builder_.add({.op = Op::load, .place = place_, .binding = binding});
  }

  int reduce_or_scan(const Collective& function) {
    if (arguments_.size() == 2) {
      reject(place_, name_, " takes one argument; for an axis, write '", name_, "(x, axis=0)'");
    }
    const bool is_variance = function.reducer == ReduceOp::variance;
    if (function.op == Op::reduce) {
      takes_keywords({"axis", "keepdims", is_variance ? "ddof" : "axis"});
    } else {
      takes_keywords({"axis", function.op == Op::softmax ? "zero_masked" : "axis"});
    }
    if (!literal_keyword("keepdims", Constant::of_bool(true)).is_true()) {
      reject(place_,
             "a reduction always keeps its axes, so 'keepdims' must be True; to drop them, ",
             "pass an output without them");
    }
    if (function.op == Op::scan && call_.axes.kind == WrittenAxes::Kind::listed &&
        call_.axes.listed.size() != 1) {
      reject(place_, name_, " needs exactly one axis");
    }

    const bool tests = name_ == "any" || name_ == "all";
    Term term{.op = function.op,
              .place = place_,
              .arguments = {tests ? builder_.truth(takes(1), place_) : takes(1)},
              .reducer = function.reducer,
              .axes = builder_.add_axes(*call_.function, call_.axes),
              .softmax = {.log = name_ == "log_softmax",
                          .zero_masked = literal_keyword("zero_masked", {}).is_true()}};
    int value = builder_.add(term);
    // The reducer divides by the count n, so `ddof` multiplies its result by n / max(n - ddof, 0).
    if (const Constant ddof = literal_keyword("ddof", {}); ddof.is_true()) {
      term.op = Op::element_count;
      const int count = builder_.add(term);
      const int freedom = apply(Op::subtract, {count, builder_.literal(ddof, place_)});
      value = apply(Op::multiply,
                    {value, apply(Op::divide, {count, apply(Op::max, {freedom, number(0)})})});
    }
    return name_ == "std" ? apply(Op::sqrt, {value}) : value;
  }

  int gather() {
    takes_keywords({"axis", "fill"});
    const bool has_third = arguments_.size() == 3 && keyword("axis") == nullptr;
    const Term& table = builder_.term(takes(has_third ? 3 : 2));
    if (table.op != Op::load || table.binding.kind != Binding::Kind::input)
      reject(place_, "the first argument of ", name_, " must be an input, as it was passed");

    int axis = -1;
    if (has_third) {
      axis = axis_number(builder_.term(arguments_[2]), place_,
                         "the order is gather(table, index, axis), and the axis");
    } else if (keyword("axis") != nullptr) {
      if (call_.axes.listed.size() != 1) reject(place_, name_, " needs exactly one axis");
      axis = call_.axes.listed[0];
    }
    const FunctionCall::Keyword* fill = keyword("fill");
    return builder_.add({.op = Op::gather,
                         .place = place_,
                         .arguments = {arguments_[1], fill == nullptr ? 0 : fill->value},
                         .binding = {.kind = Binding::Kind::table,
                                     .number = table.binding.number,
                                     .axis = axis,
                                     .is_checked = fill == nullptr}});
  }

  int random() {
    if (arguments_.empty() || arguments_.size() > 2)
      reject(place_, name_, " takes a seed, or a seed and a counter");
    const int counter =
        arguments_.size() == 2 ? arguments_[1] : load({.kind = Binding::Kind::position});
    const int uniform =
        builder_.add({.op = Op::uniform, .place = place_, .arguments = {arguments_[0], counter}});
    return name_ == "normal" ? apply(Op::normal_quantile, {uniform}) : uniform;
  }

  // The functions that other operators express.
  std::optional<int> composite() {
    const auto truth = [&](int at) { return builder_.truth(arguments_[at], place_); };
    if (name_ == "square") return apply(Op::multiply, {takes(1), takes(1)});
    if (name_ == "reciprocal") return apply(Op::divide, {number(1), takes(1)});
    if (name_ == "relu") return apply(Op::max, {takes(1), number(0)});
    if (name_ == "fabs") return apply(Op::copysign, {takes(1), number(1)});
    if (name_ == "signbit")
      return apply(Op::less, {apply(Op::copysign, {number(1), takes(1)}), number(0)});
    if (name_ == "clip") {
      const int x = takes(3);
      return apply(Op::min, {apply(Op::max, {x, arguments_[1]}), arguments_[2]});
    }
    if (name_ == "logical_not") return apply(Op::bit_not, {builder_.truth(takes(1), place_)});
    if (name_ == "logical_and" || name_ == "logical_or" || name_ == "logical_xor") {
      takes(2);
      const Op op = name_ == "logical_and"  ? Op::bit_and
                    : name_ == "logical_or" ? Op::bit_or
                                            : Op::bit_xor;
      return apply(op, {truth(0), truth(1)});
    }
    return std::nullopt;
  }

  int elementwise() {
    if (name_ == "index" || name_ == "extent") {
      return load({.kind = name_ == "index" ? Binding::Kind::index : Binding::Kind::extent,
                   .axis = axis_number(builder_.term(takes(1)), place_, name_)});
    }
    if (name_ == "uniform" || name_ == "normal") return random();
    if (const auto value = composite()) return *value;
    for (const DTypeInfo& info : kDTypes) {
      if (name_ == info.name) return builder_.cast(info.dtype, takes(1), place_);
    }
    const OperatorInfo* info = find_operator(name_);
    if (info == nullptr)
      reject(place_, "unknown function ", *call_.function, advice_for(name_, ""));
    if (name_ == "min" || name_ == "max") {
      int extreme = arguments_[0];
      for (const int next : arguments_.subspan(1)) extreme = apply(info->op, {extreme, next});
      return extreme;
    }
    takes(info->arity);
    return builder_.apply_to(info->op, place_, arguments_);
  }

  GraphBuilder& builder_;
  const FunctionCall& call_;
  const std::string_view name_ = call_.function->text;
  const Place place_ = call_.function->place;
  const std::span<const int> arguments_ = call_.arguments;
};

}  // namespace

int add_call(GraphBuilder& builder, const FunctionCall& call) {
  return CallReader(builder, call).read();
}

int axis_number(const Term& term, Place place, std::string_view what) {
  if (term.op != Op::literal || term.constant.kind != Kind::integer ||
      term.constant.whole < -kMaxRank || term.constant.whole >= kMaxRank) {
    reject(place, what, " takes an integer literal from ", -kMaxRank, " to ", kMaxRank - 1);
  }
  return static_cast<int>(term.constant.whole);
}

}  // namespace tadwise
