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
  // These are the widths of an index, a seed or a counter, and not the call's own.
  bool is_apart = false;

  auto operator<=>(const Widths&) const = default;

  // Widens them for an operand or a cast of that dtype.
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
  bool from_wide_input = false;
  bool is_signed_among_u64 = false;  // held as an i64, which only a conversion may take

  // What the term and its arguments ask of the widths, and which inputs they read (a bit for each).
  // Both leave out what is computed apart.
  Widths needs;
  uint32_t inputs = 0;
  uint32_t unreduced_inputs = 0;  // those that are read directly, outside any reduction

  NaturalDType natural;
  NaturalDType natural_outside_reductions;
  bool is_reduced = false;    // it depends on a reduction
  bool reads_floats = false;  // from an input of rank above 0, outside any reduction or gather
  bool is_cast = false;

  [[nodiscard]] bool is_statistic() const { return is_reduced && !reads_floats; }
  // The dtype that a binding should allocate for it.
  [[nodiscard]] DType result_dtype(const Widths& widths) const;
};

Kind kind_of(DType dtype);

class ValueTyper {
 public:
  // With `checks_kinds_only`, a bool passes for an integer too.
  ValueTyper(const Graph& graph, const CallTypes& call, bool checks_kinds_only = false);

  // The arguments of a gather's index, of `uniform` and of a reduction may have other widths.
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
  // A slot is loaded once, so each type, and each index into a table, has one of its own.
  std::map<std::tuple<Binding, DType, int>, int> known_slots_;
  uint32_t taken_input_slots_ = 0;
};

}  // namespace tadwise
