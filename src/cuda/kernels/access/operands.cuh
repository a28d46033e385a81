// The one loader and storer that every kernel uses. It moves a vector of an operand between memory
// and registers, in the widest accesses that the operand's Access allows. Nothing is ever read
// before an operand's first element in memory, or after its last.
//
// For example, a vector of 8 bf16 values that is `aligned` is one access of 16 bytes. If it is
// `misaligned` and starts 2 bytes into a word, it is three whole words and a half at each end:
//
//   memory   | .  e0 | e1 e2 | e3 e4 | e5 e6 | e7  . |
//   loads         16    32      32      32     16       bits
//
// Funnel shifts then pack the values into four registers, as an aligned load would have.
#pragma once

#include "access/cursor.cuh"

namespace tw {

template <int Bytes>
struct alignas(Bytes < 16 ? Bytes : 16) Words {
  u32 word[Bytes / 4];
};

template <int Bytes>
TW_FN u64 load_bits(u64 address) {
  u32 words[2] = {};
  load_global<Bytes>(address, words);
  return words[0] | u64{words[1]} << 32;
}

template <int Bytes>
TW_FN void store_bits(u64 address, u64 bits) {
  const u32 words[2] = {static_cast<u32>(bits), static_cast<u32>(bits >> 32)};
  store_global<Bytes>(address, words);
}

// A vector of every input, still in its stored dtype. Consecutive operands stay packed as they were
// loaded; an element of any other has its own words. The compiler keeps only the words in use.
struct Fragment {
  u32 words[kInputs > 0 ? kInputs : 1][2 * kVector];
};

// How many of the operand's elements share a word of a Fragment.
template <int Slot>
constexpr int kPerWord = kIsConsecutive<Slot>&& kSizeOf<Slot> < 4 ? 4 / kSizeOf<Slot> : 1;

// Elements that share a word must be put in rising order, since the first one clears it.
template <int Slot>
TW_FN void put_element(u32* words, int element, u64 bits) {
  if constexpr (kSizeOf<Slot> == 8) {
    words[2 * element] = static_cast<u32>(bits);
    words[2 * element + 1] = static_cast<u32>(bits >> 32);
  } else {
    const int place = element % kPerWord<Slot>;
    u32& word = words[element / kPerWord<Slot>];
    word = (place == 0 ? 0 : word) | static_cast<u32>(bits) << (8 * kSizeOf<Slot> * place);
  }
}

// Returns an element in the low bits. The bits above its own are unspecified.
template <int Slot>
TW_FN u64 get_element(const u32* words, int element) {
  if constexpr (kSizeOf<Slot> == 8) {
    return words[2 * element] | u64{words[2 * element + 1]} << 32;
  } else {
    return words[element / kPerWord<Slot>] >> (8 * kSizeOf<Slot> * (element % kPerWord<Slot>));
  }
}

// One element of each input in Slots. Leaving the others out spares the compiler much work.
template <u64 Slots>
TW_FN Elements<kInputs> elements_of(const Fragment& fragment, int element) {
  Elements<kInputs> inputs;
  for_each_slot<Slots>([&](auto slot) {
    constexpr int kSlot = TW_VALUE_OF(slot);
    inputs.bits[kSlot] = get_element<kSlot>(fragment.words[kSlot], element);
  });
  return inputs;
}

template <int Slot>
TW_FN BitsOf<Stored<Slot>>& staged_element(Index offset) {
  return reinterpret_cast<BitsOf<Stored<Slot>>*>(shared_memory())[static_cast<int>(offset)];
}

template <int Slot, class P>
TW_FN u64 load_element(const P& p, Index offset) {
  if constexpr (kAccessOf<Slot> == Access::value) {
    return p.base[Slot];
  } else if constexpr (kIsIndex<Slot>) {
    return static_cast<u64>(static_cast<i64>(static_cast<Index>(p.base[Slot]) + offset));
  } else if constexpr (kIsStaged<Slot>) {
    return staged_element<Slot>(offset);
  } else {
    return load_bits<kSizeOf<Slot>>(address_of<Slot>(p, offset));
  }
}

// The elements at the two ends of a misaligned vector, outside its whole words, make up one more
// word between them. This returns the address of byte `byte` of that word.
TW_FN u64 wrapped_address(u64 address, u32 byte, int vector_bytes) {
  return (address & ~3ULL) + byte + (byte < (address & 3) ? vector_bytes : 0);
}

// Loads a vector's worth of consecutive elements, packed. The vector has at least 4 bytes.
template <class T, bool Aligned>
TW_FN void load_run(u64 address, u32* words) {
  constexpr int kBytes = kVector * sizeof(T);
  if constexpr (Aligned || sizeof(T) >= 4) {
    constexpr int kPiece = !Aligned ? sizeof(T) : kBytes < 16 ? kBytes : 16;
    TW_UNROLL
    for (int at = 0; at < kBytes; at += kPiece) load_global<kPiece>(address + at, words + at / 4);
  } else {
    u32 wrapped = 0;
    TW_UNROLL
    for (u32 byte = 0; byte < 4; byte += sizeof(T)) {
      wrapped |= static_cast<u32>(load_bits<sizeof(T)>(wrapped_address(address, byte, kBytes)))
                 << (8 * byte);
    }
    u32 low = wrapped;
    TW_UNROLL
    for (int i = 1; i <= kBytes / 4; ++i) {
      const u32 high =
          i == kBytes / 4 ? wrapped : static_cast<u32>(load_bits<4>((address & ~3ULL) + 4 * i));
      words[i - 1] = funnel_right(low, high, 8 * static_cast<u32>(address));
      low = high;
    }
  }
}

template <class T, bool Aligned>
TW_FN void store_run(u64 address, const u32* words) {
  constexpr int kBytes = kVector * sizeof(T);
  if constexpr (Aligned || sizeof(T) >= 4) {
    constexpr int kPiece = !Aligned ? sizeof(T) : kBytes < 16 ? kBytes : 16;
    TW_UNROLL
    for (int at = 0; at < kBytes; at += kPiece) store_global<kPiece>(address + at, words + at / 4);
  } else {
    const u32 shift = 8 * static_cast<u32>(address);
    const u32 wrapped = funnel_left(words[kBytes / 4 - 1], words[0], shift);
    TW_UNROLL
    for (u32 byte = 0; byte < 4; byte += sizeof(T)) {
      store_bits<sizeof(T)>(wrapped_address(address, byte, kBytes), wrapped >> (8 * byte));
    }
    TW_UNROLL
    for (int i = 1; i < kBytes / 4; ++i) {
      store_bits<4>((address & ~3ULL) + 4 * i, funnel_left(words[i - 1], words[i], shift));
    }
  }
}

template <int Slot, class P>
TW_FN void load_consecutive(const P& p, Index offset, u32* words) {
  if constexpr (kAccessOf<Slot> == Access::aligned_index) {
    // This form shows the compiler the low bits of each index. It then shares one block of Philox
    // between four elements, and sees that an index such as index(-1) ^ 1 stays within a vector.
    const u64 first = opaque_to_compiler(load_element<Slot>(p, offset) / kVector) * kVector;
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) put_element<Slot>(words, i, first | i);
  } else if constexpr (kVector * kSizeOf<Slot> >= 4 && !kIsStaged<Slot>) {
    load_run<Stored<Slot>, kAccessOf<Slot> == Access::aligned>(address_of<Slot>(p, offset), words);
  } else {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i)
      put_element<Slot>(words, i, load_element<Slot>(p, offset + i));
  }
}

