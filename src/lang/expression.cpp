#include "lang/expression.h"

#include <bit>
#include <cstring>

namespace tadwise {
namespace {

uint64_t hash_of(const CallTypes& call) {
  uint64_t hash = 0;
  for (const uint64_t word : std::bit_cast<std::array<uint64_t, sizeof call / 8>>(call)) {
    hash = (hash ^ word ^ (hash >> 32)) * 0x9E3779B97F4A7C15;
  }
  return hash >> 48;
}

}  // namespace

Expression::Expression(std::string_view inputs, std::string_view outputs, std::string_view body)
    : graph_(parse(inputs, outputs, body)) {
  check_kinds(graph_);
}

Expression::~Expression() {
  for (const auto& entry : table_) delete entry.load();
}

const TypedProgram& Expression::typed_for(const CallTypes& call,
                                          std::unique_ptr<Entry>& overflow) const {
  const uint64_t hash = hash_of(call);
  for (size_t probe = 0; probe < kTableSize; ++probe) {
    std::atomic<Entry*>& cell = table_[(hash + probe) % kTableSize];
    Entry* entry = cell.load(std::memory_order_acquire);
    if (entry != nullptr && std::memcmp(&entry->call, &call, sizeof call) == 0) return entry->typed;
    if (overflow == nullptr && (entry == nullptr || probe + 1 == kTableSize)) {
      overflow = std::make_unique<Entry>();
      overflow->call = call;
      assign_types(graph_, call, overflow->typed);
    }
    if (entry != nullptr) continue;
    if (cell.compare_exchange_strong(entry, overflow.get())) return overflow.release()->typed;
    break;
  }
  return overflow->typed;
}

}  // namespace tadwise
