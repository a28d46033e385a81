// The cases that CUB has a device-wide call for, each under its name in cases.tsv.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_transform.cuh>

#define PEER(name, T)                                                              \
  extern "C" int name(T* a, T* b, T* out, void* scratch, int count, int out_count, \
                      cudaStream_t stream)

static size_t scratch_bytes = 1 << 20;

struct RowStart {
  int length;
  __host__ __device__ int operator()(int row) const { return row * length; }
};

PEER(add, float) {
  return cub::DeviceTransform::Transform(cuda::std::make_tuple(a, b), out, count,
                                         cuda::std::plus<>(), stream);
}

PEER(sum_all, float) {
  return cub::DeviceReduce::Sum(scratch, scratch_bytes, a, out, count, stream);
}

PEER(max_all_i8, int8_t) {
  return cub::DeviceReduce::Max(scratch, scratch_bytes, a, out, count, stream);
}

PEER(sum_rows, float) {
  const auto starts = thrust::make_transform_iterator(thrust::counting_iterator<int>(0),
                                                      RowStart{count / out_count});
  return cub::DeviceSegmentedReduce::Sum(scratch, scratch_bytes, a, out, out_count, starts,
                                         starts + 1, stream);
}
