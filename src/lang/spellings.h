// Names from other languages and libraries: those that work here too, and advice on the others.
#pragma once

#include <string>
#include <string_view>

namespace tadwise {

// The language's own name for a function that NumPy spells so; or else `name` itself.
std::string_view own_name_of(std::string_view name);

// What to write in place of an unknown name, to follow a message; or else `otherwise`.
std::string advice_for(std::string_view name, std::string_view otherwise);

}  // namespace tadwise
