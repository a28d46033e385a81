#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/table.h"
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

enum class Encoding : uint8_t { boolean, signed_integer, unsigned_integer, floating_point };

struct DTypeInfo {
  DType dtype;
  std::string_view name;  // also its cast's name in expressions
  tadwise_dtype code;
  int size;
  Encoding encoding;
};

inline constexpr std::array<DTypeInfo, kDTypeCount> kDTypes{{
    {DType::boolean, "bool", TADWISE_BOOL, 1, Encoding::boolean},
    {DType::i8, "i8", TADWISE_I8, 1, Encoding::signed_integer},
    {DType::i16, "i16", TADWISE_I16, 2, Encoding::signed_integer},
    {DType::i32, "i32", TADWISE_I32, 4, Encoding::signed_integer},
    {DType::i64, "i64", TADWISE_I64, 8, Encoding::signed_integer},
    {DType::u8, "u8", TADWISE_U8, 1, Encoding::unsigned_integer},
    {DType::u16, "u16", TADWISE_U16, 2, Encoding::unsigned_integer},
    {DType::u32, "u32", TADWISE_U32, 4, Encoding::unsigned_integer},
    {DType::u64, "u64", TADWISE_U64, 8, Encoding::unsigned_integer},
    {DType::f8_e4m3fn, "f8_e4m3fn", TADWISE_F8_E4M3FN, 1, Encoding::floating_point},
    {DType::f8_e5m2, "f8_e5m2", TADWISE_F8_E5M2, 1, Encoding::floating_point},
    {DType::f16, "f16", TADWISE_F16, 2, Encoding::floating_point},
    {DType::bf16, "bf16", TADWISE_BF16, 2, Encoding::floating_point},
    {DType::f32, "f32", TADWISE_F32, 4, Encoding::floating_point},
    {DType::f64, "f64", TADWISE_F64, 8, Encoding::floating_point},
}};
static_assert(is_indexed_by(kDTypes, &DTypeInfo::dtype));

constexpr const DTypeInfo& info_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr int size_of(DType dtype) { return info_of(dtype).size; }
constexpr std::string_view name_of(DType dtype) { return info_of(dtype).name; }
constexpr tadwise_dtype code_of(DType dtype) { return info_of(dtype).code; }
constexpr bool is_float(DType dtype) { return info_of(dtype).encoding == Encoding::floating_point; }
constexpr bool is_signed(DType dtype) {
  return info_of(dtype).encoding == Encoding::signed_integer;
}
constexpr bool is_unsigned(DType dtype) {
  return info_of(dtype).encoding == Encoding::unsigned_integer;
}
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

// The signed integer that has `size` bytes: 1, 2, 4 or 8.
constexpr DType signed_integer_of_size(int size) {
  return size == 1 ? DType::i8 : size == 2 ? DType::i16 : size == 4 ? DType::i32 : DType::i64;
}

}  // namespace tadwise
