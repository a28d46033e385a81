#pragma once

// CMocka's header needs these first, and its macros clash with names of ours: include it last.
// clang-format off
#include <csetjmp>
#include <cstdarg>
#include <cstddef>
extern "C" {
#include <cmocka.h>
}
// clang-format on

#define TEST(name) void name(void** /*state*/)
