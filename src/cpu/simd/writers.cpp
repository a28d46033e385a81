// Writing results out, through the cache or past it.
#include <hwy/cache_control.h>

#include "cpu/simd/pack.h"
#include "cpu/tuning.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

constexpr size_t kLine = 64;

TADWISE_INLINE size_t place_in_line(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kLine;
}

TADWISE_INLINE void stream_line(std::byte* to, const std::byte* from) {
  for (size_t at = 0; at < kLine / 4; at += kLanes<uint32_t>) {
    hn::Stream(load(reinterpret_cast<const uint32_t*>(from) + at), Tag<uint32_t>(),
               reinterpret_cast<uint32_t*>(to) + at);
  }
}

void write_out(PartialLine& partial) {
  const size_t held = place_in_line(partial.end);
  if (held != 0) std::memcpy(partial.end - held, partial.bytes, held);
  partial.end = nullptr;
}

// Of bytes that lie within one line.
void stream_part(std::byte* to, const std::byte* from, size_t bytes, PartialLine& partial) {
  if (bytes == 0) return;
  const size_t held = place_in_line(to);
  if (to != partial.end) write_out(partial);
  if (held != 0 && partial.end == nullptr) {
    std::memcpy(to, from, bytes);
    return;
  }
  std::memcpy(partial.bytes + held, from, bytes);
  partial.end = held + bytes < kLine ? to + bytes : nullptr;
  if (partial.end == nullptr) stream_line(to - held, partial.bytes);
}

#if TADWISE_WIDE_X86
template <class To, class From, bool Scales>
struct Line {
  static constexpr size_t kElements = kLine / sizeof(To);
  static constexpr size_t kVectors = kLine / HWY_MAX_BYTES;

  TADWISE_INLINE Line(const From* values, From factor) {
    const auto at = [&](size_t vector) {
      const auto loaded = load(values + vector * kLanes<From>);
      return Scales ? hn::Mul(loaded, all(factor)) : loaded;
    };
    for (size_t vector = 0; vector < kVectors; ++vector) {
      if constexpr (tw::kSame<To, From>) {
        words[vector] = hn::BitCast(Tag<uint32_t>(), at(vector));
      } else {
        words[vector] =
            hn::BitCast(Tag<uint32_t>(), narrowed_to<To>(at(2 * vector), at(2 * vector + 1)));
      }
    }
  }

  template <bool Streams>
  TADWISE_INLINE void put(void* to) const {
    for (size_t vector = 0; vector < kVectors; ++vector)
      write_vector<Streams>(static_cast<std::byte*>(to) + vector * HWY_MAX_BYTES, words[vector]);
  }

  Vector<uint32_t> words[kVectors];
};

// The ends are made first, so that it can work in place.
template <class To, class From, bool Scales>
void write_lines(To* out, const From* values, size_t count, From factor, PartialLine* partial,
                 bool fetches) {
  using Made = Line<To, From, Scales>;
  const Made first(values, factor);
  const Made last(values + count - Made::kElements, factor);
  const size_t head = (kLine - place_in_line(out)) % kLine / sizeof(To);
  const size_t tail = (count - head) % Made::kElements;
  if (partial == nullptr) {
    for (size_t at = head; at < count - tail; at += Made::kElements) {
      if (fetches) prefetch_to_write(out + at, kStorePrefetchBytes);
      Made(values + at, factor).template put<false>(out + at);
    }
    first.template put<false>(out);
    return last.template put<false>(out + count - Made::kElements);
  }
  alignas(kLine) std::byte ends[2 * kLine];
  first.template put<false>(ends);
  last.template put<false>(ends + kLine);
  stream_part(reinterpret_cast<std::byte*>(out), ends, head * sizeof(To), *partial);
  for (size_t at = head; at < count - tail; at += Made::kElements)
    Made(values + at, factor).template put<true>(out + at);
  stream_part(reinterpret_cast<std::byte*>(out + count - tail),
              ends + 2 * kLine - tail * sizeof(To), tail * sizeof(To), *partial);
}

template <class To, class From, class Method = To>
void write(void* target, const void* source, size_t count, double factor, PartialLine* partial,
           bool fetches) {
  auto* out = static_cast<To*>(target);
  const auto* values = static_cast<const From*>(source);
  const auto scale = static_cast<From>(factor);
  if (count * sizeof(To) < kLine) {
    for (size_t i = 0; i < count; ++i) out[i] = tw::convert<To>(values[i] * scale);
  } else {
    (factor == 1 ? write_lines<Method, From, false>
                 : write_lines<Method, From, true>)(static_cast<Method*>(target), values, count,
                                                    scale, partial, fetches);
  }
}
#endif

template <bool Fetches>
TADWISE_INLINE void copy_vectors(void* out, const void* in, size_t bytes) {
  using Bytes = Pack<char, kPackBytes>;
  if (bytes < 2 * sizeof(Bytes)) {
    std::memmove(out, in, bytes);
    return;
  }
  const auto move = [&](size_t at) {
    const auto moved = load_pack<char, kPackBytes>(static_cast<const char*>(in) + at);
    std::memcpy(static_cast<char*>(out) + at, &moved, sizeof moved);
  };
  move(0);
  for (size_t at = sizeof(Bytes) - reinterpret_cast<uintptr_t>(out) % sizeof(Bytes);
       at + sizeof(Bytes) < bytes; at += sizeof(Bytes)) {
    if (Fetches) prefetch_to_write(static_cast<char*>(out) + at, kStorePrefetchBytes);
    move(at);
  }
  move(bytes - sizeof(Bytes));
}

}  // namespace

Writer writer([[maybe_unused]] DType type, [[maybe_unused]] DType dtype) {
#if TADWISE_WIDE_X86
  if (type == DType::f64 && dtype == DType::f64) return write<tw::f64, tw::f64>;
  if (type != DType::f32) return nullptr;
  if (dtype == DType::f32) return write<tw::f32, tw::f32>;
  if (dtype == DType::f16) return write<tw::f16, tw::f32>;
  if (dtype == DType::bf16 && has_native_bf16()) return write<tw::bf16, tw::f32, NativeBf16>;
  if (dtype == DType::bf16) return write<tw::bf16, tw::f32>;
#endif
  return nullptr;
}

void copy(void* out, const void* in, size_t bytes) { copy_vectors<false>(out, in, bytes); }

void copy_fetching(void* out, const void* in, size_t bytes) { copy_vectors<true>(out, in, bytes); }

void stream(void* out, const void* in, size_t bytes, PartialLine& partial) {
  auto* to = static_cast<std::byte*>(out);
  const auto* from = static_cast<const std::byte*>(in);
  const size_t to_next_line = (kLine - place_in_line(to)) % kLine;
  size_t done = to_next_line < bytes ? to_next_line : bytes;
  stream_part(to, from, done, partial);
  for (; done + kLine <= bytes; done += kLine) stream_line(to + done, from + done);
  stream_part(to + done, from + done, bytes - done, partial);
}

void finish_streaming(PartialLine* partials, size_t count) {
  for (size_t index = 0; index < count; ++index) write_out(partials[index]);
  hwy::FlushStream();
}

}  // namespace tadwise::cpu::TADWISE_ISA
