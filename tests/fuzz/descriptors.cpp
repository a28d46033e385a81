// Any three descriptors over one buffer, given to any call. A refusal must write nothing.
// A bad index or offset is no refusal, since it is found as the call runs.
#include <algorithm>
#include <cstring>
#include <vector>

#include "core/error.h"
#include "core/view.h"
#include "fuzz.h"

namespace {

class Bytes {
 public:
  Bytes(const uint8_t* data, size_t size) : data_(data), size_(size) {}

  uint8_t next() { return at_ < size_ ? data_[at_++] : 1; }
  // Mostly small, and sometimes at a limit.
  int64_t integer() {
    constexpr int64_t kLimits[] = {INT64_MAX,
                                   INT64_MIN,
                                   int64_t{1} << 31,
                                   int64_t{1} << 32,
                                   int64_t{1} << 57,
                                   -(int64_t{1} << 57),
                                   300,
                                   1100};
    const uint8_t byte = next();
    return byte >= 248 ? kLimits[byte - 248] : byte >= 200 ? 200 - byte : byte % 40;
  }

 private:
  const uint8_t* data_;
  size_t size_;
  size_t at_ = 0;
};

// The library cannot know where host memory ends, so a well-formed view past the buffer is not
// tried.
bool is_safe_to_try(const tadwise_tensor& tensor, const std::vector<std::byte>& buffer) {
  try {
    tadwise::View view;
    view.read(&tensor, "x");
    const int64_t start = view.data - buffer.data();
    return view.count == 0 || (view.count < 100000 && start + view.lowest >= 0 &&
                               start + view.highest < std::ssize(buffer));
  } catch (const tadwise::Error&) {
    return true;
  }
}

const tadwise_expr* compiled(const char* inputs, const char* outputs, const char* body) {
  tadwise_expr* expr = nullptr;
  require(tadwise_expr_compile(inputs, outputs, body, &expr, nullptr) == TADWISE_OK);
  return expr;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Bytes bytes(data, size);
  std::vector<std::byte> buffer(1 << 14);
  for (size_t at = 0; at < buffer.size(); at += 8) buffer[at] = std::byte(at / 8 % 3);
  const std::vector<std::byte> before = buffer;
  int64_t numbers[3][2][34] = {};
  tadwise_tensor t[3];
  for (int at = 0; at < 3; ++at) {
    const uint8_t form = bytes.next();
    t[at] = {buffer.data(),
             TADWISE_CPU,
             0,
             bytes.next() % 34,
             tadwise::kDTypes[form % 15].code,
             numbers[at][0],
             form < 128 ? nullptr : numbers[at][1],
             static_cast<uint64_t>(bytes.next()) * 32 + form / 120};
    for (int axis = 0; axis < t[at].ndim; ++axis) {
      numbers[at][0][axis] = bytes.integer();
      if (t[at].strides != nullptr) numbers[at][1][axis] = bytes.integer();
    }
    if (!is_safe_to_try(t[at], buffer)) return 0;
  }
  const int32_t axes[] = {bytes.next() % 8 - 3, bytes.next() % 8 - 3};
  const tadwise_reduce_op ops[] = {bytes.next() % 40, bytes.next() % 40};
  const uint8_t option = bytes.next() % 4;
  static const tadwise_expr* stages =
      compiled("x", "y, s", "y = cumsum(x, axis=0) - mean(x); s = max(y)");
  static const tadwise_expr* lookup =
      compiled("t, i", nullptr, "gather(t, i, fill=0) * uniform(1)");
  const tadwise_reduce_op scatter_op = ops[0] % 4 == 3 ? TADWISE_SET : ops[0] % 4;
  tadwise_error error{};
  const auto call = [&](tadwise_stream* stream) {
    switch (bytes.next() % 15) {
      case 0: return tadwise_copy(stream, t, t + 1, nullptr);
      case 1: return tadwise_tile(stream, t, t + 1, nullptr);
      case 2:
        return tadwise_repeat_tads(stream, t, axes[0], option == 0 ? nullptr : t + 2, t + 1,
                                   nullptr);
      case 3: return tadwise_softmax_bias(stream, t, t + 2, axes[0], option, t + 1, nullptr);
      case 4: return tadwise_softmax_grad(stream, t, t + 2, axes[0], option, t + 1, nullptr);
      case 5:
        return tadwise_softmax_expr(stream, nullptr, t, 1, axes[0], option, t + 1, t + 2, nullptr);
      case 6: return tadwise_reduce_same(stream, ops[0], t, axes, option - 1, t + 1, nullptr);
      case 7:
        return tadwise_reduce_expr(stream, nullptr, t, 1, axes, option - 1, ops, t + 1, 2, nullptr);
      case 8: return tadwise_apply(stream, stages, t, 1, axes, option - 1, t + 1, 2, nullptr);
      case 9: return tadwise_apply(stream, lookup, t, 2, axes, option - 1, t + 2, 1, nullptr);
      case 10: return tadwise_top_k(stream, nullptr, t, 1, axes[0], option, t + 1, t + 2, nullptr);
      case 11:
        return tadwise_sample(stream, nullptr, t, 1, axes[0], option == 1 ? t + 2 : nullptr,
                              option == 2 ? t + 2 : nullptr, option == 3 ? t + 2 : nullptr, t + 2,
                              t + 1, nullptr, nullptr);
      case 12:
        return tadwise_scatter(stream, nullptr, t, 1, t + 2, axes[0], scatter_op, option, t + 1,
                               &error);
      case 13:
        return tadwise_reduce_segments(stream, nullptr, t, 1, axes[0], t + 2, ops, t + 1, 1,
                                       &error);
      default: {
        const tadwise_tensor inputs[] = {t[0], t[option % 3]};
        return tadwise_apply_each(stream, nullptr, inputs, 1, axes, option - 1, t + 1, 1, 2,
                                  nullptr);
      }
    }
  };
  const tadwise_status status = call(cpu_stream());
  const bool found_bad_data =
      status == TADWISE_INVALID_ARGUMENT && std::strstr(error.message, "was given the") != nullptr;
  require(status == TADWISE_OK || found_bad_data ||
          (status <= TADWISE_UNSUPPORTED && buffer == before));
  return 0;
}
