#include "threads.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

// Saves the x86-64 callee-saved registers and the stack pointer in `from`, and takes up `to`.
extern "C" void switch_fiber(void** from, void* to);
asm(R"(
  .text
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr size_t kMostFibers = 4096;

// Threads that have ended count as having arrived, as on a GPU.
struct Barrier {
  unsigned members = 0;
  unsigned arrived = 0;
  unsigned generation = 0;

  void release_if_full() {
    if (arrived < members) return;
    arrived = 0;
    ++generation;
  }
  unsigned arrive() {
    const unsigned awaited = generation + 1;
    ++arrived;
    release_if_full();
    return awaited;
  }
  void leave() {
    --members;
    if (arrived > 0) release_if_full();
  }
};

struct Warp {
  Barrier barrier{32};
  unsigned words[2][32] = {};
};

struct Block {
  unsigned index;
  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<unsigned char> shared;
};

struct Fiber {
  Block* block;
  unsigned index;
  void* stack_pointer = nullptr;
  const Barrier* barrier = nullptr;  // that it waits at
  unsigned awaited = 0;
  unsigned cluster_generation = 0;
  bool has_ended = false;
};

std::mutex running;
const Launch* launch;
std::vector<Block> blocks;
Barrier cluster_barrier;
Fiber* self;
void* scheduler;

void wait_at(const Barrier& barrier, unsigned generation) {
  if (barrier.generation >= generation) return;
  self->barrier = &barrier;
  self->awaited = generation;
  switch_fiber(&self->stack_pointer, scheduler);
}

void fiber_main() {
  launch->kernel(launch->parameters);
  self->has_ended = true;
  self->block->barrier.leave();
  cluster_barrier.leave();
  switch_fiber(&self->stack_pointer, scheduler);
}

void* new_stack(size_t number) {
  static void* const stacks = mmap(nullptr, kMostFibers * kStackBytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  auto* top = reinterpret_cast<void**>(static_cast<char*>(stacks) + (number + 1) * kStackBytes -
                                       number % 64 * 64);
  top[-2] = reinterpret_cast<void*>(fiber_main);
  return top - 8;
}

void run_cluster(unsigned first_block, bool backwards) {
  blocks.clear();
  for (unsigned rank = 0; rank < launch->cluster; ++rank) {
    blocks.push_back({first_block + rank,
                      {launch->threads},
                      std::vector<Warp>((launch->threads + 31) / 32),
                      std::vector<unsigned char>(launch->shared_bytes, 0xFF)});
  }
  std::vector<Fiber> fibers;
  for (Block& block : blocks) {
    for (unsigned thread = 0; thread < launch->threads; ++thread)
      fibers.push_back({&block, thread, new_stack(fibers.size())});
  }
  cluster_barrier = {static_cast<unsigned>(fibers.size())};
  while (cluster_barrier.members > 0) {
    bool any_ran = false;
    for (size_t turn = 0; turn < fibers.size(); ++turn) {
      self = &fibers[backwards ? fibers.size() - 1 - turn : turn];
      if (self->has_ended ||
          (self->barrier != nullptr && self->barrier->generation < self->awaited))
        continue;
      any_ran = true;
      switch_fiber(&scheduler, self->stack_pointer);
    }
    if (!any_ran) {
      std::fprintf(stderr, "emulator: the threads of block %u are deadlocked\n", first_block);
      std::abort();
    }
  }
}

}  // namespace

unsigned thread_index() { return self->index; }
unsigned thread_count() { return launch->threads; }
unsigned block_index() { return self->block->index; }
unsigned block_count() { return launch->blocks; }
unsigned char* shared_memory() { return self->block->shared.data(); }

void sync_block() { wait_at(self->block->barrier, self->block->barrier.arrive()); }

// It needs the whole warp: lanes that have ended leave it deadlocked.
const unsigned* exchange_in_warp(unsigned word) {
  Warp& warp = self->block->warps[self->index / 32];
  unsigned* words = warp.words[warp.barrier.generation % 2];
  words[self->index % 32] = word;
  wait_at(warp.barrier, warp.barrier.arrive());
  return words;
}

void cluster_arrive() { self->cluster_generation = cluster_barrier.arrive(); }
void cluster_wait() { wait_at(cluster_barrier, self->cluster_generation); }

void* cluster_peer(void* shared, unsigned rank) {
  return blocks.at(rank).shared.data() + (static_cast<unsigned char*>(shared) - shared_memory());
}

void run(const Launch& wanted) {
  const std::scoped_lock lock(running);
  launch = &wanted;
  // Both orders of threads are tried, since each hides some races.
  for (unsigned block = 0; block < wanted.blocks; block += wanted.cluster) {
    run_cluster(block, block / wanted.cluster % 2 == 1);
  }
}

}  // namespace emulator
