#include "cpu/simd/pack.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

#if TADWISE_WIDE_X86
// Each returns how many elements it converted.
template <class Half>
size_t convert_vectors(tw::f32* out, const Half* in,
                       size_t count) requires(tw::kIsNarrow<Half> && sizeof(Half) == 2) {
  size_t done = 0;
  for (; done + kLanes<float> <= count; done += kLanes<float>)
    store(out + done, Vector<float>{load_widened<float, kLanes<float>>(in + done)});
  return done;
}

template <class Half>
size_t convert_vectors(Half* out, const tw::f32* in,
                       size_t count) requires(tw::kIsNarrow<Half> && sizeof(Half) == 2) {
  size_t done = 0;
  for (; done + kLanes<int16_t> <= count; done += kLanes<int16_t>) {
    store(reinterpret_cast<int16_t*>(out + done),
          narrowed<Half>(load(in + done), load(in + done + kLanes<float>)));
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
      // A load keeps floats as floats, and the rest as integers, but for bytes that become f32.
      if constexpr (tw::kIsReal<To> == (tw::kIsReal<From> || tw::kIsNarrow<From>) ||
                    (tw::kSame<From, tw::u8> && tw::kSame<To, tw::f32>))
        return convert_all<To, From>;
      return nullptr;
    });
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
