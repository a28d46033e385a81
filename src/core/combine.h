// How a scatter joins the reduction of an element's values with that element's old value, as both
// back ends define it. NVRTC compiles this file too, so it is C++17 with no standard headers.
#pragma once

#include "core/reduce_op.h"
#include "core/scalar.h"

namespace tw {

// `reduced` is a float or an integer, and Stored is the output's type. A sum is rounded once. A
// maximum or a minimum is compared in the output's type, so an old value that stays loses nothing.
template <tadwise::ReduceOp Op, class Stored, class Reduced>
TW_FN Stored combine_with_old(Stored old, Reduced reduced) {
  constexpr bool kIsMax = Op == tadwise::ReduceOp::max;
  if constexpr (Op == tadwise::ReduceOp::sum && kIsReal<Reduced>) {
    return convert<Stored>(convert<f64>(old) + reduced);
  } else if constexpr (Op == tadwise::ReduceOp::sum) {
    using Wide = Either<kIsSigned<Reduced>, i64, u64>;
    return convert<Stored>(integer::add(convert<Wide>(old), static_cast<Wide>(reduced)));
  } else if constexpr (kIsReal<Stored> || kIsNarrow<Stored>) {
    using Wide = Either<kSame<Stored, f64>, f64, f32>;
    const Wide first = convert<Wide>(old);
    const Wide second = convert<Wide>(convert<Stored>(reduced));
    return convert<Stored>(kIsMax ? real::max(first, second) : real::min(first, second));
  } else {
    using Wide = Either<kIsSigned<Stored>, i64, u64>;
    const Wide first = convert<Wide>(old);
    const Wide second = convert<Wide>(convert<Stored>(reduced));
    return convert<Stored>(kIsMax ? integer::max(first, second) : integer::min(first, second));
  }
}

}  // namespace tw
