// Chains of float operators, as threaded code. Each link is a function that takes the accumulator's
// eight vectors as arguments, updates them, and calls the next link. The calling convention keeps
// the vectors in registers, and the compiler makes each call a jump. So a chain pays one jump for
// each operator and group, and touches memory only for its operands.
//
// For `y = a * b + c` in f32 with 16 lanes, a group is 128 elements, and the links are:
//
//   link            v0                 v1                   ...   v7
//   load a          a[0..15]           a[16..31]                  a[112..127]
//   multiply b      v0 * b[0..15]      v1 * b[16..31]             v7 * b[112..127]
//   add c           v0 + c[0..15]      v1 + c[16..31]             v7 + c[112..127]
//   save y          y[0..15] = v0      y[16..31] = v1             y[112..127] = v7
//   end             returns to `run`, which starts the next group
#include "cpu/simd/exp.h"
#include "cpu/simd/monoids.h"
#include "cpu/simd/narrow_floats.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Where a link's operand is. For a value in memory, its element type stands in place of these.
struct InAccumulator {};
struct InTemporary {};

template <class T>
struct Chain {
  using V = Vector<T>;
  using E = Exponential<T>;
  using Action = LinkKind::Action;
  static constexpr int kGroup = kLanes<T> * kGroupVectors;
  static_assert(kGroup <= kLargestGroup);

  // `index` is that of the group's first element in its row.
#define TADWISE_LINK_PARAMETERS                                                                    \
  const Link *link, const Argument *values, int64_t row, size_t index, V *temporaries, V v0, V v1, \
      V v2, V v3, V v4, V v5, V v6, V v7
  using Code = void (*)(TADWISE_LINK_PARAMETERS);

#define TADWISE_JUMP(code, to)                                                                     \
  return reinterpret_cast<Code>(code)(to, values, row, index, temporaries, v0, v1, v2, v3, v4, v5, \
                                      v6, v7)

  // Replaces each vector of the accumulator by `step(vector, its number)`, and jumps to the next
  // link.
#define TADWISE_STEP_AND_CONTINUE(step)                                           \
  v0 = (step)(v0, 0), v1 = (step)(v1, 1), v2 = (step)(v2, 2), v3 = (step)(v3, 3); \
  v4 = (step)(v4, 4), v5 = (step)(v5, 5), v6 = (step)(v6, 6), v7 = (step)(v7, 7); \
  TADWISE_JUMP(link[1].code, link + 1)

  template <class Element>
  TADWISE_INLINE static Element* row_of(const Argument& value, int64_t row) {
    return static_cast<Element*>(const_cast<void*>(value.data)) + row * value.pitch;
  }

  template <Op Which>
  TADWISE_INLINE static V compute(V a, V b) {
    if constexpr (Which == Op::load) return b;
    if constexpr (Which == Op::add) return a + b;
    if constexpr (Which == Op::subtract) return a - b;
    if constexpr (Which == Op::multiply) return a * b;
    if constexpr (Which == Op::divide) return a / b;
    if constexpr (Which == Op::min || Which == Op::max) return extreme<Which == Op::max>(a, b);
    if constexpr (Which == Op::negate) return -a;
    if constexpr (Which == Op::abs) return abs(a);
    if constexpr (Which == Op::sqrt) return square_root(a);
    if constexpr (Which == Op::rsqrt) return 1 / square_root(a);
    if constexpr (Which == Op::exp) return E::exp(a);
    if constexpr (Which == Op::tanh) return E::tanh(a);
    if constexpr (Which == Op::sigmoid) return E::sigmoid(a);
    if constexpr (Which == Op::silu) return E::finite_below(a) * E::sigmoid(a);
  }

  template <Op Which, bool Reversed, class Source>
  TADWISE_FLATTEN static void apply(TADWISE_LINK_PARAMETERS) {
    const auto with = [](V own, V other) {
      return Reversed ? compute<Which>(other, own) : compute<Which>(own, other);
    };
    if constexpr (tw::kSame<Source, InAccumulator>) {
      const auto step = [&](V own, int) { return with(own, own); };
      TADWISE_STEP_AND_CONTINUE(step);
    } else if constexpr (tw::kSame<Source, InTemporary>) {
      const V* saved = temporaries + link->operand * kGroupVectors;
      const auto step = [&](V own, int number) { return with(own, saved[number]); };
      TADWISE_STEP_AND_CONTINUE(step);
    } else {
      const Argument& value = values[link->operand];
      const auto* elements = row_of<const Source>(value, row);
      if (value.mask == 0) {
        const V scalar = load_widened<T>(elements);
        const auto step = [&](V own, int) { return with(own, scalar); };
        TADWISE_STEP_AND_CONTINUE(step);
      }
      elements += index;
      if (value.prefetch_bytes != 0) prefetch_elements<kGroup>(elements, value.prefetch_bytes);
      const auto step = [&](V own, int number) {
        return with(own, load_widened<T>(elements + number * kLanes<T>));
      };
      TADWISE_STEP_AND_CONTINUE(step);
    }
  }

