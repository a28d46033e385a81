#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string_view>

#include "lang/typing.h"

namespace tadwise {

// A parsed expression, and the programs that calls have typed from it. It takes no lock.
class Expression {
 public:
  struct Entry {
    CallTypes call;
    TypedProgram typed;
  };

  Expression(std::string_view inputs, std::string_view outputs, std::string_view body);
  Expression(const Expression&) = delete;
  Expression& operator=(const Expression&) = delete;
  ~Expression();

  [[nodiscard]] int input_count() const { return static_cast<int>(graph_.input_names.size()); }
  [[nodiscard]] int output_count() const { return static_cast<int>(graph_.results.size()); }
  [[nodiscard]] std::span<const int> index_axes() const { return graph_.index_axes; }

  // When the table of programs is full, a new one lives in `overflow` instead.
  const TypedProgram& typed_for(const CallTypes& call, std::unique_ptr<Entry>& overflow) const;

 private:
  static constexpr size_t kTableSize = 256;

  Graph graph_;
  mutable std::array<std::atomic<Entry*>, kTableSize> table_{};
};

}  // namespace tadwise
