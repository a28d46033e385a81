#include "cpu/runtime/isa.h"

#include <dlfcn.h>

#include <cstdio>

namespace tadwise::cpu {

namespace baseline {
extern const Kernels kKernels;
}

#ifdef TADWISE_HAS_WIDE_ISAS
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

bool is_supported(Isa isa) {
  // Every CPU with these has F16C too.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return isa == Isa::avx512 ? has_avx512 : isa == Isa::avx2 ? has_avx2 : true;
}

const Kernels& kernels_for(Isa isa) {
  return isa == Isa::avx512 ? avx512::kKernels
         : isa == Isa::avx2 ? avx2::kKernels
                            : baseline::kKernels;
}
#else
bool is_supported(Isa isa) { return isa == Isa::baseline; }
const Kernels& kernels_for(Isa /*isa*/) { return baseline::kKernels; }
#endif

Isa best_isa() {
  IsaInfo best{Isa::baseline, "", 0};
  for (const IsaInfo& info : kIsas) {
    if (info.vector_bytes > best.vector_bytes && is_supported(info.isa)) best = info;
  }
  return best.isa;
}

void* find_vector_function(char abi, int lanes, int arity, const char* name, bool is_f32) {
  void* library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL);
  char symbol[64];
  std::snprintf(symbol, sizeof symbol, "_ZGV%cN%d%s_%s%s", abi, lanes, arity == 2 ? "vv" : "v",
                name, is_f32 ? "f" : "");
  return library == nullptr ? nullptr : dlsym(library, symbol);
}

}  // namespace tadwise::cpu
