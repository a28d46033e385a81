// Stands in for kernels/base/platform.cuh, so that the real kernel sources run on the host. The
// threads are the fibers of threads.cpp.
#pragma once

#define TW_FN static inline
#define TW_METHOD inline
#define TW_OUTLINED static
#define TW_UNROLL
#define TW_UNROLL_BY_2
#define TW_UNROLL_BY_4
#define TW_UNROLL_BY_16
#define TW_ROLLED
#define TW_KERNEL(name, threads, min_blocks, Parameters)     \
  static void body(const Parameters& parameters);            \
  extern "C" const int max_threads = threads;                \
  extern "C" const int parameter_bytes = sizeof(Parameters); \
  extern "C" void name(const void* parameters) {             \
    body(*static_cast<const Parameters*>(parameters));       \
  }                                                          \
  static void body(const Parameters& parameters)

#include "core/scalar.h"
#include "threads.h"

// Declared here, since <math.h> takes longer to compile than a kernel.
extern "C" {
#define TW_UNARY(name)  \
  float name##f(float); \
  double name(double);
#define TW_BINARY(name)        \
  float name##f(float, float); \
  double name(double, double);
// clang-format off
TW_UNARY(fabs) TW_UNARY(rint) TW_UNARY(floor) TW_UNARY(ceil) TW_UNARY(trunc) TW_UNARY(sqrt)
TW_UNARY(exp) TW_UNARY(exp2) TW_UNARY(expm1) TW_UNARY(log) TW_UNARY(log2) TW_UNARY(log10)
TW_UNARY(log1p) TW_UNARY(sin) TW_UNARY(cos) TW_UNARY(tan) TW_UNARY(asin) TW_UNARY(acos)
TW_UNARY(atan) TW_UNARY(sinh) TW_UNARY(cosh) TW_UNARY(tanh) TW_UNARY(erf) TW_UNARY(erfc)
TW_UNARY(asinh) TW_UNARY(acosh) TW_UNARY(atanh) TW_UNARY(cbrt)
TW_BINARY(hypot) TW_BINARY(nextafter) TW_BINARY(fmod) TW_BINARY(pow) TW_BINARY(atan2)
float fmaf(float, float, float);
double fma(double, double, double);
// clang-format on
}
TW_FN float rsqrtf(float x) { return 1 / sqrtf(x); }
TW_FN double rsqrt(double x) { return 1 / sqrt(x); }
// Unlike glibc's, CUDA's ignore a signalling NaN too, and put -0 below 0.
TW_FN double fmin(double a, double b) {
  return b != b || a < b || (a == b && __builtin_signbit(a)) ? a : b;
}
TW_FN double fmax(double a, double b) { return -fmin(-a, -b); }
TW_FN float fminf(float a, float b) { return static_cast<float>(fmin(a, b)); }
TW_FN float fmaxf(float a, float b) { return static_cast<float>(fmax(a, b)); }

// By bisection. Near the middle erf has the more digits, and in the tails erfc.
TW_FN double normcdfinv(double p) {
  const double tail = p < 0.5 ? p : 1 - p;
  double low = 0;
  double high = 10;
  for (int step = 0; step < 90; ++step) {
    const double middle = (low + high) / 2;
    const double x = middle * 0.70710678118654752440;
    ((tail > 0.25 ? erf(x) < 1 - 2 * tail : erfc(x) > 2 * tail) ? low : high) = middle;
  }
  return p < 0.5 ? -low : low;
}
TW_FN float normcdfinvf(float p) { return static_cast<float>(normcdfinv(p)); }

