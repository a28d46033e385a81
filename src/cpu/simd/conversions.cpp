#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// Each returns how many elements it converted. The instructions for f16 round as we do; Highway's
// conversion to bf16 does not, hence the arithmetic.
size_t convert_vectors(tw::f32* out, const tw::f16* in, size_t count) {
  const hn::Rebind<hwy::float16_t, Tag<float>> halves;
  size_t done = 0;
  for (; done + kLanes<float> <= count; done += kLanes<float>) {
    store(out + done,
          hn::PromoteTo(Tag<float>(),
                        hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(in + done))));
  }
  return done;
}

size_t convert_vectors(tw::f16* out, const tw::f32* in, size_t count) {
  const hn::Rebind<hwy::float16_t, Tag<float>> halves;
  size_t done = 0;
  for (; done + kLanes<float> <= count; done += kLanes<float>) {
    hn::StoreU(hn::DemoteTo(halves, load(in + done)), halves,
               reinterpret_cast<hwy::float16_t*>(out + done));
  }
  return done;
}

size_t convert_vectors(tw::bf16* out, const tw::f32* in, size_t count) {
  const Tag<int32_t> words;
  const Tag<int16_t> halves;
  const auto rounded = [&](const float* from) {
    const auto bits = hn::BitCast(words, load(from));
    const auto to_even =
        hn::Add(hn::And(hn::ShiftRight<16>(bits), all(int32_t{1})), all(int32_t{0x7FFF}));
    const auto is_nan = hn::RebindMask(words, hn::IsNaN(load(from)));
    return hn::BitCast(halves,
                       hn::IfThenElse(is_nan, all(int32_t{0x7FFF0000}), hn::Add(bits, to_even)));
  };
  size_t done = 0;
  for (; done + kLanes<int16_t> <= count; done += kLanes<int16_t>) {
    store(reinterpret_cast<int16_t*>(out + done),
          hn::ConcatOdd(halves, rounded(in + done + kLanes<float>), rounded(in + done)));
  }
  return done;
}
#endif

template <class To, class From>
size_t convert_vectors(To* /*out*/, const From* /*in*/, size_t /*count*/) {
  return 0;
}

// Through integers of the same sizes, since compilers do not vectorise copies of structs.
template <class To, class From>
void convert_all(void* out, const void* in, size_t count) {
  const size_t done = convert_vectors(static_cast<To*>(out), static_cast<const From*>(in), count);
  using Source = tw::Either<std::is_class_v<From>, tw::BitsOf<From>, From>;
  using Target = tw::Either<std::is_class_v<To>, tw::BitsOf<To>, To>;
  for (size_t i = done; i < count; ++i) {
    const To converted = tw::convert<To>(From{static_cast<const Source*>(in)[i]});
    if constexpr (std::is_class_v<To>) {
      static_cast<Target*>(out)[i] = converted.bits;
    } else {
      static_cast<Target*>(out)[i] = converted;
    }
  }
}

}  // namespace

Conversion to_stored(DType type, DType dtype) {
  return with_value_type(type, [dtype]<class From>(From) {
    return with_stored_type(dtype,
                            []<class To>(To) -> Conversion { return convert_all<To, From>; });
  });
}

Conversion to_values(DType dtype, DType type) {
  return with_stored_type(dtype, [type]<class From>(From) {
    return with_value_type(type, []<class To>(To) -> Conversion {
      // A load keeps floats as floats, and the rest as integers.
      if constexpr (tw::kIsReal<To> == (tw::kIsReal<From> || tw::kIsNarrow<From>))
        return convert_all<To, From>;
      return nullptr;
    });
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
