// All that the kernels need of the hardware: thread numbers, barriers, shuffles, clusters, wide
// accesses and inline PTX. Tests swap this one file to run the kernels on the host.
#pragma once

#define TW_FN __device__ __forceinline__
#define TW_METHOD __device__ __forceinline__
#define TW_UNROLL _Pragma("unroll")
#define TW_UNROLL_BY_2 _Pragma("unroll 2")
#define TW_UNROLL_BY_4 _Pragma("unroll 4")
#define TW_UNROLL_BY_16 _Pragma("unroll 16")
#define TW_ROLLED _Pragma("unroll 1")
#define TW_OUTLINED __device__ __noinline__
#define TW_KERNEL(name, threads, min_blocks, Parameters)            \
  extern "C" __global__ void __launch_bounds__(threads, min_blocks) \
      name(const __grid_constant__ Parameters parameters)

namespace tw {

constexpr int kArch = __CUDA_ARCH__ / 10;

TW_FN unsigned thread_index() { return threadIdx.x; }
TW_FN unsigned thread_count() { return blockDim.x; }
TW_FN unsigned block_index() { return blockIdx.x; }
TW_FN unsigned block_count() { return gridDim.x; }

TW_FN unsigned char* shared_memory() {
  extern __shared__ __align__(16) unsigned char dynamic_shared[];
  return dynamic_shared;
}

TW_FN void sync_block() { __syncthreads(); }

// In these, all 32 lanes of the warp take part.
TW_FN void sync_warp() { __syncwarp(); }
TW_FN unsigned ballot(bool vote) { return __ballot_sync(~0U, vote); }
TW_FN unsigned shuffle_word(unsigned word, unsigned lane) { return __shfl_sync(~0U, word, lane); }
TW_FN unsigned shuffle_word_xor(unsigned word, unsigned mask) {
  return __shfl_xor_sync(~0U, word, mask);
}

TW_FN int count_ones(unsigned word) { return __popc(word); }
// How many bits it takes to write the number.
TW_FN int bit_width(unsigned word) { return 32 - __clz(static_cast<int>(word)); }

// Atomic operations, which return the old value.
TW_FN unsigned atomic_add_shared(unsigned* shared, unsigned value) {
  return atomicAdd(shared, value);
}
// It adds only a value that is not 0, and takes no branch for that.
TW_FN void add_shared_unless_0(unsigned* shared, unsigned value) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.u32 adds, %1, 0; @adds red.shared.add.u32 [%0], %1; }" ::"r"(
          static_cast<unsigned>(__cvta_generic_to_shared(shared))),
      "r"(value)
      : "memory");
}
TW_FN unsigned atomic_max_shared(unsigned* shared, unsigned value) {
  return atomicMax(shared, value);
}
template <class Word>
TW_FN Word atomic_max_global(unsigned long long address, Word value) {
  if constexpr (sizeof(Word) == 8) {
    asm volatile("atom.global.max.u64 %0, [%1], %0;" : "+l"(value) : "l"(address) : "memory");
  } else {
    asm volatile("atom.global.max.u32 %0, [%1], %0;" : "+r"(value) : "l"(address) : "memory");
  }
  return value;
}
// Writes the value if the word is 0.
template <class Word>
TW_FN Word atomic_claim_global(unsigned long long address, Word value) {
  if constexpr (sizeof(Word) == 8) {
    asm volatile("atom.global.cas.b64 %0, [%1], 0, %0;" : "+l"(value) : "l"(address) : "memory");
  } else {
    asm volatile("atom.global.cas.b32 %0, [%1], 0, %0;" : "+r"(value) : "l"(address) : "memory");
  }
  return value;
}

// One access to global memory; less than a word is zero-extended. These are written in PTX because
// NVRTC 13.0 can loop for ever while it infers the address space of a pointer made from an integer.
template <int Bytes>
TW_FN void load_global(unsigned long long address, unsigned* w) {
  if constexpr (Bytes == 16) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(address));
  } else if constexpr (Bytes == 8) {
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address));
  } else if constexpr (Bytes == 4) {
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(w[0]) : "l"(address));
  } else if constexpr (Bytes == 2) {
    asm volatile("ld.global.u16 %0, [%1];" : "=r"(w[0]) : "l"(address));
  } else {
    asm volatile("ld.global.u8 %0, [%1];" : "=r"(w[0]) : "l"(address));
  }
}

