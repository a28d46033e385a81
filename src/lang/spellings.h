// Names from other languages and libraries: those that work here too, and advice on the others.
#pragma once

#include <string>
#include <string_view>

namespace tadwise {

// If `name` is one of NumPy's aliases, returns the language's own name for that function.
// Otherwise it returns `name`.
std::string_view own_name_of(std::string_view name);

// Returns advice on what to write in place of an unknown name, to be appended to a message. If
// there is none, it returns `otherwise`.
std::string advice_for(std::string_view name, std::string_view otherwise);

}  // namespace tadwise
