// Copies within a device, and between the host and a GPU.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/error.h"
#include "core/overlap.h"
#include "ops/call.h"

namespace tadwise {
namespace {

// A transfer that must be restrided or converted goes in pieces of at most this many elements.
constexpr int64_t kPieceElements = int64_t{1} << 22;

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

// Part of a transfer: one view in host memory, and one on the GPU.
struct Piece {
  View host;
  View gpu;
};

// Halves a piece along the host's outermost axis, until each is small enough.
std::vector<Piece> cut_into_pieces(const Piece& whole) {
  std::vector<Piece> pieces{whole};
  for (size_t index = 0; index < pieces.size();) {
    const auto [host, gpu] = pieces[index];
    if (static_cast<int64_t>(host.packed().span_bytes()) <= kPieceElements * size_of(host.dtype)) {
      ++index;
      continue;
    }
    const int64_t* outermost =
        std::max_element(host.stride, host.stride + host.shape.rank,
                         [](int64_t a, int64_t b) { return std::abs(a) < std::abs(b); });
    const auto axis = static_cast<int>(outermost - host.stride);
    const int from_end = host.shape.rank - 1 - axis;
    const int64_t half = host.shape.extent[axis] / 2;
    const int64_t rest = host.shape.extent[axis] - half;
    pieces[index] = {slice(host, from_end, 0, half), slice(gpu, from_end, 0, half)};
    pieces.push_back({slice(host, from_end, half, rest), slice(gpu, from_end, half, rest)});
  }
  return pieces;
}

View without_gaps(const View& view) { return has_gaps(view) ? view.packed() : view; }

// Each piece crosses as dense bytes, by way of scratch memory on the GPU, where a kernel restrides
// and converts it. A host view with gaps is also packed into a buffer on its side. The memory and
// the kernels are all there before the first piece is written.
void transfer(GpuStream& stream, const Piece& whole, bool uploads) {
  const std::vector<Piece> pieces = cut_into_pieces(whole);
  size_t bytes = 0;
  bool any_has_gaps = false;
  for (const Piece& piece : pieces) {
    bytes = std::max(bytes, without_gaps(piece.host).span_bytes());
    any_has_gaps |= has_gaps(piece.host);
  }
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(any_has_gaps ? bytes : 0);
  const Scratch scratch(stream, bytes);
  for (const auto& [host, gpu] : pieces) {
    const View staged = placed_at(scratch.data(), without_gaps(host), TADWISE_CUDA);
    uploads ? prepare_copy(stream, staged, gpu) : prepare_copy(stream, gpu, staged);
  }

  for (const auto& [host, gpu] : pieces) {
    const bool is_buffered = has_gaps(host);
    const View dense = is_buffered ? placed_at(buffer.get(), host.packed(), TADWISE_CPU) : host;
    const View staged = placed_at(scratch.data(), dense, TADWISE_CUDA);
    if (uploads) {
      if (is_buffered) copy_view(stream.host_stream(), host, dense);
      stream.upload(scratch.data(), dense.data + dense.lowest, dense.span_bytes());
      copy_view(stream, staged, gpu);
    } else {
      copy_view(stream, gpu, staged);
      stream.download(dense.data + dense.lowest, scratch.data(), dense.span_bytes());
      if (is_buffered) copy_view(stream.host_stream(), dense, host);
    }
  }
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
  if (from_host && to_host) return copy(as_gpu(stream).host_stream(), x, out);
  call.resolve_overlap(1);
  if (!crosses) return copy_view(stream, from, to);
  if (!is_plain_transfer(from, to))
    return transfer(as_gpu(stream), from_host ? Piece{from, to} : Piece{to, from}, from_host);
  if (from_host)
    return as_gpu(stream).upload(to.data + to.lowest, from.data + from.lowest, to.span_bytes());
  as_gpu(stream).download(to.data + to.lowest, from.data + from.lowest, to.span_bytes());
}

}  // namespace tadwise
