#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>

namespace tadwise {

// Keeps the value that was computed for each key, up to `Capacity` of them. It takes no lock: each
// bucket is a list that only grows at its head. A key is compared by its bytes.
template <class Key, class Value, int Capacity>
class Memo {
  static_assert(std::has_unique_object_representations_v<Key> && sizeof(Key) % 8 == 0);

 public:
  struct Entry {
    Key key;
    Value value;
    Entry* next = nullptr;
  };

  Memo() = default;
  Memo(const Memo&) = delete;
  Memo& operator=(const Memo&) = delete;
  ~Memo() {
    for (const auto& bucket : buckets_) {
      for (Entry* entry = bucket.load(); entry != nullptr;) {
        const std::unique_ptr<Entry> owned(entry);
        entry = entry->next;
      }
    }
  }

  // For a new key, `compute(value)` fills in a default-constructed value. If that cannot be kept,
  // because the table is full or another thread came first, it lives in `overflow` instead.
  template <class Compute>
  const Value& get(const Key& key, std::unique_ptr<Entry>& overflow, const Compute& compute) const {
    std::atomic<Entry*>& bucket = buckets_[bucket_of(key)];
    Entry* head = bucket.load(std::memory_order_acquire);
    for (const Entry* entry = head; entry != nullptr; entry = entry->next) {
      if (std::memcmp(&entry->key, &key, sizeof key) == 0) return entry->value;
    }
    overflow = std::make_unique<Entry>();
    overflow->key = key;
    overflow->next = head;
    compute(overflow->value);
    if (size_ >= Capacity || !bucket.compare_exchange_strong(head, overflow.get()))
      return overflow->value;
    ++size_;
    return overflow.release()->value;
  }

 private:
  static constexpr int kBucketBits = 6;

  // The multiplications do not wait for each other, so a long key takes little time.
  static size_t bucket_of(const Key& key) {
    constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
    uint64_t hash = 0;
    for (const uint64_t word : std::bit_cast<std::array<uint64_t, sizeof key / 8>>(key))
      hash = std::rotl(hash, 7) + word * kOdd;
    return hash * kOdd >> (64 - kBucketBits);
  }

  mutable std::array<std::atomic<Entry*>, size_t{1} << kBucketBits> buckets_{};
  mutable std::atomic<int> size_{0};
};

}  // namespace tadwise
