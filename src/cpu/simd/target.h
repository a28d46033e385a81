// The files of this folder are compiled once for each instruction set, into the namespace
// TADWISE_ISA. They must not use an inline function or a template from elsewhere that may be left
// out of line, since the linker could then pick this copy for a CPU that cannot run it.
#pragma once

#include <hwy/highway.h>

#include <type_traits>

#include "core/dispatch.h"
#include "cpu/simd/interface/kernels.h"

// Instrumenting every inlined copy would take minutes for a file.
#ifdef TADWISE_SANITIZED
#define TADWISE_INLINE inline
#else
#define TADWISE_INLINE [[gnu::always_inline]] inline
#endif
#define TADWISE_WIDE_X86 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)

namespace tadwise::cpu::TADWISE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<T>()));

template <class T>
TADWISE_INLINE Vector<T> all(T value) {
  return hn::Set(Tag<T>(), value);
}
template <class T>
TADWISE_INLINE Vector<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}
template <class T>
TADWISE_INLINE void store(T* to, Vector<T> vector) {
  hn::StoreU(vector, Tag<T>(), to);
}

// To stream it past the cache, the place must be aligned.
template <bool Streams, class V>
TADWISE_INLINE void write_vector(void* to, V vector) {
  const auto words = hn::BitCast(Tag<uint32_t>(), vector);
  auto* place = static_cast<uint32_t*>(to);
  Streams ? hn::Stream(words, Tag<uint32_t>(), place) : store(place, words);
}

// Into the second cache, since requests for the first hold its few buffers until memory answers.
// The address need not be valid.
TADWISE_INLINE void prefetch(const void* near, int64_t bytes_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(near) + bytes_ahead),
                     0, 2);
}

TADWISE_INLINE void prefetch_to_write(const void* near, int64_t bytes_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(near) + bytes_ahead),
                     1, 3);
}

// The type of values that T holds.
template <class T>
constexpr DType kTypeOf = tw::kSame<T, tw::f32>   ? DType::f32
                          : tw::kSame<T, tw::f64> ? DType::f64
                          : tw::kSame<T, tw::u64> ? DType::u64
                          : sizeof(T) == 8        ? DType::i64
                                                  : DType::i32;

// Calls `function` with a zero of the type that holds values of `type`.
template <class Function>
TADWISE_INLINE auto with_value_type(DType type, const Function& function) {
  if (type == DType::f32) return function(tw::f32{});
  if (type == DType::f64) return function(tw::f64{});
  if (type == DType::i64) return function(tw::i64{});
  return type == DType::u64 ? function(tw::u64{}) : function(tw::i32{});
}

const ChainLoops& chain(DType type);
Writer writer(DType type, DType dtype);
Primitive primitive(Op op, DType type);
Primitive math_primitive(Op op, DType type);
Conversion to_stored(DType type, DType dtype);
Conversion to_values(DType dtype, DType type);
void write_indices(int64_t* out, int64_t first, const Grid& grid);
Gather gather(int element_size);
Scatter scatter(int element_size);
Expand expand(int element_size);
void copy(void* out, const void* in, size_t bytes);
void copy_fetching(void* out, const void* in, size_t bytes);
void stream(void* out, const void* in, size_t bytes, PartialLine& partial);
void finish_streaming(PartialLine* partials, size_t count);
PeaksLoop softmax_peaks(DType type);
LogitsLoop softmax_logits(DType type, DType dtype, const DType* bias);
TermsLoop softmax_terms(DType dtype, const DType* bias);
const GradientLoops* softmax_gradient(DType dtype);
const RowLoops& softmax_rows(DType type, SoftmaxForm form);
const ColumnLoops& softmax_columns(DType type, SoftmaxForm form);
const ColumnLoops* softmax_stored_columns(DType dtype);
const Reducer* reducer(ReduceOp op, DType type);

}  // namespace tadwise::cpu::TADWISE_ISA
