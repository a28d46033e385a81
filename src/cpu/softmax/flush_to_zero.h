#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tadwise::cpu {

// Says whether the thread's arithmetic gives 0 in place of a subnormal result. An x86 core may take
// a hundred cycles for each vector that has one, and the softmax of widely spread logits has many.
// Its bounds allow 0 there. Other processors lose no time, and are left as they are.
inline void set_flush_to_zero([[maybe_unused]] bool flushes) {
#if defined(__x86_64__)
  _MM_SET_FLUSH_ZERO_MODE(flushes ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
#endif
}

}  // namespace tadwise::cpu
