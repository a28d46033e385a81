// Tables of traits, with a row for each value of an enum. What a value means is always read from a
// column, so the order of an enum carries no meaning.
#pragma once

#include <cstddef>

namespace tadwise {

// Whether row i describes the value i, so that a value can index the table.
template <class Table, class Column>
consteval bool is_indexed_by(const Table& table, Column column) {
  for (size_t row = 0; row < table.size(); ++row) {
    if (static_cast<size_t>(table[row].*column) != row) return false;
  }
  return true;
}

}  // namespace tadwise
