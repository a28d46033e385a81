// The table of this instruction set's loops.
#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {

extern const Kernels kKernels;
const Kernels kKernels = {
#define TADWISE_KERNEL(Result, name, parameters) name,
#include "cpu/simd/interface/kernel_list.h"
#undef TADWISE_KERNEL
};

}  // namespace tadwise::cpu::TADWISE_ISA
