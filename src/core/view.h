// A caller's tensor descriptor, checked and copied.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/dtype.h"
#include "core/layout.h"

namespace tadwise {

// What messages call an argument: "x", or "inputs[2]".
struct ArgumentName {
  const char* text;
  int index;
};
void append(std::string& text, ArgumentName name);

// Like Layout, it is left uninitialised past its rank.
struct Shape {
  int rank;
  int64_t extent[kMaxRank];

  [[nodiscard]] bool operator==(const Shape& other) const;
  void assign(const Shape& other);
};
void append(std::string& text, const Shape& shape);

struct View {
  ArgumentName name;
  std::byte* data;  // with the byte offset applied
  DType dtype;
  int32_t device_type;
  int32_t device_id;
  int64_t count;
  int64_t lowest;  // byte offsets from `data` of the first and last byte that it touches
  int64_t highest;
  Shape shape;
  int64_t stride[kMaxRank];  // 0 where the extent is 1, and in an empty tensor

  // Copies a descriptor, and refuses one that no real tensor can have.
  void read(const tadwise_tensor* tensor, const char* text, int index = -1);
  // Copies and checks only the dtype, the shape and the strides of a descriptor.
  void read_without_data(const tadwise_tensor* tensor, const char* text, int index = -1);
  // Sets `count`, `lowest` and `highest` from the shape and the strides.
  void measure();

  // A view of the same shape with no gaps and its axes in the same order in memory. It keeps
  // broadcast axes as they are, and has no data yet.
  [[nodiscard]] View packed() const;
  [[nodiscard]] size_t span_bytes() const { return static_cast<size_t>(highest - lowest) + 1; }

  // Its stride along `axis` of a shape of rank `rank` that it broadcasts to.
  [[nodiscard]] int64_t broadcast_stride(int axis, int rank) const {
    const int own_axis = axis - (rank - shape.rank);
    return own_axis < 0 ? 0 : stride[own_axis];
  }
};

DType read_dtype(tadwise_dtype code, ArgumentName name);

bool broadcasts_to(const Shape& from, const Shape& to);

// `axis` counted from the front.
int normalize_axis(int32_t axis, int rank, const char* what = "axis");

}  // namespace tadwise