  // An operand of a link that has two. Its vectors lie `step` elements apart.
  struct Vectors {
    const T* first;
    size_t step;

    TADWISE_INLINE V operator[](int number) const { return load(first + number * step); }
  };
  TADWISE_INLINE static Vectors find(int operand, const Argument* values, int64_t row, size_t index,
                                     const V* temporaries) {
    if (operand < 0)
      return {reinterpret_cast<const T*>(temporaries) + ~operand * kGroup, kLanes<T>};
    const Argument& value = values[operand];
    const T* first = row_of<const T>(value, row) + (index & value.mask);
    if (value.prefetch_bytes != 0) prefetch_elements<kGroup>(first, value.prefetch_bytes);
    return {first, kLanes<T> & value.mask};
  }

  template <Op Which>
  TADWISE_FLATTEN static void apply_to_three(TADWISE_LINK_PARAMETERS) {
    const Vectors b = find(link->operand, values, row, index, temporaries);
    const Vectors c = find(link->second_operand, values, row, index, temporaries);
    const auto step = [&](V own, int number) {
      if constexpr (Which == Op::fma) return fused_mul_add(own, b[number], c[number]);
      if constexpr (Which == Op::scaled_exp) return E::fast_exp(own - b[number]) * c[number];
    };
    TADWISE_STEP_AND_CONTINUE(step);
  }

  template <class Half>
  TADWISE_FLATTEN static void round(TADWISE_LINK_PARAMETERS) {
    const auto step = [](V own, int) { return round_to<Half>(own); };
    TADWISE_STEP_AND_CONTINUE(step);
  }

  // A row's last group may overlap the one before it, and then leaves out what that has added.
  TADWISE_FLATTEN static void save_partial_sums(TADWISE_LINK_PARAMETERS) {
    const auto fresh = static_cast<int>(index % kGroup);
    const auto add_all = [&](const auto& term) {
      return combine_four<Add<T>>(term(v0, 0), term(v1, 1), term(v2, 2), term(v3, 3)) +
             combine_four<Add<T>>(term(v4, 4), term(v5, 5), term(v6, 6), term(v7, 7));
    };
    const V sum =
        fresh == 0 ? add_all([](V own, int) { return own; }) : add_all([&](V own, int number) {
          return keep_last<Add<T>>(own, fresh - (kGroupVectors - 1 - number) * kLanes<T>);
        });
    store(row_of<T>(values[link->operand], row) + (index + kGroup - 1) / kGroup * kLanes<T>, sum);
    TADWISE_JUMP(link[1].code, link + 1);
  }

  template <bool ToTemporary>
  TADWISE_FLATTEN static void save(TADWISE_LINK_PARAMETERS) {
    if (!ToTemporary && values[link->operand].sink != nullptr)
      TADWISE_JUMP(values[link->operand].sink, link);
    T* target = ToTemporary ? reinterpret_cast<T*>(temporaries) + link->operand * kGroup
                            : row_of<T>(values[link->operand], row) + index;
    const auto step = [&](V own, int number) {
      store(target + number * kLanes<T>, own);
      return own;
    };
    TADWISE_STEP_AND_CONTINUE(step);
  }

#if TADWISE_HAS_HALF_CONVERSIONS
  // Saves to an output whose elements are of type To. Narrowing takes two vectors at a time.
  template <class To, bool NonTemporal>
  TADWISE_FLATTEN static void save_to_output(TADWISE_LINK_PARAMETERS) {
    const Argument& output = values[link->operand];
    To* target = row_of<To>(output, row) + index;
    if (const int64_t ahead = NonTemporal ? 0 : output.prefetch_bytes; ahead != 0) {
      TADWISE_UNROLL
      for (int line = 0; line < kGroup * int{sizeof(To)}; line += kCacheLineBytes)
        prefetch_to_write(target, ahead + line);
    }
    const auto put = [&](int number, auto vector) {
      To* place = target + number * kLanes<T>;
      NonTemporal ? store_non_temporal(place, vector) : store(place, vector);
    };
    V previous = {};
    const auto step = [&](V own, int number) {
      if constexpr (tw::kSame<To, T>) {
        put(number, own);
      } else if (number % 2 == 1) {
        put(number - 1, narrow_pair<To>(previous, own));
      }
      return previous = own;
    };
    TADWISE_STEP_AND_CONTINUE(step);
  }
#endif

  // NOLINTNEXTLINE(readability-named-parameter)
  static void end(const Link*, const Argument*, int64_t, size_t, V*, V, V, V, V, V, V, V, V) {}