// An element of an operand that the kernel reads itself, and not through the expression.
template <class T, int Slot, class P>
TW_FN T load_as(const P& p, Index offset) {
  return cast<T>(from_bits<Stored<Slot>>(load_element<Slot>(p, offset)));
}

template <int Slot, class P>
TW_FN void store_element(const P& p, Index offset, u64 bits) {
  if constexpr (kIsStaged<Slot>) {
    staged_element<Slot>(offset) = static_cast<BitsOf<Stored<Slot>>>(bits);
  } else {
    store_bits<kSizeOf<Slot>>(address_of<Slot>(p, offset), bits);
  }
}

template <int Slot, class P>
TW_FN void store_consecutive(const P& p, Index offset, const u32* words) {
  if constexpr (kVector * kSizeOf<Slot> >= 4 && !kIsStaged<Slot>) {
    store_run<Stored<Slot>, kAccessOf<Slot> == Access::aligned>(address_of<Slot>(p, offset), words);
  } else {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i)
      store_element<Slot>(p, offset + i, get_element<Slot>(words, i));
  }
}

template <int Slot, class P>
TW_FN void load_vector(const P& p, const Cursor& cursor, u32* words) {
  if constexpr (kIsConsecutive<Slot> || kAccessOf<Slot> == Access::aligned_index) {
    load_consecutive<Slot>(p, offset_of<Slot>(p, cursor), words);
  } else {
    u64 bits = 0;
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) {
      if (i == 0 || kAccessOf<Slot> != Access::broadcast)
        bits = load_element<Slot>(p, offset_of<Slot>(p, cursor, i));
      put_element<Slot>(words, i, bits);
    }
  }
}

template <int Slot, class P>
TW_FN void store_vector(const P& p, const Cursor& cursor, const u32* words) {
  if constexpr (kIsConsecutive<Slot>) {
    store_consecutive<Slot>(p, offset_of<Slot>(p, cursor), words);
  } else {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) {
      store_element<Slot>(p, offset_of<Slot>(p, cursor, i), get_element<Slot>(words, i));
    }
  }
}

// A vector of values, converted to an output's dtype and laid out as in a Fragment.
template <int Slot>
struct Converted {
  u32 words[2 * kVector];

  // `value_at(i)` gives element i.
  template <class ValueAt>
  TW_METHOD explicit Converted(const ValueAt& value_at) {
    using To = Stored<Slot>;
    if constexpr (kNarrowsInHardware<To> && kIsConsecutive<Slot> && kVector > 1) {
      TW_UNROLL
      for (int i = 0; i < kVector; i += 2) {
        put_element<Slot>(
            words, i, narrow_pair<To>(round_to_odd(value_at(i)), round_to_odd(value_at(i + 1))));
      }
    } else {
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) put_element<Slot>(words, i, to_bits(cast<To>(value_at(i))));
    }
  }
};

template <int Slot, class P, class T>
TW_FN void store_value(const P& p, const Cursor& cursor, T value, Index ahead = 0) {
  store_element<Slot>(p, offset_of<Slot>(p, cursor, ahead), to_bits(cast<Stored<Slot>>(value)));
}

}  // namespace tw
