// A GPU's threads, as fibers. Each runs until it has to wait, so a missing barrier lets one run far
// ahead of the rest, and read shared memory that is still poisoned.
#pragma once

namespace emulator {

unsigned thread_index();
unsigned thread_count();
unsigned block_index();
unsigned block_count();
unsigned char* shared_memory();

void sync_block();
// Waits for the whole warp, and returns every lane's word.
const unsigned* exchange_in_warp(unsigned word);
void cluster_arrive();
void cluster_wait();
void* cluster_peer(void* shared, unsigned rank);

struct Launch {
  void (*kernel)(const void* parameters);
  const void* parameters;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  unsigned cluster;
};

// Aborts if the threads deadlock.
void run(const Launch& launch);

}  // namespace emulator
