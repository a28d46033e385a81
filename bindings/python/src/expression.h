// A compiled expression, and the cache that compiles a text once.
#pragma once

#include <map>

#include "binding.h"

namespace binding {

struct Expression {
  Expression(nb::handle text, nb::handle input_names, nb::handle output_names);

  [[nodiscard]] int output_count() const { return tadwise_expr_output_count(compiled.get()); }

  nb::object body;
  nb::tuple inputs;
  nb::tuple outputs;
  std::shared_ptr<tadwise_expr> compiled;
  // For text, the keywords that it never uses and that look like options. None if there are none.
  nb::object stray_options = nb::none();
  // Set once `strict_expression_from` has found that the text reads every input, so that later
  // calls skip the check.
  mutable bool reads_every_input = false;
  // What tadwise._integer_terms found, by which inputs are Python integers and which are floats.
  struct IntegerTerms {
    nb::object resolve;
    bool has_arithmetic;
    uint32_t index_inputs;  // a bit for each input that only indices, seeds and counters read
  };
  mutable std::map<std::pair<uint32_t, uint32_t>, IntegerTerms> integer_terms;
};

// The Expression that `expr` is, or that its text and the call's keywords make. It warns of
// keywords that were probably meant as options of `function`.
nb::object expression_from(const char* function, nb::handle expr, const nb::args& args,
                           const nb::kwargs& inputs, nb::handle outputs, nb::handle out);
// Like expression_from, but it refuses any keyword that a text does not read.
nb::object strict_expression_from(const char* function, nb::handle expr, const nb::args& args,
                                  const nb::kwargs& inputs, nb::handle outputs, nb::handle out);
// The Expression `x`, which stands for an array where an expression may be given.
nb::object identity_expression();

}  // namespace binding
