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
//
// Every chain ends with a save, which is followed by a link whose code is null. So only a save has
// to check for the end. It then returns to `run`, which starts the next group.
//
// `run` first binds each link to its operand's address, and to the variant of its code that suits
// that operand. So for each group, a link has next to nothing to look up or to decide.
#include "cpu/simd/exp.h"
#include "cpu/simd/monoids.h"
#include "cpu/simd/narrow_floats.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
struct Chain {
  using V = Vector<T>;
  using E = Exponential<T>;
  using Action = LinkKind::Action;
  static constexpr int kGroup = kLanes<T> * kGroupVectors;
  static_assert(kGroup <= kLargestGroup);

  struct BoundLink;
  // `index` is that of the group's first element in its row.
#define TADWISE_LINK_PARAMETERS \
  const BoundLink *link, size_t index, V v0, V v1, V v2, V v3, V v4, V v5, V v6, V v7
  using Code = void (*)(TADWISE_LINK_PARAMETERS);

  struct BoundLink {
    Code code;
    uintptr_t row;  // the address of the operand's present row
    size_t mask;    // as in Argument; a temporary has the same address for every group
    int64_t prefetch_bytes;

    template <class Element>
    [[nodiscard]] TADWISE_INLINE Element* at(size_t index) const {
      return reinterpret_cast<Element*>(row) + (index & mask);
    }
  };

  // Replaces each vector of the accumulator by `step(vector, its number)`.
#define TADWISE_STEP(step)                                                        \
  v0 = (step)(v0, 0), v1 = (step)(v1, 1), v2 = (step)(v2, 2), v3 = (step)(v3, 3); \
  v4 = (step)(v4, 4), v5 = (step)(v5, 5), v6 = (step)(v6, 6), v7 = (step)(v7, 7)
  // Jumps to the next link.
#define TADWISE_CONTINUE return link[1].code(link + 1, index, v0, v1, v2, v3, v4, v5, v6, v7)

  // A group of a link's operand, whose elements are of type Source.
  template <class Source, bool IsBroadcast>
  class Operand {
   public:
    TADWISE_INLINE Operand(const BoundLink& link, size_t index)
        : elements_(link.template at<const Source>(IsBroadcast ? 0 : index)) {
      if (!IsBroadcast && link.prefetch_bytes != 0)
        prefetch_elements<kGroup>(elements_, link.prefetch_bytes);
    }
    TADWISE_INLINE V operator[](int number) const {
      return load_widened<T>(elements_ + (IsBroadcast ? 0 : number * kLanes<T>));
    }

   private:
    const Source* elements_;
  };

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
    if constexpr (Which == Op::scaled_exp) return E::fast_exp(a);
    if constexpr (Which == Op::tanh) return E::tanh(a);
    if constexpr (Which == Op::sigmoid) return E::sigmoid(a);
    if constexpr (Which == Op::silu) return E::finite_below(a) * E::sigmoid(a);
  }

  template <Op Which>
  TADWISE_FLATTEN static void apply_to_self(TADWISE_LINK_PARAMETERS) {
    const auto step = [](V own, int) { return compute<Which>(own, own); };
    TADWISE_STEP(step);
    TADWISE_CONTINUE;
  }

  template <Op Which, bool Reversed, class Source, bool IsBroadcast>
  TADWISE_FLATTEN static void apply(TADWISE_LINK_PARAMETERS) {
    const Operand<Source, IsBroadcast> other(*link, index);
    // A maximum with one number, as in relu, is a clamp. That keeps a -0 which ties with a limit of
    // +0, so such a limit is then added. Adding -0 changes nothing.
    if constexpr (Which == Op::max && IsBroadcast && tw::kSame<Source, T>) {
      if (const T limit = other[0][0]; !__builtin_isnan(limit)) {
        const T zero = limit == 0 ? limit : -T{0};
        const auto clamp = [&](V own, int) { return at_least(own, limit) + zero; };
        TADWISE_STEP(clamp);
        TADWISE_CONTINUE;
      }
    }
    const auto step = [&](V own, int number) {
      return Reversed ? compute<Which>(other[number], own) : compute<Which>(own, other[number]);
    };
    TADWISE_STEP(step);
    TADWISE_CONTINUE;
  }

  template <bool IsFactorBroadcast, bool IsTermBroadcast>
  TADWISE_FLATTEN static void fma(TADWISE_LINK_PARAMETERS) {
    const Operand<T, IsFactorBroadcast> factor(*link, index);
    const Operand<T, IsTermBroadcast> term(*++link, index);
    const auto step = [&](V own, int number) {
      return fused_mul_add(own, factor[number], term[number]);
    };
    TADWISE_STEP(step);
    TADWISE_CONTINUE;
  }

  // The product is rounded, as it would be by a link of its own.
  template <bool Adds, bool IsFirstBroadcast, bool IsSecondBroadcast>
  TADWISE_FLATTEN static void product(TADWISE_LINK_PARAMETERS) {
    const Operand<T, IsFirstBroadcast> first(*link, index);
    const Operand<T, IsSecondBroadcast> second(*++link, index);
    const auto step = [&](V own, int number) {
      const V term = first[number] * second[number];
      return Adds ? own + term : term;
    };
    TADWISE_STEP(step);
    TADWISE_CONTINUE;
  }

  template <class Half>
  TADWISE_FLATTEN static void round(TADWISE_LINK_PARAMETERS) {
    const auto step = [](V own, int) { return round_to<Half>(own); };
    TADWISE_STEP(step);
    TADWISE_CONTINUE;
  }

  // Adds the group's vectors together, and saves that one vector. A row's last group may overlap
  // the one before it. Only its last `fresh` elements are then new, and the others are left out.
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
    store(link->template at<T>((index + kGroup - 1) / kGroup * kLanes<T>), sum);
    if (link[1].code != nullptr) TADWISE_CONTINUE;
  }

  TADWISE_FLATTEN static void save(TADWISE_LINK_PARAMETERS) {
    T* target = link->template at<T>(index);
    const auto step = [&](V own, int number) {
      store(target + number * kLanes<T>, own);
      return own;
    };
    TADWISE_STEP(step);
    if (link[1].code != nullptr) TADWISE_CONTINUE;
  }

