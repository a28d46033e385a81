// Gives a call of a function its meaning.
#pragma once

#include <optional>
#include <vector>

#include "lang/graph_builder.h"

namespace tadwise {

// A call as it was written. Values are terms of the graph.
struct FunctionCall {
  struct Keyword {
    const Token* name;
    int value;  // unused for `axis`, whose value is in `axes`
  };

  const Token* function = nullptr;
  std::vector<int> arguments = {};
  std::vector<Keyword> keywords = {};
  WrittenAxes axes = {};
};

// Returns the term of the call's value.
int add_call(GraphBuilder& builder, const FunctionCall& call);

// The number of an axis, from a term that must be an integer literal. `what` starts the message.
int axis_number(const Term& term, Place place, std::string_view what);

}  // namespace tadwise
