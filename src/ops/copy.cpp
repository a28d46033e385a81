// Copies within a device, and between the host and a GPU.
#include <algorithm>
#include <cstdlib>

#include "core/error.h"
#include "core/lazy.h"
#include "core/overlap.h"
#include "ops/call.h"

namespace tadwise {
namespace {

// A transfer that must be restrided or converted goes in pieces of at most this many elements.
constexpr int64_t kPieceElements = int64_t{1} << 22;

Stream& host_stream() {
  static constinit Lazy<Stream> stream;
  return stream.get([] { return open_cpu_device()->create_stream(); });
}

bool has_gaps(const View& view) { return view.packed().span_bytes() < view.span_bytes(); }

// Whether the bytes can cross as they lie.
bool is_plain_transfer(const View& from, const View& to) {
  View moved = from;
  moved.data = to.data;
  return from.dtype == to.dtype && is_in_place(moved, to) && !has_gaps(to);
}

// A view with the dtype and the strides of `model`, whose lowest byte is at `memory`.
View placed_at(std::byte* memory, const View& model, int32_t device_type) {
  View view = model;
  view.data = memory - model.lowest;
  view.device_type = device_type;
  return view;
}

void transfer_piece(Stream& stream, const View& from, const View& to) {
  const bool uploads = from.device_type == TADWISE_CPU;
  View host = uploads ? from : to;
  std::unique_ptr<std::byte[]> buffer;
  if (has_gaps(host)) {
    const View packed = host.packed();
    buffer = std::make_unique_for_overwrite<std::byte[]>(packed.span_bytes());
    host = placed_at(buffer.get(), packed, TADWISE_CPU);
  }
  const Scratch scratch(stream, host.span_bytes());
  const View staged = placed_at(scratch.data(), host, TADWISE_CUDA);
  if (uploads) {
    if (buffer) copy_view(host_stream(), from, host);
    as_gpu(stream).upload(scratch.data(), host.data + host.lowest, host.span_bytes());
    copy_view(stream, staged, to);
  } else {
    copy_view(stream, from, staged);
    as_gpu(stream).download(host.data + host.lowest, scratch.data(), host.span_bytes());
    if (buffer) copy_view(host_stream(), host, to);
  }
}

// Narrows the view to `count` indices from `first`, on the axis `from_end` places from its last.
View slice(View view, int from_end, int64_t first, int64_t count) {
  const int axis = view.shape.rank - 1 - from_end;
  if (axis < 0 || view.shape.extent[axis] == 1) return view;
  view.data += first * view.stride[axis] * size_of(view.dtype);
  view.shape.extent[axis] = count;
  if (count == 1) view.stride[axis] = 0;
  view.measure();
  return view;
}

void transfer(Stream& stream, const View& from, const View& to) {
  const View& host = from.device_type == TADWISE_CPU ? from : to;
  if (static_cast<int64_t>(host.packed().span_bytes()) <= kPieceElements * size_of(host.dtype)) {
    return transfer_piece(stream, from, to);
  }
  const int64_t* outermost =
      std::max_element(host.stride, host.stride + host.shape.rank,
                       [](int64_t a, int64_t b) { return std::abs(a) < std::abs(b); });
  const auto axis = static_cast<int>(outermost - host.stride);
  const int from_end = host.shape.rank - 1 - axis;
  const int64_t half = host.shape.extent[axis] / 2;
  const int64_t rest = host.shape.extent[axis] - half;
  transfer(stream, slice(from, from_end, 0, half), slice(to, from_end, 0, half));
  transfer(stream, slice(from, from_end, half, rest), slice(to, from_end, half, rest));
}

}  // namespace

void copy(Stream& stream, const tadwise_tensor* x, const tadwise_tensor* out) {
  Call call(stream);
  const View& from = call.add_input(x, "x", -1, HostMemory::always);
  const View& to = call.add_output(out, "out", -1, HostMemory::always);
  check_broadcasts(from, to);
  if (to.count == 0) return;

  const bool on_gpu = stream.device().type() == TADWISE_CUDA;
  const bool from_host = on_gpu && from.device_type == TADWISE_CPU;
  const bool to_host = on_gpu && to.device_type == TADWISE_CPU;
  const bool crosses = to_host || (from_host && from.shape.rank > 0);
  if (crosses && stream.is_capturing()) {
    fail(TADWISE_UNSUPPORTED, "a graph cannot capture a copy of an array in CPU memory");
  }
  if (from_host && to_host) return copy(host_stream(), x, out);
  call.resolve_overlap(1);
  if (!crosses) return copy_view(stream, from, to);
  if (!is_plain_transfer(from, to)) return transfer(stream, from, to);
  if (from_host)
    return as_gpu(stream).upload(to.data + to.lowest, from.data + from.lowest, to.span_bytes());
  as_gpu(stream).download(to.data + to.lowest, from.data + from.lowest, to.span_bytes());
}

}  // namespace tadwise
