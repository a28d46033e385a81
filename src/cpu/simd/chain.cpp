// Threaded code: each link ends in a call of the next, with the accumulator as its arguments. The
// calling convention keeps those in registers, and the compiler makes the call a jump.
#include "cpu/simd/exp.h"
#include "cpu/simd/pack.h"
#include "cpu/tuning.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

using Verb = LinkKind::Verb;

struct Accumulator {};
struct Temporary {};

template <class T>
struct Chain {
  static constexpr int kWidth = kPackBytes / sizeof(T);
  static constexpr int kGroup = kWidth * kGroupVectors;
  static_assert(kGroup <= kLargestGroup);
  using P = Pack<T, kWidth>;
  using Bits = tw::BitsOf<T>;
  using E = Exponential<T>;
  using Next = void (*)(const Link*, const Argument*, size_t, P*, P, P, P, P, P, P, P, P);

  // As tw::real's: taking the comparison both ways round orders the zeros, and keeps a NaN.
  template <bool Largest>
  TADWISE_INLINE static P extreme(P a, P b) {
    const auto one = reinterpreted<Bits>(Largest ? (a > b ? a : b) : (a < b ? a : b));
    const auto other = reinterpreted<Bits>(Largest ? (b > a ? b : a) : (b < a ? b : a));
    constexpr Bits kSharedSign = Largest ? tw::real::kSignBit<T> : 0;
    return reinterpreted<T>((one | other) ^ ((one ^ other) & kSharedSign));
  }

  template <Op Which>
  TADWISE_INLINE static P apply(P a, P b) {
    if constexpr (Which == Op::load) return b;
    if constexpr (Which == Op::add) return a + b;
    if constexpr (Which == Op::subtract) return a - b;
    if constexpr (Which == Op::multiply) return a * b;
    if constexpr (Which == Op::divide) return a / b;
    if constexpr (Which == Op::min || Which == Op::max) return extreme<Which == Op::max>(a, b);
    if constexpr (Which == Op::negate) return -a;
    return by_vectors<T>(a, [](Vector<T> x) {
      if constexpr (Which == Op::abs) return hn::Abs(x);
      if constexpr (Which == Op::sqrt) return hn::Sqrt(x);
      if constexpr (Which == Op::rsqrt) return hn::Div(all(T{1}), hn::Sqrt(x));
      if constexpr (Which == Op::exp) return E::exact(x);
      if constexpr (Which == Op::tanh) return E::tanh(x);
      if constexpr (Which == Op::sigmoid) return E::sigmoid(x);
      if constexpr (Which == Op::silu) return hn::Mul(E::finite_below(x), E::sigmoid(x));
      return x;
    });
  }

  // Replaces each vector by `step(vector, its number)`, and goes on to the next link.
#define TADWISE_LINK_PARAMETERS                                                                   \
  const Link *link, const Argument *values, size_t index, P *temporaries, P v0, P v1, P v2, P v3, \
      P v4, P v5, P v6, P v7
#define TADWISE_GO_ON(step)                                                                     \
  v0 = (step)(v0, 0), v1 = (step)(v1, 1), v2 = (step)(v2, 2), v3 = (step)(v3, 3);               \
  v4 = (step)(v4, 4), v5 = (step)(v5, 5), v6 = (step)(v6, 6), v7 = (step)(v7, 7);               \
  return reinterpret_cast<Next>(link[1].code)(link + 1, values, index, temporaries, v0, v1, v2, \
                                              v3, v4, v5, v6, v7)

  template <Op Which, bool Reversed, class Source>
  [[gnu::flatten]] static void applying(TADWISE_LINK_PARAMETERS) {
    const auto with = [](P own, P other) {
      return Reversed ? apply<Which>(other, own) : apply<Which>(own, other);
    };
    if constexpr (tw::kSame<Source, Accumulator>) {
      const auto step = [&](P own, int) { return with(own, own); };
      TADWISE_GO_ON(step);
    } else if constexpr (tw::kSame<Source, Temporary>) {
      const P* saved = temporaries + link->operand * kGroupVectors;
      const auto step = [&](P own, int number) { return with(own, saved[number]); };
      TADWISE_GO_ON(step);
    } else {
      const Argument& value = values[link->operand];
      const auto* elements = static_cast<const Source*>(value.data);
      if (value.mask == 0) {
        const P same = load_widened<T, kWidth>(elements);
        const auto step = [&](P own, int) { return with(own, same); };
        TADWISE_GO_ON(step);
      }
      elements += index;
      if (value.ahead != 0) {
        for (size_t line = 0; line < kGroup * sizeof(Source); line += 64)
          prefetch(elements, value.ahead + static_cast<int64_t>(line));
      }
      const auto step = [&](P own, int number) {
        return with(own, load_widened<T, kWidth>(elements + number * kWidth));
      };
      TADWISE_GO_ON(step);
    }
  }

