// What it takes to survive a fork by the host.
#pragma once

#include <cstdint>
#include <mutex>

namespace tadwise {

// Guards small shared tables. A fork takes it first, so a child never inherits it locked.
std::mutex& process_mutex();

// How many forks lie between this process and the one that loaded the library.
uint32_t fork_count();

}  // namespace tadwise