namespace tw {

using namespace emulator;

constexpr int kArch = EMULATED_ARCH;

// A transaction barrier is the count of the bytes that have come. A wait is the cluster's barrier,
// and checks that count.
TW_FN void make_transaction_barrier(void* barrier) { *static_cast<u64*>(barrier) = 0; }
TW_FN void send_to_peer(u32* place, u32 word, void* barrier, u32 rank) {
  *static_cast<u32*>(cluster_peer(place, rank)) = word;
  *static_cast<u64*>(cluster_peer(barrier, rank)) += 4;
}
TW_FN void wait_for_peers(void* barrier, u32 bytes, u32 /*use*/) {
  cluster_arrive();
  cluster_wait();
  if (thread_index() != 0) return;
  if (*static_cast<u64*>(barrier) != bytes) __builtin_trap();
  *static_cast<u64*>(barrier) = 0;
}

TW_FN void sync_cluster() {
  cluster_arrive();
  cluster_wait();
}
TW_FN u32 load_peer_word(const u32* place, u32 rank) {
  return *static_cast<u32*>(cluster_peer(const_cast<u32*>(place), rank));
}
TW_FN void store_peer_word(u32* place, u32 word, u32 rank) {
  *static_cast<u32*>(cluster_peer(place, rank)) = word;
}

TW_FN void sync_warp() { exchange_in_warp(0); }
TW_FN u32 shuffle_word(u32 word, u32 lane) { return exchange_in_warp(word)[lane % 32]; }
TW_FN u32 shuffle_word_xor(u32 word, u32 mask) { return shuffle_word(word, thread_index() ^ mask); }
TW_FN u32 ballot(bool vote) {
  const u32* votes = exchange_in_warp(vote ? 1 : 0);
  u32 bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}
TW_FN int count_ones(u32 word) { return word == 0 ? 0 : 1 + count_ones(word & (word - 1)); }
TW_FN int bit_width(u32 word) { return word == 0 ? 0 : 32 - __builtin_clz(word); }

// A fiber is never interrupted, so these need not be atomic.
TW_FN u32 atomic_add_shared(u32* shared, u32 value) { return (*shared += value) - value; }
TW_FN void add_shared_unless_0(u32* shared, u32 value) {
  if (value != 0) *shared += value;
}
template <class Word>
TW_FN Word atomic_max_global(u64 address, Word value) {
  const Word old = *reinterpret_cast<Word*>(address);
  if (value > old) *reinterpret_cast<Word*>(address) = value;
  return old;
}
TW_FN u32 atomic_max_shared(u32* shared, u32 value) {
  return atomic_max_global(reinterpret_cast<u64>(shared), value);
}
template <class Word>
TW_FN Word atomic_claim_global(u64 address, Word value) {
  const Word old = *reinterpret_cast<Word*>(address);
  if (old == 0) *reinterpret_cast<Word*>(address) = value;
  return old;
}

TW_FN void wait_for_previous_kernel() {}
TW_FN void let_next_kernel_start() {}

// Checked for alignment and bounds by the sanitizers.
template <int Bytes>
struct alignas(Bytes) Piece {
  u8 bytes[Bytes];
};
template <int Bytes>
TW_FN void load_global(u64 address, u32* words) {
  const Piece<Bytes> piece = *reinterpret_cast<const Piece<Bytes>*>(address);
  words[0] = 0;
  __builtin_memcpy(words, &piece, Bytes);
}
template <int Bytes>
TW_FN void store_global(u64 address, const u32* words) {
  Piece<Bytes> piece;
  __builtin_memcpy(&piece, words, Bytes);
  *reinterpret_cast<Piece<Bytes>*>(address) = piece;
}

template <int Bytes>
TW_FN void copy_to_shared(void* shared, u64 address) {
  *static_cast<Piece<Bytes>*>(shared) = *reinterpret_cast<const Piece<Bytes>*>(address);
}
TW_FN void copy_vector_to_shared(bool is_wanted, void* shared, u64 address) {
  if (is_wanted) copy_to_shared<16>(shared, address);
}
// Like the hardware's, it reads shared memory even if it stores nothing.
TW_FN void copy_vector_from_shared(bool is_wanted, const void* shared, u64 address) {
  const Piece<16> vector = *static_cast<const Piece<16>*>(shared);
  if (is_wanted) *reinterpret_cast<Piece<16>*>(address) = vector;
}
TW_FN void wait_for_copies() {}

// Blocks run in order, so a word from an earlier one is always there.
TW_FN u64 load_relaxed(u64 address) { return *reinterpret_cast<const volatile u64*>(address); }
TW_FN void store_relaxed(u64 address, u64 word) { *reinterpret_cast<u64*>(address) = word; }

TW_FN void prefetch_global(u64 /*address*/) {}
// It reads both ends, so that the sanitizers check the range.
TW_FN void prefetch_range(u64 address, u32 bytes) {
  const auto* range = reinterpret_cast<const volatile u8*>(address);
  if (bytes > 0) static_cast<void>(range[0] + range[bytes - 1]);
}

TW_FN u32 opaque(u32 word) { return word; }
TW_FN u64 opaque_to_compiler(u64 value) { return value; }
TW_FN u32 funnel_right(u32 low, u32 high, u32 bits) { return (u64{high} << 32 | low) >> bits % 32; }
TW_FN u32 funnel_left(u32 low, u32 high, u32 bits) {
  return (u64{high} << 32 | low) << bits % 32 >> 32;
}
TW_FN u32 multiply_high(u32 a, u32 b) { return u64{a} * b >> 32; }
TW_FN u64 multiply_high(u64 a, u64 b) { return __uint128_t{a} * b >> 64; }

TW_FN f32 approximate_exp2(f32 x) { return x < -126 ? 0 : exp2f(x); }
TW_FN f32 fma_downward(f32 a, f32 b, f32 c) {
  const f32 nearest = fmaf(a, b, c);
  return f64{nearest} - c > f64{a} * b ? nextafterf(nearest, -real::infinity<f32>()) : nearest;
}
TW_FN f32 approximate_reciprocal(f32 x) { return 1 / x; }
TW_FN f32 min_or_nan(f32 a, f32 b) { return real::min(a, b); }
TW_FN f32 max_or_nan(f32 a, f32 b) { return real::max(a, b); }

// The hardware's conversions give one NaN, whatever the sign of theirs.
TW_FN f32 with_canonical_nan(f32 x) { return x == x ? x : bit_cast<f32>(0x7FFFFFFFU); }
TW_FN f32 widen_f16(u16 bits) { return with_canonical_nan(widen(f16{bits})); }
TW_FN f32 widen_e4m3(u16 bits) {
  return with_canonical_nan(widen(f8_e4m3fn{static_cast<u8>(bits)}));
}

template <class Narrow>
TW_FN u32 pair_of(f32 low, f32 high) {
  return narrow<Narrow>(low).bits | u32{narrow<Narrow>(high).bits} << 8 * sizeof(Narrow);
}
TW_FN u32 narrow_f16_pair(f32 low, f32 high) { return pair_of<f16>(low, high); }
TW_FN u32 narrow_bf16_pair(f32 low, f32 high) { return pair_of<bf16>(low, high); }
TW_FN u32 narrow_e4m3_pair(f32 low, f32 high) { return pair_of<f8_e4m3fn>(low, high); }
TW_FN u32 narrow_e5m2_pair(f32 low, f32 high) {
  const auto finite = [](f32 x) { return real::min(real::max(x, -1e30F), 1e30F); };
  return pair_of<f8_e5m2>(finite(low), finite(high));
}

}  // namespace tw
