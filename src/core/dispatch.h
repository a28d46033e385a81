#pragma once

#include "core/dtype.h"
#include "core/scalar.h"

namespace tadwise {

// Calls `function` with a zero of the type in which `dtype` is stored.
template <class Function>
TW_FN auto with_stored_type(DType dtype, Function&& function) {
  switch (dtype) {
    // clang-format off
    case DType::boolean: return function(tw::boolean{});
    case DType::i8: return function(tw::i8{});
    case DType::i16: return function(tw::i16{});
    case DType::i32: return function(tw::i32{});
    case DType::i64: return function(tw::i64{});
    case DType::u8: return function(tw::u8{});
    case DType::u16: return function(tw::u16{});
    case DType::u32: return function(tw::u32{});
    case DType::u64: return function(tw::u64{});
    case DType::f8_e4m3fn: return function(tw::f8_e4m3fn{});
    case DType::f8_e5m2: return function(tw::f8_e5m2{});
    case DType::f16: return function(tw::f16{});
    case DType::bf16: return function(tw::bf16{});
    case DType::f32: return function(tw::f32{});
    case DType::f64: return function(tw::f64{});
      // clang-format on
  }
  __builtin_unreachable();
}

}  // namespace tadwise