  template <Op Which, bool Reversed = false>
  static Code binary(const LinkKind& kind) {
    if (kind.operand == LinkKind::Operand::accumulator) return apply<Which, false, InAccumulator>;
    if (kind.operand == LinkKind::Operand::temporary) return apply<Which, Reversed, InTemporary>;
    if constexpr (tw::kSame<T, float>) {
      if (kind.dtype == DType::f16) return apply<Which, Reversed, tw::f16>;
      if (kind.dtype == DType::bf16) return apply<Which, Reversed, tw::bf16>;
      if (kind.dtype == DType::u8) return apply<Which, Reversed, tw::u8>;
    }
    return apply<Which, Reversed, T>;
  }

  template <Op Which>
  static Code non_commutative(const LinkKind& kind) {
    return kind.action == Action::apply_reversed ? binary<Which, true>(kind) : binary<Which>(kind);
  }

  template <Op Which>
  static Code unary() {
    return apply<Which, false, InAccumulator>;
  }

  static Code rounding(DType dtype) {
    if constexpr (tw::kSame<T, float>) {
      if (dtype == DType::f16) return round<tw::f16>;
      if (dtype == DType::bf16) return round<tw::bf16>;
    }
    return nullptr;
  }

  // The operators that have a case here are the ones that the bytecode puts into chains.
  static Code select(const LinkKind& kind) {
    if (kind.action == Action::end) return end;
    if (kind.action == Action::save)
      return kind.operand == LinkKind::Operand::temporary ? save<true> : save<false>;
    switch (kind.op) {
      case Op::load: return binary<Op::load>(kind);
      case Op::add: return binary<Op::add>(kind);
      case Op::multiply: return binary<Op::multiply>(kind);
      case Op::min: return binary<Op::min>(kind);
      case Op::max: return binary<Op::max>(kind);
      case Op::subtract: return non_commutative<Op::subtract>(kind);
      case Op::divide: return non_commutative<Op::divide>(kind);
      case Op::negate: return unary<Op::negate>();
      case Op::abs: return unary<Op::abs>();
      case Op::sqrt: return unary<Op::sqrt>();
      case Op::rsqrt: return unary<Op::rsqrt>();
      case Op::exp: return unary<Op::exp>();
      case Op::tanh: return unary<Op::tanh>();
      case Op::sigmoid: return unary<Op::sigmoid>();
      case Op::silu: return unary<Op::silu>();
      case Op::fma: return apply_to_three<Op::fma>;
      case Op::scaled_exp: return apply_to_three<Op::scaled_exp>;
      case Op::cast: return rounding(kind.dtype);
      default: return nullptr;
    }
  }

  static LinkCode code_of(const LinkKind& kind) { return reinterpret_cast<LinkCode>(select(kind)); }

  static LinkCode sink([[maybe_unused]] DType dtype, [[maybe_unused]] StoreMode mode) {
#if TADWISE_HAS_HALF_CONVERSIONS
    const auto to = [mode]<class To>(To) {
      return reinterpret_cast<LinkCode>(
          mode == StoreMode::non_temporal ? save_to_output<To, true> : save_to_output<To, false>);
    };
    if (dtype == kTypeOf<T>) return to(T{});
    if constexpr (tw::kSame<T, float>) {
      if (dtype == DType::f16) return to(tw::f16{});
      if (dtype == DType::bf16) return has_hardware_bf16() ? to(HardwareBf16{}) : to(tw::bf16{});
    }
#endif
    return nullptr;
  }

  // A row's last group overlaps the one before it, so that nothing past its end is touched.
  static void run(const Link* links, const Argument* values, int rows, size_t columns) {
    V temporaries[kTemporaries * kGroupVectors];
    const auto first = reinterpret_cast<Code>(links->code);
    const size_t last = columns > kGroup ? columns - kGroup : 0;
    const V none = {};
    for (int row = 0; row < rows; ++row) {
      for (size_t index = 0; index < last + kGroup; index += kGroup)
        first(links, values, row, min(index, last), temporaries, none, none, none, none, none, none,
              none, none);
    }
    clear_upper_halves();
  }

  static LinkCode partial_sums() { return reinterpret_cast<LinkCode>(save_partial_sums); }

  static constexpr ChainLoops kLoops = {kGroup, kLanes<T>, code_of, sink, partial_sums, run};
};

#undef TADWISE_JUMP
#undef TADWISE_LINK_PARAMETERS
#undef TADWISE_STEP_AND_CONTINUE

}  // namespace

const ChainLoops& chain(DType type) {
  return type == DType::f32 ? Chain<float>::kLoops : Chain<double>::kLoops;
}

}  // namespace tadwise::cpu::TADWISE_ISA
