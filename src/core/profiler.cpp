#include "core/profiler.h"

#ifdef TADWISE_HAS_NVTX
#include <stdlib.h>
// NVTX loads the library that an environment variable names, which a setuid program must not do.
#define getenv secure_getenv
#include <nvtx3/nvToolsExt.h>
#undef getenv
#else
static void nvtxRangePushA(const char* /*name*/) {}
static void nvtxRangePop() {}
#endif

namespace tadwise {

ProfilerRange::ProfilerRange(const char* name) noexcept { nvtxRangePushA(name); }
ProfilerRange::~ProfilerRange() { nvtxRangePop(); }

}  // namespace tadwise