  template <bool ToTemporary>
  [[gnu::flatten]] static void saving(TADWISE_LINK_PARAMETERS) {
    if (!ToTemporary && values[link->operand].sink != nullptr) {
      return reinterpret_cast<Next>(values[link->operand].sink)(link, values, index, temporaries,
                                                                v0, v1, v2, v3, v4, v5, v6, v7);
    }
    T* target = ToTemporary
                    ? reinterpret_cast<T*>(temporaries) + link->operand * kGroup
                    : static_cast<T*>(const_cast<void*>(values[link->operand].data)) + index;
    const auto step = [&](P own, int number) {
      std::memcpy(target + number * kWidth, &own, sizeof own);
      return own;
    };
    TADWISE_GO_ON(step);
  }

#if TADWISE_WIDE_X86
  template <class To, bool Streams>
  [[gnu::flatten]] static void sinking(TADWISE_LINK_PARAMETERS) {
    To* target = static_cast<To*>(const_cast<void*>(values[link->operand].data)) + index;
    if (const int64_t ahead = Streams ? 0 : values[link->operand].ahead; ahead != 0) {
      for (size_t line = 0; line < kGroup * sizeof(To); line += 64)
        prefetch_to_write(target, ahead + static_cast<int64_t>(line));
    }
    P earlier = {};
    const auto step = [&](P own, int number) {
      if constexpr (tw::kSame<To, T>) {
        write_vector<Streams>(target + number * kWidth, Vector<T>{own});
      } else if (number % 2 == 1) {
        write_vector<Streams>(target + (number - 1) * kWidth,
                              narrowed_to<To>(Vector<T>{earlier}, Vector<T>{own}));
      }
      return earlier = own;
    };
    TADWISE_GO_ON(step);
  }
#endif

  // NOLINTNEXTLINE(readability-named-parameter)
  static void ending(const Link*, const Argument*, size_t, P*, P, P, P, P, P, P, P, P) {}

  template <Op Which, bool Reversed = false>
  static Next with_operand(const LinkKind& kind) {
    if (kind.operand == LinkKind::Operand::accumulator) return applying<Which, false, Accumulator>;
    if (kind.operand == LinkKind::Operand::temporary) return applying<Which, Reversed, Temporary>;
    if constexpr (tw::kSame<T, float>) {
      if (kind.dtype == DType::f16) return applying<Which, Reversed, tw::f16>;
      if (kind.dtype == DType::bf16) return applying<Which, Reversed, tw::bf16>;
      if (kind.dtype == DType::u8) return applying<Which, Reversed, tw::u8>;
    }
    return applying<Which, Reversed, T>;
  }

  static Next next_of(const LinkKind& kind) {
    if (kind.verb == Verb::end) return ending;
    if (kind.verb == Verb::save)
      return kind.operand == LinkKind::Operand::temporary ? saving<true> : saving<false>;
    const bool is_reversed = kind.verb == Verb::apply_reversed;
    switch (kind.op) {
      case Op::load: return with_operand<Op::load>(kind);
      case Op::add: return with_operand<Op::add>(kind);
      case Op::multiply: return with_operand<Op::multiply>(kind);
      case Op::min: return with_operand<Op::min>(kind);
      case Op::max: return with_operand<Op::max>(kind);
      case Op::subtract:
        return is_reversed ? with_operand<Op::subtract, true>(kind)
                           : with_operand<Op::subtract>(kind);
      case Op::divide:
        return is_reversed ? with_operand<Op::divide, true>(kind) : with_operand<Op::divide>(kind);
      case Op::negate: return applying<Op::negate, false, Accumulator>;
      case Op::abs: return applying<Op::abs, false, Accumulator>;
      case Op::sqrt: return applying<Op::sqrt, false, Accumulator>;
      case Op::rsqrt: return applying<Op::rsqrt, false, Accumulator>;
      case Op::exp: return applying<Op::exp, false, Accumulator>;
      case Op::tanh: return applying<Op::tanh, false, Accumulator>;
      case Op::sigmoid: return applying<Op::sigmoid, false, Accumulator>;
      case Op::silu: return applying<Op::silu, false, Accumulator>;
      default: return nullptr;
    }
  }

  static LinkCode code_of(const LinkKind& kind) {
    return reinterpret_cast<LinkCode>(next_of(kind));
  }

  static LinkCode sink([[maybe_unused]] DType dtype, [[maybe_unused]] bool streams) {
#if TADWISE_WIDE_X86
    const auto to = [streams]<class To>(To) {
      return reinterpret_cast<LinkCode>(streams ? sinking<To, true> : sinking<To, false>);
    };
    if (dtype == (tw::kSame<T, float> ? DType::f32 : DType::f64)) return to(T{});
    if constexpr (tw::kSame<T, float>) {
      if (dtype == DType::f16) return to(tw::f16{});
      if (dtype == DType::bf16) return has_native_bf16() ? to(NativeBf16{}) : to(tw::bf16{});
    }
#endif
    return nullptr;
  }

  // The last group overlaps the one before it.
  static void run(const Link* links, const Argument* values, size_t count) {
    P temporaries[kTemporaries * kGroupVectors];
    const auto first = reinterpret_cast<Next>(links->code);
    const size_t last = count > kGroup ? count - kGroup : 0;
    const P none = {};
    for (size_t index = 0; index < last + kGroup; index += kGroup) {
      first(links, values, index < last ? index : last, temporaries, none, none, none, none, none,
            none, none, none);
    }
  }

  static constexpr ChainLoops kTable = {kGroup, code_of, sink, run};
};

}  // namespace

const ChainLoops& chain(DType type) {
  return type == DType::f32 ? Chain<float>::kTable : Chain<double>::kTable;
}

}  // namespace tadwise::cpu::TADWISE_ISA
