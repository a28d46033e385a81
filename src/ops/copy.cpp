// Copies within a device, and between the host and a GPU.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/error.h"
#include "core/overlap.h"
#include "ops/call.h"
#include "ops/shapes.h"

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

// Whether a copy only moves a run of bytes over part of itself, and so needs no temporary.
bool is_shift(const View& from, const View& to) {
  const auto distance =
      std::abs(reinterpret_cast<intptr_t>(from.data) - reinterpret_cast<intptr_t>(to.data));
  return distance != 0 && static_cast<size_t>(distance) < to.span_bytes() &&
         is_plain_transfer(from, to) && self_overlap(to) == Overlap::none;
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

// A Problem is large, so these functions are kept out of their callers' stack frames.
[[gnu::noinline]] void run_copy(Call& call, const View& from, const View& to) {
  Problem problem;
  state_copy(problem, from, to);
  call.run({&problem});
}

[[gnu::noinline]] void load_kernel_for_copy(Call& call, const View& from, const View& to) {
  Problem problem;
  state_copy(problem, from, to);
  as_gpu(call.stream()).load_kernels(&problem, call.report());
}

// A copy within host memory that is part of a call on a GPU. It launches no kernel,
// so the call counts none.
[[gnu::noinline]] void copy_on_host(GpuStream& stream, const View& from, const View& to) {
  Problem problem;
  state_copy(problem, from, to);
  const AnyProblem problems[] = {&problem};
  CallReport uncounted;
  stream.host_stream().run(problems, uncounted);
}

View without_gaps(const View& view) { return has_gaps(view) ? view.packed() : view; }

// Each piece crosses as dense bytes, by way of scratch memory on the GPU, where a kernel restrides
// and converts it. A host view with gaps is also packed into a buffer on its side. The memory and
// the kernels are all there before the first piece is written.
void transfer(Call& call, const Piece& whole, bool uploads) {
  GpuStream& stream = as_gpu(call.stream());
  const std::vector<Piece> pieces = cut_into_pieces(whole);
  size_t bytes = 0;
  bool any_has_gaps = false;
  for (const Piece& piece : pieces) {
    bytes = std::max(bytes, without_gaps(piece.host).span_bytes());
    any_has_gaps |= has_gaps(piece.host);
  }
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(any_has_gaps ? bytes : 0);
  std::byte* const scratch = call.allocate_temporary(bytes);
  for (const auto& [host, gpu] : std::span(pieces).subspan(1)) {
    const View staged = placed_at(scratch, without_gaps(host), TADWISE_CUDA);
    uploads ? load_kernel_for_copy(call, staged, gpu) : load_kernel_for_copy(call, gpu, staged);
  }

  for (const auto& [host, gpu] : pieces) {
    const bool is_buffered = has_gaps(host);
    const View dense = is_buffered ? placed_at(buffer.get(), host.packed(), TADWISE_CPU) : host;
    const View staged = placed_at(scratch, dense, TADWISE_CUDA);
    if (uploads) {
      if (is_buffered) copy_on_host(stream, host, dense);
      stream.upload(scratch, dense.data + dense.lowest, dense.span_bytes());
      run_copy(call, staged, gpu);
    } else {
      run_copy(call, gpu, staged);
      stream.download(dense.data + dense.lowest, scratch, dense.span_bytes());
      if (is_buffered) copy_on_host(stream, dense, host);
    }
  }
}

}  // namespace

void copy(Call& call, const tadwise_tensor* x, const tadwise_tensor* out) {
  Stream& stream = call.stream();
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
  if (crosses && call.report().is_verbose)
    call.report().note_method(from_host && to_host ? "copy on the host"
                              : from_host          ? "upload"
                                                   : "download");
  if (from_host && to_host) {
    const auto on_host = std::make_unique<Call>(as_gpu(stream).host_stream());
    return copy(*on_host, x, out);
  }
  if (!on_gpu && is_shift(from, to) && !stream.is_capturing()) {
    if (call.report().is_verbose) call.report().note_method("shift in place");
    ++call.report().launches;
    std::memmove(to.data + to.lowest, from.data + from.lowest, to.span_bytes());
    return;
  }
  call.resolve_overlap(1);
  if (!crosses) return run_copy(call, from, to);
  call.run({});  // the copy of an input that overlaps the output, if there is one
  if (!is_plain_transfer(from, to))
    return transfer(call, from_host ? Piece{from, to} : Piece{to, from}, from_host);
  if (from_host)
    return as_gpu(stream).upload(to.data + to.lowest, from.data + from.lowest, to.span_bytes());
  as_gpu(stream).download(to.data + to.lowest, from.data + from.lowest, to.span_bytes());
}

}  // namespace tadwise
