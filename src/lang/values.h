// Types the terms of a graph one at a time, and makes their nodes.
#pragma once

#include <map>
#include <span>
#include <tuple>

#include "ir/program_builder.h"
#include "lang/promotion.h"
#include "lang/typing.h"

namespace tadwise {

// The types in which integers and floats are computed.
struct Widths {
  DType integer = DType::i32;
  DType real = DType::f32;
  // Whether these are the widths of an index, a seed or a counter, which are computed apart from
  // the rest of the call and do not affect its widths.
  bool is_apart = false;

  auto operator<=>(const Widths&) const = default;

  // Widens the types as an operand or a cast of that dtype requires.
  void note(DType dtype);
  void note(const Widths& other) {
    note(other.integer);
    note(other.real);
  }
  [[nodiscard]] DType type_of(Kind kind) const {
    return kind == Kind::real ? real : kind == Kind::integer ? integer : DType::boolean;
  }
};

// A term, typed under some widths.
struct Value {
  Kind kind = Kind::boolean;
  int node = -1;  // a literal has none until it is known what it meets
  Constant constant;
  // It is an integer that comes from an input of 32 bits or more, so turning it into a
  // float makes the call f64.
  bool from_wide_input = false;
  // It is signed although the integer type is u64, and so is held as an i64. Outside an index, a
  // seed or a counter, integer arithmetic refuses it until it is cast.
  bool is_signed_among_u64 = false;

  // What the term and its arguments ask of the widths, and which inputs they read (a bit for each).
  // Both leave out the indices, seeds and counters among those arguments.
  Widths needs;
  uint32_t inputs = 0;
  uint32_t unreduced_inputs = 0;  // those that are read directly, outside any reduction

  // The dtype in which NumPy would hold the value; and that dtype if the reductions in the value
  // are left out, so that a statistic does not widen the outputs that use it.
  NaturalDType natural;
  NaturalDType natural_outside_reductions;
  bool is_reduced = false;    // it depends on a reduction
  bool reads_floats = false;  // from an input of rank above 0, outside any reduction or gather
  bool is_cast = false;

  // A statistic depends on a reduction, and reads arrays of floats only in reductions or gathers.
  [[nodiscard]] bool is_statistic() const { return is_reduced && !reads_floats; }
  // The dtype that a binding should allocate for it.
  [[nodiscard]] DType result_dtype(const Widths& widths) const;
};

Kind kind_of(DType dtype);

class ValueTyper {
 public:
  // With `checks_kinds_only`, a bool passes for an integer too.
  ValueTyper(const Graph& graph, const CallTypes& call, bool checks_kinds_only = false);

  // Types one term, given the values of its arguments. A gather's index, a seed and a counter may
  // have been typed under other widths than `widths`.
  Value type(const Term& term, std::span<const Value> arguments, const Widths& widths);
  // The node of `value` converted to that kind. It notes in `value` if that asks for f64.
  int node_as(Value& value, Kind kind, const Widths& widths);

  // Whether the input, like a literal, takes the dtype of what it meets.
  [[nodiscard]] bool is_weak(int input) const { return (weak_inputs_ >> input & 1) != 0; }
  ProgramBuilder& builder() { return builder_; }
  // Gives the formula its program, and all that concerns the program's slots.
  void finish(const std::vector<int>& results, Formula& formula);

 private:
  int literal(const Constant& constant, DType type);
  int slot_for(const Binding& binding, DType type, int index_node = -1);
  int node_of_64_bits(const Term& term, const Value& value, DType type, std::string_view what);

  Value of_input(int input, const Widths& widths) const;
  Value type_literal(const Constant& constant, const Widths& widths);
  Value type_load(const Binding& binding, const Widths& widths);
  Value type_cast(DType dtype, const Value& source, const Widths& widths);
  Value type_gather(const Term& term, std::span<const Value> arguments, const Widths& widths);
  Value type_uniform(const Term& term, std::span<const Value> arguments, const Widths& widths);
  Value type_collective(const Term& term, Value source, const Widths& widths);
  Value type_operation(const Term& term, std::span<const Value> arguments, const Widths& widths);
  int emit(Op op, DType type, const std::array<int, 3>& nodes, const Value& last);

  const CallTypes& call_;
  bool checks_kinds_only_;
  uint32_t weak_inputs_ = 0;  // rank 0, beside an input that is not
  uint32_t index_inputs_ = 0;
  ProgramBuilder builder_;
  std::vector<Binding> slots_;
  // The slot for each binding, type and index node. A program loads a slot only once, so a binding
  // has a slot for each type in which it is loaded, and a table has one for each index into it.
  std::map<std::tuple<Binding, DType, int>, int> known_slots_;
  uint32_t taken_input_slots_ = 0;
};

}  // namespace tadwise
