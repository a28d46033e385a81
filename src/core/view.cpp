#include "core/view.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/error.h"

namespace tadwise {
namespace {

// No address space is this large. It leaves the back ends room to round counts up.
constexpr int64_t kMaxCount = int64_t{1} << 60;

bool is_device_type(int32_t type) {
  return type == TADWISE_CPU || type == TADWISE_CUDA || type == TADWISE_CUDA_HOST ||
         type == TADWISE_CUDA_MANAGED;
}

void read_shape(View& view, const tadwise_tensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank) {
    fail(tensor.ndim < 0 ? TADWISE_INVALID_ARGUMENT : TADWISE_UNSUPPORTED, view.name, " has ndim ",
         tensor.ndim, "; the rank must be 0 to ", kMaxRank);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) {
    refuse(view.name, " has ndim ", tensor.ndim, " and a NULL shape");
  }
  view.shape.rank = tensor.ndim;
  bool empty = false;
  bool too_large = false;
  int64_t dense_stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const int64_t extent = tensor.shape[axis];
    if (extent < 0) refuse(view.name, " has the negative extent ", extent, " on axis ", axis);
    const int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : dense_stride;
    view.shape.extent[axis] = extent;
    view.stride[axis] = extent == 1 ? 0 : stride;
    empty |= extent == 0;
    too_large |= __builtin_mul_overflow(dense_stride, extent, &dense_stride);
  }
  if (empty) {
    std::fill_n(view.stride, tensor.ndim, 0);
  } else if (too_large || dense_stride > kMaxCount) {
    refuse(view.name, " shape ", view.shape, " has too many elements: the count overflows");
  }
}

}  // namespace

void append(std::string& text, ArgumentName name) {
  text += name.text;
  if (name.index >= 0) text += concat('[', name.index, ']');
}

bool Shape::operator==(const Shape& other) const {
  if (rank != other.rank) return false;
  for (int axis = 0; axis < rank; ++axis) {
    if (extent[axis] != other.extent[axis]) return false;
  }
  return true;
}

void Shape::assign(const Shape& other) {
  rank = other.rank;
  std::copy_n(other.extent, rank, extent);
}

void append(std::string& text, const Shape& shape) {
  text += '[';
  for (int axis = 0; axis < shape.rank; ++axis) {
    text += concat(axis == 0 ? "" : ", ", shape.extent[axis]);
  }
  text += ']';
}

DType read_dtype(tadwise_dtype code, ArgumentName name) {
  for (int index = kDTypeCount - 1; index >= 0; --index) {
    if (kDTypes[index].code == code) return static_cast<DType>(index);
  }
  refuse(name, " has an unknown dtype: code ", code & 0xFF, ", ", (code >> 8) & 0xFF, " bits, ",
         code >> 16, " lanes");
}

void View::read_without_data(const tadwise_tensor* tensor, const char* text, int index) {
  name = {text, index};
  if (tensor == nullptr) refuse(name, " is NULL");
  dtype = read_dtype(tensor->dtype, {text, index});
  read_shape(*this, *tensor);
  measure();
  data = nullptr;
}

void View::read(const tadwise_tensor* tensor, const char* text, int index) {
  read_without_data(tensor, text, index);
  device_type = tensor->device_type;
  device_id = tensor->device_id;
  if (!is_device_type(device_type)) refuse(name, " has the unknown device type ", device_type);
  if (count == 0) return;

  if (tensor->data == nullptr) refuse(name, " has shape ", shape, " and NULL data");
  uintptr_t address = 0;
  uintptr_t last = 0;
  if (__builtin_add_overflow(reinterpret_cast<uintptr_t>(tensor->data), tensor->byte_offset,
                             &address) ||
      __builtin_add_overflow(address, highest, &last) || last > static_cast<uintptr_t>(kMaxCount) ||
      address <= static_cast<uintptr_t>(-lowest)) {
    refuse(name, " reaches outside the address space: its strides or its byte_offset ",
           tensor->byte_offset, " overflow");
  }
  if ((address & (size_of(dtype) - 1)) != 0) {
    refuse(name, " data is not aligned to its ", size_of(dtype), "-byte ", name_of(dtype),
           " elements");
  }
  data = reinterpret_cast<std::byte*>(address);
}

void View::measure() {
  const int64_t size = size_of(dtype);
  uint64_t product = 1;  // may wrap on the way to a zero extent
  lowest = 0;
  highest = size - 1;
  for (int axis = 0; axis < shape.rank; ++axis) {
    product *= static_cast<uint64_t>(shape.extent[axis]);
    int64_t reach = 0;
    const bool overflows = __builtin_mul_overflow(stride[axis], shape.extent[axis] - 1, &reach) ||
                           reach > kMaxCount / 8 || reach < -kMaxCount / 8;
    if (overflows) {
      refuse(name, " stride ", stride[axis], " on axis ", axis, " of shape ", shape, " overflows");
    }
    (reach < 0 ? lowest : highest) += reach * size;
    if (highest - lowest > kMaxCount) refuse(name, " strides overflow over shape ", shape);
  }
  count = static_cast<int64_t>(product);
}

View View::packed() const {
  View result = *this;
  int order[kMaxRank];
  std::iota(order, order + shape.rank, 0);
  std::sort(order, order + shape.rank,
            [&](int a, int b) { return std::abs(stride[a]) < std::abs(stride[b]); });
  int64_t next_stride = 1;
  for (const int axis : std::span(order, shape.rank)) {
    if (stride[axis] == 0) continue;
    result.stride[axis] = next_stride;
    next_stride *= shape.extent[axis];
  }
  result.data = nullptr;
  result.measure();
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.rank > to.rank) return false;
  for (int axis = 0; axis < from.rank; ++axis) {
    const int64_t extent = from.extent[axis];
    if (extent != 1 && extent != to.extent[axis + to.rank - from.rank]) return false;
  }
  return true;
}

int normalize_axis(int32_t axis, int rank, const char* what) {
  if (axis < -rank || axis >= rank) refuse(what, " ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace tadwise