template <int Bytes>
TW_FN void store_global(unsigned long long address, const unsigned* w) {
  if constexpr (Bytes == 16) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3]));
  } else if constexpr (Bytes == 8) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(w[0]), "r"(w[1]));
  } else if constexpr (Bytes == 4) {
    asm volatile("st.global.u32 [%0], %1;" ::"l"(address), "r"(w[0]));
  } else if constexpr (Bytes == 2) {
    asm volatile("st.global.u16 [%0], %1;" ::"l"(address), "r"(w[0]));
  } else {
    asm volatile("st.global.u8 [%0], %1;" ::"l"(address), "r"(w[0]));
  }
}

// Accesses through which blocks that run at the same time pass words to each other.
TW_FN unsigned long long load_relaxed(unsigned long long address) {
  unsigned long long word;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(address) : "memory");
  return word;
}
TW_FN void store_relaxed(unsigned long long address, unsigned long long word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(address), "l"(word) : "memory");
}

TW_FN void prefetch_global(unsigned long long address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Returns `word`, in a way that neither the compiler nor the assembler can see through. It
// multiplies by the grid's height, which is always 1.
TW_FN unsigned opaque(unsigned word) {
  asm volatile("mul.lo.u32 %0, %0, %1;" : "+r"(word) : "r"(gridDim.y));
  return word;
}

// Returns `value` at no cost, but hides from the compiler how it was computed.
TW_FN unsigned long long opaque_to_compiler(unsigned long long value) {
  asm("" : "+l"(value));
  return value;
}

// A word from the 64 bits high:low, shifted by `bits` modulo 32.
TW_FN unsigned funnel_right(unsigned low, unsigned high, unsigned bits) {
  return __funnelshift_r(low, high, bits);
}
TW_FN unsigned funnel_left(unsigned low, unsigned high, unsigned bits) {
  return __funnelshift_l(low, high, bits);
}

TW_FN unsigned multiply_high(unsigned a, unsigned b) { return __umulhi(a, b); }
TW_FN unsigned long long multiply_high(unsigned long long a, unsigned long long b) {
  return __umul64hi(a, b);
}

// The approximations are one instruction each, within 2 ULP. They flush subnormals.
TW_FN float approximate_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
// a * b + c, rounded towards minus infinity.
TW_FN float fma_downward(float a, float b, float c) { return __fmaf_rd(a, b, c); }
TW_FN float approximate_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TW_FN float widen_f16(unsigned short bits) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}

// These four need sm_80. The minimum and maximum pass NaN on.
TW_FN float min_or_nan(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TW_FN float max_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TW_FN unsigned narrow_f16_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
TW_FN unsigned narrow_bf16_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// An asynchronous copy, which takes no register. The thread may read it after `wait_for_copies`.
// Before sm_80 it is an ordinary load and store.
template <int Bytes>
TW_FN void copy_to_shared(void* shared, unsigned long long address) {
  const auto place = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (kArch < 80) {
    load_global<Bytes>(address, static_cast<unsigned*>(shared));
  } else if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(address));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(place), "l"(address),
                 "n"(Bytes));
  }
}
// These two copy 16 bytes if `is_wanted`, and take no branch for that.
TW_FN void copy_vector_to_shared(bool is_wanted, void* shared, unsigned long long address) {
  if constexpr (kArch < 80) {
    if (is_wanted) copy_to_shared<16>(shared, address);
  } else {
    asm volatile(
        "{ .reg .pred copies; setp.ne.u32 copies, %2, 0; @copies cp.async.cg.shared.global [%0], "
        "[%1], 16; }" ::"r"(static_cast<unsigned>(__cvta_generic_to_shared(shared))),
        "l"(address), "r"(unsigned{is_wanted}));
  }
}
TW_FN void copy_vector_from_shared(bool is_wanted, const void* shared, unsigned long long address) {
  const uint4 vector = *static_cast<const uint4*>(shared);
  asm volatile(
      "{ .reg .pred copies; setp.ne.u32 copies, %5, 0; @copies st.global.v4.u32 [%0], {%1, %2, %3, "
      "%4}; }" ::"l"(address),
      "r"(vector.x), "r"(vector.y), "r"(vector.z), "r"(vector.w), "r"(unsigned{is_wanted}));
}
TW_FN void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The fp8 conversions need sm_89. Narrowing saturates, even an infinity.
TW_FN unsigned narrow_e4m3_pair(float low, float high) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}
TW_FN unsigned narrow_e5m2_pair(float low, float high) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}
TW_FN float widen_e4m3(unsigned short bits) {
  unsigned halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bits));
  return widen_f16(static_cast<unsigned short>(halves));
}

