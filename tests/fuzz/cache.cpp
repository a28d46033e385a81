// Only the very bytes that were written may be taken for an entry.
#include "cuda/runtime/disk_cache.h"
#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tadwise::cuda;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (const auto image = decode_entry(bytes, "identity"))
    require(encode_entry("identity", *image) == bytes);
  const std::string_view identity = bytes.substr(0, size / 3);
  const std::string entry = encode_entry(identity, bytes);
  require(decode_entry(entry, identity) == bytes);
  return 0;
}
