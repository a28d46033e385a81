#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tadwise/tadwise.h"

namespace tadwise {

// Dense numbers for the public dtypes, so that they can index tables.
enum class DType : uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f8_e4m3fn,
  f8_e5m2,
  f16,
  bf16,
  f32,
  f64
};
inline constexpr int kDTypeCount = 15;

struct DTypeInfo {
  std::string_view name;  // also its cast's name in expressions
  tadwise_dtype code;
  int size;
};

inline constexpr std::array<DTypeInfo, kDTypeCount> kDTypes{{
    {"bool", TADWISE_BOOL, 1},
    {"i8", TADWISE_I8, 1},
    {"i16", TADWISE_I16, 2},
    {"i32", TADWISE_I32, 4},
    {"i64", TADWISE_I64, 8},
    {"u8", TADWISE_U8, 1},
    {"u16", TADWISE_U16, 2},
    {"u32", TADWISE_U32, 4},
    {"u64", TADWISE_U64, 8},
    {"f8_e4m3fn", TADWISE_F8_E4M3FN, 1},
    {"f8_e5m2", TADWISE_F8_E5M2, 1},
    {"f16", TADWISE_F16, 2},
    {"bf16", TADWISE_BF16, 2},
    {"f32", TADWISE_F32, 4},
    {"f64", TADWISE_F64, 8},
}};

constexpr int size_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].size; }
constexpr std::string_view name_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }
constexpr tadwise_dtype code_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].code; }
constexpr bool is_float(DType dtype) { return dtype >= DType::f8_e4m3fn; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::i8 && dtype <= DType::i64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::u8 && dtype <= DType::u64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

}  // namespace tadwise