#if TADWISE_HAS_HALF_CONVERSIONS
  // Saves to an output whose elements are of type To. Narrowing takes two vectors at a time.
  template <class To, bool NonTemporal>
  TADWISE_FLATTEN static void save_to_output(TADWISE_LINK_PARAMETERS) {
    To* target = link->template at<To>(index);
    if (const int64_t ahead = NonTemporal ? 0 : link->prefetch_bytes; ahead != 0) {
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
    TADWISE_STEP(step);
    if (link[1].code != nullptr) TADWISE_CONTINUE;
  }
#endif

  // A link's variants are numbered by a bit for each of its operands that is broadcast.
  template <Code... Variants>
  static constexpr Code kVariants[] = {Variants...};

  template <Op Which, bool Reversed, class Source>
  static const Code* with_operand() {
    return kVariants<apply<Which, Reversed, Source, false>, apply<Which, Reversed, Source, true>>;
  }

  template <Op Which, bool Reversed = false>
  static const Code* binary(const LinkKind& kind) {
    if (kind.action == Action::apply_to_self) return unary<Which>();
    if constexpr (tw::kSame<T, float>) {
      if (kind.dtype == DType::f16) return with_operand<Which, Reversed, tw::f16>();
      if (kind.dtype == DType::bf16) return with_operand<Which, Reversed, tw::bf16>();
      if (kind.dtype == DType::u8) return with_operand<Which, Reversed, tw::u8>();
    }
    return with_operand<Which, Reversed, T>();
  }

  template <Op Which>
  static const Code* non_commutative(const LinkKind& kind) {
    return kind.action == Action::apply_reversed ? binary<Which, true>(kind) : binary<Which>(kind);
  }

  template <Op Which>
  static const Code* unary() {
    return kVariants<apply_to_self<Which>>;
  }

  template <bool Adds>
  static const Code* products() {
    return kVariants<product<Adds, false, false>, product<Adds, true, false>,
                     product<Adds, false, true>, product<Adds, true, true>>;
  }

  static const Code* rounding(DType dtype) {
    if constexpr (tw::kSame<T, float>) {
      if (dtype == DType::f16) return kVariants<round<tw::f16>>;
      if (dtype == DType::bf16) return kVariants<round<tw::bf16>>;
    }
    return nullptr;
  }

  // The operators that have a case here are the ones that the bytecode puts into chains.
  static const void* variants_of(const LinkKind& kind) {
    if (kind.action == Action::end) return kVariants<nullptr>;
    if (kind.action == Action::save) return kVariants<save, save>;
    if (kind.action == Action::take_product) return products<false>();
    if (kind.action == Action::add_product) return products<true>();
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
      case Op::scaled_exp: return unary<Op::scaled_exp>();
      case Op::tanh: return unary<Op::tanh>();
      case Op::sigmoid: return unary<Op::sigmoid>();
      case Op::silu: return unary<Op::silu>();
      case Op::cast: return rounding(kind.dtype);
      case Op::fma:
        return kVariants<fma<false, false>, fma<true, false>, fma<false, true>, fma<true, true>>;
      default: return nullptr;
    }
  }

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

  // Runs the chain on one group. The first link loads the accumulator, so its first value does not
  // matter. The empty asm claims to write the vectors, so the compiler does not clear them.
  TADWISE_INLINE static void start(const BoundLink* first, size_t index) {
    V v[kGroupVectors] = {};
#ifdef __AVX__
    asm volatile(""
                 : "=x"(v[0]), "=x"(v[1]), "=x"(v[2]), "=x"(v[3]), "=x"(v[4]), "=x"(v[5]),
                   "=x"(v[6]), "=x"(v[7]));
#endif
    first->code(first, index, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]);
  }

  // How a link's operand moves from one row to the next.
  struct Move {
    uintptr_t* row;
    int64_t bytes;
    const void* const* rows;  // as in Argument
  };

  // Fills `bound` with each link's code and its operand's address in the first row. It adds a Move
  // for each operand whose address changes from row to row, and returns the end of those.
  TADWISE_INLINE static Move* bind(BoundLink* bound, Move* moves, const Link* links,
                                   const Argument* values, const V* temporaries) {
    for (int number = 0;; ++number) {
      const Link& link = links[number];
      const auto* variants = static_cast<const Code*>(link.variants);
      bound[number] = {variants[0], 0, 0, 0};
      if (link.kind.action == Action::end) return moves;
      if (link.operand == Link::kNoOperand) continue;
      if (link.operand < 0) {
        bound[number].row =
            reinterpret_cast<uintptr_t>(temporaries + ~link.operand * kGroupVectors);
        continue;
      }
      const Argument& value = values[link.operand];
      const bool has_sink = value.sink != nullptr;
      bound[number] = {
          has_sink ? reinterpret_cast<Code>(value.sink) : variants[value.mask == 0 ? 1 : 0],
          reinterpret_cast<uintptr_t>(value.data), value.mask, value.prefetch_bytes};
      if (value.pitch != 0)
        *moves++ = {&bound[number].row, value.pitch * (has_sink ? value.sink_size : link.size),
                    value.rows};
      // The link before this one has the code for both operands, and the third is broadcast.
      if (link.kind.action == Action::third_operand && value.mask == 0) {
        const auto* of_both = static_cast<const Code*>(links[number - 1].variants);
        bound[number - 1].code = of_both[bound[number - 1].code == of_both[0] ? 2 : 3];
      }
    }
  }

  // A row's last group overlaps the one before it, so that nothing past its end is touched.
  static void run(const Link* links, const Argument* values, int rows, size_t columns) {
    V temporaries[kTemporaries * kGroupVectors];
    // An operator takes at most a load, three links of its own, and a save.
    constexpr int kMostLinks = 5 * kLongestChain + 1;
    BoundLink bound[kMostLinks];
    Move moves[kMostLinks];
    const Move* moves_end = bind(bound, moves, links, values, temporaries);
    const size_t last = columns > kGroup ? columns - kGroup : 0;
    for (int row = 0;;) {
      for (size_t index = 0; index < last + kGroup; index += kGroup) start(bound, min(index, last));
      if (++row == rows) break;
      for (const Move* move = moves; move != moves_end; ++move) {
        *move->row = move->rows == nullptr ? *move->row + move->bytes
                                           : reinterpret_cast<uintptr_t>(move->rows[row]);
      }
    }
    clear_upper_halves();
  }

  static LinkCode partial_sums() { return reinterpret_cast<LinkCode>(save_partial_sums); }

  static constexpr ChainLoops kLoops = {kGroup, kLanes<T>, variants_of, sink, partial_sums, run};
};

#undef TADWISE_LINK_PARAMETERS
#undef TADWISE_STEP
#undef TADWISE_CONTINUE

}  // namespace

const ChainLoops& chain(DType type) {
  return type == DType::f32 ? Chain<float>::kLoops : Chain<double>::kLoops;
}

}  // namespace tadwise::cpu::TADWISE_ISA
