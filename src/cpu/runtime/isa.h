// The instruction sets for which simd/ is compiled.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/table.h"
#include "cpu/simd/interface/kernels.h"

namespace tadwise::cpu {

enum class Isa : uint8_t { baseline, avx2, avx512 };

struct IsaInfo {
  Isa isa;
  std::string_view name;  // as the handle's key "isa" has it
  int vector_bytes;
};

inline constexpr auto kIsas = std::to_array<IsaInfo>({
    {Isa::baseline, "baseline", 16},
    {Isa::avx2, "avx2", 32},
    {Isa::avx512, "avx512", 64},
});
static_assert(is_indexed_by(kIsas, &IsaInfo::isa));

constexpr std::string_view name_of(Isa isa) { return kIsas[static_cast<size_t>(isa)].name; }

// Whether the library was built for the instruction set, and this CPU has it.
bool is_supported(Isa isa);
// The supported instruction set with the widest vectors.
Isa best_isa();
// The instruction set must be supported.
const Kernels& kernels_for(Isa isa);

// A T for each instruction set that is supported.
template <class T>
class PerIsa {
 public:
  PerIsa() = default;
  // Takes `choose(kernels)` for the kernels of each.
  template <class Choose>
  static PerIsa from(const Choose& choose) {
    PerIsa made;
    for (const IsaInfo& info : kIsas) {
      if (is_supported(info.isa))
        made.entries_[static_cast<size_t>(info.isa)] = choose(kernels_for(info.isa));
    }
    return made;
  }

  const T& operator[](Isa isa) const { return entries_[static_cast<size_t>(isa)]; }

 private:
  std::array<T, kIsas.size()> entries_{};
};

}  // namespace tadwise::cpu
