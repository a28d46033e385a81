// Storing runs of results, through the cache or past it.
//
// A run is cut at the boundaries of the output's cache lines. For 200 bytes that start 16 bytes
// into a line:
//
//   | 16 not ours, head of 48 | line of 64 | line of 64 | tail of 24, 40 not ours |
//
// The whole lines are stored by aligned vectors. Through the cache, the head and the tail are
// stored as unaligned vectors that overlap their neighbours. Past the cache, the tail waits in a
// PartialLine, for the head of the next run to complete it.
#include <hwy/cache_control.h>

#include "cpu/simd/narrow_floats.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

constexpr size_t kLineBytes = kCacheLineBytes;
constexpr size_t kVectorsInLine = kLineBytes / kVectorBytes;
constexpr size_t kLeastBytesForStreams = 8192;

TADWISE_INLINE size_t offset_in_line(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kLineBytes;
}

TADWISE_INLINE size_t bytes_to_next_line(const void* address) {
  return (kLineBytes - offset_in_line(address)) % kLineBytes;
}

TADWISE_INLINE void copy_line_non_temporal(std::byte* to, const std::byte* from) {
  TADWISE_UNROLL
  for (size_t at = 0; at < kLineBytes; at += kVectorBytes)
    store_non_temporal(to + at, load(reinterpret_cast<const uint8_t*>(from + at)));
}

// Gives up on completing a line, and stores its waiting bytes through the cache.
void flush_line(PartialLine& partial) {
  const size_t waiting = offset_in_line(partial.end);
  if (waiting != 0) std::memcpy(partial.end - waiting, partial.bytes, waiting);
  partial.end = nullptr;
}

// Stores a head or a tail: bytes that lie within one line of a non-temporal output.
[[gnu::noinline]] void write_part_of_line(std::byte* to, const std::byte* from, size_t bytes,
                                          PartialLine& partial) {
  if (bytes == 0) return;
  const size_t offset = offset_in_line(to);
  if (to != partial.end) flush_line(partial);
  if (offset != 0 && partial.end == nullptr) {
    // The start of this line is not ours to store, so the line can never be completed.
    std::memcpy(to, from, bytes);
    return;
  }
  std::memcpy(partial.bytes + offset, from, bytes);
  partial.end = offset + bytes < kLineBytes ? to + bytes : nullptr;
  if (partial.end == nullptr) copy_line_non_temporal(to - offset, partial.bytes);
}

#if TADWISE_HAS_HALF_CONVERSIONS
// One cache line of results, in registers.
template <class To, class From, bool Scales>
struct Line {
  static constexpr size_t kElements = kLineBytes / sizeof(To);
  static constexpr int kVectors = kLineBytes / kVectorBytes;

  TADWISE_INLINE Line(const From* values, From factor) {
    const auto at = [&](int vector) {
      const Vector<From> loaded = load(values + vector * kLanes<From>);
      return Scales ? loaded * factor : loaded;
    };
    TADWISE_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      if constexpr (tw::kSame<To, From>) {
        words[vector] = as_lanes_of<uint32_t>(at(vector));
      } else {
        words[vector] = as_lanes_of<uint32_t>(narrow_pair<To>(at(2 * vector), at(2 * vector + 1)));
      }
    }
  }

  template <bool NonTemporal = false>
  TADWISE_INLINE void store_to(void* to) const {
    TADWISE_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      std::byte* place = static_cast<std::byte*>(to) + vector * kVectorBytes;
      NonTemporal ? store_non_temporal(place, words[vector]) : store(place, words[vector]);
    }
  }

  Vector<uint32_t> words[kVectors];
};

// The run must fill at least one line. Its two ends are computed before anything is stored, so that
// it can work in place.
template <class To, class From, bool Scales>
TADWISE_FLATTEN void write_lines(const Destination to, const From* values, size_t count,
                                 From factor) {
  using Results = Line<To, From, Scales>;
  auto* out = reinterpret_cast<To*>(to.address);
  const Results first(values, factor);
  const Results last(values + count - Results::kElements, factor);
  const size_t head = bytes_to_next_line(out) / sizeof(To);
  const size_t tail = (count - head) % Results::kElements;
  if (to.mode != StoreMode::non_temporal) {
    for (size_t at = head; at < count - tail; at += Results::kElements) {
      if (to.mode == StoreMode::prefetched) prefetch_to_write(out + at, kStorePrefetchBytes);
      Results(values + at, factor).store_to(out + at);
    }
    first.store_to(out);
    return last.store_to(out + count - Results::kElements);
  }
  alignas(kLineBytes) std::byte ends[2 * kLineBytes];
  first.store_to(ends);
  last.store_to(ends + kLineBytes);
  write_part_of_line(to.address, ends, head * sizeof(To), *to.partial_line);
  for (size_t at = head; at < count - tail; at += Results::kElements)
    Results(values + at, factor).template store_to<true>(out + at);
  write_part_of_line(reinterpret_cast<std::byte*>(out + count - tail),
                     ends + 2 * kLineBytes - tail * sizeof(To), tail * sizeof(To),
                     *to.partial_line);
}

