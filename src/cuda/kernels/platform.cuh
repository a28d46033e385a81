// All that the kernels need of the hardware: thread numbers, barriers, shuffles, clusters, wide
// accesses and inline PTX. Tests swap this one file to run the kernels on the host.
#pragma once

#define TW_FN __device__ __forceinline__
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

// All 32 lanes of the warp take part in these.
TW_FN void sync_warp() { __syncwarp(); }
TW_FN unsigned shuffle_word(unsigned word, unsigned lane) { return __shfl_sync(~0U, word, lane); }
TW_FN unsigned shuffle_word_xor(unsigned word, unsigned mask) {
  return __shfl_xor_sync(~0U, word, mask);
}

#if __CUDA_ARCH__ >= 900
// A cluster is a run of consecutive blocks. Each arrival is followed by one wait.
TW_FN void cluster_arrive() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
TW_FN void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// The same place in the shared memory of the cluster's block `rank`, which must have started and
// must not have ended.
TW_FN void* cluster_peer(void* shared, unsigned rank) {
  void* peer;
  asm("mapa.u64 %0, %1, %2;" : "=l"(peer) : "l"(shared), "r"(rank));
  return peer;
}

TW_FN void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TW_FN void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
TW_FN void cluster_arrive() {}
TW_FN void cluster_wait() {}
TW_FN void* cluster_peer(void* shared, unsigned /*rank*/) { return shared; }
TW_FN void wait_for_previous_kernel() {}
TW_FN void let_next_kernel_start() {}
#endif

}  // namespace tw