#if __CUDA_ARCH__ >= 900
// A cluster is a run of consecutive blocks. At its barrier, each thread arrives once, and later
// waits until all the others have arrived.
TW_FN void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
TW_FN void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Blocks send words to each other's shared memory, where a transaction barrier counts the bytes
// that have come. Unlike the cluster's own barrier, that does not wait for earlier stores to global
// memory. One thread makes the barrier, before it arrives at the cluster's.
TW_FN unsigned shared_address(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}
TW_FN void make_transaction_barrier(void* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(barrier)) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
// Writes a word into the shared memory of the cluster's block `rank`, and counts it at that block's
// barrier. `place` and `barrier` point to the same offsets in the sender's own shared memory.
TW_FN void send_to_peer(unsigned* place, unsigned word, void* barrier, unsigned rank) {
  asm volatile(
      "{ .reg .u32 place, barrier;"
      "  mapa.shared::cluster.u32 place, %0, %3;"
      "  mapa.shared::cluster.u32 barrier, %2, %3;"
      "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [place], %1, [barrier]; "
      "}" ::"r"(shared_address(place)),
      "r"(word), "r"(shared_address(barrier)), "r"(rank)
      : "memory");
}
// The whole block waits until so many bytes have been sent to it. `use` is the number of earlier
// waits at this barrier, whose phase alternates.
TW_FN void wait_for_peers(void* barrier, unsigned bytes, unsigned use) {
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(bytes)
        : "memory");
  }
  for (unsigned is_over = 0; is_over == 0;) {
    asm volatile(
        "{ .reg .pred over; mbarrier.try_wait.parity.shared::cta.b64 over, [%1], %2; selp.u32 %0, "
        "1, 0, over; }"
        : "=r"(is_over)
        : "r"(shared_address(barrier)), "r"(use % 2)
        : "memory");
  }
}

// The cluster's barrier, after which each block sees what the others have written to shared memory.
TW_FN void sync_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}
// Plain accesses to the shared memory of the cluster's block `rank`. `place` points to the same
// offset in the caller's own.
TW_FN unsigned peer_address(const unsigned* place, unsigned rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(shared_address(place)), "r"(rank));
  return address;
}
TW_FN unsigned load_peer_word(const unsigned* place, unsigned rank) {
  unsigned word;
  asm volatile("ld.shared::cluster.u32 %0, [%1];"
               : "=r"(word)
               : "r"(peer_address(place, rank))
               : "memory");
  return word;
}
TW_FN void store_peer_word(unsigned* place, unsigned word, unsigned rank) {
  asm volatile("st.shared::cluster.u32 [%0], %1;" ::"r"(peer_address(place, rank)), "r"(word)
               : "memory");
}

// Has the second-level cache fetch a range, but for its ends that are not aligned to 16 bytes.
TW_FN void prefetch_range(unsigned long long address, unsigned bytes) {
  const unsigned long long first = (address + 15) & ~15ULL;
  const unsigned long long end = (address + bytes) & ~15ULL;
  if (end <= first) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first),
               "r"(static_cast<unsigned>(end - first)));
}

// Programmatic dependent launch: a kernel may start early, and then waits for its inputs itself.
TW_FN void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TW_FN void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
TW_FN void cluster_arrive() {}
TW_FN void cluster_wait() {}
TW_FN void make_transaction_barrier(void* /*barrier*/) {}
TW_FN void send_to_peer(unsigned* /*place*/, unsigned /*word*/, void* /*barrier*/,
                        unsigned /*rank*/) {}
TW_FN void wait_for_peers(void* /*barrier*/, unsigned /*bytes*/, unsigned /*use*/) {}
TW_FN void sync_cluster() {}
TW_FN unsigned load_peer_word(const unsigned* place, unsigned /*rank*/) { return *place; }
TW_FN void store_peer_word(unsigned* /*place*/, unsigned /*word*/, unsigned /*rank*/) {}
TW_FN void prefetch_range(unsigned long long /*address*/, unsigned /*bytes*/) {}
TW_FN void wait_for_previous_kernel() {}
TW_FN void let_next_kernel_start() {}
#endif

}  // namespace tw