// `Rounding` is To, or HardwareBf16 in place of bf16.
template <class To, class From, class Rounding = To>
void write_floats(const Destination& to, const void* source, size_t count, double factor) {
  const auto* values = static_cast<const From*>(source);
  const auto scale = static_cast<From>(factor);
  if (count * sizeof(To) < kLineBytes) {
    To* out = reinterpret_cast<To*>(to.address);
    for (size_t i = 0; i < count; ++i) out[i] = tw::convert<To>(values[i] * scale);
  } else if (factor == 1) {
    write_lines<Rounding, From, false>(to, values, count, scale);
  } else {
    write_lines<Rounding, From, true>(to, values, count, scale);
  }
}
#endif

template <bool Prefetches>
TADWISE_INLINE void copy_vectors(void* target, const void* source, size_t bytes) {
  auto* out = static_cast<uint8_t*>(target);
  const auto* in = static_cast<const uint8_t*>(source);
  // With vectors of only 16 bytes, the C library's copy is the faster one.
  if (bytes < 2 * kVectorBytes || (kVectorBytes == 16 && !Prefetches)) {
    std::memmove(out, in, bytes);
    return;
  }
  store(out, load(in));
  size_t at = kVectorBytes - reinterpret_cast<uintptr_t>(out) % kVectorBytes;
  // A long copy goes as four streams, which keep more lines in flight than one does.
  if (!Prefetches && bytes >= kLeastBytesForStreams) {
    const size_t part = (bytes - at) / 4 / kLineBytes * kLineBytes;
    for (const size_t end = at + part; at < end; at += kLineBytes) {
      TADWISE_UNROLL
      for (size_t vector = 0; vector < 4 * kVectorsInLine; ++vector) {
        const size_t place =
            at + vector / kVectorsInLine * part + vector % kVectorsInLine * kVectorBytes;
        store(out + place, load(in + place));
      }
    }
    at += 3 * part;
  }
  for (; at + kVectorBytes < bytes; at += kVectorBytes) {
    if (Prefetches) prefetch_to_write(out + at, kStorePrefetchBytes);
    store(out + at, load(in + at));
  }
  store(out + bytes - kVectorBytes, load(in + bytes - kVectorBytes));
}

void copy_non_temporal(std::byte* to, const std::byte* from, size_t bytes, PartialLine& partial) {
  size_t done = bytes_to_next_line(to);
  write_part_of_line(to, from, done, partial);
  for (; done + kLineBytes <= bytes; done += kLineBytes)
    copy_line_non_temporal(to + done, from + done);
  write_part_of_line(to + done, from + done, bytes - done, partial);
}

}  // namespace

Writer writer([[maybe_unused]] DType type, [[maybe_unused]] DType dtype) {
#if TADWISE_HAS_HALF_CONVERSIONS
  if (type == DType::f64 && dtype == DType::f64) return write_floats<tw::f64, tw::f64>;
  if (type != DType::f32) return nullptr;
  if (dtype == DType::f32) return write_floats<tw::f32, tw::f32>;
  if (dtype == DType::f16) return write_floats<tw::f16, tw::f32>;
  if (dtype == DType::bf16 && has_hardware_bf16())
    return write_floats<tw::bf16, tw::f32, HardwareBf16>;
  if (dtype == DType::bf16) return write_floats<tw::bf16, tw::f32>;
#endif
  return nullptr;
}

void copy(void* out, const void* in, size_t bytes) { copy_vectors<false>(out, in, bytes); }

void write_bytes(const Destination& to, const void* in, size_t bytes) {
  if (to.mode == StoreMode::prefetched) return copy_vectors<true>(to.address, in, bytes);
  if (to.mode == StoreMode::cached || bytes < kLineBytes) return copy(to.address, in, bytes);
  copy_non_temporal(to.address, static_cast<const std::byte*>(in), bytes, *to.partial_line);
}

void flush_lines(PartialLine* lines, size_t count) {
  for (size_t index = 0; index < count; ++index) flush_line(lines[index]);
  hwy::FlushStream();
}

}  // namespace tadwise::cpu::TADWISE_ISA
